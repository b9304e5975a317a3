"""The task of labelling objects' parts."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gridproj import ranks
from gridproj.datasets import ProjectedShapes, ShapeSet, collate, load_shapes
from gridproj.datasets.shapes import EmptySplitError
from gridproj.inference.evaluate import evaluate
from gridproj.inference.parts import PartModel
from gridproj.labels import IGNORED
from gridproj.nn import Recogniser
from gridproj.training.loop import Batch
from gridproj.training.recipe import PartRecipe

_RECOGNISER_WEIGHT = 0.3


class PartTask:
    def __init__(self, recipe: PartRecipe, root: Path) -> None:
        self.recipe = recipe
        load = functools.partial(
            load_shapes, root, label_field=recipe.data.label_field, ignore=recipe.data.ignore
        )
        shapes = load("train")
        try:
            self.val: ShapeSet | None = load("val")
        except EmptySplitError:
            self.val = None
        for name in self.val.labels.categories if self.val else ():
            if name not in shapes.labels.categories:
                raise ValueError(f"{root}: category {name!r} is in val but not in train")
        self.samples = ProjectedShapes(
            shapes, recipe.projection, recipe.augmentation, up=recipe.data.up
        )
        self.fingerprint = json.dumps([len(shapes.shapes), shapes.labels.to_json()])
        torch.manual_seed(recipe.training.seed)
        self.model = self.trained = PartModel(
            recipe.network.model_dump(),
            shapes.labels,
            recipe.projection,
            recipe.data.up,
            recipe.data.aligned,
        )
        categories = np.array([shape.category for shape in shapes.shapes])
        visits = np.bincount(categories)[categories] ** -recipe.sampling.balance
        self._visits = np.cumsum(visits / visits.mean())
        self._epoch: tuple[int, Any] = (-1, None)

    def __len__(self) -> int:
        return len(self.samples)

    def batch(self, step: int, done: float) -> Batch:
        size, sampling = self.recipe.training.batch, self.recipe.sampling
        count = self.recipe.projection.points
        if sampling.early_points and done < sampling.early_share:
            count = min(count, sampling.early_points)
        places = ranks.share(range(step * size, (step + 1) * size))
        rngs = {at: np.random.default_rng([self.recipe.training.seed, 0, at]) for at in places}
        batch = collate([self.samples.sparse(self._shape_at(at), count, rngs[at]) for at in places])
        batch["pose"] = torch.tensor([rng.integers(len(self.model.poses)) for rng in rngs.values()])
        batch["posed"] = (
            batch["points"][:, : Recogniser.POINTS]
            @ torch.from_numpy(self.model.poses)[batch["pose"]]
        )
        return batch

    def _shape_at(self, place: int) -> int:
        """Each epoch visits every shape in proportion to its weight, in a new order."""
        epoch, within = divmod(place, len(self))
        if epoch != self._epoch[0]:
            rng = np.random.default_rng([self.recipe.training.seed, 1, epoch])
            chosen = self._visits.searchsorted(np.arange(len(self)) + rng.uniform(0.001, 0.999))
            self._epoch = epoch, rng.permutation(chosen)
        return int(self._epoch[1][within])

    def loss(self, batch: Batch) -> Tensor:
        model, category = self.model, batch["category"]
        logits = model(batch["points"], batch["idx"], category)
        total = part_loss(logits, batch["labels"], model.parts[category], self.recipe.loss.iou)
        if model.recogniser:
            pairs = model.recogniser(batch["posed"]).flatten(1)
            total = total + _RECOGNISER_WEIGHT * F.cross_entropy(
                pairs, category * len(model.poses) + batch["pose"]
            )
        return total

    def validate(self) -> dict[str, Any] | None:
        return None if self.val is None else evaluate(self.model, self.val, shared=True)


def part_loss(logits: Tensor, labels: Tensor, parts: Tensor, iou_weight: float) -> Tensor:
    """Cross-entropy, plus one less a soft form of each shape's mIoU. Ignored points add nothing.

    Args:
        logits: (B, N, P), among each shape's parts.
        labels: (B, N) classes, or IGNORED.
        parts: (B, P) classes, or -1.
    """
    log_chances = logits.mT.log_softmax(1)
    truth = (labels[:, None] == parts[..., None]).float()
    loss = -(log_chances * truth).sum() / truth.sum().clamp(min=1)
    if iou_weight:
        chances = log_chances.clamp(min=-30).exp() * (labels != IGNORED)[:, None]
        both = (chances * truth).sum(2)
        slack = (
            labels.shape[1] / 1000
        )  # a part that the shape lacks scores 1 if it is not predicted
        ious = (both + slack) / ((chances + truth).sum(2) - both + slack)
        loss = loss + iou_weight * (1 - (ious * (parts >= 0)).sum(1) / (parts >= 0).sum(1)).mean()
    return loss
