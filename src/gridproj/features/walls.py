"""Turns a scan so that its walls run along the axes. That leaves a network less to learn."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.axes import turn

if TYPE_CHECKING:
    from numpy.typing import NDArray

_PATCH = 3  # the side of the cells that directions are measured between, in the model's voxels
_NEIGHBOURS = 10


def squaring(points: NDArray[Any], voxel: float, threads: int) -> NDArray[np.float64]:
    """The rotation about z, of at most 45 degrees, that aligns the walls: `points @ matrix`."""
    centres = core.voxelize(points, [_PATCH * voxel] * 3, threads)[1]
    neighbours, _ = core.describe_neighbourhoods(centres, _NEIGHBOURS, threads)
    places = centres[:, 0] + 1j * centres[:, 1]
    # Squaring a complex number makes opposite directions equal. So the mean has length 1 on a wall,
    # where all neighbours are in one line as seen from above, and is near 0 on a floor.
    squares = (places[neighbours] - places[:, None]) ** 2
    lines = squares.sum(axis=1) / (abs(squares).sum(axis=1) + 1e-12 * voxel**2)
    # Squaring again does the same for walls at right angles.
    angle = float(np.angle((lines**2 * abs(lines) ** 2).sum())) / 4
    return np.asarray(turn("z", -math.degrees(angle)), np.float64)
