"""Rehearsal: fine-tuning a model of scans without forgetting the classes that new data lacks."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from gridproj.datasets.scans import ScanData
from gridproj.inference.scans import ScanModel
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.labels import Labels
from gridproj.las_codes import OTHER
from gridproj.nn.layers import rows_of
from gridproj.nn.scan_network import ScanNetwork
from gridproj.training.crops import Cropping

_MOST_POINTS = 3000
_FEW = 50  # added to each class's voxel count, to cap the weight of a very rare class


def extended(base: ScanModel, labels: Labels, las_codes: bool) -> Labels | None:
    """The base model's labels and then the data's new ones, or None if their codes conflict."""
    old = base.labels.names
    named = {code: name for code, name in labels.names.items() if name != str(code)}
    shared = old.keys() & labels.names.keys()
    clash = any(named[c].lower() != old[c].lower() != str(c) for c in shared & named.keys())
    if not (las_codes and base.settings.las_codes) and clash:
        return None
    names = old | {code: name for code, name in labels.names.items() if code not in old} | named
    return Labels(names, {"scan": list(names)}, labels.ignored)


def with_unclassified(data: ScanData, base: ScanModel, present: Collection[int]) -> ScanData:
    """Read LAS's codes 0 and 1 as a delivery means them, unless the recipe has a say.

    0 was never classified. 1 is whatever its maker did not classify, so it may be any of the base
    model's classes that are not `present` in the data.
    """
    if data.classes or not base.settings.las_codes:
        return data
    ignore = data.ignore if 0 in base.labels.names else tuple({*data.ignore, 0})
    absent = [code for code in base.labels.names if code not in present]
    is_open = absent and OTHER in present and OTHER in base.labels.names
    any_of = {OTHER: (OTHER, *absent)} if is_open else {}
    return dataclasses.replace(data, ignore=ignore, any_of=any_of | data.any_of)


def for_rehearsal(cropping: Cropping) -> Cropping:
    """Cropping that gives only generated scenes, with varied density, noise and hidden fields."""
    changes: dict[str, Any] = {
        "generated": 1.0,
        "thin": 0.005,
        "hide": 0.35,
        "jitter": 0.05,
        "noise": 0.2,
    }
    return dataclasses.replace(cropping, points=min(cropping.points, _MOST_POINTS), **changes)


class Teacher:
    """A frozen copy of the base model, whose classes come first among the new model's."""

    def __init__(self, base: ScanModel) -> None:
        network = TorchRuntime.load(base.settings, base.labels, base.runtime.weights()).network
        assert isinstance(network, ScanNetwork)
        self.network = network.requires_grad_(False)

    @torch.no_grad()
    def logits(self, batch: Mapping[str, Any], graph: Mapping[str, Tensor] | None) -> list[Tensor]:
        """The logits of the context's voxels, if there is a context, and then of the finest.

        With MuGNet, the latter are left out if `graph` is None.
        """
        self.network.to(batch["truth"].device)
        arrays, found = dict(batch["pyramid"]), []
        if "context" in batch:
            context = self.network.see_context(batch["context"])
            arrays["context"] = rows_of(context["features"], batch["context_rows"])
            found.append(context["logits"])
        embedded = self.network.embed(arrays)
        if not self.network.has_superpoints:
            found.append(embedded["logits"])
        elif graph is not None and self.network.mugnet is not None:
            features = embedded["features"][: len(batch["truth"])]
            found.append(self.network.classify({**graph, "features": features})["logits"])
        return found


def agreement_loss(logits: Tensor, taught: Tensor, is_generated: Tensor, on_real: float) -> Tensor:
    """The weighted KL divergence between the teacher's probabilities and the student's.

    A generated scene has none of the new classes. In a real one, only the old ones are compared.

    Args:
        on_real: the weight of real voxels, beside 1 or more for generated ones.
    """
    logits, known = logits.float(), taught.shape[1]
    wanted = taught[: len(logits)].float().log_softmax(1)
    own = torch.where(
        is_generated[:, None], logits.log_softmax(1)[:, :known], logits[:, :known].log_softmax(1)
    )
    # Weight rare classes up: a new class takes first from those that look like it, which are seldom
    # the commonest.
    classes = wanted.argmax(1)
    counts = wanted.new_zeros(known).index_add(0, classes, is_generated.float())
    rarity = (counts.sum() / (counts + _FEW)).sqrt()
    weights = torch.where(is_generated, rarity[classes], on_real)
    return ((wanted.exp() * (wanted - own)).sum(1) * weights).sum() / weights.sum().clamp(min=1)
