"""An airborne laser scanner. Its rays slant, so walls, shadows and returns are as in a survey."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from gridproj import las_codes as las
from gridproj.training.augment.piece import any_angle, log_uniform, turned
from gridproj.training.scenes.relief import Relief
from gridproj.training.scenes.things import Crown, Solid, crown_spans, solid_tops

if TYPE_CHECKING:
    from numpy.typing import NDArray

UNKNOWN = 0  # the code of a plant's point that is too low to tell from the ground
# in metres; the second is how far above and below a ray's aim the ground is searched for
_LOWEST_PLANT, _SEARCHED = 0.25, 20.0


@dataclass(frozen=True)
class Scene:
    relief: Relief
    solids: list[Solid]
    crowns: NDArray[np.float64]
    water: float
    """The level of the water, or -inf."""
    overhang: NDArray[np.float64]
    """How far the ground shifts in x and y for a metre of height, so that some cliffs lean out."""
    is_photographed: bool = False
    """Whether to imitate photogrammetry, which sees only the outside of a crown."""


class Echoes(NamedTuple):
    points: NDArray[np.float64]
    codes: NDArray[np.int64]
    before: NDArray[np.int64]
    """How many returns of the same pulse came before each point. `after` counts the later ones."""
    after: NDArray[np.int64]


class _Hits(NamedTuple):
    rays: NDArray[np.int64]
    heights: NDArray[np.float64]
    codes: NDArray[np.int64]
    stops: NDArray[np.bool_]


def scan(scene: Scene, zones: list[tuple[float, float]], rng: np.random.Generator) -> Echoes:
    """Scan in rings around the origin, each given as its outer radius and its pulses per m²."""
    aims, leans = _pulses(zones, rng)
    starts, ground = _meet_ground(scene.relief, aims, leans)
    feet = KDTree(starts + leans * ground[:, None], balanced_tree=False, compact_nodes=False)
    is_wet, every = ground < scene.water, np.arange(len(aims))
    waves = rng.uniform(0, 0.12) * rng.random() * scene.relief.grain(aims, 5)
    surface = np.where(is_wet, scene.water + waves, ground)
    hits = [_Hits(every, surface, np.where(is_wet, las.WATER, las.GROUND), every >= 0)]
    if scene.solids:
        hits.append(_solid_hits(scene, starts, leans, feet, rng))
    if len(scene.crowns):
        hits += _crown_hits(scene, starts, leans, feet, rng)
    rays, z, codes, before, after = _returns(hits, len(aims), log_uniform(rng, 0.4, 3))

    codes[(codes == las.HIGH_VEGETATION) & (z < ground[rays] + _LOWEST_PLANT)] = UNKNOWN
    points = np.column_stack([starts[rays] + leans[rays] * z[:, None], z])
    if scene.relief.rock.any():
        bare = np.flatnonzero(codes == las.GROUND)
        # A pulse that grazes a ledge comes back in two parts.
        splits = scene.relief.steepness(points[bare]).clip(max=2) * rng.uniform(0, 0.12)
        for counts in before, after:
            counts[bare] += rng.random(len(bare)) < splits
        points[bare] = scene.relief.weathered(points[bare])
    points[:, :2] += scene.overhang * (surface[rays] - np.median(surface[:1000]))[:, None]
    points[:, 2] += rng.normal(
        0, rng.choice([0, 1, 1, 1, 1]) * log_uniform(rng, 0.01, 0.07), len(z)
    )
    # Water mostly mirrors a pulse away from the sensor.
    glint = log_uniform(rng, 0.02, 0.9) * np.exp(scene.relief.grain(points, 60))
    is_heard = (codes != las.WATER) | (rng.random(len(z)) < glint)
    return Echoes(points[is_heard], codes[is_heard], before[is_heard], after[is_heard])


def _pulses(
    zones: list[tuple[float, float]], rng: np.random.Generator
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The (n, 2) aims of one or two strips' pulses, and each ray's shift for a metre of height."""
    strips, stretch = rng.choice([1, 1, 2]), log_uniform(rng, 1, 2.2)
    scatter, slant = rng.choice([0.02, 0.15, 1.5]), rng.choice([0, 0.2, 0.35, 0.5])
    aims, leans = [], []
    for _ in range(strips):
        heading, lean = any_angle(rng), slant * rng.uniform(-0.75, 0.75, 2)
        for (inner, _), (outer, density) in itertools.pairwise([(0.0, 0.0), *zones]):
            steps = np.array([stretch, 1 / stretch]) * math.sqrt(strips / density)
            lines = [np.arange(-outer - step * rng.random(), outer, step) for step in steps]
            grid = np.stack(np.meshgrid(*lines), -1).reshape(-1, 2)
            grid += rng.uniform(-scatter, scatter, grid.shape) * steps
            radii = np.hypot(*grid.T)
            aims.append(np.column_stack(turned(grid[(radii >= inner) & (radii < outer)], heading)))
            leans.append(np.broadcast_to(lean, aims[-1].shape))
    return np.vstack(aims), np.vstack(leans)


def _meet_ground(
    relief: Relief, aims: NDArray[Any], leans: NDArray[Any]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Where each ray is at height 0, and the height at which it meets the ground.

    Rays are aimed at a smoothed ground, so a cliff that faces them gets many and one that faces
    away none.
    """
    cells = len(relief.heights) * 6 / relief.radius
    middle = relief.at(aims, ndimage.uniform_filter(relief.heights, 1 + 2 * int(cells)))
    starts, z = aims - leans * middle[:, None], relief.at(aims)
    steep = np.flatnonzero((abs(z - middle) > 0.5) & leans.any(axis=1))
    own, step = middle[steep], _SEARCHED / 2
    for _ in range(9 if len(steep) else 0):
        is_under = own < relief.at(starts[steep] + leans[steep] * own[:, None])
        own, step = own + np.where(is_under, step, -step), step / 2
    z[steep] = own
    feet = starts + leans * z[:, None]
    ground = relief.at(feet) + relief.roughness(feet)
    return feet - leans * ground[:, None], ground


def _pairs(
    feet: KDTree, x: NDArray[Any], y: NDArray[Any], radii: NDArray[Any]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The indices of each object and each ray that meets the ground within its radius."""
    near = feet.query_ball_point(np.column_stack([x, y]), radii, return_sorted=False)
    counts = np.fromiter(map(len, near), np.int64, len(near))
    rays = np.fromiter(itertools.chain.from_iterable(near), np.int64, counts.sum())
    return np.arange(len(near)).repeat(counts), rays


def _solid_hits(
    scene: Scene, starts: NDArray[Any], leans: NDArray[Any], feet: KDTree, rng: np.random.Generator
) -> _Hits:
    table = np.array(scene.solids, float).T
    solids = Solid(*table)
    tall = (solids.top - scene.relief.at(table[1:3].T)).clip(min=0) + 3
    slant = np.hypot(*leans.T).max()
    reach = np.hypot(solids.length, solids.width) + tall * slant + 8 * solids.batter
    things, rays = _pairs(feet, solids.x, solids.y, reach)
    tops = solid_tops(Solid(*table[:, things]), starts[rays], leans[rays])
    is_hit = tops > -np.inf
    things, rays, tops = things[is_hit], rays[is_hit], tops[is_hit]
    stops = rng.random(len(rays)) < solids.opacity[things]
    return _Hits(rays, tops, solids.code[things].astype(np.int64), stops)


def _crown_hits(
    scene: Scene, starts: NDArray[Any], leans: NDArray[Any], feet: KDTree, rng: np.random.Generator
) -> list[_Hits]:
    crowns = Crown(*scene.crowns.T)
    high = crowns.z - scene.relief.at(scene.crowns)
    lean = leans.mean(axis=0)
    reach = 1.2 * crowns.radius + high * abs(leans - lean).max() + crowns.depth * abs(lean).max()
    things, rays = _pairs(feet, crowns.x - lean[0] * high, crowns.y - lean[1] * high, reach)
    own, starts, leans = Crown(*scene.crowns[things].T), starts[rays], leans[rays]
    bumps = scene.relief.grain(starts + leans * own.z[:, None], rng.uniform(2, 6))
    swell = (1 + rng.uniform(0.05, 0.2) * bumps).clip(0.5, 1.5)
    z, leaves = crown_spans(own._replace(radius=own.radius * swell), starts, leans)
    free_path, opacity = log_uniform(rng, 0.04, 0.9) * own.depth, rng.uniform(0.35, 1.1)
    if scene.is_photographed:
        free_path, opacity = free_path / 50, 1
    hits = []
    for _ in range(3):
        z = z - rng.exponential(free_path)
        is_hit = z > leaves
        codes, stops = (
            np.full(is_hit.sum(), las.HIGH_VEGETATION),
            rng.random(is_hit.sum()) < opacity,
        )
        hits.append(_Hits(rays[is_hit], z[is_hit], codes, stops))
    return hits


def _returns(hits: list[_Hits], pulses: int, blind: float) -> tuple[NDArray[Any], ...]:
    """The returns that a sensor records: down to the hit that stops the ray, and `blind` apart."""
    rays, z, codes, stops = map(np.concatenate, zip(*hits, strict=True))
    floor = np.full(pulses, -np.inf)
    np.maximum.at(floor, rays[stops], z[stops])
    seen = np.flatnonzero(z >= floor[rays])
    seen = seen[(rays[seen] * 1e4 - z[seen]).argsort()]
    is_apart = (np.diff(rays[seen], prepend=-1) > 0) | (-np.diff(z[seen], prepend=0) > blind)
    rays, z, codes = (each[seen[is_apart]] for each in (rays, z, codes))
    counts = np.bincount(rays, minlength=pulses)
    before = np.arange(len(rays)) - (counts.cumsum() - counts)[rays]
    return rays, z, codes, before, counts[rays] - 1 - before
