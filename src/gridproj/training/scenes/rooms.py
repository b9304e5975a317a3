"""Generates whole rooms and storeys, for a model whose real scans are single depth views.

A view never has a ceiling over all of its floor, walls on every side, or a storey above it. It also
has a depth camera's noise, so the clean rooms here get furniture, or the network would learn that
every smooth surface is a wall.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj._core import core
from gridproj.axes import turn
from gridproj.training.augment.piece import Piece, log_uniform
from gridproj.training.scenes.furniture import FURNITURE

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Points = NDArray[np.float64]

SHELL = "floor", "wall", "ceiling"
"""The classes that a model must have. Generated objects of no class are ignored."""
_DENSITIES = 90, 1100  # points on a square metre of surface
_SURFACE = 11  # the approximate surface area in a piece, over its radius squared
_MOST_ITEMS = 8  # the most pieces of furniture in a room


class _Room(NamedTuple):
    low: Points
    """(2,): the corner with the least x and y."""
    high: Points
    walls: list[tuple[int, int]]
    """Each wall's normal axis, and 0 if it is at the low end of that axis or 1 at the high end."""


def room_piece(view: Piece, voxels: int, rng: np.random.Generator) -> Piece:
    """Generate rooms around the origin, of about `voxels` points, with fields from a real view.

    If the view shows a floor, it often furnishes the middle room. Its walls must run along x and y.
    """
    density = log_uniform(rng, *_DENSITIES)
    reach = math.sqrt(voxels / (_SURFACE * density)) * 1.3
    height = rng.uniform(2.2, 3.1) if rng.random() < 0.7 else rng.uniform(3.1, 6)
    real = _stood_on_floor(view) if rng.random() < 0.5 else None
    size = np.array([log_uniform(rng, 1.2, 9), log_uniform(rng, 2, 9)])
    low = -size * rng.random(2)
    high = low + size
    if real is not None:
        ends = np.percentile(real.points[:, :2], [1, 99], axis=0)
        low, high = ends + [[-1], [1]] * rng.uniform(-2, 2, (2, 2)).clip(min=0.03)
        height = max(height, real.points[:, 2].max())

    parts: list[tuple[str, Points]] = []
    for number, room in enumerate(_rooms(low, high, reach, rng)):
        parts += _shell(room, height, reach, density, rng)
        if (number or real is None) and rng.random() < 0.75:
            parts += _furniture(room, reach, density, rng)
    if not parts:  # the view is centred on a stray point, out of reach of its own room
        return view
    piece, draw = _as_scanned(_with_fields(parts, view, rng), rng), rng.random()
    if draw < 0.12:  # hand-held scans often miss the ceiling
        piece = piece[piece.truth != view.targets.named("ceiling")]
    elif draw < 0.25:
        piece = _under_a_roof(piece, height, rng)
    elif draw < 0.37:  # another storey
        piece = piece.joined(piece.moved(piece.points * [-1, 1, 1] + [0, 0, height + 0.3]))
    if real is not None and len(piece):
        some = real.points[::3].copy()
        gaps = some[core.k_nearest(some, piece.points, 1, 1)[:, 0]] - piece.points
        piece = piece[np.einsum("ij,ij->i", gaps, gaps) > 0.15**2].joined(real)
    return piece


def _stood_on_floor(view: Piece) -> Piece | None:
    """Move a view's floor to z = 0 and drop its ceiling. None if it has too little floor."""
    is_floor = view.truth == view.targets.named("floor")
    if is_floor.sum() < 100:
        return None
    stood = view.moved(view.points - [0, 0, np.median(view.points[is_floor, 2])])
    return stood[view.truth != view.targets.named("ceiling")]


def _rooms(low: Points, high: Points, reach: float, rng: np.random.Generator) -> Iterator[_Room]:
    """The given room, and some of the eight around it. Some have no wall between them."""
    edges = np.array([low - rng.uniform(1.2, 6, 2), low, high, high + rng.uniform(1.2, 6, 2)])
    is_built = rng.random((5, 5)) < rng.uniform(-0.5, 1.2)
    is_built[[0, -1]], is_built[:, [0, -1]], is_built[2, 2] = False, False, True
    is_open, thickness = rng.random((2, 5, 5)) < 0.3, rng.uniform(0.1, 0.35)
    for cell in sorted(itertools.product((1, 2, 3), repeat=2), key=lambda own: own != (2, 2)):
        ends = np.array([edges[np.subtract(cell, 1), [0, 1]], edges[cell, [0, 1]]])
        if not is_built[cell] or (ends[0] > reach).any() or (ends[1] < -reach).any():
            continue
        walls = []
        for axis, end in itertools.product((0, 1), repeat=2):
            beyond = tuple(np.add(cell, np.eye(2, dtype=int)[axis] * (2 * end - 1)))
            if not (is_built[beyond] and is_open[axis][min(cell, beyond)]):
                walls.append((axis, end))
                if cell != (2, 2):
                    ends[end, axis] -= thickness * (2 * end - 1)
        yield _Room(ends[0], ends[1], walls)


def _shell(
    room: _Room, height: float, reach: float, density: float, rng: np.random.Generator
) -> Iterator[tuple[str, Points]]:
    low, high = np.append(room.low, 0), np.append(room.high, height)

    def face(axis: int, end: int) -> Points:
        ends = np.array([low, high]).clip([-reach, -reach, 0], [reach, reach, height])
        at = (low, high)[end][axis]
        is_in_reach = axis == 2 or abs(at) < reach
        area = np.delete(ends[1] - ends[0], axis).prod() if is_in_reach else 0
        points = ends[0] + (ends[1] - ends[0]) * rng.random((rng.poisson(area * density), 3))
        points[:, axis] = at
        return np.asarray(points)

    yield "floor", face(2, 0)
    yield "ceiling", face(2, 1)
    for axis, end in room.walls:
        wall = face(axis, end)
        for _ in range(rng.integers(3)):
            name, bottom, top = ("door", 0, 2.05) if rng.random() < 0.5 else ("window", 0.9, 2.15)
            middle, half = rng.uniform(low[1 - axis], high[1 - axis]), rng.uniform(0.35, 0.9)
            is_in = (abs(wall[:, 1 - axis] - middle) < half) & (wall[:, 2] > bottom)
            is_in &= wall[:, 2] < top
            opening, wall = wall[is_in], wall[~is_in]
            if rng.random() < 0.6:  # otherwise it is open, or glass gave no return
                opening[:, axis] += (2 * end - 1) * rng.uniform(0.05, 0.2)
                yield name, opening
        yield "wall", wall


def _furniture(
    room: _Room, reach: float, density: float, rng: np.random.Generator
) -> Iterator[tuple[str, Points]]:
    """Yield furniture that does not overlap. All but tables and chairs stand against a wall."""
    eyes = np.column_stack([rng.uniform(room.low, room.high, (3, 2)), rng.uniform(1.2, 1.8, 3)])
    eyes, taken = eyes[: rng.integers(1, 4)], list[Any]()
    for name in rng.choice([*FURNITURE, "chair", "table", "furniture"], _MOST_ITEMS).tolist():
        boxes, matrix = np.reshape(FURNITURE[name](rng), (-1, 2, 3)), np.eye(3)
        place = np.append(rng.uniform(room.low, room.high), 0)
        if name in ("table", "chair") and rng.random() < 0.7:
            degrees = rng.uniform(0, 360)
            matrix = turn("z", degrees if rng.random() < 0.4 else degrees // 90 * 90)
        elif room.walls:
            axis, end = room.walls[rng.integers(len(room.walls))]
            matrix = turn("z", 180 * end - 90 * (1 - axis))
            place[axis] = (room.low, room.high)[end][axis] - 0.03 * (2 * end - 1)
        corners = boxes.reshape(-1, 3) @ matrix + place
        low, high = corners[:, :2].min(axis=0), corners[:, :2].max(axis=0)
        is_inside = (low > room.low).all() and (high < room.high).all()
        is_free = not any((low < top).all() and (high > bottom).all() for bottom, top in taken)
        if is_inside and is_free and abs(place).max() < reach + 1:
            taken.append((low, high))
            yield name, _faces(boxes, (eyes - place) @ matrix.T, density, rng) @ matrix + place


def _faces(boxes: Points, eyes: Points, density: float, rng: np.random.Generator) -> Points:
    """Points on those faces of (k, 2, 3) boxes that are turned towards one of the eyes."""
    sizes = boxes[:, 1] - boxes[:, 0]
    is_seen = np.stack([eyes.min(axis=0) < boxes[:, 0], eyes.max(axis=0) > boxes[:, 1]], axis=1)
    counts = rng.poisson(density * is_seen * (sizes.prod(axis=1, keepdims=True) / sizes)[:, None])
    box, end, axis = np.unravel_index(np.arange(counts.size).repeat(counts.ravel()), counts.shape)
    shares = rng.random((len(box), 3))
    shares[np.arange(len(box)), axis] = end
    return np.asarray(boxes[box, 0] + shares * sizes[box])


def _with_fields(parts: list[tuple[str, Points]], view: Piece, rng: np.random.Generator) -> Piece:
    """Make a piece in which each part copies the fields of one point of the view, in uneven light.

    That point has the part's class, if the view has any of that class.
    """
    targets = [view.targets.named(name) for name, _ in parts]
    rows = {own: np.flatnonzero(view.truth == own) for own in set(targets)}
    like = [rng.choice(rows[own] if len(rows[own]) else len(view)) for own in targets]
    sizes, points = [len(own) for _, own in parts], np.vstack([own for _, own in parts])
    light = 1 + 0.08 * np.sin(points @ rng.normal(0, 1.5, (3, 3))).sum(axis=1)
    light += rng.normal(0, 0.04 * rng.random(), len(points))
    fields = view.fields[like].repeat(sizes, 0) * light[:, None].astype(np.float32)
    truth = np.repeat(targets, sizes).astype(np.int16)
    return Piece(points, fields, truth, view.names, view.targets, view.voxel, view.density)


def _as_scanned(piece: Piece, rng: np.random.Generator) -> Piece:
    """Add noise, and often thin the points with distance from a scanner that is blind below it."""
    if rng.random() < 0.5:
        offsets = piece.points - np.append(rng.normal(0, 1, 2), 1.5)
        squares = np.einsum("ij,ij->i", offsets, offsets)
        is_kept = rng.random(len(piece)) * squares < rng.uniform(1.5, 4) ** 2
        piece = piece[is_kept & (offsets[:, 2] > -rng.uniform(0.85, 1.1) * np.sqrt(squares))]
    noise = log_uniform(rng, 0.0005, 0.012) * rng.standard_normal(piece.points.shape)
    return piece.moved(piece.points + noise)


def _under_a_roof(piece: Piece, height: float, rng: np.random.Generator) -> Piece:
    """Slope the ceiling down on one side or both, as in an attic, and drop what is above it."""
    along = piece.points[:, rng.integers(2)] - rng.normal(0, 1.5)
    along = abs(along) if rng.random() < 0.5 else along.clip(min=0)
    drop = (along * rng.uniform(0.15, 1)).clip(max=height - 0.8)
    is_ceiling = piece.truth == piece.targets.named("ceiling")
    lowered = piece.moved(piece.points - np.outer(drop * is_ceiling, [0, 0, 1]))
    return lowered[is_ceiling | (piece.points[:, 2] < height - drop)]
