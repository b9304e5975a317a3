"""Throws odd arrays at the core and damaged files at the readers.

Only ValueError may come back, and from a reader only one that our own code raised on purpose.

    python tests/fuzz.py MINUTES [FIRST_SEED]

`make fuzz` runs it under the sanitizers. After a crash, the last seed printed repeats it.
"""

import contextlib
import faulthandler
import functools
import itertools
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import las_bytes
import lzf
import numpy as np
import trimesh
from clouds import AWKWARD, chair
from scipy import sparse

import gridproj
from gridproj import metrics
from gridproj._core import core
from gridproj.voxels import Voxels

WORDS = [
    b"",
    b"-1",
    b"0",
    b"1e999",
    b"nan",
    b"99999999999",
    b"\n",
    b"\r",
    b'"',
    b",",
    b";",
    b"\0",
    b"list",
    b"#",
    b"\xff",
]
SQUEEZED = lzf.compress(bytes(144))
TEXTS = {
    "a.csv": b'title\n"x";"y";"z";name\n1,5;2;3;"a;b"\n\n4;5;6,25;c\n',
    "a.pts": b"2\n1 2 3 -5 10 20 30\n4 5 6 7 0 0 0\n",
    "a.obj": b"v 0 0 0 1 0 0\nv 1 0 0 1 1 0\nv 0 1 0 0 0 1\nvt 0 0\nf 1/1 2/1 -1/1\n",
    "a.off": b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n",
    "b.ply": b"ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\n"
    b"property float z\nelement face 1\nproperty list uchar int vertex_indices\nend_header\n"
    b"0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n",
    "b.pcd": b"VERSION .7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\nWIDTH 2\n"
    b"HEIGHT 1\nPOINTS 2\nDATA ascii\n1 2 3 255\nnan nan nan 0\n",
    "a.ptx": b"1\n2\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n5 0 0 1\n"
    b"1 2 3 .5 1 2 3\n0 0 0 .5\n",
    "d.pcd": b"FIELDS x y z _ h\nSIZE 4 4 4 1 2\nTYPE F F F U I\nCOUNT 1 1 1 4 2\nWIDTH 9\n"
    b"DATA binary_compressed\n" + np.uint32([len(SQUEEZED), 144]).tobytes() + SQUEEZED,
    "a.bin": np.float32([[1, 2, 3, 0.5]] * 9).tobytes(),
}


def odd_cloud(rng):
    n = int(rng.choice([3, 70, 700, 9000], p=[0.2, 0.4, 0.35, 0.05]) * rng.random()) + 1
    kinds = list(AWKWARD.values())
    points = np.vstack([kinds[i](n) for i in rng.choice(len(kinds), rng.integers(1, 3))])
    if rng.random() < 0.4:
        points = points * 10.0 ** rng.choice([-300, -40, -9, 0, 0, 9, 14, 40], 3)
    points = points.round(rng.integers(3)) if rng.random() < 0.2 else points
    return points.astype(np.float32) if rng.random() < 0.3 else points


def fuzz_core(rng):
    points = odd_cloud(rng)
    n, few, threads = len(points), points[:150], int(rng.integers(1, 4))
    k, length = (
        int(rng.integers(1, 2 * min(n, 200) + 1)),
        10.0 ** rng.choice([-320, -30, -2, -1, 0, 30, 300]),
    )
    match rng.integers(8):
        case 0 | 1:
            idx = gridproj.project(
                points,
                clusters=[None, k, (3, k)][rng.integers(3)],
                size=[None, int(rng.uniform(1, 1.5) * n**0.5) + 1][rng.integers(2)],
                alpha=rng.choice([1, 1.2, 5]),
                distance=rng.choice(["delaunay", "hops", "knn", "euclidean"]),
                threads=threads,
            )[1]
            assert metrics.collision_rate(idx) == 0
        case 2:
            assert np.bincount(gridproj.balanced_kmeans(points, k)[0]).max() <= 1.2 * n / k + 1
            assert gridproj.delaunay_edges(points).max(initial=0) < n
        case 3:
            weights = abs(few[:, :1] - few[:, 0]) * (rng.random((len(few),) * 2) < rng.random())
            weights = np.maximum(weights, weights.T)
            layout = gridproj.kamada_kawai(sparse.csr_array(weights) if k % 2 else weights)
            assert layout.shape == (len(few), 2)
        case 4:
            assert metrics.collision_rate(gridproj.discretize(few[:, :2], k)) == 0
        case 5:
            options = {"voxel": length} if k % 2 else {"features": points[::-1] * length}
            assert np.bincount(
                gridproj.superpoints(points, count=k, threads=threads, **options)
            ).all()
        case 6:
            voxels = Voxels(points, length, 20, threads)
            tables = [voxels.shapes, voxels.heights(10.0 ** rng.integers(-9, 9))]
            assert voxels.graph(voxels.merge(tables, length, k)).sizes.sum() == n
        case 7:
            finite = np.ascontiguousarray(np.nan_to_num(points))
            assert core.nearest(finite[:150], finite, threads).max() < 150


@functools.cache
def sample_files(folder):
    cloud = gridproj.PointCloud(
        chair(40).round(2), {"intensity": np.arange(40)}, faces=np.arange(30).reshape(-1, 3)
    )
    names = [f"c{suffix}" for suffix in gridproj.io.WRITABLE]
    cloud.crs = "EPSG:2263"
    for name in names:
        gridproj.write(folder / name, cloud)
    keys = las_bytes.geo_keys({1024: 1, 3072: 32767, 3075: 8, 3076: 9002, 3078: 43.0, 4096: 5703})
    extra = las_bytes.descriptors((3, "a"), (0, "b", 3))
    las_bytes.write(folder / "d.las", cloud.points, 3, 4, [*keys, extra], 7, waveforms=b"wave")
    las_bytes.write(folder / "e.las", cloud.points, vlrs=keys)
    gridproj.write(folder / "e.laz", gridproj.read(folder / "e.las"))
    for name in "c.stl", "c.glb":
        trimesh.Trimesh(cloud.points, cloud.faces).export(folder / name)
    names += ["d.las", "e.laz", "c.stl", "c.glb"]
    return TEXTS | {name: (folder / name).read_bytes() for name in names}


def check_on_purpose(error):
    """NumPy's ValueErrors, as of shapes that do not match, are bugs of ours."""
    while error.__cause__:
        error = error.__cause__
    last = traceback.extract_tb(error.__traceback__)[-1]
    if "gridproj" not in Path(last.filename).parts or not last.line.startswith("raise "):
        raise AssertionError("an error that names no cause") from error


def fuzz_readers(rng, folder):
    files = sample_files(folder)
    name = rng.choice(list(files))
    data = bytearray(files[name])
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(min(len(data), rng.choice([400, 10**6])) + 1))
        match rng.integers(4):
            case 0:
                data[at : at + 1] = rng.bytes(1)
            case 1:
                data[at : at + rng.integers(4)] = WORDS[rng.integers(len(WORDS))]
            case 2:
                data[at:at] = data[at : at + rng.integers(40)]
            case 3:
                del data[at : at + rng.choice([1, 10, 10**6])]
    (folder / name).write_bytes(data)
    try:
        cloud = gridproj.read(folder / name)
        assert cloud.crs is None or cloud.crs.name is not None
        target = name if name.endswith(gridproj.io.WRITABLE) else "a.npz"
        gridproj.write(folder / f"out-{target}", cloud, overwrite=True)
    except ValueError as error:
        check_on_purpose(error)
        return
    assert cloud.points.shape == (len(cloud), 3)
    assert all(len(values) == len(cloud) for values in cloud.fields.values())
    assert cloud.faces is None or np.isin(cloud.faces, range(len(cloud))).all()


def fuzz(seed, folder):
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with contextlib.suppress(ValueError):
            fuzz_core(rng)
        for _ in range(8):
            fuzz_readers(rng, folder)


if __name__ == "__main__":
    end, first = time.monotonic() + 60 * float(sys.argv[1]), int((*sys.argv, 0)[2])
    with tempfile.TemporaryDirectory() as scratch:
        for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first)):
            print(seed, end="\r", flush=True)
            faulthandler.dump_traceback_later(120, exit=True)
            fuzz(seed, Path(scratch))
    print(f"\nnothing found in seeds {first} to {seed}")
