"""Superpoints, and labels from them, beside pgeof with cut pursuit."""

import os
import subprocess
import sys
import time
import venv
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import pytest
from matplotlib.figure import Figure
from memory import measured

import gridproj
from gridproj import metrics
from gridproj._core import core
from gridproj.partition import geometric_tables
from gridproj.voxels import Voxels, point_spacing

PEER = ["numpy<2", "pgeof==0.3.4", "pycut-pursuit==0.1.4"]
NEIGHBOURS = {"aerial-lidar": 25, "street-lidar": 50}


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    """Gives ids, and the seconds of its voxels, its features and its partition."""
    home, scratch = inputs.OUTPUT / "cut-pursuit", tmp_path_factory.mktemp("peer")
    python = home / "bin" / "python"
    if not (home / "ready").exists():
        venv.create(home, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEER], check=True)
        (home / "ready").touch()

    def run(points, model, strength=0.03, **own_features):
        np.savez(scratch / "in.npz", points=points, **own_features)
        script = Path(__file__).with_name("cut_pursuit.py")
        command = [python, script, "in.npz", str(NEIGHBOURS[model]), str(strength), "out.npz"]
        subprocess.run(command, cwd=scratch, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
        with np.load(scratch / "out.npz") as result:
            return result["ids"], result["seconds"]

    return run


def oracle(ids, cloud, scored):
    return 100 * np.array(
        metrics.oracle_scores(ids[scored], cloud.fields["classification"][scored])
    )


def stages(points, count):
    clock = [time.perf_counter()]
    spacing = point_spacing(points, threads=1)
    core.voxelize(points, [spacing / 2] * 3, 1)
    clock.append(time.perf_counter())
    voxels = Voxels(points, spacing / 2, threads=1)
    tables, spatial = geometric_tables(voxels, spacing)
    clock.append(time.perf_counter())
    voxels.merge(tables, spatial, count)
    first, both, last = np.diff([*clock, time.perf_counter()])
    return np.array([first, both - first, last])


@pytest.mark.parametrize("name", inputs.labelled_scans())
def bench_beside_cut_pursuit(name, peer, race, report):
    cloud, scored, model_name = inputs.labelled_scans()[name]
    model, (ids, slow) = gridproj.load_model(model_name, "cpu"), peer(cloud.points, model_name)
    count = int(ids.max()) + 1
    calls = {
        "geometric": partial(gridproj.superpoints, cloud.points, count=count, threads=1),
        "learned": partial(model.superpoints, cloud, count=count, threads=1),
        "labels": partial(model.predict, cloud, threads=1),
    }
    seconds = race(calls, 5)
    slow = min(slow, peer(cloud.points, model_name)[1], key=sum)
    fast = min((stages(cloud.points, count) for _ in range(3)), key=sum)

    def row(title, parts, total, ids=None):
        scores = ["", ""] if ids is None else [f"{x:.1f}" for x in oracle(ids, cloud, scored)]
        parts = [f"{1e3 * t:.0f}" for t in parts] or [""] * 3
        return [title, *parts, f"{1e3 * total:.0f}", f"{slow.sum() / total:.1f}x", *scores]

    rows = [
        ["", "voxels", "features", "partition", "total", "speed", "oracle accuracy", "oracle mIoU"],
        row("pgeof with cut pursuit", slow, slow.sum(), ids),
        row("geometric", fast, seconds["geometric"], calls["geometric"]()),
        row("learned", [], seconds["learned"], calls["learned"]()),
        row("all the way to labels", [], seconds["labels"]),
    ]
    report(f"{name}: {len(cloud):,} points, {count:,} superpoints, ms on one thread", rows)


def bench_equal_features(peer, report):
    """Both partitions get the same voxel size, features and weights, and make as many pieces."""
    found = {}
    for cloud, scored, model_name in inputs.labelled_scans().values():
        spacing = point_spacing(cloud.points)
        voxels = Voxels(cloud.points, spacing / 2, threads=1)
        with_height, spatial = geometric_tables(voxels, spacing)
        for features, tables in ("shape", with_height[:1]), ("shape and height", with_height):
            table = np.column_stack(tables)[voxels.of_point]
            same = {"features": table, "voxel": voxels.side, "spatial": spatial}
            theirs, seconds = peer(cloud.points, model_name, **same)
            count, start = int(theirs.max()) + 1, time.perf_counter()
            ours = voxels.merge(tables, spatial, count)[voxels.of_point]
            speed = seconds[2] / (time.perf_counter() - start)
            scores = (oracle(ids, cloud, scored)[1] for ids in (theirs, ours))
            found.setdefault((model_name, features), []).append([count, *scores, speed])
    rows = [["scans", "features", "superpoints", "cut pursuit", "gridproj", "its speed"]]
    for (model_name, features), own in found.items():
        count, theirs, ours, speed = np.mean(own, axis=0)
        figures = f"{count:,.0f}", f"{theirs:.1f}", f"{ours:.1f}", f"{speed:.0f}x"
        rows.append([model_name.split("-")[0], features, *figures])
    report("Oracle mIoU of the two partitions, from the same features; one thread", rows)


def bench_oracle_against_count(peer):
    scans = list(inputs.labelled_scans().items())[:2]
    figure = Figure((4.5 * len(scans), 3.5), layout="constrained")
    for i, (name, (cloud, scored, model_name)) in enumerate(scans):
        model, counts = gridproj.load_model(model_name, "cpu"), [300, 600, 1200, 2400, 4800]
        curves = {
            "learned": [model.superpoints(cloud, count=count) for count in counts],
            "geometric": [gridproj.superpoints(cloud.points, count=count) for count in counts],
            "pgeof with cut pursuit": [
                peer(cloud.points, model_name, s)[0] for s in (1, 0.2, 0.03, 0.005)
            ],
        }
        axes = figure.add_subplot(
            1, len(scans), i + 1, title=name, xlabel="superpoints", ylabel="oracle mIoU"
        )
        for label, found in curves.items():
            scores = [oracle(ids, cloud, scored)[1] for ids in found]
            axes.semilogx([ids.max() + 1 for ids in found], scores, "o-", label=label)
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(inputs.OUTPUT / "oracle.png", dpi=100)


def bench_two_cores_and_other_kinds(race, report):
    rng = np.random.default_rng(0)
    town = np.concatenate([cloud.points for cloud in inputs.tiled(2e6)])
    clouds = {name: cloud.points for name, (cloud, *_) in list(inputs.labelled_scans().items())[:2]}
    clouds |= {
        "2 million": town,
        "a million, shuffled and strided": rng.permutation(town)[::2],
        "other aerial tiles": inputs.million_points(),
        "a shape of 2,048": inputs.objects(1)[0],
        "a solid lattice": np.indices((60, 60, 60)).reshape(3, -1).T,
    }
    seconds = race(
        {
            (k, t): partial(gridproj.superpoints, p, threads=t)
            for k, p in clouds.items()
            for t in (1, 2)
        },
        5,
    )
    rows = [
        [k, f"{1e9 * seconds[k, 1] / len(p):.0f}", f"{seconds[k, 1] / seconds[k, 2]:.2f}x"]
        for k, p in clouds.items()
    ]
    report("superpoints", [["", "ns a point, one thread", "two threads"], *rows])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def bench_20_million_points(report, tmp_path):
    rows = [["points", "ns a point", "peak bytes a point beyond the input"]]
    for n in 2e6, 2e7:
        points = np.concatenate([cloud.points for cloud in inputs.tiled(n)])
        np.save(tmp_path / "points.npy", points)
        setup = f"points = numpy.load({str(tmp_path / 'points.npy')!r})"
        seconds, _, added = min(
            measured(setup, "gridproj.superpoints(points, threads=1)") for _ in range(2)
        )
        rows.append(
            [f"{len(points):,}", f"{1e9 * seconds / len(points):.0f}", f"{added / len(points):.0f}"]
        )
    report("superpoints of large scans, one thread", rows)
