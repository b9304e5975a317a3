"""Folders of generated shapes, with codes as arbitrary as users' are."""

import numpy as np

import gridproj
from gridproj import shapes

CODES = {"chair": np.array([10, 20, 30]), "table": np.array([700, -5])}


def labelled(category, n=256, seed=1000):
    points, parts = getattr(shapes, category)(n, seed)
    return points, CODES[category][parts]


def write_furniture(root, count, n, first_seed=0, shuffled=False):
    for category in CODES:
        (root / category).mkdir(parents=True)
        for seed in range(first_seed, first_seed + count):
            points, codes = labelled(category, n, seed)
            if shuffled:
                codes = np.random.default_rng(seed).permutation(codes)
            cloud = gridproj.PointCloud(points, {"label": codes})
            gridproj.write(root / category / f"{seed}.ply", cloud)
