"""Under a memory cap, what fits works, and what does not fails at once and cleanly."""

import subprocess
import sys

import pytest

from gridproj import shapes, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
CAP = """
import re, resource, sys, numpy as np, gridproj, gridproj.shapes
def cap(megabytes):
    used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 10**6, resource.RLIM_INFINITY))
points = gridproj.shapes.town(1_000_000)[0]
"""


def capped(script, folder=None):
    return subprocess.run(
        [sys.executable, "-c", CAP + script],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize(
    ("call", "megabytes", "outcome"),
    [
        ("project(points, threads=1)", 150, "done"),
        ("project(points, threads=2)", 20, "MemoryError"),
        ("superpoints(points, threads=1)", 150, "done"),
        ("superpoints(points, threads=2)", 20, "MemoryError"),
        ("delaunay_edges(points)", 50, "MemoryError"),
        ("embed(points[:16_384], clusters=())", 500, "MemoryError"),
        ("embed(points[:16_385], clusters=())", 20, "ValueError"),
        ("project(points[:9], grid=1000)", 20, "ValueError"),
        ("project(np.broadcast_to(points[0], (10**9 + 1, 3)))", 20, "ValueError"),
        ("superpoints(np.broadcast_to(points[0], (10**9 + 1, 3)))", 20, "ValueError"),
        ("delaunay_edges(np.broadcast_to(points[0], (2 * 10**7 + 1, 3)))", 20, "ValueError"),
    ],
)
def test_the_core(call, megabytes, outcome):
    script = f"cap({megabytes})\ntry: gridproj.{call}; print('done')\n"
    script += "except MemoryError: print('MemoryError')\nexcept ValueError: print('ValueError')"
    assert capped(script).stdout.strip() == outcome


def test_the_command_says_that_memory_ran_out(tmp_path):
    write(tmp_path / "in.npz", shapes.town(400_000)[0])
    script = """
from gridproj.cli import main
gridproj.load_model("aerial-lidar", "cpu").predict(points[:500]), cap(20)
sys.argv[1:] = "segment in.npz --model aerial-lidar --device cpu -o out.npz".split()
main()
"""
    result = capped(script, tmp_path)
    assert (result.returncode, result.stderr) == (1, "error: out of memory\n")
    assert [path.name for path in tmp_path.iterdir()] == ["in.npz"]
