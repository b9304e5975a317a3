"""What stands on the ground of a generated scene, and where a ray meets it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Solid(NamedTuple):
    """A box with a roof. In an array of them, each field is a column."""

    code: Any
    x: Any
    y: Any
    angle: Any
    length: Any
    """Half the length, along `angle`. `width` is a half too."""
    width: Any
    bottom: Any
    top: Any
    pitch: Any = 0.0
    """The roof's slope across the width, down from the ridge."""
    ridge: Any = 0.0
    """How far the ridge lies from the middle."""
    hip: Any = 0.0
    """The roof's slope towards the ends."""
    batter: Any = 0.0
    """How far the walls lean outwards for each metre down."""
    opacity: Any = 1.0


class Crown(NamedTuple):
    """An ellipsoid of leaves. In an array of them, each field is a column."""

    x: Any
    y: Any
    z: Any
    radius: Any
    depth: Any
    """Half of its height."""


def solid_tops(solids: Solid, starts: NDArray[Any], leans: NDArray[Any]) -> NDArray[np.float64]:
    """The height at which each ray enters its solid, or -inf. A ray is at start + lean * z."""
    cos, sin = np.cos(solids.angle), np.sin(solids.angle)
    x, y = starts[:, 0] - solids.x, starts[:, 1] - solids.y
    u, v = x * cos + y * sin, y * cos - x * sin
    du, dv = leans[:, 0] * cos + leans[:, 1] * sin, leans[:, 1] * cos - leans[:, 0] * sin
    spread = solids.batter * solids.top
    eaves = solids.top - solids.pitch * solids.width + solids.hip * solids.length
    hip_top = np.where(solids.hip > 0, eaves, solids.top)
    high, low = solids.top, solids.bottom
    for side in -1, 1:
        # Each face limits the ray to the heights z at which rate * z <= room.
        for rate, room in (
            (side * du + solids.batter, solids.length + spread - side * u),
            (side * dv + solids.batter, solids.width + spread - side * v),
            (1 + side * solids.pitch * dv, solids.top - side * solids.pitch * (v - solids.ridge)),
            (1 + side * solids.hip * du, hip_top - side * solids.hip * u),
        ):
            limit = room / np.where(rate == 0, 1e-12, rate)
            high = np.where(rate >= 0, np.minimum(high, limit), high)
            low = np.where(rate < 0, np.maximum(low, limit), low)
    return np.where(high > low, high, -np.inf)


def crown_spans(
    crowns: Crown, starts: NDArray[Any], leans: NDArray[Any]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The heights at which each ray enters and leaves its crown. They are equal if it misses."""
    dx, dy = leans.T / crowns.radius
    x = (starts[:, 0] - crowns.x) / crowns.radius + dx * crowns.z
    y = (starts[:, 1] - crowns.y) / crowns.radius + dy * crowns.z
    a, b = dx * dx + dy * dy + crowns.depth**-2.0, x * dx + y * dy
    half = np.sqrt((b * b - a * (x * x + y * y - 1)).clip(min=0)) / a
    return crowns.z - b / a + half, crowns.z - b / a - half
