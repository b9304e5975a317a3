"""Shapes as images, for a torch DataLoader."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.datasets.shapes import ShapeSet
from gridproj.features.augmentation import Augmentation
from gridproj.features.fields import encoded_fields
from gridproj.features.objects import PartInputs, Projection
from gridproj.features.samples import Frame, sample_rows
from gridproj.labels import IGNORED
from gridproj.projection.pixels import rasterize

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

    Sample = dict[str, NDArray[Any]]


class ProjectedShapes:
    """A map-style torch Dataset that samples, augments and projects a shape on each access.

    Each item has:
        points: (n, 3) float32 in the unit sphere.
        idx: (n, 2) int32 pixels.
        labels: (n,) int64 classes from 0; `shapes.labels.codes` has their codes.
        category: () int64.
        fields: (n, k) float32, with columns named by `inputs.names`; absent if there are none.
        image: (3, H, W) float32, or (3 + k, H, W) if `fields` were named.
        mask: (H, W) int64 classes.
    Empty pixels and ignored labels have class -100, which torch's losses ignore.

    Args:
        augmentation: random changes, drawn from torch's seed. Without it, an item never changes.
        up: the axis that the augmentation rotates about.
        size: the side of a compact image, in place of the projection's.
        fields: the fields to load. The default is colour, normals and intensity, where every shape
            has them. Colour is scaled from 0 to 1, and normals rotate with the points.
    """

    def __init__(
        self,
        shapes: ShapeSet,
        projection: Projection | None = None,
        augmentation: Augmentation | None = None,
        *,
        up: str = "y",
        size: int | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        self.shapes, self.projection = shapes, projection or Projection()
        if size is not None:
            self.projection = dataclasses.replace(self.projection, size=size)
        if isinstance(fields, str):
            raise ValueError(f"fields takes a list of names, such as [{fields!r}]")
        self.augmentation, self.up, self._has_channels = augmentation, up, bool(fields)
        self.inputs = PartInputs(fields=shapes.usual_fields() if fields is None else tuple(fields))

    def __len__(self) -> int:
        return len(self.shapes.shapes)

    def __getitem__(self, i: int) -> Sample:
        import torch

        seed = int(torch.randint(2**62, ())) if self.augmentation else 0
        rng, shape = np.random.default_rng(seed), self.shapes.shapes[i]
        rows = sample_rows(shape.points, self.projection.points, rng)
        frame = Frame.around(drawn := shape.points.take(rows, 0))
        points = frame.points(drawn)
        if self.augmentation:
            matrix, shift = self.augmentation.draw(points, self.up, rng)
            frame = frame.then(matrix, shift)
            points = points @ matrix.astype(np.float32) + shift.astype(np.float32)
        if self.augmentation and self.augmentation.jitter:
            points += rng.normal(0, self.augmentation.jitter, points.shape)
        idx = self.projection.embed(points, int(rng.integers(2**62))).idx
        labels = self.shapes.labels.classes_of(shape.codes[rows])
        item: Sample = {"points": points, "idx": idx, "labels": labels}
        if self.inputs.names:
            fields = encoded_fields(shape.cloud, self.inputs)[rows]
            item["fields"] = self.inputs.in_frame(fields, frame)
        values = np.hstack([points, item["fields"]]) if self._has_channels else points
        size = (self.projection.size or math.prod(self.projection.grid),) * 2
        return item | {
            "category": np.array(shape.category, np.int64),
            "image": rasterize(values, idx, size).transpose(2, 0, 1),
            "mask": rasterize(labels, idx, size, fill=IGNORED),
        }


def collate(samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Stack items into a batch of tensors."""
    import torch

    return {key: torch.from_numpy(np.stack([s[key] for s in samples])) for key in samples[0]}
