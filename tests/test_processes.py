"""Threads, workers, Ctrl-C, imports and the choice of build."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from clouds import chair

import gridproj
from gridproj._core import RUNNABLE_BUILDS, core

CORE_TESTS = [
    "test_delaunay.py",
    "test_projection.py",
    "test_compact.py",
    "test_stages.py",
    "test_voxels.py",
    "test_superpoints.py",
    "test_pyramid.py",
    "test_samples.py",
    "test_networks.py",
    "test_mugnet.py",
]


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("n", [2048, 150_000])
def test_any_number_of_threads_gives_the_same_bytes(n):
    points = chair(n)
    assert len({gridproj.embed(points, threads=t).idx.tobytes() for t in (1, 2, 7)}) == 1
    assert len({gridproj.superpoints(points, threads=t).tobytes() for t in (1, 2, 7)}) == 1


def test_python_threads_do_not_disturb_each_other():
    clouds = [chair(3000, seed) for seed in range(24)]
    with ThreadPoolExecutor(6) as pool:
        for points, layout in zip(clouds, pool.map(gridproj.embed, clouds), strict=True):
            assert np.array_equal(layout.idx, gridproj.embed(points).idx)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers(method):
    points = chair(5000)
    expected = gridproj.project_batch([points, points], threads=2)[0][1]
    with multiprocessing.get_context(method).Pool(2) as pool:
        for layout in pool.map_async(gridproj.embed, [points] * 3).get(timeout=60):
            assert np.array_equal(layout.idx, expected)


def test_a_failing_task_stops_the_others_and_is_the_one_reported():
    points = chair(300_000)

    def task(i):
        if i == 1:
            raise KeyError("the cause")
        gridproj.embed(points)

    with pytest.raises(KeyError, match="the cause"):
        core.parallel_for(10_000, task, 3)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_tasks_own_interrupted_error_is_not_swallowed(threads):
    def task(i):
        if i == 2:
            raise InterruptedError("the cause")

    with pytest.raises(InterruptedError, match="the cause"):
        core.parallel_for(100, task, threads)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(
    "call",
    [
        "project(points, threads=1)",
        "project(points, clusters=2000, threads=2)",
        "project(points[:12_000], clusters=())",
        "project_batch([points, points[:9]], threads=2)",
        "superpoints(points, threads=1)",
        "delaunay_edges(points)",
        "balanced_kmeans(points, 50_000)",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    script = (
        "import signal, numpy, gridproj; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "points = numpy.random.default_rng(0).random((8_000_000, 3))\n"
        f"try: print(flush=True); gridproj.{call}; print('finished')\n"
        "except KeyboardInterrupt: print('stopped', flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(0.4)
        child.send_signal(signal.SIGINT)
        sent = time.monotonic()
        assert child.stdout.readline().strip() == b"stopped"
        assert time.monotonic() - sent < 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat():
    script = """
import gridproj, gridproj.shapes
points = gridproj.shapes.chair(300)[0]
for rounds in 200, 2000:
    for _ in range(rounds):
        gridproj.project(points), gridproj.superpoints(points)
    print(open("/proc/self/statm").read().split()[1])
"""
    before, after = map(int, python("-c", script).stdout.split())
    assert (after - before) * os.sysconf("SC_PAGESIZE") < 500_000


def test_import_is_light():
    heavy = "{'torch', 'matplotlib', 'scipy'} & set(sys.modules)"
    assert python("-c", f"import sys, gridproj; print({heavy})").stdout.strip() == "set()"


def test_an_unknown_build_is_refused():
    assert "runs only: generic" in python("-c", "import gridproj", GRIDPROJ_SIMD="mmx").stderr


@pytest.mark.parametrize("build", [name for name in RUNNABLE_BUILDS if name != gridproj.SIMD])
def test_the_other_builds(build):
    loaded = python("-c", "from gridproj._core import core; print(core)", GRIDPROJ_SIMD=build)
    assert f"_core_{build}" in loaded.stdout
    files = [Path(__file__).with_name(name) for name in CORE_TESTS]
    run = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, GRIDPROJ_SIMD=build)
    assert run.returncode == 0, run.stdout[-4000:]
