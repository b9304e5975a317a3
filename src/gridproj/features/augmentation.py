"""Random changes to an object, for training."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._settings import Settings
from gridproj.axes import AXES, between, direction, turn
from gridproj.features.samples import radius

if TYPE_CHECKING:
    from numpy.typing import NDArray

_TILTED = 0.3  # the share of the shapes that are tilted


@dataclass(frozen=True)
class Augmentation(Settings):
    """Random changes to a shape in the unit sphere. The defaults change nothing."""

    rotate: float = 0.0
    """The largest turn about the up axis, in degrees either way."""
    stretch: float = 0.0
    """The largest share by which each axis grows or shrinks."""
    mirror: str = ""
    """The axes that may be reversed, as in "xz"."""
    shift: float = 0.0
    """The largest shift along each axis, in radii of the shape."""
    jitter: float = 0.0
    """The standard deviation of the noise on each point, in radii of the shape."""
    tilt: float = 0.0
    """The largest angle, in degrees, by which three shapes in ten are tilted."""

    def __post_init__(self) -> None:
        if not set(self.mirror) <= set(AXES):
            raise ValueError(f"mirror must be made of x, y and z, not {self.mirror!r}")
        if not (0 <= self.stretch < 1 and 0 <= self.tilt < 180):
            raise ValueError("stretch must be from 0 to below 1, and tilt to below 180")
        if min(self.rotate, self.shift, self.jitter) < 0:
            raise ValueError("no amount may be negative")

    def draw(
        self, points: NDArray[Any], up: str, rng: np.random.Generator
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Draw a random (3, 3) matrix and (3,) shift, which make every change but `jitter`."""
        scales = 1 + self.stretch * rng.uniform(-1, 1, 3)
        scales[[axis in self.mirror and rng.random() < 0.5 for axis in AXES]] *= -1
        matrix = scales[:, None] * turn(up, self.rotate * rng.uniform(-1, 1))
        if self.tilt and rng.random() < _TILTED:
            matrix = matrix @ leaning(up, self.tilt * rng.random(), rng)
        matrix /= radius(points @ matrix.astype(points.dtype))
        return matrix, self.shift * rng.uniform(-1, 1, 3)


def leaning(up: str, degrees: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """A rotation that tips the up axis in a random direction."""
    upright, angle = direction(up), math.radians(degrees)
    sideways = np.roll(upright, 1) @ turn(up, 360 * rng.random())
    return between(upright, math.cos(angle) * upright + math.sin(angle) * sideways)
