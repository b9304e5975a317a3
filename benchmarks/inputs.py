"""What the benchmarks run on: real data where the environment names some, and else generated.

docs/benchmarks.md says what each variable takes.
"""

import functools
import os
from pathlib import Path

import numpy as np
import pytest

import gridproj
from gridproj import datasets, shapes
from gridproj.partition import geometric_tables
from gridproj.voxels import Voxels

HERE = Path(__file__).parent
OUTPUT = HERE.parent / "build" / "benchmarks"


def _folder(variable):
    return Path(os.environ[variable]) if os.environ.get(variable) else None


def _within_data(name):
    return DATA / name if DATA and (DATA / name).is_dir() else None


DATA, SHAPENETPART = _folder("GRIDPROJ_DATA"), _folder("GRIDPROJ_SHAPENETPART")
STREET = _folder("GRIDPROJ_SEMANTICKITTI") or _within_data("street")
SITES, AERIAL, FORMATS = map(_within_data, ["sites/val", "aerial", "formats"])
INDOOR, ROOMS = map(_within_data, ["indoor", "rooms"])
SOURCE = (
    f"{'real' if SHAPENETPART else 'generated'} shapes, {'real' if AERIAL else 'generated'} tiles"
)


def needs(folder, variable):
    return pytest.mark.skipif(not folder, reason=f"it needs real data from {variable}")


@functools.cache
def objects(count):
    """(count, 2048, 3): validation shapes from all over the split."""
    if not SHAPENETPART:
        return np.stack([(shapes.chair, shapes.table)[i % 2](2048, i)[0] for i in range(count)])
    every = datasets.load_shapes(SHAPENETPART, "val").shapes
    chosen = np.random.default_rng(0).permutation(len(every))[:count]
    return np.stack([np.resize(every[i].points, (2048, 3)) for i in chosen])


def sweeps(most=5):
    """Validation sweeps of a car's LiDAR by name, evenly spread over the drive."""
    if not STREET:
        return {}
    scans = datasets.load_scans(STREET, "val")
    return {path.stem: scans.read(path)[0] for path in scans.paths[:: -(-len(scans.paths) // most)]}


def tiles():
    """Classified airborne tiles by name."""
    if AERIAL:
        return {path.stem: gridproj.read(path) for path in sorted(AERIAL.glob("val/*.la[sz]"))}
    points, classes = shapes.town(100_000)
    return {"town": gridproj.PointCloud(points, {"classification": classes})}


@functools.cache
def labelled_scans():
    """Each validation scan by name: the cloud, which points are scored, and its model's name."""
    kinds = (tiles(), range(2, 7), "aerial-lidar"), (sweeps(), range(1, 20), "street-lidar")
    return {
        name: (cloud, np.isin(cloud.fields["classification"], scored), model)
        for clouds, scored, model in kinds
        for name, cloud in clouds.items()
    }


def tiled(n):
    """The aerial validation tile, laid side by side to about n points, as a stream of clouds."""
    cloud = next(iter(labelled_scans().values()))[0]
    copies, side = max(round(n / len(cloud)), 1), np.ptp(cloud.points, axis=0).round(2) * [1, 1, 0]
    for i in range(copies):
        shift = [*divmod(i, round(copies**0.5)), 0] * side
        yield gridproj.PointCloud(cloud.points + shift, cloud.fields, header=cloud.header)


def graphs(count):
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
    if not AERIAL:
        return terrain(10**6)
    paths = sorted(AERIAL.glob("*/*.la[sz]"), key=lambda path: -path.stat().st_size)
    return np.concatenate([gridproj.read(path).points for path in paths])[: 10**6]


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
    aerial = next(iter(tiles().values())).points
    clouds |= {"aerial crops": crops(aerial, 2048, 4), "aerial tile": [aerial]}
    for street in (cloud.points for cloud in sweeps(1).values()):
        clouds |= {
            "street crops": crops(street, 2048, 4),
            "street, thinned": [street[rng.choice(len(street), 2048, False)] for _ in range(3)],
            "street scan": [street],
        }
    return clouds
