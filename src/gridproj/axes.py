"""Up axes, and the (3, 3) rotations that take one up direction to another.

The matrices act on rows of points, as in `points @ matrix`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Direction = str | Sequence[float] | NDArray[Any]

AXES = "xyz"
UP_AXES = ("x", "y", "z", "-x", "-y", "-z")


def direction(up: Direction) -> NDArray[np.float64]:
    """The unit vector of an axis such as "-y", of three numbers, or of text such as "0,1,0.2"."""
    if isinstance(up, str) and up.lower().removeprefix("+") in UP_AXES:
        return np.asarray((-1.0 if "-" in up else 1.0) * np.eye(3)[AXES.index(up[-1].lower())])
    try:
        vector = np.array(up.split(",") if isinstance(up, str) else up, np.float64)
    except (TypeError, ValueError):
        vector = np.zeros(0)
    if vector.shape != (3,) or not 0 < (length := math.hypot(*vector)) < math.inf:
        raise ValueError(
            f"up must be one of {', '.join(UP_AXES)}, or a vector that points up, not {up!r}"
        )
    return vector / length


def nearest_axis(vector: NDArray[Any]) -> str:
    return UP_AXES[np.concatenate([vector, -vector]).argmax()]


def as_text(up: Direction) -> str:
    """Format an up direction as `--up` takes it: an axis such as "-y", or "x,y,z" numbers."""
    if isinstance(up, str) and up in UP_AXES:
        return up
    vector = direction(up)
    return nearest_axis(vector) if abs(vector).max() == 1 else ",".join(map(str, vector.tolist()))


def turn(axis: str, degrees: float) -> NDArray[np.float64]:
    """The rotation about an axis."""
    a, b = (AXES.index(axis) + 1) % 3, (AXES.index(axis) + 2) % 3
    matrix = np.eye(3)
    matrix[a, a] = matrix[b, b] = math.cos(math.radians(degrees))
    matrix[a, b] = math.sin(math.radians(degrees))
    matrix[b, a] = -matrix[a, b]
    return matrix


def between(start: NDArray[Any], end: NDArray[Any]) -> NDArray[np.float64]:
    """The smallest rotation from one unit vector to another, which must not be its opposite."""
    skew = np.outer(start, end) - np.outer(end, start)
    return np.asarray(np.eye(3) + skew + skew @ skew / (1 + start @ end))


def righting(up: Direction, axis: str) -> NDArray[np.float64]:
    """The rotation that takes `up` to `axis`.

    If `up` is an axis too, it only permutes and negates coordinates.
    """
    if isinstance(up, str) and up in UP_AXES:
        return _exchange(up, axis).copy()
    nearest = nearest_axis(vector := direction(up))
    return between(vector, direction(nearest)) @ _exchange(nearest, axis)


@functools.cache
def _exchange(nearest: str, axis: str) -> NDArray[np.float64]:
    own = AXES.index(nearest[-1])
    signs = np.ones(3)
    if "-" in nearest:
        signs[[own, own - 1]] = -1
    return np.roll(np.diag(signs), AXES.index(axis) - own, axis=1) + 0.0  # with no negative zero


def with_z_up(points: NDArray[Any], up: Direction) -> NDArray[Any]:
    """Rotate (n, 3) points so that `up` becomes z."""
    matrix = righting(up, "z")
    return points if matrix.trace() == 3 else np.asarray(points @ matrix)
