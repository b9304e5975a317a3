"""Batches of augmented, projected shapes."""

from typing import Any

import numpy as np

from gridproj import ranks
from gridproj.datasets import ProjectedShapes, ShapeSet
from gridproj.features.objects import RECOGNISED, PartSettings
from gridproj.training.recipe import PartRecipe


class PartBatches:
    def __init__(self, shapes: ShapeSet, settings: PartSettings, recipe: PartRecipe) -> None:
        self.settings, self.recipe = settings, recipe
        self.samples = ProjectedShapes(
            shapes, recipe.projection, recipe.augmentation, up=recipe.data.up
        )
        categories = np.array([shape.category for shape in shapes.shapes])
        visits = np.bincount(categories)[categories] ** -recipe.sampling.balance
        self._visits = np.cumsum(visits / visits.mean())
        self._epoch: tuple[int, Any] = (-1, None)

    def __call__(self, step: int, done: float) -> dict[str, Any]:
        size, sampling = self.recipe.training.batch, self.recipe.sampling
        count, poses = self.recipe.projection.points, self.settings.poses
        if sampling.early_points and done < sampling.early_share:
            count = min(count, sampling.early_points)
        places = ranks.share(range(step * size, (step + 1) * size))
        rngs = {at: np.random.default_rng([self.recipe.training.seed, 0, at]) for at in places}
        samples = [self.samples.sparse(self._shape_at(at), count, rngs[at]) for at in places]
        points, idx, category, labels = (
            np.stack([sample[key] for sample in samples])
            for key in ("points", "idx", "category", "labels")
        )
        pose = np.array([rng.integers(len(poses)) for rng in rngs.values()])
        arrays = self.settings.network_arrays(points, idx, category, self.samples.shapes.labels)
        return arrays | {
            "labels": labels,
            "pose": pose,
            "posed": points[:, :RECOGNISED] @ poses[pose],
        }

    def _shape_at(self, place: int) -> int:
        """Each epoch visits every shape in proportion to its weight, in a new order."""
        epoch, within = divmod(place, count := len(self.samples))
        if epoch != self._epoch[0]:
            rng = np.random.default_rng([self.recipe.training.seed, 1, epoch])
            chosen = self._visits.searchsorted(np.arange(count) + rng.uniform(0.001, 0.999))
            self._epoch = epoch, rng.permutation(chosen)
        return int(self._epoch[1][within])
