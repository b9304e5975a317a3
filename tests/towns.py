import numpy as np

from gridproj import PointCloud, shapes

CODES = {2: 20, 5: -3, 6: 600}  # nothing may lean on LAS's own
SCAN_RECIPE = """
[inputs]
voxel = 0.25
[crops]
points = 2500
[partition]
width = 16
[network]
kind = "mugnet"
width = 32
[training]
epochs = 5
batch = 2
rate = 5e-3
validations = 1
threads = 1
"""


def town(n=20_000, seed=0, codes=CODES):
    points, classes = shapes.town(n, seed)
    intensity = np.random.default_rng(seed).integers(100, 900, n).astype(np.uint16)
    labels = np.array([codes.get(code, code) for code in range(7)])[classes]
    return PointCloud(points.astype(np.float64), {"classification": labels, "intensity": intensity})
