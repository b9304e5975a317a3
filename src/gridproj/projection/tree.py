"""Chooses the tree of clusters and grids for a cloud, and refuses one that cannot work."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from gridproj import _checks
from gridproj._core import core
from gridproj.projection.compact import compact_clusters, compact_grid

MAX_DRAWING = 16_384  # nodes in one layout, whose time and memory are quadratic
MAX_PAIRS = 10**11  # the most pairs of nodes over all layouts of a cloud: some minutes on one core
MAX_PIXELS = 2**28  # or 64 for each point, if that is more

PAPER_POINTS = 20_000  # clouds up to this size get two levels and the paper's 256 x 256 image
PAPER_GRID = 16
LEAF_POINTS = 80  # the largest mean size of a leaf cluster, in larger clouds
MAX_BRANCH_SIDE = 8
MAX_PIXELS_A_POINT = 6


class Tree(NamedTuple):
    clusters: tuple[int, ...]
    grid: tuple[int, ...]
    side: int
    """The side of the image, in pixels."""
    is_compact: bool


def choose_tree(n: int, clusters: Any, grid: Any, alpha: float, size: Any = None) -> Tree:
    clusters, grid = _integers(clusters, "clusters"), _integers(grid, "grid")
    if size is None:
        return _choose(n, clusters, grid, alpha, is_tight=False)
    size = _checks.integer(size, "size", 1, math.isqrt(max(MAX_PIXELS, 64 * n)))
    if clusters is None and grid is None:
        grid = compact_grid(n, size)
        return Tree(compact_clusters(n, grid, alpha), grid, size, True)
    tree = _choose(n, clusters, grid, alpha, is_tight=True)
    if tree.side > size:
        raise ValueError(
            f"size={size} is too small for clusters={tree.clusters} and grid={tree.grid}; make it "
            f"at least {tree.side}, or leave those two unset"
        )
    return tree._replace(side=size, is_compact=True)


def _integers(value: Any, name: str) -> int | tuple[int, ...] | None:
    if value is None:
        return None
    try:
        items = tuple(value)
    except TypeError:
        return _checks.integer(value, name)
    return tuple(_checks.integer(item, f"each entry of {name}") for item in items)


@functools.lru_cache(maxsize=256)
def _choose(
    n: int,
    clusters: int | tuple[int, ...] | None,
    grid: int | tuple[int, ...] | None,
    alpha: float,
    is_tight: bool,
) -> Tree:
    if clusters is None:
        clusters = _default_clusters(n, len(grid) - 1 if isinstance(grid, tuple) else None)
    elif isinstance(clusters, int):
        clusters = (clusters,)

    loads, largest = [], n  # the most nodes that one layout can have, at each level
    for k in clusters:
        loads.append(min(k, largest))
        largest = core.cluster_cap(largest, loads[-1], alpha)
    loads.append(largest)
    _check_work(n, clusters, loads, alpha)

    if grid is None:
        grid = tuple(map(side_for, loads)) if is_tight else _default_grid(n, loads)
    elif isinstance(grid, int):
        grid = (grid,) * len(loads)
    _check_grid(n, clusters, loads, grid)
    return Tree(clusters, grid, math.prod(grid), False)


def side_for(cells: float) -> int:
    return math.ceil(math.sqrt(cells))


def _default_clusters(n: int, depth: int | None) -> tuple[int, ...]:
    if n <= PAPER_POINTS and depth in (None, 1):
        return (max(min(math.ceil(n / 64), 100), math.ceil(n / 100)),)
    leaves = math.ceil(n / LEAF_POINTS)
    if depth is None:
        depth = math.ceil(math.log(leaves, MAX_BRANCH_SIDE**2))
    # Square numbers fill their grids. Grow them in turn until the leaves are small enough.
    sides = [1] * depth
    while sides and math.prod(sides) ** 2 < leaves:
        sides[sides.index(min(sides))] += 1
    return tuple(side**2 for side in sides)


def _default_grid(n: int, loads: list[int]) -> tuple[int, ...]:
    roomy = side_for(1.5 * loads[-1])
    if n <= PAPER_POINTS and len(loads) <= 2:
        return (*(max(PAPER_GRID, side_for(k)) for k in loads[:-1]), max(PAPER_GRID, roomy))
    upper = [side_for(k) for k in loads[:-1]]
    affordable = math.isqrt(MAX_PIXELS_A_POINT * n // math.prod(upper) ** 2)
    return (*upper, max(side_for(loads[-1]), min(max(roomy, PAPER_GRID), affordable)))


def _check_work(n: int, clusters: tuple[int, ...], loads: list[int], alpha: float) -> None:
    pairs = sum(min(n, math.prod(clusters[:i]) * load) * load for i, load in enumerate(loads))
    if max(loads) > MAX_DRAWING or pairs > MAX_PAIRS + 1000 * n:
        raise ValueError(
            f"clusters={clusters} with alpha={alpha:g} puts up to {max(loads):,} nodes in one "
            f"layout, which would take too much time or memory for {n:,} points (no layout may "
            f"exceed {MAX_DRAWING:,}); use the defaults, which are "
            f"clusters={_default_clusters(n, None)} and alpha=1.2"
        )


def _check_grid(n: int, clusters: tuple[int, ...], loads: list[int], grid: tuple[int, ...]) -> None:
    if len(grid) != len(loads):
        raise ValueError(
            f"grid={grid} must give {len(loads)} sides: one for each entry of "
            f"clusters={clusters}, then one for the points in a cluster"
        )
    for level, (side, load) in enumerate(zip(grid, loads, strict=True)):
        if side * side < load:
            what = "points in a cluster" if level == len(clusters) else "clusters"
            raise ValueError(
                f"grid={grid} is too small: {side} x {side} cells cannot hold up to {load} {what}; "
                f"make that side at least {side_for(load)}, or leave grid unset"
            )
    side = math.prod(grid)
    if side * side > max(MAX_PIXELS, 64 * n):
        raise ValueError(
            f"grid={grid} makes an image of {side:,} x {side:,} pixels, too large for {n:,} "
            f"points; use smaller sides, fewer levels or a smaller alpha, or leave all three unset"
        )
