"""Random trees, shrubs and hedges."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridproj import las_codes as las
from gridproj.training.augment.piece import any_angle, log_uniform, turned
from gridproj.training.scenes.relief import Relief
from gridproj.training.scenes.things import Crown, Solid

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_TREES = 900
_DETAILED = 40  # metres from the origin, within which there are shrubs


def plants(
    relief: Relief, solids: list[Solid], water: float, rng: np.random.Generator, is_shrubby: bool
) -> NDArray[np.float64]:
    """Generate (crowns, 5) rows of `Crown` fields. None grows in a building or under water."""
    usual, cover = log_uniform(rng, 4, 28), rng.choice([0, 0.04, 0.15, 0.4, 1.2]) * rng.random()
    count = min(round(cover * (2 * relief.radius) ** 2 / (0.2 * usual**2)), _MOST_TREES)
    trees = rng.uniform(-relief.radius, relief.radius, (count, 2))
    trees = trees[relief.grain(trees, 120) > rng.uniform(-2, 0.7)]
    shrub_count, hedges, spread = (
        rng.choice([0, 10, 60, 250]),
        rng.choice([0, 0, 1, 3]),
        _DETAILED / 2,
    )
    if is_shrubby:
        shrub_count, hedges, spread = rng.integers(10), rng.integers(1, 4), _DETAILED / 6
    elif not cover:
        shrub_count = hedges = 0
    shrubs = rng.normal(0, spread, (shrub_count, 2))
    for _ in range(hedges):
        row = np.column_stack([np.arange(0, rng.uniform(5, 30), 0.4)] * 2) * [1, 0]
        row += rng.normal(0, rng.uniform(0, 1.2), row.shape) - row.mean(axis=0)
        hedge = np.column_stack(turned(row, any_angle(rng))) + rng.normal(0, spread, 2)
        shrubs = np.vstack([shrubs, hedge])

    places = np.vstack([trees, shrubs])
    is_tree = np.arange(len(places)) < len(trees)
    heights = np.where(is_tree, usual, log_uniform(rng, 0.8, 3)) * rng.uniform(
        0.5, 1.3, len(places)
    )
    ground = relief.at(places)
    is_kept = (ground > water) & ~_is_built_on(places, solids)
    (x, y), heights, ground, is_tree = (
        places[is_kept].T,
        heights[is_kept],
        ground[is_kept],
        is_tree[is_kept],
    )
    is_conifer = is_tree & (rng.random(len(x)) < rng.uniform(-0.5, 1.3))
    radius = heights * np.where(is_tree, np.where(is_conifer, 0.2, 0.33), 0.7)
    radius *= rng.uniform(0.7, 1.3, len(x))
    depth = heights * np.where(is_tree, np.where(is_conifer, 0.25, 0.33), 0.55)
    body = Crown(x, y, ground + heights - depth * (1 + 1.3 * is_conifer), radius, depth)
    tips = Crown(x, y, ground + heights - 1.3 * depth, radius / 2, 1.3 * depth)
    dx, dy, dz = rng.normal(0, 0.45, (3, len(x)))
    boughs = Crown(x + dx * radius, y + dy * radius, body.z + dz * depth, 0.7 * radius, 0.6 * depth)
    return np.vstack(
        [
            np.column_stack(body),
            np.column_stack(tips)[is_conifer],
            np.column_stack(boughs)[is_tree & ~is_conifer & (np.hypot(x, y) < 1.5 * _DETAILED)],
        ]
    )


def _is_built_on(places: NDArray[np.float64], solids: list[Solid]) -> NDArray[np.bool_]:
    is_built = np.zeros(len(places), bool)
    for solid in solids:
        if solid.code in (las.BUILDING, las.BRIDGE) and solid.width > 2:
            u, v = turned(places - np.array([solid.x, solid.y]), solid.angle)
            is_built |= (abs(u) < solid.length + 0.5) & (abs(v) < solid.width + 0.5)
    return is_built
