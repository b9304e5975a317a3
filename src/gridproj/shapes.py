"""Generated clouds with known labels, for the demo and for tests. Furniture has y up."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Shape = tuple[NDArray[np.float32], NDArray[np.int32]]

_PLOT = 16  # metres, for one house or tree
Box = tuple[int, tuple[float, float, float], tuple[float, float, float]]  # part, centre, size


def chair(n: int = 2048, seed: int = 0) -> Shape:
    """(n, 3) points on a chair, and their parts: 0 back, 1 seat, 2 legs. It faces along x.

    >>> points, parts = chair()
    >>> points.shape, np.unique(parts).tolist()
    ((2048, 3), [0, 1, 2])
    """
    rng = np.random.default_rng(seed)
    depth, width, height, back = rng.uniform([0.7, 0.7, 0.6, 0.7], [0.9, 1.0, 0.8, 1.0])
    boxes: list[Box] = [
        (0, (0.04 - depth / 2, height + 0.05 + back / 2, 0), (0.08, back, width)),
        (1, (0, height, 0), (depth, 0.1, width)),
    ]
    return _sample(boxes + _legs(2, depth, height - 0.05, width), n, rng)


def table(n: int = 2048, seed: int = 0) -> Shape:
    """(n, 3) points on a table, and their parts: 0 top, 1 legs."""
    rng = np.random.default_rng(seed)
    depth, width, height = rng.uniform([0.8, 1.2, 0.7], [1.1, 1.8, 0.9])
    top: Box = (0, (0, height, 0), (depth, 0.06, width))
    return _sample([top, *_legs(1, depth, height - 0.03, width)], n, rng)


def town(n: int = 50_000, seed: int = 0) -> Shape:
    """(n, 3) points of an airborne scan, in metres with z up, at 20 points per square metre.

    Its labels are LAS classes: 2 ground, 5 trees and 6 roofs.
    """
    rng = np.random.default_rng(seed)
    plots = max(round((n / 20) ** 0.5 / _PLOT), 1)
    x, y = rng.random((2, n)) * (n / 20) ** 0.5
    plot = (x // _PLOT % plots * plots + y // _PLOT % plots).astype(int)
    is_house = rng.permutation(plots**2) % 2 == 0
    reach, height = rng.uniform([3, 5], [5, 9], (plots**2, 2))[plot].T
    u, v = x % _PLOT - _PLOT / 2, y % _PLOT - _PLOT / 2
    roof = is_house[plot] & (np.maximum(abs(u), abs(v)) < reach)
    crown = np.sqrt((reach**2 - u * u - v * v).clip(min=0))
    tree = ~is_house[plot] & (crown > 0) & (rng.random(n) < 0.8)
    z = 2 * np.sin(x / 40) + np.sin(y / 30) + rng.normal(0, 0.02, n)
    z += roof * (height - 0.6 * abs(u)) + tree * (height + crown * rng.uniform(-0.6, 1, n))
    return np.column_stack([x, y, z]).astype(np.float32), (2 + 3 * tree + 4 * roof).astype(np.int32)


def _legs(part: int, depth: float, height: float, width: float) -> list[Box]:
    x, z = depth / 2 - 0.05, width / 2 - 0.05
    return [(part, (a, height / 2, b), (0.08, height, 0.08)) for a in (-x, x) for b in (-z, z)]


def _sample(boxes: list[Box], n: int, rng: np.random.Generator) -> Shape:
    """Points spread evenly over the boxes' faces, centred and within the unit sphere."""
    parts, centres, sizes = (np.array(column) for column in zip(*boxes, strict=True))
    areas = sizes.prod(axis=1, keepdims=True) / sizes
    box, axis = np.divmod(rng.choice(areas.size, n, p=areas.ravel() / areas.sum()), 3)
    offsets = rng.uniform(-0.5, 0.5, (n, 3))
    offsets[np.arange(n), axis] = rng.choice([-0.5, 0.5], n)
    low, high = (centres - sizes / 2).min(axis=0), (centres + sizes / 2).max(axis=0)
    points = (
        (centres[box] + offsets * sizes[box] - (low + high) / 2) * 2 / np.linalg.norm(high - low)
    )
    return points.astype(np.float32), parts[box].astype(np.int32)
