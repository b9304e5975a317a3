"""From a shape of any size to what a network sees. Training and prediction share it."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._settings import Settings, with_tuples
from gridproj.features.blocks import block_arrays
from gridproj.features.windows import window_arrays
from gridproj.labels import Labels
from gridproj.projection.project import Distance, Embedding, embed

if TYPE_CHECKING:
    from numpy.typing import NDArray

AXES = "xyz"
RECOGNISED = 256  # points are enough to tell a category and a pose, if they are a random sample
TURNS = 8  # about the up axis, that a model tells apart
_PAPER_CLUSTERS, _PAPER_GRID, _COMPACT_POOL = (32,), (16, 16), 8
_STRAY = 10  # times as far from the middle as all but the outermost fiftieth of the points


@dataclass(frozen=True)
class Projection(Settings):
    """How many points a network sees, and the arguments of `project` that it was trained with."""

    points: int = 2048
    clusters: tuple[int, ...] = _PAPER_CLUSTERS
    grid: tuple[int, ...] = _PAPER_GRID
    alpha: float = 1.2
    distance: Distance = "euclidean"
    shuffle: bool = False
    """Deal each patch's cells out at random: a control for what the layout is worth."""
    size: int | None = None
    """The side of a compact image. The tree follows from it, unless `clusters` or `grid` is set."""

    @property
    def pools(self) -> tuple[int, ...]:
        """The grids that a network pools by. Their product is at least the image's side."""
        return self.grid if self.size is None else (-(-self.size // _COMPACT_POOL), _COMPACT_POOL)

    def embed(self, points: NDArray[Any], seed: int = 0) -> Embedding:
        is_free = self.size is not None
        layout = embed(
            points,
            size=self.size,
            clusters=None if is_free and self.clusters == _PAPER_CLUSTERS else self.clusters,
            grid=None if is_free and self.grid == _PAPER_GRID else self.grid,
            alpha=self.alpha,
            distance=self.distance,
            seed=seed,
            threads=1,
        )
        if self.shuffle:
            chance = np.random.default_rng(seed).random(len(points))
            layout.idx[np.lexsort((chance, layout.cluster))] = layout.idx[layout.cluster.argsort()]
        return layout


@dataclass(frozen=True)
class PartSettings:
    """All that a model of parts is, besides its weights and the names of its classes."""

    network: dict[str, Any]
    projection: Projection
    up: str
    """The up axis of its training data."""
    aligned: bool

    @functools.cached_property
    def poses(self) -> NDArray[np.float32]:
        """Those that it tells apart."""
        return poses(self.up) if self.aligned else poses(self.up)[:1]

    def has_recogniser(self, labels: Labels) -> bool:
        """Whether there are categories or poses to tell apart."""
        return len(labels.categories) * len(self.poses) > 1

    def network_arrays(
        self, points: NDArray[Any], idx: NDArray[Any], category: NDArray[Any], labels: Labels
    ) -> dict[str, NDArray[Any]]:
        """What the U-Net takes, for (B, N, 3) points, their pixels and (B,) categories."""
        arrays = {"category": category, "classes": labels.parts[category]}
        if self.network["kind"] == "multiscale":
            return arrays | {"points": points} | window_arrays(idx, self.projection.pools)
        return arrays | block_arrays(points, idx, self.projection.pools)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> PartSettings:
        projection = Projection(**with_tuples(saved["projection"]))
        return cls(saved["network"], projection, saved["up"], saved["aligned"])


@dataclass(frozen=True)
class Augmentation(Settings):
    """Random changes to a shape in the unit sphere. The defaults change nothing."""

    rotate: float = 0.0
    """The most degrees either way about the up axis."""
    stretch: float = 0.0
    """The most that each axis grows or shrinks, as a share."""
    mirror: str = ""
    """The axes that may be reversed, as in "xz"."""
    shift: float = 0.0
    jitter: float = 0.0
    """The standard deviation of noise on each point."""

    def __post_init__(self) -> None:
        if not set(self.mirror) <= set(AXES):
            raise ValueError(f"mirror must be made of x, y and z, not {self.mirror!r}")
        if not (0 <= self.stretch < 1 and min(self.rotate, self.shift, self.jitter) >= 0):
            raise ValueError("stretch must be below 1, and no amount may be negative")

    def apply(self, points: NDArray[Any], up: str, rng: np.random.Generator) -> NDArray[np.float32]:
        scales = 1 + self.stretch * rng.uniform(-1, 1, 3)
        scales[[axis in self.mirror and rng.random() < 0.5 for axis in AXES]] *= -1
        points = points @ (scales[:, None] * turn(up, self.rotate * rng.uniform(-1, 1)))
        points = points / _radius(points) + self.shift * rng.uniform(-1, 1, 3)
        if self.jitter:
            points += rng.normal(0, self.jitter, points.shape)
        return np.asarray(points, np.float32)


def sample_rows(points: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """`count` rows in random order, repeated only if there are too few, and with no far strays."""
    rows = rng.choice(len(points), min(len(points), 2 * count), replace=False)
    some = np.ascontiguousarray(points[rows].T, np.float64) / 4
    reach = abs(some - np.sort(some[:, :33])[:, min(len(rows), 33) // 2, None]).max(axis=0)
    bulk = np.partition(reach, place := len(rows) * 49 // 50)[place]
    return np.resize(rows[reach / _STRAY <= bulk] if bulk else rows, count)


def normalised(points: NDArray[Any]) -> NDArray[np.float32]:
    """Centred on the mean and scaled into the unit sphere, as ShapeNetPart's HDF5 shapes are."""
    axes = np.ascontiguousarray(points.T, np.float64) / 4
    axes -= axes[:, :1].copy()
    axes /= abs(axes).max() or 1
    axes -= axes.mean(axis=1, keepdims=True)
    return np.ascontiguousarray(axes.T / _radius(axes.T), np.float32)


def turn(up: str, degrees: float) -> NDArray[np.float64]:
    """The rotation about an axis, for rows of points to be multiplied by."""
    a, b = (AXES.index(up) + 1) % 3, (AXES.index(up) + 2) % 3
    matrix = np.eye(3)
    matrix[a, a] = matrix[b, b] = math.cos(math.radians(degrees))
    matrix[a, b] = math.sin(math.radians(degrees))
    matrix[b, a] = -matrix[a, b]
    return matrix


def poses(up: str) -> NDArray[np.float32]:
    """(3 * TURNS, 3, 3): the rotations from a data set's pose to each that a file may have.

    Pose p has its up along the axis p // TURNS places after `up`, and pose 0 changes nothing.
    """
    rolls = [np.roll(np.eye(3), places, axis=1) for places in range(3)]
    return np.array(
        [turn(up, 360 * i / TURNS) @ r for r in rolls for i in range(TURNS)], np.float32
    )


def _radius(points: NDArray[Any]) -> float:
    return math.sqrt(np.einsum("ij,ij->i", points, points).max()) or 1
