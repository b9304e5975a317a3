"""Augmentations that imitate another sensor, flight or processing of the same place."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from gridproj._core import core
from gridproj.io.columns import COLOUR
from gridproj.training.augment.piece import Piece, any_angle, log_uniform, turned

_BEAM_DEGREES = 0.3, 0.55  # between the beams of a sensor that has 64


def with_offset_strip(piece: Piece, rng: np.random.Generator) -> Piece:
    """Imitate a second flight strip, up to 1.5 voxels too high, over part or all of the piece."""
    along, _ = turned(piece.points, any_angle(rng))
    is_covered = along > piece.voxel * rng.uniform(-100, 20) if rng.random() < 0.5 else True
    rows = np.flatnonzero(is_covered & (rng.random(len(piece)) < rng.uniform(0.3, 1.3)))
    shift = piece.voxel * np.append(rng.normal(0, 0.4, 2) * rng.integers(2), rng.uniform(0.3, 1.5))
    if len(rows) > 0.7 * len(piece) or rng.random() < 0.3:
        return piece.with_points(piece.points[rows] + shift, rows, piece.truth[rows])
    points = piece.points.copy()
    points[rows] += shift
    return piece.moved(points)


def with_repeats(piece: Piece, rng: np.random.Generator) -> Piece:
    """Repeat some or all of the points two to ten times."""
    is_repeated = rng.random(len(piece)) < rng.uniform(0.2, 2)
    return piece[np.arange(len(piece)).repeat(1 + is_repeated * rng.integers(1, 10))]


def with_uneven_density(piece: Piece, rng: np.random.Generator) -> Piece:
    """Thin the points beyond a line, as at the edge of a strip's overlap.

    Sometimes it cuts holes instead, as where water or a dark surface gave no return.
    """
    if rng.random() < 0.4:
        holes = piece.voxel * rng.normal(0, 50, (rng.integers(1, 12), 3))
        x, y, _ = piece.points.T[:, None] - holes.T[..., None]
        return piece[(x * x + y * y > (holes[:, 2:] / 2) ** 2).all(axis=0)]
    along, _ = turned(piece.points, any_angle(rng))
    is_dense = along < piece.voxel * rng.uniform(0, 30)
    return piece[is_dense | (rng.random(len(piece)) < log_uniform(rng, 0.05, 0.6))]


def as_surface(piece: Piece, rng: np.random.Generator) -> Piece:
    """Keep only the top surface, as photogrammetry does, or only first or last returns."""
    if piece.returns() and rng.random() < 0.5:
        name = "returns_after" if rng.random() < 0.7 else "returns_before"
        return piece[piece.column(name) == 0]
    side = max(piece.voxel, rng.uniform(1.5, 2.5) / piece.density**0.5)
    column = core.voxelize(piece.points, (side, side, np.inf), 1)[0]
    top = np.full(column.max() + 1, -np.inf)
    np.maximum.at(top, column, piece.points[:, 2])
    return _hidden(piece, piece.returns())[piece.points[:, 2] > top[column] - side]


def with_other_fields(
    piece: Piece, optional: Collection[str], hide: float, rng: np.random.Generator
) -> Piece:
    """Vary the brightness and the intensity's gain. Hide optional fields with the chance `hide`."""
    fields, brightness = piece.fields.copy(), rng.uniform(0.8, 1.2)
    hide_intensity, hide_others = rng.random(2) < hide
    for name, column in zip(piece.names, fields.T, strict=True):
        if name in optional and (hide_intensity if name == "intensity" else hide_others):
            column[:] = 0
        elif name == "intensity":
            column[:] = column * rng.uniform(0.7, 1.3) + rng.normal(0, 0.2)
        elif name in COLOUR:
            column *= brightness
    if piece.returns() and rng.random() < hide / 4:  # some sensors report echoes of anything
        fields[rng.random(len(piece)) < rng.random() ** 2, rng.choice(piece.returns())] = 1
    return dataclasses.replace(piece, fields=fields)


def with_fewer_beams(piece: Piece, scanner: NDArray[Any], rng: np.random.Generator) -> Piece:
    """Keep one beam in two, three or four of a spinning LiDAR at the (3,) position `scanner`."""
    x, y, z = (piece.points - scanner).T
    elevations = np.degrees(np.arctan2(z, np.sqrt(x * x + y * y)))
    beams = np.floor(elevations / rng.uniform(*_BEAM_DEGREES) + 4 * rng.random())
    return piece[beams % rng.choice([2, 2, 2, 3, 4]) == 0]


def in_other_light(piece: Piece, rng: np.random.Generator) -> Piece:
    """Vary the hue, saturation, white balance and contrast."""
    columns = [i for i, name in enumerate(piece.names) if name in COLOUR]
    if len(columns) < len(COLOUR):
        return piece
    grey = np.full((3, 3), 1 / 3)
    hue = Rotation.from_rotvec(np.full(3, rng.normal(0, 0.2))).as_matrix()
    matrix = (grey + (hue - grey) * log_uniform(rng, 0.6, 1.5)) * rng.normal(1, 0.05, 3)
    fields = piece.fields.copy()
    colours = (fields[:, columns] @ matrix.astype(np.float32)).clip(0, 1)
    fields[:, columns] = colours ** log_uniform(rng, 0.7, 1.4)
    return dataclasses.replace(piece, fields=fields)


def with_jitter(piece: Piece, most: float, rng: np.random.Generator) -> Piece:
    return piece.moved(piece.points + rng.normal(0, most * rng.random() ** 2, piece.points.shape))


def _hidden(piece: Piece, columns: list[int]) -> Piece:
    fields = piece.fields.copy()
    fields[:, columns] = 0
    return dataclasses.replace(piece, fields=fields)
