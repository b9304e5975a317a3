"""A piece of a scan, as the augmentations take and return it."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.features.fields import RETURNS
from gridproj.labels import IGNORED
from gridproj.training.targets import Targets

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Piece:
    """A training crop of a scan, centred on the origin.

    It has every point near the origin. Farther out, it may have only those that the context sees.
    """

    points: NDArray[np.float64]
    """(n, 3), in metres."""
    fields: NDArray[np.float32]
    """(n, fields): the encoded fields, in the order of `names`."""
    truth: NDArray[np.int16]
    """(n,): each point's target, as `targets` numbers them, or IGNORED."""
    names: tuple[str, ...]
    targets: Targets
    voxel: float
    """The side of the model's finest voxels, in metres."""
    density: float
    """Points in a square metre, near the origin."""

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: NDArray[Any]) -> Piece:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        points, fields = self.points.take(rows, 0), self.fields.take(rows, 0)
        return dataclasses.replace(self, points=points, fields=fields, truth=self.truth[rows])

    @property
    def radii(self) -> NDArray[np.float64]:
        """(n,): how far each point is from the origin, as seen from above."""
        x, y, _ = self.points.T
        return np.asarray(np.sqrt(x * x + y * y))

    def is_surely(self, code: int) -> NDArray[np.bool_]:
        """An (n,) mask of the points whose target is exactly that of a LAS class."""
        return np.asarray((self.truth == self.targets.generated(code)) & (self.truth != IGNORED))

    def may_be(self, code: int) -> NDArray[np.bool_]:
        """An (n,) mask of the points whose labels allow a LAS class."""
        overlaps = self.targets.allowing(code)
        return np.asarray(overlaps[self.truth.clip(min=0)] & (self.truth != IGNORED))

    def returns(self) -> list[int]:
        """The columns of `fields` that count a pulse's other returns."""
        return [i for i, name in enumerate(self.names) if name in RETURNS]

    def column(self, name: str) -> NDArray[np.float32]:
        """A field, or zeros if the model does not take it."""
        if name not in self.names:
            return np.zeros(len(self), np.float32)
        return self.fields[:, self.names.index(name)]

    def moved(self, points: NDArray[np.float64]) -> Piece:
        return dataclasses.replace(self, points=points)

    def with_points(
        self, points: NDArray[Any], like: NDArray[Any], truth: int | NDArray[Any]
    ) -> Piece:
        """Append points, which copy their fields from the rows `like`."""
        truths = np.full(len(points), truth, np.int16)
        return self.joined(
            dataclasses.replace(self, points=points, fields=self.fields[like], truth=truths)
        )

    def joined(self, other: Piece) -> Piece:
        return dataclasses.replace(
            self,
            points=np.vstack([self.points, other.points]),
            fields=np.vstack([self.fields, other.fields]),
            truth=np.concatenate([self.truth, other.truth]),
        )

    def heights_near(self, places: NDArray[Any], count: int = 8) -> NDArray[np.float64]:
        """(m, count) heights of the points nearest to each of (m, 2) places, as seen from above."""
        queries = np.column_stack([places, np.zeros(len(places))])
        rows = core.k_nearest(self.points * [1, 1, 0], queries, min(count, len(self)), 1)
        return np.asarray(self.points[rows, 2])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def turned(xy: NDArray[Any], angle: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """The coordinates of (..., 2 or 3) places along a direction, and across it."""
    cos, sin = math.cos(angle), math.sin(angle)
    return xy[..., 0] * cos + xy[..., 1] * sin, xy[..., 1] * cos - xy[..., 0] * sin


def any_angle(rng: np.random.Generator) -> float:
    return rng.uniform(0, 2 * math.pi)
