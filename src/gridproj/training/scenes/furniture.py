"""Furniture as boxes, in metres. Each stands on z = 0, with its back against y = 0."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Box = tuple[float, float, float, float, float, float]
"""The least x, y and z, and then the greatest."""


def _legs(width: float, depth: float, height: float, side: float) -> list[Box]:
    return [
        (x, y, 0, x + side, y + side, height) for x in (0, width - side) for y in (0, depth - side)
    ]


def _table(rng: np.random.Generator) -> list[Box]:
    width, depth, top, side = rng.uniform([0.6, 0.5, 0.02, 0.03], [2.4, 1.2, 0.06, 0.08])
    height = rng.uniform(0.68, 0.8) if rng.random() < 0.8 else rng.uniform(0.35, 0.55)
    panels: list[Box] = [(x, 0, 0, x + side, depth, height) for x in (0, width - side)]
    supports = panels if rng.random() < 0.3 else _legs(width, depth, height, side)
    return [(0, 0, height - top, width, depth, height), *supports]


def _chair(rng: np.random.Generator) -> list[Box]:
    width, seat, top, thickness = rng.uniform([0.38, 0.42, 0.78, 0.03], [0.56, 0.5, 1.1, 0.09])
    back: Box = (0, 0, seat + rng.choice([0, 0.15]), width, thickness, top)
    return [(0, 0, seat - thickness, width, width, seat), back, *_legs(width, width, seat, 0.035)]


def _sofa(rng: np.random.Generator) -> list[Box]:
    width, depth, seat, arm = rng.uniform([1.4, 0.8, 0.38, 0.12], [2.6, 1.0, 0.48, 0.28])
    arms: list[Box] = [(x, 0, 0, x + arm, depth, seat + 0.2) for x in (0, width - arm)]
    back: Box = (0, 0, seat, width, 0.28, rng.uniform(0.75, 1))
    return [(arm, 0.28, 0, width - arm, depth, seat), back, *arms]


def _bed(rng: np.random.Generator) -> list[Box]:
    width, length, height = rng.uniform([0.9, 1.9, 0.4], [1.9, 2.2, 0.7])
    head: Box = (0, 0, 0, width, 0.06, height + rng.uniform(0.1, 0.6))
    pillow: Box = (0.1, 0.1, height, width - 0.1, 0.55, height + 0.12)
    return [(0, 0, rng.uniform(0, 0.25), width, length, height), head, pillow]


def _cupboard(rng: np.random.Generator) -> list[Box]:
    width, depth = rng.uniform([0.4, 0.3], [2.6, 0.65])
    height = rng.uniform(0.6, 1.1) if rng.random() < 0.6 else rng.uniform(1.1, 2.1)
    if rng.random() < 0.25:  # open shelves
        sides: list[Box] = [(x, 0, 0, x + 0.02, depth, height) for x in (0, width)]
        return sides + [(0, 0, z, width, depth, z + 0.02) for z in np.arange(height, 0, -0.36)]
    boxes: list[Box] = [(0, 0, 0, width, depth, height)]
    if height < 1 and rng.random() < 0.3:  # a kitchen
        boxes.append((0, 0, 1.4, width, 0.35, rng.uniform(1.9, 2.2)))
    return boxes


FURNITURE: dict[str, Callable[[np.random.Generator], list[Box]]] = {
    "table": _table,
    "chair": _chair,
    "sofa": _sofa,
    "bed": _bed,
    "furniture": _cupboard,
}
"""The function that makes each kind of furniture, by the name of its class."""
