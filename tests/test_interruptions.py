"""Killed, or out of disk: what was finished stays whole, and the same command goes on."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from command import run
from towns import town

import gridproj

resource = pytest.importorskip("resource")


def prepare(largest_file):
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file,) * 2)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job would ignore it


def start(folder, arguments, largest_file=resource.RLIM_INFINITY):
    """A write past `largest_file` fails as it does on a full disk."""
    return subprocess.Popen(
        [sys.executable, "-B", "-m", "gridproj", *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: prepare(largest_file),
    )


def kill_soon_after(child, has_begun):
    with child:
        while child.poll() is None and not has_begun():
            time.sleep(0.002)
        time.sleep(np.random.default_rng(0).uniform(0, 0.05))
        child.kill()
    assert child.returncode == -9


def test_segment(tmp_path):
    names = [f"{i}.laz" for i in range(6)]
    for i, name in enumerate(names):
        cloud = town(30_000, i, codes={})
        gridproj.write(tmp_path / name, gridproj.PointCloud(cloud.points.round(2), cloud.fields))
    inputs, out = [(tmp_path / name).read_bytes() for name in names], tmp_path / "out"
    arguments = ["segment", *names, "--model", "aerial-lidar", "-o", "out"]
    kill_soon_after(start(tmp_path, arguments), (out / names[1]).exists)
    receipts = sum(b'"result"' in path.read_bytes() for path in out.glob(".gridproj/*.json"))
    for unrecorded in sorted(out.glob("*.laz"))[receipts:]:  # which would be made again
        unrecorded.unlink()
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*.laz")}

    lines = start(tmp_path, arguments, 20_000).communicate()[1].splitlines()
    errors = [line for line in lines if "no CRS" not in line]
    assert len(errors) == len(names) - len(finished) > 0
    assert all(line.endswith(".laz: File too large") for line in errors), errors
    assert set(out.glob("*.laz")) == set(finished)

    assert run(tmp_path, *arguments).returncode == 0
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert sorted(path.name for path in out.iterdir()) == [".gridproj", *names]
    assert all(len(gridproj.read(out / name).fields["prediction"]) == 30_000 for name in names)
    assert [(tmp_path / name).read_bytes() for name in names] == inputs


def test_training(workshop, tmp_path):
    arguments = [
        "train",
        "recipe.toml",
        "--data",
        "data",
        "-o",
        tmp_path,
        "--set",
        "training.validations=8",
    ]
    checkpoint = tmp_path / "checkpoint.ckpt"
    kill_soon_after(start(workshop, arguments), checkpoint.exists)
    saved = checkpoint.read_bytes()

    error = start(workshop, arguments, len(saved) // 2).communicate()[1].splitlines()[-1]
    assert error == f"error: {checkpoint}: File too large"
    assert checkpoint.read_bytes() == saved

    result = run(workshop, *arguments)
    assert int(result.stderr.split("%")[0].split()[-1]) > 12
    assert gridproj.load_model(tmp_path).facts["val"]["score"] > 70
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_ends_training_with_its_own_status(workshop, tmp_path, number, status):
    arguments = "train", "recipe.toml", "--data", "data", "-o", tmp_path
    with start(workshop, [*arguments, "--set", "training.epochs=1e4", "--minutes", 1]) as child:
        next(line for line in child.stderr if "loss" in line)
        child.send_signal(number)
        assert "Traceback" not in child.stderr.read()
    assert child.returncode == status
