"""The poses that the recogniser tells apart, and its input features."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._settings import Settings
from gridproj.axes import AXES, UP_AXES, righting, turn
from gridproj.features.samples import FORM, NORMAL, POINT, unsigned

if TYPE_CHECKING:
    from numpy.typing import NDArray

RECOGNISED = 256  # the number of random points that the recogniser sees of a shape
TURNS = 8  # the number of rotations about each up axis
VIEW_FEATURES = 11


@dataclass(frozen=True, kw_only=True)
class Recognition(Settings):
    """What a model works out about an object before it labels the parts."""

    any_pose: bool = False
    """Whether it finds any rotation, and not only the up axis. This needs `data.aligned` and
    thousands of shapes."""
    unknown_below: float = 0.0
    """An object is reported as unknown if no category has this probability."""
    views: int = 1
    """The number of poses in which each training shape is shown. With 0, the recogniser is not
    trained."""
    clutter: float = 0.0
    """The share of those views that show a generated thing of no category. It needs `any_pose`."""
    others: int = 0
    """The number of the parent model's categories that now count as unknown. Fine-tuning sets
    it."""

    def __post_init__(self) -> None:
        if not (0 <= self.unknown_below < 1 and 0 <= self.clutter < 1 and self.views >= 0):
            raise ValueError("unknown_below and clutter must be in [0, 1), and views 0 or more")
        if self.clutter and not self.any_pose:
            raise ValueError("clutter needs any_pose")


@functools.cache
def poses(up: str) -> NDArray[np.float32]:
    """The (6 * TURNS, 3, 3) rotations from a data set's pose to each pose that a file may have.

    Pose 0 is the identity. Each group of TURNS poses has one up axis: first `up`, then the two axes
    after it, and then their opposites.
    """
    ups = [UP_AXES[first + (AXES.index(up) + i) % 3] for first in (0, 3) for i in range(3)]
    turns = [turn(up, 360 * i / TURNS) for i in range(TURNS)]
    return np.array([each @ righting(own, up).T for own in ups for each in turns], np.float32)


def views(surfaces: NDArray[np.float32], rotations: NDArray[Any]) -> NDArray[np.float32]:
    """The recogniser's (B, N, VIEW_FEATURES) inputs.

    `surfaces` holds (B, N, 12) rows of `Sample.coarse`, and `rotations` is (B, 3, 3).
    """
    table, turns = surfaces.transpose(0, 2, 1), rotations.transpose(0, 2, 1).astype(np.float32)
    normals = unsigned(turns @ table[:, NORMAL])
    columns = np.concatenate([3 * turns @ table[:, POINT], normals, 3 * table[:, FORM]], axis=1)
    return np.ascontiguousarray(columns.transpose(0, 2, 1))


def principal_axes(points: NDArray[Any]) -> NDArray[np.float64]:
    """The rotation that aligns the principal axes of centred points with x, y and z."""
    axes = np.linalg.eigh((points.T @ points).astype(np.float64))[1]
    return np.asarray(axes * np.linalg.det(axes))
