"""Saved models, and labels from them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from gridproj import ranks
from gridproj.inference.store import find_model, load_file

if TYPE_CHECKING:
    import torch

    from gridproj.inference.model import Model


def load_model(
    name_or_path: str | os.PathLike[str], device: str | torch.device | None = None
) -> Model:
    """Load a ready-made model by name, or a trained one from its file or its run's folder.

    Args:
        device: the default is CUDA if there is one (under torchrun, this rank's), else the CPU.
    """
    path = find_model(name_or_path)
    description, weights = load_file(path)
    import torch

    try:
        with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's stream
            model, network = _built(description)
        network.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
        model.facts = description["facts"]
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{path}: its description does not fit its weights ({cause})") from error
    try:
        network.eval().to(device or ranks.device())
    except (RuntimeError, AssertionError) as error:  # torch has both for a missing device
        raise ValueError(
            f"device {device!r} cannot be used: {str(error).splitlines()[0]}"
        ) from None
    return model


def _built(description: dict[str, Any]) -> tuple[Model, torch.nn.Module]:
    """A model as described, and its untrained network."""
    from gridproj.features.scan_settings import ScanSettings
    from gridproj.features.shapes import PartSettings
    from gridproj.inference.parts import PartModel
    from gridproj.inference.scans import ScanModel
    from gridproj.inference.torch_runtime import TorchRuntime
    from gridproj.labels import Labels
    from gridproj.nn.part_network import PartNetwork
    from gridproj.nn.scan_network import ScanNetwork

    labels = Labels.from_json(description["labels"])
    network: torch.nn.Module
    if description["task"] == "parts":
        shapes = PartSettings.from_json(description)
        network = PartNetwork(shapes, labels)
        return PartModel(labels, shapes, TorchRuntime(network)), network
    scans = ScanSettings.from_json(description)
    scans.check(labels)
    network = ScanNetwork(scans, len(scans.rules.learned(labels).names))
    return ScanModel(labels, scans, TorchRuntime(network)), network
