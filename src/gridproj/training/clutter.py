"""Generates objects of no category, which teach the recogniser to answer "unknown"."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.features.samples import normalised
from gridproj.training.augment.piece import log_uniform

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Points = NDArray[Any]


def clutter(count: int, real: Callable[[], Points], rng: np.random.Generator) -> Points:
    """Generate (count, 3) points in the unit sphere: a solid, or a heap of solids or fragments.

    `real` returns a random training shape to cut the fragments from.
    """
    makers: list[Callable[[], Points]]
    kind = rng.random()
    if kind < 0.3:
        return normalised(_solid(count, rng))
    if kind < 0.7:
        makers = [lambda: _solid(count, rng)] * int(rng.integers(2, 7))
    else:
        makers = [lambda: _piece(real(), rng)] * int(rng.integers(2, 4))
    is_square, parts, sizes = kind < 0.7 and rng.random() < 0.5, list["Points"](), []
    for make in makers:
        sizes.append(log_uniform(rng, 0.3, 1))
        turned = np.eye(3)[rng.permutation(3)] if is_square else random_rotation(rng)
        part = sizes[-1] * normalised(make()) @ turned
        if parts:  # it touches an earlier one
            part += rng.choice(parts[rng.integers(len(parts))]) - rng.random() * rng.choice(part)
        parts.append(part)
    areas = np.repeat(np.square(sizes) / [*map(len, parts)], [*map(len, parts)])
    every = np.vstack(parts)
    return normalised(every[np.argsort(rng.exponential(size=len(every)) / areas)[:count]])


def random_rotation(rng: np.random.Generator) -> NDArray[np.float64]:
    """Draw a (3, 3) rotation uniformly at random."""
    matrix, upper = np.linalg.qr(rng.normal(size=(3, 3)))
    matrix *= np.sign(upper.diagonal())
    return np.asarray(matrix * np.linalg.det(matrix))


def _solid(count: int, rng: np.random.Generator) -> Points:
    makers = [_box, _rounded, _rounded, _tube, _pot, _sheet, _folded, _dust]
    return makers[rng.integers(len(makers))](count, rng)


def _box(count: int, rng: np.random.Generator) -> Points:
    sides = np.exp(rng.uniform(-1.5, 0, 3))
    points, axis = rng.uniform(-1, 1, (count, 3)), rng.choice(3, count, p=_shares(1 / sides))
    points[np.arange(count), axis] = rng.choice([-1, 1], count)
    return np.asarray(points * sides)


def _rounded(count: int, rng: np.random.Generator) -> Points:
    """A rounded solid, from a ball or a pebble to a lumpy stone."""
    points = rng.normal(size=(count, 3))
    points /= np.linalg.norm(points, rng.choice([2, 2, 4]), axis=1, keepdims=True)
    waves = np.sin(points @ rng.normal(0, rng.uniform(1, 4), (3, 6)) + rng.uniform(0, 7, 6))
    lumps = np.exp(rng.choice([0, rng.uniform(0, 0.2)]) * waves.sum(axis=1, keepdims=True))
    return np.asarray(points * lumps * np.exp(rng.uniform(-1, 0, 3)))


def _tube(count: int, rng: np.random.Generator) -> Points:
    """A bent tube, from a banana to a ring or a coil."""
    along, around = rng.random(count), rng.uniform(0, 2 * math.pi, count)
    arc = rng.choice([rng.uniform(0.9, 3), 2 * math.pi, rng.uniform(3, 15)])
    width = min(arc, 3) * rng.uniform(0.03, 0.17) * np.sin(math.pi * along) ** rng.choice([0, 0.4])
    reach, angle = 1 + width * np.cos(around), arc * along
    rise = width * np.sin(around) + (angle * rng.uniform(0.05, 0.3) if arc > 7 else 0)
    return np.column_stack([reach * np.cos(angle), reach * np.sin(angle), rise])


def _pot(count: int, rng: np.random.Generator) -> Points:
    """A surface of revolution with a bottom and maybe a lid: a can, a bottle or a bowl."""
    height, widths = log_uniform(rng, 0.3, 6), rng.uniform(rng.uniform(0.3, 1), 1, 4)
    ends = rng.integers(1, 3)
    part = rng.choice(3, count, p=_shares(np.array([2 * height, 1, ends - 1])))
    along = np.choose(part, [rng.random(count), 0, 1])
    reach = np.interp(along, np.linspace(0, 1, 4), widths)
    reach *= np.where(part > 0, np.sqrt(rng.random(count)), 1)
    angle = rng.uniform(0, 2 * math.pi, count)
    return np.column_stack([reach * np.cos(angle), reach * np.sin(angle), height * along])


def _sheet(count: int, rng: np.random.Generator) -> Points:
    """A flat or wavy sheet, like a wall or the ground."""
    places = rng.uniform(-1, 1, (count, 2)) * [1, rng.uniform(0.4, 1)]
    waves = np.sin(places @ rng.normal(0, 3, (2, 5)) + rng.uniform(0, 7, 5)).sum(axis=1)
    return np.column_stack([places, rng.choice([0, rng.uniform(0, 0.15)]) * waves])


def _folded(count: int, rng: np.random.Generator) -> Points:
    """An extruded polyline of four to twelve segments, like a beam or a bracket."""
    angles = rng.uniform(-2.5, 2.5, strokes := rng.integers(4, 13)).cumsum()
    if rng.random() < 0.5:
        angles = (angles * 2 / math.pi).round() * math.pi / 2
    lengths = np.exp(rng.uniform(-1, 0, strokes))
    corners = np.append(0, lengths * np.exp(1j * angles)).cumsum()
    line = np.interp(rng.uniform(0, lengths.sum(), count), np.append(0, lengths.cumsum()), corners)
    return np.column_stack([line.real, line.imag, log_uniform(rng, 0.3, 8) * rng.random(count)])


def _dust(count: int, rng: np.random.Generator) -> Points:
    points = rng.normal(size=(count, 3)) if rng.random() < 0.5 else rng.random((count, 3))
    return np.asarray(points * np.exp(rng.uniform(-1, 0, 3)))


def _piece(points: Points, rng: np.random.Generator) -> Points:
    """The points on one side of a random plane."""
    order = (normalised(points) @ rng.normal(size=3)).argsort()
    return points[order[: 1 + int(len(points) * rng.uniform(0.25, 0.6))]]


def _shares(weights: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(weights / weights.sum())
