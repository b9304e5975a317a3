"""Puts a piece on generated terrain."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import ndimage

from gridproj import las_codes as las
from gridproj.labels import IGNORED
from gridproj.training.augment.piece import Piece
from gridproj.training.scenes.relief import Relief

_CELL, _LONGEST_HOUSE = 2.0, 16  # the side of a cell in metres, and the longest house in cells


def on_terrain(piece: Piece, rng: np.random.Generator) -> Piece:
    """Adds hills, and often cliffs, terraces or banks. A house moves as a whole, and stays level.

    Where labels do not say which points are buildings, there are only mild hills.
    """
    is_building = piece.is_surely(las.BUILDING)
    may_be_building = piece.may_be(las.BUILDING)
    relief = Relief(piece.radii.max() + 1, rng)
    if (may_be_building & ~is_building).mean() > 0.05:
        relief.add_hills(rng.uniform(0, 0.25))
    elif is_building.mean() > 0.15:
        relief.add_hills(rng.uniform(0, 0.5))
    else:
        relief.add_landforms()
    points = piece.points.copy()
    rise = relief.at(points) + relief.roughness(points)
    if is_building.any():
        house = _houses(points[is_building])
        own = rise[is_building]
        level = np.full(house.max() + 1, -np.inf)
        np.maximum.at(level, house, own)
        mean = np.bincount(house, own) / np.bincount(house).clip(min=1)
        rise[is_building] = (0.7 * level + 0.3 * mean)[house]
    points[:, 2] += rise
    is_water = piece.is_surely(las.WATER)  # water is no longer level, so it is ignored
    return dataclasses.replace(piece, points=points, truth=np.where(is_water, IGNORED, piece.truth))


def _houses(points: np.ndarray) -> np.ndarray:
    """Numbers the connected roofs. A long row of them is cut into several, as on a real hill."""
    row, column = ((points[:, :2] - points[:, :2].min(0)) // _CELL).astype(int).T
    occupied = np.zeros((row.max() + 1, column.max() + 1), bool)
    occupied[row, column] = True
    roof = ndimage.label(occupied, np.ones((3, 3)))[0][row, column]
    is_long = np.bincount(roof[np.unique(row * occupied.shape[1] + column, True)[1]]) > 150
    part = row // _LONGEST_HOUSE * occupied.shape[1] + column // _LONGEST_HOUSE
    return np.unique(roof * occupied.size + part * is_long[roof], return_inverse=True)[1]
