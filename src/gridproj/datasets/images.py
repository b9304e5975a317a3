"""Shapes as images, for a torch DataLoader."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.datasets.shapes import ShapeSet
from gridproj.features.objects import Augmentation, Projection, normalised, sample_rows
from gridproj.labels import IGNORED
from gridproj.projection.pixels import rasterize

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

    Sample = dict[str, NDArray[Any]]


class ProjectedShapes:
    """A map-style Dataset that samples, augments and projects a shape each time it is asked.

    Each item has:
        points: (n, 3) float32 in the unit sphere.
        idx: (n, 2) int32 pixels.
        labels: (n,) int64 classes from 0; `shapes.labels.codes` has their codes.
        category: () int64.
        image: (3, H, W) float32.
        mask: (H, W) int64 classes.
    Empty pixels and ignored labels have class -100, which torch's losses pass over.

    Args:
        augmentation: with one, each call differs, following torch's seed. Without, none does.
        up: the axis that the augmentation rotates about.
        size: the side of a compact image, in place of the projection's.
    """

    def __init__(
        self,
        shapes: ShapeSet,
        projection: Projection | None = None,
        augmentation: Augmentation | None = None,
        *,
        up: str = "y",
        size: int | None = None,
    ) -> None:
        self.shapes, self.projection = shapes, projection or Projection()
        if size is not None:
            self.projection = dataclasses.replace(self.projection, size=size)
        self.augmentation, self.up = augmentation, up

    def __len__(self) -> int:
        return len(self.shapes.shapes)

    def __getitem__(self, i: int) -> Sample:
        import torch

        seed = int(torch.randint(2**62, ())) if self.augmentation else 0
        sample = self.sparse(i, self.projection.points, np.random.default_rng(seed))
        shape = (self.projection.size or math.prod(self.projection.grid),) * 2
        return sample | {
            "image": rasterize(sample["points"], sample["idx"], shape).transpose(2, 0, 1),
            "mask": rasterize(sample["labels"], sample["idx"], shape, fill=IGNORED),
        }

    def sparse(self, i: int, count: int, rng: np.random.Generator) -> Sample:
        """An item of `count` points, without its image and mask."""
        shape = self.shapes.shapes[i]
        rows = sample_rows(shape.points, count, rng)
        points = normalised(shape.points[rows])
        if self.augmentation:
            points = self.augmentation.apply(points, self.up, rng)
        return {
            "points": points,
            "idx": self.projection.embed(points, int(rng.integers(2**62))).idx,
            "labels": self.shapes.labels.classes_of(shape.codes[rows]),
            "category": np.array(shape.category, np.int64),
        }


def collate(samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Stack items into a batch of tensors."""
    import torch

    return {key: torch.from_numpy(np.stack([s[key] for s in samples])) for key in samples[0]}
