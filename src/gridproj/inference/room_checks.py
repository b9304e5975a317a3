"""Refuses a room that does not have z up. Unlike terrain, a room has flat faces on every side."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_POINTS = 8000
_RAY = 0.02  # in radians: points this close in direction are on one line of sight
_WIDE = 1.3  # a landscape picture has at least this much more variance across than upwards
_STOREY = 2.0, 4.2  # in metres: the least and greatest height of one storey
_LEAST_FLOOR = 6.0, 8.0  # in metres along x and z: a stairwell is narrower, or lower, than this


def check_room(points: NDArray[Any]) -> None:
    """Raise a ValueError if a sample of a scan is a view or a storey that lies on its side."""
    points = points[:: 1 + len(points) // _MOST_POINTS]
    rays = _rays_of_view(points)
    if rays is not None and not _is_upright(rays):
        usual = "-y" if rays[:, 2].mean() > 0.9 * np.linalg.norm(rays.mean(axis=0)) else "y"
        raise ValueError(
            "it seems to be a depth camera's view in which z is not up; say which way is, "
            f"probably with --up {usual} or up={usual!r}, or with a vector if the camera was "
            "tilted, or insist with --up z"
        )
    x, y, z = np.ptp(np.percentile(points, [1, 99], axis=0), axis=0)
    if _STOREY[0] < y < _STOREY[1] and x > _LEAST_FLOOR[0] and z > _LEAST_FLOOR[1]:
        raise ValueError(
            "it seems to be a storey with y up, not z; say so with --up y or up='y' (-y if that "
            "points down), or insist with --up z"
        )


def _rays_of_view(points: NDArray[Any]) -> NDArray[np.float64] | None:
    """The unit vectors from the origin to the points, or None if they are no camera's view.

    A view fills a cone, and hardly any of its points lie behind others.
    """
    ranges = np.linalg.norm(points, axis=1)
    rays, ranges = points[ranges > 0] / ranges[ranges > 0, None], ranges[ranges > 0]
    if not len(rays) or not 0.75 < np.linalg.norm(rays.mean(axis=0)) < 0.99:
        return None
    ray_of_point = core.voxelize(rays, [_RAY] * 3, 1)[0]
    nearest = np.full(ray_of_point.max() + 1, np.inf)
    np.minimum.at(nearest, ray_of_point, ranges)
    is_hidden = ranges > 1.1 * nearest[ray_of_point]
    return rays if is_hidden.mean() < 0.2 else None


def _is_upright(rays: NDArray[np.float64]) -> bool:
    """Whether a view could have z up: it does not look along z, nor is its short side along y."""
    sight = rays.mean(axis=0)
    (_, short, long), axes = np.linalg.eigh(np.cov(rays.T))
    looks_along_z = abs(sight[2]) > 0.9 * np.linalg.norm(sight)
    is_a_picture = _WIDE * short < long < 4 * short  # and not a square or a sliver of one
    return not (looks_along_z or (is_a_picture and abs(axes[1, 1]) > 0.8))
