"""Adds stray points, under the ground and high in the air."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridproj import las_codes as las
from gridproj._core import core
from gridproj.training.augment.piece import Piece, log_uniform

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BELOW, _ABOVE = (4, 600), (40, 700)  # the least and greatest distances, in voxels
_DENSEST = 0.05  # the most noise, as a share of the piece's density; more would form a surface


def with_noise(piece: Piece, rng: np.random.Generator) -> Piece:
    """Add one or two groups of noise, which is ignored if there is no class for it."""
    is_ground = piece.is_surely(las.GROUND)
    floor, noisy = piece[is_ground] if is_ground.sum() > 20 else piece, piece
    for _ in range(rng.choice([1, 1, 2])):
        is_clump, is_low = rng.random() < 0.35, rng.random() < 0.7
        size = piece.voxel * log_uniform(rng, 0.2, 12)
        places = _clump(piece, size, rng) if is_clump else _scatter(piece, rng)
        if not len(places):
            continue
        least, most = piece.voxel * np.array(_BELOW if is_low else _ABOVE)
        usual = least * (most / least) ** rng.random() ** 1.5
        if is_clump or rng.random() < 0.5:  # at much the same height
            distances = usual + size * rng.uniform(0, 2, len(places)) * rng.random()
        else:
            distances = rng.uniform(least, usual, len(places))
        heights = (floor if is_low else piece).heights_near(places)
        base = heights.min(axis=1) if is_low else heights.max(axis=1)
        if is_clump or rng.random() < 0.5:  # level, whatever the ground does
            base[:] = base.min() if is_low else base.max()
        z = base - distances if is_low else base + distances
        like = rng.integers(len(piece), size=len(z))
        target = piece.targets.generated(las.LOW_NOISE if is_low else las.HIGH_NOISE)
        noisy = noisy.with_points(np.column_stack([places, z]), like, target)
    return noisy


def _clump(piece: Piece, size: float, rng: np.random.Generator) -> NDArray[np.float64]:
    count = round(log_uniform(rng, 3, 260))
    return rng.normal(0, 10 * piece.voxel, 2) + rng.normal(0, size / 2, (count, 2))


def _scatter(piece: Piece, rng: np.random.Generator) -> NDArray[np.float64]:
    """Draw (m, 2) places over part or all of the piece, but not beyond its edges."""
    if rng.random() < 0.5:  # reflections are commonest where the points are densest
        count = min(_DENSEST * len(piece), 400) * log_uniform(rng, 0.1, 1)
        return piece.points[rng.integers(len(piece), size=1 + int(count)), :2]
    reach = min(piece.voxel * log_uniform(rng, 30, 400), piece.radii.max())
    most = min(_DENSEST * min(piece.density, 3 / piece.voxel**2) * 4 * reach**2, 600)
    places = rng.uniform(-reach, reach, (1 + int(most * log_uniform(rng, 0.02, 1)), 3)) * [1, 1, 0]
    flat = piece.points * [1, 1, 0]
    gaps = np.linalg.norm(flat[core.k_nearest(flat, places, 1, 1)[:, 0]] - places, axis=1)
    return np.asarray(places[gaps < 8 * piece.voxel, :2])
