"""Heights above known ground points, and detection of a scan's up axis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.voxels import scan_points

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_NEAREST = 8
# the tolerance of `stand_over`: in metres, plus so much for each metre to the nearest ground
_ROUGHNESS, _RISE = 0.1, 0.1
# Each scale that `evident_up` tries: the points to sample, and the ratio of a patch's two smallest
# variances below which it is flat.
_LOOKS = (3000, 0.2), (300, 0.2), (100, 0.35)
_PATCH = 16


def heights_above(
    ground: ArrayLike, points: ArrayLike, cell: float = 1.0, threads: int | None = None
) -> NDArray[np.float64]:
    """The (n,) heights of (n, 3) points above the surface through (m, 3) ground points.

    Each square cell of side `cell` gets a plane, fitted to the nearest ground. z is up.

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
    """An (n,) mask of the points that are clearly above the surface through `ground`.

    The tolerance grows with the distance to the nearest ground point. `metre` is the length of a
    metre in the unit of the points.
    """
    flat = [1, 1, 0]
    rows = core.k_nearest(ground * flat, points * flat, min(_NEAREST, len(ground)), threads)
    around = ground.take(rows.T, 0) - points
    gaps = np.hypot(around[0, :, 0], around[0, :, 1])
    return np.asarray(-fitted_planes(around, metre)[0] > _ROUGHNESS * metre + _RISE * gaps)


def fitted_planes(points: NDArray[Any], cell: float) -> tuple[NDArray[Any], ...]:
    """Fit m planes to k points each, given as (k, m, 3), weighting those near x = y = 0 most.

    Returns three (m,) arrays: the height at x = y = 0, and the slopes along x and y.
    """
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
    """The axis that clearly points up in a terrain scan, or None if there is no clear one.

    It is the axis that most flat patches face along. Several scales are tried, since a forest looks
    flat only at a coarse one.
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
    """Whether a scan is a thin cross-section, which looks flat but fills its thickness evenly."""
    spread = values.std()
    return bool(np.ptp(values) < 4 * spread and np.median(patches.std(axis=1)) > 0.4 * spread)
