"""Adds overhead lines: low ones along streets, and high-voltage ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridproj import las_codes as las
from gridproj._core import core
from gridproj.training.augment.piece import Piece, any_angle, log_uniform, turned

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CLEARANCE = 0.5  # metres from a wire to anything else


def with_wires(piece: Piece, rng: np.random.Generator) -> Piece:
    """Add one to three overhead lines that pass near the origin."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        piece = _with_line(piece, rng)
    return piece


def _with_line(piece: Piece, rng: np.random.Generator) -> Piece:
    angle, aside, is_high = any_angle(rng), rng.normal(0, 4), rng.random() < 0.2
    along, across = turned(piece.points, angle)
    near = piece[abs(across - aside) < 12]
    ground = near[near.is_surely(las.GROUND)]
    if len(ground) < 10:
        return piece
    span = rng.uniform(150, 400) if is_high else rng.uniform(18, 55)
    height = rng.uniform(15, 50) if is_high else rng.uniform(4.5, 11)
    ends = np.clip([along.min(), along.max()], -120, 120)
    if not is_high and rng.random() < 0.3:  # a single wire from a pole to a house
        ends = np.array([-rng.uniform(2, 20), rng.uniform(2, 20)])
    poles = np.arange(ends[0] - span * rng.random(), ends[1] + span, span)
    places = np.column_stack(turned(np.column_stack([poles, 0 * poles + aside]), -angle))
    feet = np.median(ground.heights_near(places), axis=1)
    tops = feet + height + rng.normal(0, 0.6, len(poles))
    sag = min(span * rng.uniform(0.003, 0.035), 0.4 * height)
    gap = log_uniform(rng, 0.7, 5) / min(piece.density, 60) ** 0.5

    lines = []
    for side, drop in _conductors(is_high, height, rng):
        at = np.arange(ends[0], ends[1], gap) + rng.normal(0, gap / 4)
        at += rng.normal(0, gap * rng.uniform(0, 0.4), len(at))
        is_hit = rng.random(len(at)) < rng.uniform(0.4, 1.2) + 0.3 * np.sin(at / rng.uniform(2, 9))
        share = (at[is_hit] - poles[0]) % span / span
        z = np.interp(at[is_hit], poles, tops) - drop - 4 * sag * share * (1 - share)
        lines.append(np.column_stack([at[is_hit], 0 * z + aside + side, z]))
    wires = _placed(np.vstack(lines), angle, rng)
    if not len(wires):
        return piece
    piece = _with_thin(piece, wires[_is_in_the_open(wires, near)], las.WIRE, rng)
    if is_high:
        return piece
    pole = rng.integers(len(poles), size=rng.poisson(len(poles) * min(piece.density / 3, 12)))
    pole = pole[(poles[pole] > ends[0]) & (poles[pole] < ends[1])]
    z = tops[pole] + 0.5 - height * rng.random(len(pole)) ** 2
    posts = _placed(np.column_stack([poles[pole], 0 * z + aside, z]), angle, rng)
    return _with_thin(piece, posts[z > feet[pole] + 0.5], las.OTHER, rng)


def _conductors(
    is_high: bool, height: float, rng: np.random.Generator
) -> list[tuple[float, float]]:
    """Each wire's sideways offset and its drop below the top of the pole, in metres."""
    if is_high:
        arm, tiers = rng.uniform(2, 8), range(rng.integers(1, 4))
        return [(side * arm, tier * height / 6) for side in (-1, 1) for tier in tiers]
    on_top = np.linspace(-1, 1, count := rng.integers(1, 4)) * rng.uniform(0.3, 1.2) * (count > 1)
    below = rng.uniform(0.05, 0.4, rng.integers(0, 3)) * height
    return [(side, 0.0) for side in on_top] + [(rng.normal(0, 0.1), drop) for drop in below]


def _placed(points: NDArray[np.float64], angle: float, rng: np.random.Generator) -> np.ndarray:
    scatter = rng.normal(0, rng.uniform(0.005, 0.07), points.shape)
    return np.asarray(np.column_stack([*turned(points, -angle), points[:, 2]]) + scatter)


def _is_in_the_open(wires: NDArray[np.float64], near: Piece) -> NDArray[np.bool_]:
    """A mask of the wire points to keep: those neither under a roof nor inside a tree crown."""
    nearest = near.points[core.k_nearest(near.points, wires, 1, 1)[:, 0]]
    solid = near[~near.is_surely(las.HIGH_VEGETATION)]
    solid = solid if len(solid) else near
    is_over = wires[:, 2] > solid.heights_near(wires[:, :2], 2).max(axis=1) + 1
    is_over |= solid.heights_near(wires[:, :2], 4).min(axis=1) < wires[:, 2] - 3
    return np.asarray(is_over & (np.linalg.norm(nearest - wires, axis=1) > _CLEARANCE))


def _with_thin(
    piece: Piece, points: NDArray[np.float64], code: int, rng: np.random.Generator
) -> Piece:
    """Add the points of a thin object, mostly as first returns, since most of a pulse passes it."""
    is_first, has_more = piece.column("returns_before") == 0, piece.column("returns_after") > 0
    like = rng.choice(np.flatnonzero(is_first) if is_first.any() else len(piece), len(points))
    if (is_first & has_more).any():
        passes = rng.random(len(points)) < 0.9
        like[passes] = rng.choice(np.flatnonzero(is_first & has_more), passes.sum())
    return piece.with_points(points, like, piece.targets.generated(code))
