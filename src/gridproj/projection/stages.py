"""The stages of the projection, as separate functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.projection.tree import MAX_DRAWING, side_for

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_MAX_TRIANGULATED = 20_000_000  # about 10 GB
_MAX_POINTS_TIMES_CLUSTERS = 10**12


def balanced_kmeans(
    points: ArrayLike,
    k: int,
    alpha: float = 1.2,
    *,
    iterations: int = 30,
    seed: int = 0,
    threads: int | None = None,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Split (n, 3) points into k compact clusters of limited size (Algorithm 1).

    No cluster is empty or has more than ``max(ceil(n / k), floor(alpha * n / k))`` points.

    Returns:
        labels: (n,) int32, from 0 to k - 1.
        centers: (k, 3) float64, the mean of each cluster.

    >>> labels, centers = balanced_kmeans(np.random.default_rng(0).random((100, 3)), 4, alpha=1)
    >>> np.bincount(labels).tolist()
    [25, 25, 25, 25]
    """
    xyz = _checks.coordinates(points)
    k = _checks.integer(k, "k", 1, min(len(xyz), _MAX_POINTS_TIMES_CLUSTERS // len(xyz)))
    labels = core.balanced_kmeans(
        xyz,
        k,
        _checks.alpha(alpha),
        _checks.integer(iterations, "iterations", 0),
        _checks.seed(seed),
        _checks.threads(threads),
    )
    shares = (1 / np.bincount(labels))[labels]
    return labels, np.stack([np.bincount(labels, axis * shares) for axis in xyz.T], axis=1)


def delaunay_edges(points: ArrayLike) -> NDArray[np.int32]:
    """The edges of the Delaunay triangulation of (n, 3) points, as sorted (m, 2) rows with i < j.

    The graph is always connected. Coplanar or collinear points get the triangulation of their
    plane or line, and a repeated point has one edge, to one of its copies.

    >>> delaunay_edges([[0, 0, 0], [2, 2, 2], [1, 1, 1]]).tolist()
    [[0, 2], [1, 2]]
    """
    return core.delaunay_edges(_checks.coordinates(points, limit=_MAX_TRIANGULATED))


def shortest_paths(graph: Any) -> NDArray[np.float64]:
    """The (n, n) lengths of the shortest paths in a SciPy sparse graph, to float32 precision.

    Each stored entry is an edge that runs both ways. Pairs with no path get infinity.

    >>> from scipy.sparse import csr_array
    >>> shortest_paths(csr_array([[0, 1, 0], [0, 0, 2], [0, 0, 0]]))[0].tolist()
    [0.0, 1.0, 3.0]
    """
    if not hasattr(graph, "tocsr"):
        raise ValueError(f"graph must be a SciPy sparse matrix, not {type(graph).__name__}")
    return core.shortest_paths(*_sparse(graph))


def kamada_kawai(graph: Any, *, sweeps: int = 300, seed: int = 0) -> NDArray[np.float64]:
    """Place a graph's nodes in the plane so as to keep their distances (Equation 1).

    Args:
        graph: a SciPy sparse graph of edge lengths, or a dense symmetric (n, n) matrix of the
            distances between all nodes. Pairs with no path are kept as far apart as the farthest.
        sweeps: the most sweeps of stress majorization after the start. No sweep raises the stress.
        seed: for the starting layout.

    Returns:
        (n, 2) float64, in the unit of the graph.

    >>> a, b, c = kamada_kawai([[0, 3, 4], [3, 0, 5], [4, 5, 0]])
    >>> round(float(np.linalg.norm(b - c)), 2)
    5.0
    """
    sweeps, seed = _checks.integer(sweeps, "sweeps", 0), _checks.seed(seed)
    if hasattr(graph, "tocsr"):
        return core.kamada_kawai_sparse(*_sparse(graph), sweeps, seed)
    matrix = _checks.numeric(graph, "graph")
    _check_square(matrix.shape)
    return core.kamada_kawai_dense(matrix, sweeps, seed)


def discretize(layout: ArrayLike, grid: int) -> NDArray[np.int32]:
    """Give each node of an (n, 2) layout its own cell of a grid x grid square (Algorithm 2).

    The nodes form a compact patch in the middle, refined to keep neighbours in adjacent cells.

    Returns:
        (n, 2) int32 cells; each column follows the same column of `layout`.

    >>> discretize([[0.0, 0.0], [0.0, 5.0], [5.0, 0.0], [5.0, 5.0]], 2).tolist()
    [[0, 0], [0, 1], [1, 0], [1, 1]]
    """
    xy = _checks.coordinates(layout, "layout", 2, MAX_DRAWING)
    grid = _checks.integer(grid, "grid")
    if grid * grid < len(xy):
        raise ValueError(
            f"grid={grid} is too small for {len(xy)} nodes; make it at least {side_for(len(xy))}"
        )
    xyz = np.zeros((len(xy), 3))
    xyz[:, :2] = xy
    return core.discretize(xyz, grid)


def _sparse(graph: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    _check_square(graph.shape)
    rows = graph.tocsr()
    return rows.indptr, rows.indices, _checks.numeric(rows.data, "graph")


def _check_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        raise ValueError(f"graph must have shape (n, n) with n of 1 or more, not {shape}")
    if shape[0] > MAX_DRAWING:
        raise ValueError(
            f"graph has {shape[0]:,} nodes, and time and memory grow with their square; give at "
            f"most {MAX_DRAWING:,}, or use embed, which draws a large cloud cluster by cluster"
        )
