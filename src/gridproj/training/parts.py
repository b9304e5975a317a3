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
from gridproj.evaluation.parts import evaluate
from gridproj.features.shapes import RECOGNISED, PartSettings
from gridproj.inference.parts import PartModel
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.nn.part_network import PartNetwork
from gridproj.training.loop import Batch
from gridproj.training.losses import part_loss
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
        settings = PartSettings(
            recipe.network.model_dump(), recipe.projection, recipe.data.up, recipe.data.aligned
        )
        self.network = self.trained = PartNetwork(settings, shapes.labels)
        self.model = PartModel(shapes.labels, settings, TorchRuntime(self.network))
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
        batch["pose"] = torch.tensor(
            [rng.integers(len(self.model.settings.poses)) for rng in rngs.values()]
        )
        batch["posed"] = (
            batch["points"][:, :RECOGNISED]
            @ torch.from_numpy(self.model.settings.poses)[batch["pose"]]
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
        network, category = self.network, batch["category"]
        logits = network.classify(batch)["logits"]
        total = part_loss(logits, batch["labels"], network.parts[category], self.recipe.loss.iou)
        if network.recogniser is not None:
            pairs = network.recogniser(batch["posed"])
            truth = category * pairs.shape[2] + batch["pose"]
            total = total + _RECOGNISER_WEIGHT * F.cross_entropy(pairs.flatten(1), truth)
        return total

    def validate(self) -> dict[str, Any] | None:
        return None if self.val is None else evaluate(self.model, self.val, shared=True)
