"""Generated housings: a box, bolts that only their shape gives away, and a flat yellow sticker."""

import numpy as np

import gridproj

PARTS = {"body": 1, "bolt": 2, "sticker": 3}


def housing(n=20_000, seed=0, bolt=0.025):
    """With z up. `bolt` is the bolts' radius; the box is about 1 long."""
    rng = np.random.default_rng(seed)
    half = rng.uniform([0.4, 0.28, 0.12], [0.6, 0.42, 0.25])
    places = np.array([[x, y] for x in (-1, 0, 1) for y in (-1, 1)]) * (half[:2] - 3 * bolt)
    places = places[rng.permutation(6)[: rng.integers(4, 7)]]
    areas = np.array([*(8 * half.prod() / half), len(places) * 4 * np.pi * bolt**2])
    axis = rng.choice(4, n, p=areas / areas.sum())  # 3 stands for the bolts
    points, is_bolt = rng.uniform(-1, 1, (n, 3)), axis == 3
    points[np.arange(n), axis % 3] = rng.choice([-1, 1], n)
    points *= half

    gaps = np.linalg.norm(points[:, None, :2] - places, axis=2).min(axis=1)
    is_head = (points[:, 2] == half[2]) & (gaps < bolt) & ~is_bolt
    angle = rng.uniform(0, 2 * np.pi, is_bolt.sum())
    rims = bolt * np.column_stack([np.cos(angle), np.sin(angle)])
    points[is_bolt, :2] = places[rng.integers(len(places), size=len(angle))] + rims
    points[is_bolt, 2] = half[2] + 1.5 * bolt * rng.random(len(angle))
    points[is_head, 2] += 1.5 * bolt

    centre, reach = rng.uniform(-0.4, 0.4, 2) * half[::2], rng.uniform(0.2, 0.45, 2) * half[::2]
    is_side = points[:, 1] == rng.choice([-1, 1]) * half[1]
    is_sticker = is_side & (abs(points[:, ::2] - centre) < reach).all(axis=1)
    colour = np.where(is_sticker[:, None], [230, 200, 40], rng.uniform(70, 170))
    colour = (colour + rng.normal(0, 10, (n, 3))).clip(0, 255).astype(np.uint8)
    fields = dict(zip(("red", "green", "blue"), colour.T, strict=True))
    fields["classification"] = np.select([is_bolt | is_head, is_sticker], [2, 3], 1)
    cos, sin = np.cos(turn := rng.uniform(0, 2 * np.pi)), np.sin(turn)
    points = (points + rng.normal(0, 0.001, (n, 3))) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
    return gridproj.PointCloud(points.astype(np.float32), fields)


def write_housings(folder, seeds, **options):
    folder.mkdir(parents=True)
    for seed in seeds:
        gridproj.write(folder / f"{seed}.ply", housing(seed=seed, **options))
