"""Augmentations of a piece's orientation, scale and extent."""

from __future__ import annotations

import numpy as np

from gridproj import las_codes as las
from gridproj.axes import turn
from gridproj.features.walls import squaring
from gridproj.training.augment.piece import Piece, any_angle, log_uniform, turned


def posed(
    piece: Piece,
    rotate: float,
    stretch: tuple[float, float],
    slope: float,
    rng: np.random.Generator,
) -> Piece:
    """Rotate a piece about z, mirror and stretch it, and shear it onto a slope.

    `stretch` is horizontal and then vertical. A piece with over 2% water gets no slope.
    """
    if piece.is_surely(las.WATER).mean() > 0.02:
        slope = 0
    scales = 1 + rng.uniform(-1, 1, 3) * [stretch[0], stretch[0], stretch[1]]
    scales[:2] *= rng.choice([-1, 1], 2)
    matrix = scales[:, None] * turn("z", rotate * rng.uniform(-1, 1))
    matrix[:2, 2] = (
        slope * max(0, rng.uniform(-0.6, 1)) * rng.random() * turn("z", rng.uniform(0, 360))[0, :2]
    )
    return piece.moved(piece.points @ matrix)


def squared(piece: Piece, rng: np.random.Generator) -> Piece:
    """Align the piece's main walls with the axes, then rotate it by a multiple of 90 degrees."""
    matrix = squaring(piece.points, piece.voxel, 1) @ turn("z", 90 * int(rng.integers(4)))
    return piece.moved(piece.points @ matrix)


def with_edges(piece: Piece, rng: np.random.Generator) -> Piece:
    """Cut the piece off on one to four sides, as the edges of a small file would."""
    u, v = turned(piece.points, any_angle(rng))
    is_kept = np.ones(len(piece), bool)
    for outwards in [u, v, -u, -v][: rng.integers(1, 5)]:
        is_kept &= outwards < piece.voxel * log_uniform(rng, 15, 250)
    return piece[is_kept]
