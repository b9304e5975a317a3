"""What the benchmarks run on: real data if GRIDPROJ_DATA names its folder, else generated."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import h5py
import laspy
import numpy as np

import gridproj
from gridproj import shapes
from gridproj.partition import geometric_tables
from gridproj.voxels import Voxels

DATA = Path(os.environ["GRIDPROJ_DATA"]) if os.environ.get("GRIDPROJ_DATA") else None
SOURCE = "real" if DATA else "generated"
HERE = Path(__file__).parent
OUTPUT = HERE.parent / "build" / "benchmarks"


def shapenet_folder(split="val"):
    folder = OUTPUT / "shapenetpart"
    if not (folder / f"{split}_hdf5_file_list.txt").exists():
        script = DATA / "unpack_shapenetpart.py"
        subprocess.run([sys.executable, script, folder, "--splits", split], check=True)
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


def labelled_scans():
    """Each validation scan by name: the cloud, which points are scored, and its model's name."""
    if not DATA:
        points, classes = shapes.town(100_000)
        cloud = gridproj.PointCloud(points, {"classification": classes})
        return {"town": (cloud, classes > 0, "aerial-lidar")}
    found = {}
    for kind, scored in ("aerial", range(2, 7)), ("street", range(1, 20)):
        for path in sorted(DATA.glob(f"{kind}/val/*.laz")):
            cloud = gridproj.read(path)
            found[path.stem] = (
                cloud,
                np.isin(cloud.fields["classification"], scored),
                f"{kind}-lidar",
            )
    return found


def tiled(n):
    """The aerial validation tile, laid side by side to about n points, as a stream of clouds."""
    cloud = next(iter(labelled_scans().values()))[0]
    copies, side = max(round(n / len(cloud)), 1), np.ptp(cloud.points, axis=0).round(2) * [1, 1, 0]
    for i in range(copies):
        shift = [*divmod(i, round(copies**0.5)), 0] * side
        yield gridproj.PointCloud(cloud.points + shift, cloud.fields, header=cloud.header)


def rooms(count):
    """MuGNet's inputs for that many scans, each with a real graph of 1,000 superpoints."""
    import torch

    cloud = next(iter(labelled_scans().values()))[0]
    voxels = Voxels(cloud.points, 0.1)
    graph = voxels.graph(voxels.merge(*geometric_tables(voxels, 0.3), 1000))
    edges = np.concatenate([graph.edges.astype(np.int64) + 1000 * i for i in range(count)])
    features = np.tile(graph.edge_features, (count, 1))
    return (
        torch.randn(1000 * count, 16, 39),
        torch.from_numpy(edges.T.copy()),
        torch.from_numpy(features),
    )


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
