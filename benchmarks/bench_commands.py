"""Whole commands: against PDAL, on large files, and from a cold start."""

import os
import subprocess
import sys
from functools import partial

import inputs
import pdal
import pytest
import sites
from memory import measured

import gridproj
from gridproj.io.las.fitting import to_las
from gridproj.io.las.writer import write_records

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "gridproj", *arguments], check=True, capture_output=True)


def segment(*arguments, model="aerial-lidar"):
    command("segment", "--model", model, "--force", *arguments)


@sites.needed
@pdal.needed
@pytest.mark.usefixtures("one_core")
def bench_against_pdal(race, report, tmp_path):
    paths, truths = zip(*(each for own in sites.files().values() for each in own), strict=True)
    out = tmp_path / "out.laz"
    calls = {
        "PDAL: elm, outlier and smrf": lambda: [
            pdal.run(pdal.NOISE_AND_GROUND, p, out) for p in paths
        ],
        "PDAL: smrf alone": lambda: [pdal.run(pdal.GROUND, p, out) for p in paths],
        "gridproj, one command for all": lambda: segment(*paths, "-o", tmp_path / "all"),
        "gridproj, one for each file": lambda: [segment(p, "-o", out) for p in paths],
    }
    seconds, points = race(calls, 1), sum(map(len, truths))
    filters, smrf = list(seconds.values())[:2]
    rows = [["", "seconds", "µs a point", "speed against the three", "against smrf"]]
    for name, t in seconds.items():
        ratios = f"{filters / t:.2f}x", f"{smrf / t:.2f}x"
        rows.append([name, f"{t:.1f}", f"{1e6 * t / points:.2f}", *ratios])
    report(f"{len(paths)} files of {points:,} points in all, one core", rows)


def write_tiled(path, n):
    header, sizes = to_las(next(inputs.tiled(1)), None)[0], []

    def parts():
        for part in inputs.tiled(n):
            sizes.append(len(part))
            yield to_las(
                gridproj.PointCloud(part.points.round(2), part.fields, header=header), None
            )[1]

    write_records(path, header, parts(), overwrite=True)
    return sum(sizes)


def bench_large_files(report, tmp_path):
    rows = [["points", "threads", "seconds", "µs a point", "peak MB"]]
    source, target = tmp_path / "in.laz", tmp_path / "out.laz"
    for n, counts in (5e6, (1, 2, 1, 2)), (5e7, (2,)):
        points = write_tiled(source, n)
        for threads in counts:
            words = f"segment {source} --model aerial-lidar -o {target} --force --threads {threads}"
            run = f"app({words.split()}, standalone_mode=False)"
            quiet = f"with contextlib.redirect_stdout(None): {run}"
            seconds, peak, _ = measured("import contextlib; from gridproj.cli import app", quiet)
            figures = f"{seconds:.1f}", f"{1e6 * seconds / points:.2f}", f"{peak / 1e6:.0f}"
            rows.append([f"{points:,}", threads, *figures])
    report("From LAZ to labelled LAZ", rows)


def bench_cold_start(race, report, tmp_path):
    gridproj.write(tile := tmp_path / "tile.laz", gridproj.shapes.town(10_000)[0].round(2))
    gridproj.write(chair := tmp_path / "chair.ply", gridproj.shapes.chair()[0])
    calls = {
        "import numpy": partial(subprocess.run, [sys.executable, "-c", "import numpy"]),
        "--help": partial(command, "--help"),
        "project, one shape": partial(
            command, "project", chair, "-o", tmp_path / "a.npz", "--force"
        ),
        "segment, 10,000 points of LAZ": partial(segment, tile, "-o", tmp_path / "a.laz"),
        "segment, one shape": partial(
            segment, chair, "-o", tmp_path / "a.ply", model="shapenet-parts"
        ),
    }
    seconds = race(calls, 9)
    rows = [
        [name, f"{t:.3f}", f"{t / seconds['import numpy']:.1f}x"] for name, t in seconds.items()
    ]
    report("From a cold start", [["", "seconds", "times NumPy's"], *rows])


def bench_the_two_runtimes(race, report):
    scans = {model: cloud for cloud, _, model in inputs.labelled_scans().values()}
    clouds = {name: list(inputs.objects(16)) for name in ("shapenet-parts", "shapenet-paper")}
    clouds |= {name: [cloud] for name, cloud in scans.items()}
    models = {
        (n, r): gridproj.load_model(n, "cpu", runtime=r) for n in clouds for r in ("onnx", "torch")
    }
    calls = {
        key: partial(model.predict, clouds[key[0]], threads=1) for key, model in models.items()
    }
    seconds, rows = (
        race(calls, 3),
        [["model", "the same labels", "ONNX Runtime's speed against torch"]],
    )
    for name in clouds:
        pairs = list(zip(calls[name, "onnx"](), calls[name, "torch"](), strict=True))
        same = sum((a == b).sum() for a, b in pairs) / sum(len(a) for a, _ in pairs)
        rows.append(
            [name, f"{100 * same:.3f}%", f"{seconds[name, 'torch'] / seconds[name, 'onnx']:.2f}x"]
        )
    report("The two runtimes, one thread", rows)
