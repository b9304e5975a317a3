"""Two CPU ranks under torchrun, on loopback."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from towns import town

import gridproj
from gridproj.cli import app
from gridproj.datasets import load_scans, load_shapes
from gridproj.evaluation.parts import evaluate
from gridproj.evaluation.scans import evaluate_scans
from gridproj.training import train
from gridproj.training.parts import PartTask
from gridproj.training.recipe import load_recipe
from gridproj.training.scans import ScanTask


def torchrun(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [sys.executable, *launch.split(), "-m", "gridproj", *map(str, arguments)]
    loopback = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return subprocess.run(
        command, cwd=folder, env=os.environ | loopback, capture_output=True, text=True, timeout=240
    )


@pytest.mark.parametrize(("kind", "fixture"), [(PartTask, "workshop"), (ScanTask, "survey")])
def test_the_ranks_batches_make_up_one_processs(request, monkeypatch, kind, fixture):
    root = request.getfixturevalue(fixture)
    task = kind(load_recipe(root / "recipe.toml"), root / "data")

    def samples():
        batch = task.batches(3, 0.5)
        if kind is PartTask:
            clouds = np.hstack([batch["shapes"]["points"], batch["views"]["points"]])
        else:
            clouds = [grid.voxels.centres for grid in batch["grids"]]
        return [np.asarray(cloud).tobytes() for cloud in clouds]

    whole, shared = samples(), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        shared += samples()
    assert sorted(shared) == sorted(set(whole))


@pytest.mark.parametrize(("data", "alone"), [("workshop", "trained"), ("survey", "surveyed")])
def test_training_scores_as_one_process_does(request, tmp_path, data, alone):
    root, expected = (
        request.getfixturevalue(data),
        gridproj.load_model(request.getfixturevalue(alone)).facts,
    )
    result = torchrun(root, "train", "recipe.toml", "--data", "data", "-o", tmp_path, "--json")
    assert result.returncode == 0, result.stderr[-3000:]
    facts, model = json.loads(result.stdout), gridproj.load_model(tmp_path)
    if data == "survey":
        again = evaluate_scans([(model, load_scans(root / "data", "val"))])
    else:
        again = evaluate(model, load_shapes(root / "data", "val"))
    assert facts["samples"] == expected["samples"]
    assert [facts["val"].get(k) for k in ("shapes", "points")] == [
        again.get(k) for k in ("shapes", "points")
    ]
    assert facts["val"]["score"] == pytest.approx(again["score"], abs=0.3)
    assert facts["val"]["score"] == pytest.approx(expected["val"]["score"], abs=10)


def test_a_batch_that_ranks_cannot_share_is_refused(workshop, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("RANK", "0")
    with pytest.raises(ValueError, match="3 ranks cannot share a batch of 8"):
        train(workshop / "recipe.toml", workshop / "data", tmp_path)


def test_segment_on_the_cpu_touches_no_gpu(tmp_path, monkeypatch):
    backends = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    for name in "is_available", "device_count", "set_device", "current_device":
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("it asked for a GPU"))
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda b, **_: backends.append(b))
    monkeypatch.setattr("atexit.register", lambda *_: None)
    monkeypatch.setattr("gridproj.ranks.gather", lambda value: [value])
    monkeypatch.setattr("gridproj.cli.common.prepare_process", lambda _: None)
    gridproj.write(tmp_path / "a.npz", town(2000))
    words = "segment", tmp_path / "a.npz", "--model", "aerial-lidar", "--device", "cpu", "-o"
    app([*map(str, words), f"{tmp_path}/out/"], standalone_mode=False)
    assert backends == ["gloo"]
    assert (tmp_path / "out/a.npz").exists()


def test_segment_shares_files_and_one_ranks_bad_file_stops_no_other(surveyed, tmp_path):
    names = [f"{i}.npz" for i in range(6)]
    for i, name in enumerate(names):  # the rank with the bad file is through long before the other
        gridproj.write(tmp_path / name, town(150_000 if i % 2 else 2000, i))
    (tmp_path / names[0]).write_bytes(b"PK")
    result = torchrun(tmp_path, "segment", *names, "--model", surveyed, "-o", "out")
    assert result.returncode != 0
    assert result.stderr.count("error: 0.npz") == 1
    written = [line.split(":")[0] for line in result.stdout.splitlines() if "out/" in line]
    assert written == [f"out/{name}" for name in names[1:]]
    model = gridproj.load_model(surveyed, "cpu")
    for name in names[1:]:
        expected = model.predict(gridproj.read(tmp_path / name))
        assert np.array_equal(gridproj.read(tmp_path / "out" / name).fields["prediction"], expected)
