"""Makes new scenes out of two scans, so that a network cannot learn each one by heart."""

from __future__ import annotations

import numpy as np

from gridproj.axes import turn
from gridproj.training.augment.piece import Piece, any_angle, turned

_LOW = 5  # the percentile of the heights that is taken for the level of the ground


def half_and_half(piece: Piece, other: Piece, rng: np.random.Generator) -> Piece:
    """Join two pieces along a random line near the origin, with their ground at the same level."""
    rise = np.percentile(piece.points[::7, 2], _LOW) - np.percentile(other.points[::7, 2], _LOW)
    other = other.moved(np.add(other.points, [0, 0, rise]))
    angle, offset = any_angle(rng), piece.voxel * rng.uniform(-15, 15)
    own, others = (turned(each.points, angle)[0] < offset for each in (piece, other))
    return piece[own].joined(other[~others])


def cut_out(around: Piece, target: int) -> Piece:
    """Extract one target's points, with z measured from the piece's lowest point."""
    thing = around[around.truth == target]
    return thing.moved(thing.points - [0, 0, around.points[:, 2].min()])


def with_things(piece: Piece, things: list[Piece], rng: np.random.Generator) -> Piece:
    """Paste things into a piece, each rotated and stood on a low point, which is mostly ground."""
    lowest = piece.points[piece.points[:, 2] <= np.percentile(piece.points[::7, 2], 30)]
    for thing, place in zip(things, rng.choice(lowest, len(things)), strict=True):
        piece = piece.joined(thing.moved(thing.points @ turn("z", rng.uniform(0, 360)) + place))
    return piece
