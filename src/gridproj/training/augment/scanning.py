"""Makes an object look scanned: seen from one side, noisy, uneven or sparse."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.training.augment.piece import log_uniform

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FEWEST = 200  # the fewest points that thinning leaves
# a depth pixel's side is this over the root of the point count, so each has about 8 points
_PIXEL = 4.5
_THICKNESS = 0.6  # points within this many pixel sides behind the nearest are on the same surface


def scanned(
    points: NDArray[np.float32], rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Scan a shape in the unit sphere. Returns the rows seen and their noisy points."""
    is_kept = np.ones(len(points), bool)
    if rng.random() < 0.55:
        eyes = rng.normal(size=(rng.choice([1, 1, 2, 4]), 3))
        is_kept = np.any([is_visible(points, eye) for eye in eyes], axis=0)
    if rng.random() < 0.25:  # denser on one side
        slope = points @ rng.normal(0, 1, 3)
        is_kept &= rng.random(len(points)) < np.exp(slope - slope.max()) + 0.15
    if rng.random() < 0.15:  # a hole
        gaps = np.linalg.norm(points - rng.choice(points), axis=1)
        is_kept &= gaps > rng.uniform(0.1, 0.35)
    rows = np.flatnonzero(is_kept) if is_kept.sum() >= _FEWEST / 2 else np.arange(len(points))
    if rng.random() < 0.2 and len(rows) > _FEWEST:
        rows = rng.choice(rows, round(log_uniform(rng, _FEWEST, len(rows))), replace=False)
    noise = rng.uniform(0, 0.025) if rng.random() < 0.5 else 0
    return rows, points[rows] + noise * rng.standard_normal((len(rows), 3), np.float32)


def is_visible(points: NDArray[Any], eye: NDArray[Any]) -> NDArray[np.bool_]:
    """A mask of the points of a shape in the unit sphere that are visible from direction `eye`."""
    axes = np.linalg.svd(eye[None])[2]
    side = _PIXEL / len(points) ** 0.5
    across = int(4 / side) + 2
    row, column = ((axes[1:] @ points.T).clip(-2, 2) + 2) // side
    pixel, depth = (row * across + column).astype(int), points @ eye / -np.linalg.norm(eye)
    first = np.full(across**2, np.inf)
    np.minimum.at(first, pixel, depth)
    return np.asarray(depth < first[pixel] + _THICKNESS * side)
