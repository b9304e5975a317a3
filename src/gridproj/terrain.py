"""Heights over known ground, and which way is up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.voxels import scan_points

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_NEAREST = 8
_ROUGHNESS, _RISE = 0.1, 0.1  # in metres; and for each metre from the nearest ground
_LOOKS = (3000, 0.2), (300, 0.2), (100, 0.35)  # the points to sample, and how thin is flat
_PATCH = 16


def heights_above(
    ground: ArrayLike, points: ArrayLike, cell: float = 1.0, threads: int | None = None
) -> NDArray[np.float64]:
    """(n,) heights over planes that are fitted to the nearest ground, one for each square cell.

    >>> slope = [[x, y, x / 2] for x in range(9) for y in range(9)]
    >>> heights_above(slope, [[4.5, 4.5, 5.25]]).round(1).tolist()
    [3.0]
    """
    xyz, threads = scan_points(points), _checks.threads(threads)
    cell = _checks.positive(cell, "cell")
    known = core.voxelize(scan_points(ground), (cell / 2, cell / 2, np.inf), threads)[1]
    column, middles, _ = core.voxelize(xyz, (cell, cell, np.inf), threads)
    flat = [1, 1, 0]
    rows = core.k_nearest(known * flat, middles * flat, min(_NEAREST, len(known)), threads)
    level, slope_x, slope_y = fitted_planes(known.take(rows.T, 0) - middles, cell)
    x, y, z = (xyz - middles.take(column, 0)).T
    return np.asarray(z - level[column] - slope_x[column] * x - slope_y[column] * y)


def stand_over(
    ground: NDArray[Any], points: NDArray[Any], metre: float, threads: int
) -> NDArray[np.bool_]:
    """(n,): whether points are higher over some ground than their distance from it explains."""
    flat = [1, 1, 0]
    rows = core.k_nearest(ground * flat, points * flat, min(_NEAREST, len(ground)), threads)
    around = ground.take(rows.T, 0) - points
    gaps = np.hypot(around[0, :, 0], around[0, :, 1])
    return np.asarray(-fitted_planes(around, metre)[0] > _ROUGHNESS * metre + _RISE * gaps)


def fitted_planes(points: NDArray[Any], cell: float) -> tuple[NDArray[Any], ...]:
    """Weighted least squares through (k, m, 3) points: each plane's height at 0, and its slopes."""
    x, y, z = points.transpose(2, 0, 1)
    weights = 1 / (x * x + y * y + cell**2 / 16)
    weights /= weights.sum(0)

    def mean(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.einsum("km,km->m", weights, values))

    at_x, at_y, at_z = mean(x), mean(y), mean(z)
    x, y, z = x - at_x, y - at_y, z - at_z
    # The farther the ground, the less its slope says about what is here.
    damping = 0.05 * (at_x**2 + at_y**2) + 1e-3 * cell**2
    xx, yy, xy = mean(x * x) + damping, mean(y * y) + damping, mean(x * y)
    xz, yz, determinant = mean(x * z), mean(y * z), xx * yy - xy * xy
    slope_x, slope_y = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    return at_z - slope_x * at_x - slope_y * at_y, slope_x, slope_y


def evident_up(points: NDArray[Any]) -> str | None:
    """The axis that a scan of the ground plainly has up, or None if that is not plain.

    Most of its surface faces that way. A forest has a surface only at a coarser scale.
    """
    for count, flatness in _LOOKS:
        some = scan_points(points[:: 1 + len(points) // count]).astype(np.float64)
        patches = some[
            core.k_nearest(some, some[:: 1 + count // 500].copy(), min(_PATCH, len(some)), 1)
        ]
        patches -= patches.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
        is_flat = variances[:, 0] < flatness * variances[:, 1]
        if is_flat.mean() >= 0.12:
            facing = (axes[is_flat, :, 0] ** 2).mean(axis=0)
            axis = int(facing.argmax())
            is_plain = facing[axis] > 0.55 and (axis == 2 or facing[2] < 0.3 * facing[axis])
            is_slice = _is_slice(some[:, axis], patches[..., axis])
            return "xyz"[axis] if is_plain and not is_slice else None
    return None


def _is_slice(values: NDArray[Any], patches: NDArray[Any]) -> bool:
    """A profile cut from a scan looks flat too, but fills its thickness evenly everywhere."""
    spread = values.std()
    return bool(np.ptp(values) < 4 * spread and np.median(patches.std(axis=1)) > 0.4 * spread)
