"""Projects point clouds to images."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.projection.pixels import scatter
from gridproj.projection.tree import Tree, choose_tree

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Distance = Literal["delaunay", "hops", "knn", "euclidean"]
Levels = int | Sequence[int] | None
_DISTANCES = get_args(Distance)  # in the order of the core's enum


class Embedding(NamedTuple):
    """Where each point lies in the image."""

    idx: NDArray[np.int32]
    """(n, 2): each point's row and column."""
    shape: tuple[int, int]
    """The image's height and width."""
    grid: tuple[int, ...]
    """The grid's side at each level, from the top down. The last is the side of a patch.

    A compact image has a margin if their product is less than its side.
    """
    cluster: NDArray[np.int32]
    """(n,): each point's leaf cluster, numbered from 0.

    Each cluster has its own patch, though in a compact image points may cross into the next.
    """


def embed(
    points: ArrayLike,
    *,
    size: int | None = None,
    clusters: Levels = None,
    grid: Levels = None,
    alpha: float = 1.2,
    distance: Distance = "euclidean",
    seed: int = 0,
    threads: int | None = None,
) -> Embedding:
    """Find each point's pixel, without making the image. The arguments are those of `project`.

    >>> layout = embed(np.random.default_rng(0).random((2048, 3)))
    >>> layout.shape, layout.grid, int(layout.cluster.max()) + 1
    ((256, 256), (16, 16), 32)
    """
    xyz = _coordinates(_checks.points(points))
    return _Plan.of(xyz, size, clusters, grid, alpha, distance, seed).embed(
        _checks.threads(threads)
    )


def project(
    points: ArrayLike,
    features: ArrayLike | None = None,
    *,
    size: int | None = None,
    clusters: Levels = None,
    grid: Levels = None,
    alpha: float = 1.2,
    distance: Distance = "euclidean",
    seed: int = 0,
    threads: int | None = None,
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Draw a cloud as an image, with a pixel for each point and neighbours close together.

    The order of the points changes nothing, except which of several in one place gets which pixel.

    Args:
        points: (n, 3) finite coordinates, in any unit.
        features: (n,) or (n, c) values that become further channels. They do not move any point.
        size: the image's side. It is then compact: patches are nearly full, and face their
            neighbours. About 1.25 times the square root of n is enough for the best recall.
        clusters: how many clusters each level splits into: 32 for two levels, (40, 40) for
            three, () for one flat layout. The default follows n.
        grid: each level's side, from the top down, or one side for all. The default gives
            256 x 256 pixels up to 20,000 points, and at most 6 pixels a point above that.
        alpha: a cluster may hold this many times the mean number of points.
        distance: what the layout preserves: straight lines ("euclidean"), or shortest paths over
            the Delaunay graph by edge length ("delaunay") or edge count ("hops"), or over 20
            nearest neighbours ("knn").
        seed: one seed gives the same bytes with any number of threads.
        threads: the default is every core.

    Returns:
        img: (H, W, 3 + c), zero where empty, of ``np.result_type(points, features, np.float32)``.
        idx: (n, 2) int32, each point's row and column. No two points share a pixel.

    >>> points = np.random.default_rng(0).random((2048, 3))
    >>> img, idx = project(points)
    >>> img.shape, bool((img[idx[:, 0], idx[:, 1]] == points).all())
    ((256, 256, 3), True)
    >>> project(points, size=56)[0].shape
    (56, 56, 3)
    """
    xyz, channels = _checked_cloud(points, features)
    plan = _Plan.of(xyz, size, clusters, grid, alpha, distance, seed)
    return plan.project(channels, _checks.threads(threads))


def project_batch(
    clouds: Iterable[ArrayLike],
    features: Iterable[ArrayLike | None] | None = None,
    *,
    size: int | None = None,
    clusters: Levels = None,
    grid: Levels = None,
    alpha: float = 1.2,
    distance: Distance = "euclidean",
    seed: int = 0,
    threads: int | None = None,
) -> list[tuple[NDArray[Any], NDArray[np.int32]]]:
    """Run `project` on each cloud in parallel. Sizes may differ; `features` has one entry each.

    >>> rng = np.random.default_rng(0)
    >>> [idx.shape for img, idx in project_batch([rng.random((500, 3)), rng.random((900, 3))])]
    [(500, 2), (900, 2)]
    """
    try:
        clouds = list(clouds)
        features = [None] * len(clouds) if features is None else list(features)
    except TypeError as error:
        raise ValueError(f"clouds and features must each list arrays: {error}") from None
    if len(features) != len(clouds):
        raise ValueError(f"features has {len(features)} entries for {len(clouds)} clouds")
    jobs = []
    for i, (points, extra) in enumerate(zip(clouds, features, strict=True)):
        try:
            xyz, channels = _checked_cloud(points, extra)
            jobs.append((_Plan.of(xyz, size, clusters, grid, alpha, distance, seed), channels))
        except ValueError as error:
            raise ValueError(f"cloud {i}: {error}") from None

    results: list[Any] = [None] * len(jobs)
    largest_first = sorted(range(len(jobs)), key=lambda i: -len(jobs[i][0].xyz))
    threads = _checks.threads(threads)

    def run(turn: int) -> None:
        plan, channels = jobs[largest_first[turn]]
        results[largest_first[turn]] = plan.project(channels, threads)

    core.parallel_for(len(jobs), run, threads)
    return results


def _coordinates(points: NDArray[Any]) -> NDArray[Any]:
    if points.ndim == 2 and points.shape[1] > 3 and len(points) > 3:
        raise ValueError(
            f"points must have shape (n, 3), not {points.shape}; pass points[:, :3], and give "
            "project the other columns, such as normals or colour, as features=points[:, 3:]"
        )
    return _checks.coordinates(points)


def _checked_cloud(
    points: ArrayLike, features: ArrayLike | None
) -> tuple[NDArray[Any], list[NDArray[Any]]]:
    """Coordinates for the core, and the image's channels in the dtypes that they came in."""
    channels = [_checks.points(points)]
    xyz = _coordinates(channels[0])
    if features is not None:
        extra = _checks.numeric(features, "features")
        if extra.ndim not in (1, 2) or len(extra) != len(xyz):
            n = len(xyz)
            raise ValueError(f"features must have shape ({n},) or ({n}, c), not {extra.shape}")
        channels.append(extra if extra.ndim == 2 else extra[:, None])
    return xyz, channels


class _Plan(NamedTuple):
    """One cloud and its checked settings."""

    xyz: NDArray[Any]
    tree: Tree
    alpha: float
    distance: int
    seed: int

    @classmethod
    def of(
        cls,
        xyz: NDArray[Any],
        size: int | None,
        clusters: Levels,
        grid: Levels,
        alpha: float,
        distance: str,
        seed: int,
    ) -> _Plan:
        if not isinstance(distance, str) or distance not in _DISTANCES:
            raise ValueError(f"distance must be one of {', '.join(_DISTANCES)}, not {distance!r}")
        alpha = _checks.alpha(alpha)
        tree = choose_tree(len(xyz), clusters, grid, alpha, size)
        return cls(xyz, tree, alpha, _DISTANCES.index(distance), _checks.seed(seed))

    def embed(self, threads: int) -> Embedding:
        clusters, grid, side, is_compact = self.tree
        idx, cluster = core.embed(
            self.xyz, clusters, grid, is_compact, self.alpha, self.distance, self.seed, threads
        )
        if margin := (side - math.prod(grid)) // 2:
            idx += margin
        return Embedding(idx, (side, side), grid, cluster)

    def project(
        self, channels: list[NDArray[Any]], threads: int
    ) -> tuple[NDArray[Any], NDArray[np.int32]]:
        idx, shape = self.embed(threads)[:2]
        depth = sum(block.shape[1] for block in channels)
        img = np.zeros((*shape, depth), np.result_type(*channels, np.float32))
        for block, view in zip(channels, (img[..., :3], img[..., 3:]), strict=False):
            scatter(block, idx, view)
        return img, idx
