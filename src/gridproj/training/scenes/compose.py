"""Whole random scenes, scanned into training pieces."""

from __future__ import annotations

import math

import numpy as np

from gridproj import las_codes as las
from gridproj.features.fields import RETURNS
from gridproj.features.scan_inputs import ScanInputs
from gridproj.training.augment.piece import Piece, log_uniform
from gridproj.training.scenes.plants import plants
from gridproj.training.scenes.relief import Relief
from gridproj.training.scenes.scanner import Scene, scan
from gridproj.training.scenes.settlement import Settlement
from gridproj.training.scenes.things import Solid
from gridproj.training.targets import Targets

KINDS = {
    "wild": 0.15,
    "coast": 0.13,
    "park": 0.08,
    "quarry": 0.06,
    "village": 0.21,
    "city": 0.13,
    "industry": 0.2,
    "bridge": 0.04,
}
# the outer radius in metres, and the most pulses per m², of the ring around the dense middle
_NEAR = 40, 1.5
_MOST_FAR_PULSES = 16_000


def random_scene(kind: str, radius: float, rng: np.random.Generator) -> Scene:
    relief, water, solids = Relief(radius, rng), -math.inf, []
    if kind == "wild":
        if rng.random() < 0.9:  # or else a perfectly flat field
            relief.add_landforms()
    elif kind == "coast":
        relief.add_hills(log_uniform(rng, 0.01, 0.3))
        water = float(np.median(relief.heights)) if rng.random() < 0.6 else water
        relief.add_outcrops()
        if rng.random() < 0.4:
            relief.add_cliff()
    elif kind == "quarry":
        relief.add_hills(log_uniform(rng, 0.02, 0.3))
        relief.add_quarry()
    elif kind == "park":
        relief.add_hills(log_uniform(rng, 0.01, 0.25))
        if rng.random() < 0.5:
            relief.add_bank()
        town = Settlement(relief, rng)
        if rng.random() < 0.5:
            town.add_village()
        if rng.random() < 0.6:
            town.add_sheds()
        solids = town.solids
    else:
        solids = _settled(kind, relief, rng)

    near = relief.at(rng.normal(0, 20, (50, 2)))
    if kind in ("wild", "bridge") and np.ptp(near) > 2 and rng.random() < 0.25:
        water = np.quantile(near, rng.uniform(0.05, 0.5 if kind == "wild" else 0.15)) + 0.3
    overhang = rng.normal(0, 0.22, 2) if not solids and relief.rock.any() else np.zeros(2)
    crowns = plants(relief, solids, water, rng, is_shrubby=kind == "park")
    is_photographed = rng.random() < (0.8 if kind == "park" else 0.1) and not relief.rock.any()
    return Scene(relief, solids, crowns, water, overhang, is_photographed)


def _settled(kind: str, relief: Relief, rng: np.random.Generator) -> list[Solid]:
    town, is_housing = Settlement(relief, rng), kind in ("village", "city")
    slope = {"village": 0.7, "city": 0.3}.get(kind, 0.06) * max(0, rng.uniform(-0.2, 1)) ** 1.5
    # ground that is as level as a roof, as in a polder
    if rng.random() < (0.15 if is_housing else 0.4):
        getattr(town, f"add_{kind}")()
        return town.solids
    if is_housing and rng.random() < 0.3:
        relief.add_platforms(rng.uniform(0.04, 0.16))
        slope /= 10
    relief.add_hills(slope)
    if kind == "village" and rng.random() < 0.35:
        relief.add_terraces(rng.uniform(1.5, 7))
    for _ in range(rng.choice([0, 0, 1, 2])):
        relief.add_bank()
    for _ in range(rng.choice([0, 0, 1, 3]) if is_housing else 0):
        relief.add_retaining_wall()
    getattr(town, f"add_{kind}")()
    if kind != "bridge" and rng.random() < 0.3:
        town.add_sheds()
    if rng.random() < 0.8:
        town.add_clutter()
    return town.solids


def generated_piece(
    inputs: ScanInputs,
    targets: Targets,
    points: int,
    radius: float,
    densities: tuple[float, float],
    rng: np.random.Generator,
) -> Piece:
    """Generate and scan a scene of `radius` metres, with about `points` pulses in its middle."""
    kind = str(rng.choice(list(KINDS), p=list(KINDS.values())))
    density = log_uniform(rng, *densities)
    if kind == "park":
        density = densities[1] * rng.uniform(0.2, 1)
    elif kind == "coast":  # rock differs from a roof in its fine detail
        density = max(density, log_uniform(rng, *densities))
    if kind == "industry" and rng.random() < 0.5:
        radius = max(radius, rng.uniform(100, 190))
    middle = math.sqrt(points / density / math.pi)
    radius = max(radius, min(middle, 150))
    zones = [(min(middle, radius), density)]
    for outer, most in _NEAR, (radius, min(0.6, _MOST_FAR_PULSES / math.pi / radius**2)):
        if zones[-1][0] < outer <= radius:
            zones.append((outer, min(density, most)))
    echoes = scan(random_scene(kind, radius, rng), zones, rng)

    fields = np.zeros((len(echoes.points), len(inputs.names)), np.float32)
    for name, counts in zip(RETURNS, (echoes.before, echoes.after), strict=True):
        if name in inputs.names:
            fields[:, inputs.names.index(name)] = np.sqrt(counts)
    truth = np.array([targets.generated(code) for code in range(las.BRIDGE + 1)], np.int16)
    voxel = inputs.metres(1)
    return Piece(echoes.points, fields, truth[echoes.codes], inputs.names, targets, voxel, density)
