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

    from gridproj.inference.parts import PartModel
    from gridproj.inference.scans import ScanModel

    try:
        kind: Any = {"parts": PartModel, "scans": ScanModel}[description["task"]]
        with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's stream
            model: Model = kind.from_description(description)
        model.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
        model.facts = description["facts"]
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{path}: its description does not fit its weights ({cause})") from error
    try:
        return model.eval().to(device or ranks.device())
    except (RuntimeError, AssertionError) as error:  # torch has both for a missing device
        raise ValueError(
            f"device {device!r} cannot be used: {str(error).splitlines()[0]}"
        ) from None
