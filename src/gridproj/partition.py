"""Superpoints: connected pieces of a scan, each of one kind of surface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.voxels import Voxels, scan_points

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

DEFAULT_SIZE = 50
# The first three are lengths in point spacings. The weights are relative to the shape features.
_VOXEL, _COLUMN, _FINEST_HEIGHT = 0.5, 5.0, 0.15
_HEIGHT_WEIGHT, _SPATIAL_WEIGHT = 0.5, 0.05


def superpoints(
    points: ArrayLike,
    features: ArrayLike | None = None,
    *,
    count: int | None = None,
    size: float | None = None,
    voxel: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> NDArray[np.int32]:
    """Cut a scan into superpoints: connected pieces of similar shape and height above ground.

    Args:
        points: (n, 3) in any unit, with z up.
        features: (n,) or (n, c) values that should also be uniform within a superpoint, such
            as colour. Each column is scaled to a range of 1.
        count: how many superpoints. There are fewer only if there are fewer voxels, and more only
            if the scan is in more separate pieces.
        size: the mean number of points in a superpoint, in place of `count`. The default is 50.
        voxel: the voxel side, in the unit of the points. A voxel is never split between
            superpoints. The default follows the point spacing.
        seed: for the sample that measures the spacing.
        threads: the default is every core. It does not change the result.

    Returns:
        (n,) int32 ids from 0, in the order of the points.

    >>> ids = superpoints(np.random.default_rng(0).random((1000, 3)), count=10)
    >>> np.unique(ids).tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """
    xyz = scan_points(points)
    count, threads = wanted_count(len(xyz), count, size), _checks.threads(threads)
    extra = None if features is None else _unit_range(features, len(xyz))
    side = None if voxel is None else _checks.positive(voxel, "voxel")
    spacing = core.point_spacing(xyz, _checks.seed(seed), threads) or 1.0
    if side is None:  # many small superpoints need small voxels
        side = spacing * _VOXEL / max(1, 10 * count / len(xyz)) ** 2
    voxels = Voxels(xyz, side, threads=threads)
    tables, spatial = geometric_tables(voxels, max(spacing, side / _VOXEL))
    if extra is not None:
        tables.append(voxels.mean(extra))
    return voxels.merge(tables, spatial, count).take(voxels.of_point)


def geometric_tables(voxels: Voxels, spacing: float) -> tuple[list[NDArray[np.float32]], float]:
    """The `tables` and `spatial` arguments of `Voxels.merge`, from geometry alone."""
    heights = voxels.heights(_COLUMN * spacing, _FINEST_HEIGHT * spacing)
    np.arcsinh(heights, out=heights)
    heights *= _HEIGHT_WEIGHT
    return [voxels.shapes, heights], _SPATIAL_WEIGHT / spacing


def wanted_count(points: int, count: int | None, size: float | None) -> int:
    if count is not None and size is not None:
        raise ValueError("give count or size, not both")
    if count is not None:
        return min(_checks.integer(count, "count"), points)
    size = DEFAULT_SIZE if size is None else _checks.positive(size, "size")
    if size < 1:
        raise ValueError(f"size is in points, so it must be at least 1, not {size}")
    return max(1, round(points / size))


def _unit_range(features: ArrayLike, n: int) -> NDArray[Any]:
    """Scale each column so that its 1st to 99th percentiles span 0 to 1, and clip outliers."""
    values = _checks.numeric(features, "features")
    if values.ndim not in (1, 2) or len(values) != n:
        raise ValueError(f"features must have shape ({n},) or ({n}, c), not {values.shape}")
    values = values.reshape(n, -1)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(f"features has NaN or infinity, first in row {int(finite.argmin())}")
    scaled = np.empty(values.shape, np.float32)
    for out, column in zip(scaled.T, values.T, strict=True):
        column = column.astype(np.float64) / 2
        low, high = np.percentile(column[:: 1 + n // 10_000], [1, 99])
        span = high - low or np.ptp(column) or 1
        with np.errstate(over="ignore"):
            out[:] = ((column - low) / span).clip(-1, 2)
    return scaled
