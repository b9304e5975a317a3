"""Adds wide, flat buildings, which few surveys have enough of."""

from __future__ import annotations

import dataclasses

import numpy as np

from gridproj import las_codes as las
from gridproj.training.augment.piece import Piece, any_angle, log_uniform, turned


def with_hall(piece: Piece, rng: np.random.Generator) -> Piece:
    """Lifts a rectangle near the origin onto a roof, if enough level ground stays around it."""
    reach = float(np.quantile(piece.radii, 0.98))
    length = log_uniform(rng, 8, max(9, 0.8 * reach))  # half the length; the width is a half too
    width = length * rng.uniform(0.4, 1)
    u, v = turned(piece.points, any_angle(rng))
    u, v = abs(u - (length + 10) * rng.uniform(-1, 1)), abs(v - (width + 10) * rng.uniform(-1, 1))
    inside = (u < length) & (v < width)
    is_ground = piece.is_surely(las.GROUND)
    under = piece.points[inside & is_ground, 2]
    if len(under) < 10 or np.ptp(under) > 12 or (is_ground & ~inside).mean() < 0.05:
        return piece
    points, fields, truth = piece.points.copy(), piece.fields.copy(), piece.truth.copy()
    pitch, bay = rng.choice([0, 0, rng.uniform(0, 0.2)]), log_uniform(rng, 5, 60)
    roof = under.max() + log_uniform(rng, 3, 22) + pitch * abs(v[inside] % (2 * bay) - bay)
    points[inside, 2] = roof + rng.normal(0, rng.uniform(0, 0.04), len(roof))
    truth[inside] = piece.targets.generated(las.BUILDING)
    is_echo = inside & (piece.column("returns_before") > 0) & (rng.random(len(piece)) < 0.5)
    fields[np.ix_(inside, piece.returns())] = 0
    return dataclasses.replace(piece, points=points, fields=fields, truth=truth)[~is_echo]
