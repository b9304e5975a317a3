"""A scan as a graph of voxels, with each stage of `gridproj.superpoints` as a method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj import _checks
from gridproj._core import core

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

LINKS = 10  # how many of a voxel's nearest neighbours it is linked to in the graph
MOST_NEIGHBOURS = 20
EDGE_FEATURES = 13
_FARTHEST = 1e15  # squares of offsets must fit in float32


class SuperpointGraph(NamedTuple):
    """K superpoints, and m directed edges: two for each pair of superpoints that touch."""

    centroids: NDArray[np.float64]
    """(K, 3): each superpoint's centroid."""
    spreads: NDArray[np.float32]
    """(K, 3): standard deviations along the principal axes, largest first."""
    sizes: NDArray[np.int64]
    """(K,): the number of points in each superpoint."""
    samples: NDArray[np.int32]
    """(K, samples): random voxels of each superpoint, repeated only if it has too few."""
    edges: NDArray[np.int32]
    """(m, 2): the superpoints at the ends of each edge, sorted."""
    edge_features: NDArray[np.float32]
    """(m, 13): each edge's second superpoint relative to its first.

    The columns are the mean and standard deviation of the offsets across the border, the offset of
    the centroids, and log ratios of length, surface, volume and size.
    """


def scan_points(points: ArrayLike) -> NDArray[Any]:
    xyz = _checks.coordinates(points)
    if max(xyz.max(), -xyz.min()) > _FARTHEST:
        row = int(abs(xyz).argmax()) // 3
        raise ValueError(
            f"points has a coordinate beyond {_FARTHEST:.0e} in row {row}; rescale or leave it out"
        )
    return xyz


def point_spacing(points: ArrayLike, seed: int = 0, threads: int | None = None) -> float:
    """The median distance to the 8th nearest neighbour, over 64 random points.

    Equal distances count once, so duplicate points change nothing.

    >>> point_spacing(np.arange(300.0)[:, None] * [1, 0, 0])
    8.0
    """
    return core.point_spacing(scan_points(points), _checks.seed(seed), _checks.threads(threads))


class Voxels:
    """The m occupied voxels of a grid of cubes, each with its nearest neighbours.

    Attributes:
        of_point: (n,) each point's voxel.
        centres: (m, 3) the mean of each voxel's points.
        sizes: (m,) the number of points in each voxel.
        neighbours: (m, k) voxels, nearest first, padded with the voxel itself if there are too few.
        shapes: (m, 4) linearity, planarity, scattering and verticality of a voxel with its 20
            nearest, each from 0 to 1.

    >>> Voxels([[0, 0, 0], [0.2, 0, 0], [5, 0, 0]], side=1).sizes.tolist()
    [2, 1]
    """

    def __init__(
        self, points: ArrayLike, side: float, neighbours: int = LINKS, threads: int | None = None
    ) -> None:
        self.side, self.threads = _checks.positive(side, "voxel"), _checks.threads(threads)
        k = _checks.integer(neighbours, "neighbours", LINKS, MOST_NEIGHBOURS)
        self.of_point, self.centres, self.sizes = core.voxelize(
            scan_points(points), [self.side] * 3, self.threads
        )
        self.neighbours, self.shapes = core.describe_neighbourhoods(self.centres, k, self.threads)

    def __len__(self) -> int:
        return len(self.sizes)

    def mean(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Average (n, c) per-point values over each voxel, giving (m, c)."""
        means = np.empty((len(self), values.shape[1]), np.float32)
        for column, own in zip(means.T, values.T, strict=True):
            column[:] = np.bincount(self.of_point, own) / self.sizes
        return means

    def heights(self, column: float, unit: float = 1.0) -> NDArray[np.float32]:
        """The (m,) heights of the voxels above the estimated ground, in multiples of `unit`.

        The ground runs through the lowest points of vertical columns of width `column`. It leaves
        out pits, and roofs and whatever else rises by more than 31 degrees. z is up.
        """
        column = _checks.positive(column, "column")
        heights = core.height_above_ground(self.centres, column, self.threads)
        heights *= column / _checks.positive(unit, "unit")
        return heights

    def merge(
        self, tables: Sequence[NDArray[Any]], spatial: float, count: int
    ) -> NDArray[np.int32]:
        """Merge the voxels into `count` superpoints, and return each voxel's id as (m,).

        It minimises the spread, within each superpoint, of the (m, c) feature `tables` and of
        position times `spatial`.
        """
        if any(len(table) != len(self) for table in tables):
            raise ValueError(f"each table must have a row for each of the {len(self):,} voxels")
        count, spatial = _checks.integer(count, "count"), _checks.positive(spatial, "spatial")
        return core.partition(
            self.centres, self.sizes, self.neighbours, tables, spatial, count, self.threads
        )

    def graph(self, ids: ArrayLike, samples: int = 16, seed: int = 0) -> SuperpointGraph:
        """Build the graph of the superpoints that `merge` returned as `ids`."""
        ids = _checks.numeric(ids, "ids", "iu")
        if (
            ids.shape != (len(self),)
            or not 0 == ids.min() <= ids.max() < len(self)
            or not np.bincount(ids.astype(np.intp)).all()
        ):
            raise ValueError(f"ids must number the {len(self):,} voxels from 0, with no gaps")
        count, samples = int(ids.max()) + 1, _checks.integer(samples, "samples", 1, 1024)
        centroids, spreads, sizes, chosen, edges, features = core.superpoint_graph(
            self.centres,
            self.sizes,
            self.neighbours,
            ids,
            count,
            samples,
            self.side,
            _checks.seed(seed),
            self.threads,
        )
        return SuperpointGraph(
            centroids.reshape(-1, 3),
            spreads.reshape(-1, 3),
            sizes,
            chosen.reshape(count, -1),
            edges.reshape(-1, 2),
            features.reshape(-1, EDGE_FEATURES),
        )
