"""Each public function and command beside its nearest peer, on a small and a large input.

The projection, the models, superpoints and clouds' files have benchmarks of their own.
"""

import io
import json
import os
import subprocess
import sys
from collections import namedtuple
from functools import partial

import inputs
import numpy as np
import pdal
import peers
import pytest
import torch
import trimesh
from bench_commands import command, one_core, write_tiled  # noqa: F401
from matplotlib.figure import Figure
from scipy.interpolate import LinearNDInterpolator
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph, csr_array
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from sklearn.metrics import confusion_matrix
from sklearn.metrics.cluster import contingency_matrix

import gridproj
from gridproj import metrics, nn, plot, shapes
from gridproj.terrain import heights_above
from gridproj.voxels import Voxels

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it pins itself to one core"),
    pytest.mark.usefixtures("one_core"),
]

Case = namedtuple("Case", "name peer ours theirs")
SCORE_WITH_LASPY = """
import sys, laspy, sklearn.metrics
las = laspy.read(sys.argv[1])
print(sklearn.metrics.confusion_matrix(las.classification, las.user_data))
"""


def pixels(n):
    points = shapes.chair(n)[0]
    few = min(n, 100_000)
    img, idx = gridproj.project(points)
    labels, shape = np.arange(n), img.shape[:2]
    tensors = torch.rand(1, n, 8), torch.from_numpy(idx)[None]

    def assign(values, blank):
        blank[idx[:, 0], idx[:, 1]] = values

    def assign_channels_first():
        rows, columns = tensors[1][0].T
        torch.zeros(8, *shape)[:, rows, columns] = tensors[0][0].T

    yield Case(
        "rasterize",
        "NumPy indexing",
        lambda: gridproj.rasterize(labels, idx, shape),
        lambda: assign(labels, np.zeros(shape, labels.dtype)),
    )
    yield Case(
        "unproject",
        "NumPy indexing",
        lambda: gridproj.unproject(img, idx),
        lambda: img[idx[:, 0], idx[:, 1]],
    )
    yield Case(
        "nn.rasterize",
        "torch indexing",
        lambda: nn.rasterize(*tensors, shape),
        assign_channels_first,
    )
    yield Case(
        "metrics.neighbour_recall",
        "SciPy's search alone",
        lambda: metrics.neighbour_recall(points[:few], idx[:few]),
        lambda: KDTree(points[:few]).query(points[:few], 9),
    )


def stages(n):
    points = shapes.chair(min(n, 100_000))[0].astype(float)
    few = points[: 64 if n < 10_000 else 1024]
    edges = gridproj.delaunay_edges(few)
    graph = csr_array((peers.edge_lengths(few, edges), edges.T), (len(few), len(few)))
    layout, grid = gridproj.kamada_kawai(graph), 2 * round(len(few) ** 0.5)
    yield Case(
        "balanced_kmeans",
        "scikit-learn's KMeans",
        lambda: gridproj.balanced_kmeans(points, 32),
        lambda: KMeans(32, n_init=1, random_state=0).fit(points),
    )
    yield Case(
        "shortest_paths",
        "SciPy",
        lambda: gridproj.shortest_paths(graph),
        lambda: csgraph.shortest_path(graph, directed=False),
    )
    yield Case(
        "discretize",
        "SciPy's assignment",
        lambda: gridproj.discretize(layout, grid),
        lambda: linear_sum_assignment(peers.to_grid(layout, grid)[0]),
    )


def scans(n):
    n = min(n, 200_000)
    points, classes = shapes.town(n)
    ground, ids = points[classes == 2][:: 1 + n // 50_000], gridproj.superpoints(points)
    guesses = np.roll(classes, 1)

    def voxels_and_neighbours():
        cells = (points / 0.2).astype(np.int64) @ [1 << 40, 1 << 20, 1]
        centres = points[np.unique(cells, return_index=True)[1]]
        KDTree(centres).query(centres, 11)

    def scatter():
        figure = Figure()
        figure.add_subplot(projection="3d").scatter(*points.T, c=classes, s=1)
        figure.savefig(io.BytesIO())

    yield Case("Voxels", "NumPy and SciPy", lambda: Voxels(points, 0.2), voxels_and_neighbours)
    yield Case(
        "terrain.heights_above",
        "SciPy's triangles",
        lambda: heights_above(ground, points),
        lambda: LinearNDInterpolator(ground[:, :2], ground[:, 2])(points[:, :2]),
    )
    yield Case(
        "metrics.confusion",
        "scikit-learn",
        lambda: metrics.confusion(classes, guesses),
        lambda: confusion_matrix(classes, guesses),
    )
    yield Case(
        "metrics.oracle_scores",
        "scikit-learn's table alone",
        lambda: metrics.oracle_scores(ids, classes),
        lambda: contingency_matrix(classes, ids, sparse=True),
    )
    yield Case(
        "metrics.border_scores",
        "SciPy's search alone",
        lambda: metrics.border_scores(points, ids, classes),
        lambda: KDTree(points).query(points, 6),
    )
    yield Case(
        "plot.cloud",
        "Matplotlib's scatter",
        lambda: plot.cloud(points, classes).savefig(io.BytesIO()),
        scatter,
    )


def meshes(n, folder):
    mesh = trimesh.creation.icosphere(3 if n < 10_000 else 7)
    cloud, target = gridproj.PointCloud(mesh.vertices, faces=mesh.faces), folder / "out.ply"

    def export():
        with target.open("wb") as file:  # and onto the disk, as gridproj.write does
            mesh.export(file, "ply")
            file.flush()
            os.fsync(file.fileno())

    for kind in "ply", "obj", "off", "stl", "glb":
        mesh.export(path := folder / f"mesh.{kind}")
        yield Case(
            f"read, a mesh in .{kind}",
            "trimesh",
            partial(gridproj.read, path),
            partial(trimesh.load_mesh, path, process=kind == "stl"),  # which joins its corners
        )
    yield Case(
        "write, a mesh in .ply",
        "trimesh",
        lambda: gridproj.write(target, cloud, overwrite=True),
        export,
    )
    yield Case(
        "sample_surface",
        "trimesh",
        lambda: cloud.sample_surface(n, 0),
        lambda: trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).sample(n),
    )


def commands(n, folder):
    source, out = folder / "in.laz", folder / "out"
    cloud = next(inputs.tiled(1))
    if n > len(cloud):
        write_tiled(source, n)
    else:
        gridproj.write(source, cloud[:n], overwrite=True)

    def run(*arguments, stages=None):
        text = stages and json.dumps([str(source), *stages])
        return partial(
            subprocess.run, arguments, input=text, text=True, check=True, stdout=subprocess.DEVNULL
        )

    pipeline = partial(run, pdal.PROGRAM, "pipeline", "--stdin")
    raster = {"type": "writers.gdal", "filename": f"{out}.tif", "resolution": 1}
    yield Case(
        "gridproj info",
        "pdal info --stats",
        partial(command, "info", source),
        run(pdal.PROGRAM, "info", "--stats", "--dimensions", "X,Y,Z", source),
    )
    yield Case(
        "gridproj terrain",
        "PDAL's writers.gdal",
        partial(command, "terrain", source, "-o", f"{out}.tif", "--force"),
        pipeline(stages=[raster | {"output_type": "idw", "where": "Classification == 2"}]),
    )
    yield Case(
        "gridproj terrain --surface",
        "PDAL's writers.gdal",
        partial(command, "terrain", source, "--surface", "-o", f"{out}.tif", "--force"),
        pipeline(stages=[raster | {"output_type": "max", "binmode": True}]),
    )
    yield Case(
        "gridproj superpoints",
        "PDAL's filters.cluster",
        partial(command, "superpoints", source, "-o", f"{out}.laz", "--force"),
        pipeline(stages=[{"type": "filters.cluster", "tolerance": 0.3}, f"{out}.laz"]),
    )
    yield Case(
        "gridproj project",
        "pdal translate",
        partial(command, "project", source, "-o", f"{out}.npz", "--force"),
        run(pdal.PROGRAM, "translate", source, f"{out}.las"),
    )
    yield Case(
        "gridproj evaluate --field",
        "laspy and scikit-learn",
        partial(command, "evaluate", "--field", "user_data", "--data", source),
        run(sys.executable, "-c", SCORE_WITH_LASPY, source),
    )


@pytest.mark.parametrize(
    "group", [pixels, stages, scans, meshes, pytest.param(commands, marks=pdal.needed)]
)
def bench_beside_peers(group, race, report, tmp_path):
    rows = {}
    for n in 2048, 1_000_000:
        cases = group(n, tmp_path) if group in (meshes, commands) else group(n)
        for name, peer, *calls in cases:
            ours, theirs = race(dict(enumerate(calls)), 9 if n < 10_000 else 3).values()
            rows.setdefault((name, peer), []).extend([f"{1e3 * ours:.3g}", f"{theirs / ours:.2g}x"])
    header = ["", "peer", "small: ms", "speed", "large: ms", "speed"]
    report(f"{group.__name__}, one core", [header, *([*key, *own] for key, own in rows.items())])
