"""Chooses the clusters and grids of a compact image, whose patches are nearly full and touch."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

from gridproj._core import core

# the target share of a tile's pixels, and of a higher level's cells, that is occupied
_FILL, _UPPER_FILL = 0.78, 0.9
_BEST_PATCH, _PATCH_SIDES, _FLAT = 7, range(5, 17), 9
_BRANCH_SIDES = range(12, 1, -1)
_ROOM = 1.4  # the most tiles for each cluster; more would be of no use


@functools.lru_cache(maxsize=256)
def compact_grid(n: int, size: int) -> tuple[int, ...]:
    """The grid's side at each level. Their product is at most `size`, and its square at least n."""
    if n <= min(size, _FLAT) ** 2:
        return (min(size, _PATCH_SIDES[-1]),)
    grids = list(_grids(n, size))
    if n <= min(size, _PATCH_SIDES[-1]) ** 2 and not grids:
        return (size,)
    if not grids:
        least = next(side for side in itertools.count(math.isqrt(n - 1) + 1) if _fits(n, side))
        raise ValueError(f"size={size} is too small for {n:,} points; make it at least {least}")
    return min(grids, key=functools.partial(_cost, n))


def compact_clusters(n: int, grid: tuple[int, ...], alpha: float) -> tuple[int, ...]:
    """The fewest clusters at each level that leave spare room and can hold the largest cluster."""
    clusters, largest = list[int](), n
    for level, side in enumerate(grid[:-1]):
        pixels = math.prod(grid[level + 1 :]) ** 2
        room = _FILL * _UPPER_FILL ** (len(grid) - 2 - level) * pixels
        wanted = max(math.ceil(n / math.prod(clusters) / room), -(-largest // pixels))
        clusters.append(min(wanted, side**2))
        largest = min(core.cluster_cap(largest, clusters[-1], alpha), pixels)
    return tuple(clusters)


def _fits(n: int, size: int) -> bool:
    return size <= _PATCH_SIDES[-1] or any(_grids(n, size))


def _grids(n: int, size: int) -> Iterator[tuple[int, ...]]:
    """Yield a candidate grid for each patch side, with as many tiles as are useful and fit."""
    for patch in _PATCH_SIDES:
        useful = math.ceil(math.sqrt(_ROOM * n / _FILL) / patch)
        for tiles in range(min(size // patch, useful), 1, -1):
            if (tiles * patch) ** 2 < n:
                break
            if sides := _factors(tiles):
                yield *sides, patch
                break


@functools.lru_cache(maxsize=4096)
def _factors(tiles: int) -> tuple[int, ...] | None:
    """Factor the tiles along a side into levels, or return None if that is not possible.

    The largest factor comes last, since patches touch only within the last of these levels.
    """
    if tiles == 1:
        return ()
    side = next((side for side in _BRANCH_SIDES if tiles % side == 0), None)
    rest = None if side is None else _factors(tiles // side)
    return None if side is None or rest is None else (*rest, side)


def _cost(n: int, grid: tuple[int, ...]) -> float:
    """Estimate the recall that a grid loses to its patch side, crowding and level borders."""
    crowding = max(n / math.prod(grid) ** 2 - 0.65, 0)
    return math.log(grid[-1] / _BEST_PATCH) ** 2 + 6 * crowding**2 + 0.5 / grid[-2]
