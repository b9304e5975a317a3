"""What the benchmarks run on: real data if GRIDPROJ_DATA names its folder, else generated."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import h5py
import laspy
import numpy as np

from gridproj import shapes

DATA = Path(os.environ["GRIDPROJ_DATA"]) if os.environ.get("GRIDPROJ_DATA") else None
SOURCE = "real" if DATA else "generated"
OUTPUT = Path(__file__).parents[1] / "build" / "benchmarks"


def shapenet_folder():
    folder = OUTPUT / "shapenetpart"
    if not (folder / "val_hdf5_file_list.txt").exists():
        script = DATA / "unpack_shapenetpart.py"
        subprocess.run([sys.executable, script, folder, "--splits", "val"], check=True)
    return folder


@functools.cache
def objects(count):
    """(count, 2048, 3): validation shapes from all over the split."""
    if not DATA:
        return np.stack([(shapes.chair, shapes.table)[i % 2](2048, i)[0] for i in range(count)])
    with h5py.File(shapenet_folder() / "ply_data_val0.h5") as file:
        clouds = file["data"][:]
    return clouds[np.random.default_rng(0).permutation(len(clouds))[:count]]


def scan(name):
    return np.ascontiguousarray(laspy.read(DATA / name).xyz)


def terrain(n):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, n)) * np.sqrt(n / 10)
    trees = (np.sin(x / 7) * np.sin(y / 9) > 0.5) * rng.random(n) * 12
    return np.column_stack([x + 6e5, y + 5e6, 3 * np.sin(x / 40) + trees + rng.normal(0, 0.03, n)])


def million_points():
    if not DATA:
        return terrain(10**6)
    tiles = sorted(DATA.glob("aerial/*/*.laz"), key=lambda path: -path.stat().st_size)
    return np.concatenate([scan(tile) for tile in tiles])[: 10**6]


def crops(points, n, count):
    centres = points[np.random.default_rng(0).choice(len(points), count)]
    return [points[np.sort(np.linalg.norm(points - c, axis=1).argsort()[:n])] for c in centres]


def kinds():
    """A few clouds of each kind of data."""
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(3, 2048, 3))
    clouds = {
        "shapes": objects(8),
        "shapes, each point twice": objects(4)[:, np.arange(2048) % 1024],
        "shape of 10,000 points": [shapes.chair(10_000)[0]],
        "cube": rng.random((3, 2048, 3)),
        "Gaussian": normal,
        "sphere": normal / np.linalg.norm(normal, axis=2, keepdims=True),
        "plane": rng.random((3, 2048, 3)) * [1, 1, 0],
        "line": rng.random((3, 2048, 1)) * [1, 2, 3],
        "lattice": [np.indices((13, 13, 13)).reshape(3, -1).T * 1.0],
        "flat lattice": [np.indices((45, 45, 1)).reshape(3, -1).T * 1.0],
    }
    if DATA:
        aerial, street = (
            scan("aerial/val/town_77060_627755.laz"),
            scan("street/val/seq08_000000.laz"),
        )
        clouds |= {
            "aerial crops": crops(aerial, 2048, 4),
            "aerial tile": [aerial],
            "street crops": crops(street, 2048, 4),
            "street, thinned": [street[rng.choice(len(street), 2048, False)] for _ in range(3)],
            "street scan": [street],
        }
    return clouds
