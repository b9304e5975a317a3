"""What a GPU runs: on fake tensors everywhere, and on CUDA where there is one."""

import numpy as np
import pytest
import torch
from pretend_gpu import CUDA, PretendGpu, move, moved
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_convert
from towns import town

import gridproj
from gridproj import shapes
from gridproj.nn import layers
from gridproj.training import train
from gridproj.training.parts import PartTask
from gridproj.training.recipe import load_recipe
from gridproj.training.scans import ScanTask

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
CHAIRS = [shapes.chair(n, n)[0] for n in (300, 2048, 5000)]
CLOUDS = {
    "shapenet-parts": CHAIRS,
    "shapenet-paper": CHAIRS,
    "street-lidar": [town(n, n).points / 2 for n in (9000, 5)],
    "aerial-lidar": [town(n, n) for n in (9000, 5, 20_000)],
}


@pytest.fixture
def pretend(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 0))
    return PretendGpu()


def agreement(found, expected):
    return (np.concatenate(found) == np.concatenate(expected)).mean()


def test_the_fake_tensors_catch_a_mix_up(pretend):
    with pretend:
        there = torch.ones(3, device=CUDA) * 2
        assert there.cpu().numpy().tolist() == [2, 2, 2]
        with pytest.raises(RuntimeError, match="both the CPU and the GPU"):
            there + torch.ones(3)


@pytest.mark.parametrize("name", CLOUDS)
def test_prediction_in_batches_keeps_to_its_device(pretend, name):
    model = gridproj.load_model(name, runtime="torch", device="cpu")
    expected = [model.predict(cloud) for cloud in CLOUDS[name]]
    assert agreement(model.predict(CLOUDS[name]), expected) > 0.999
    with pretend:
        move(model.runtime.network)
        assert model.device == "cuda:0"
        assert agreement(model.predict(CLOUDS[name], threads=1), expected) > 0.999


@pytest.mark.parametrize(("kind", "fixture"), [(PartTask, "workshop"), (ScanTask, "survey")])
def test_the_losses_keep_to_their_device(pretend, request, kind, fixture):
    root = request.getfixturevalue(fixture)
    task = kind(load_recipe(root / "recipe.toml"), root / "data")
    batch = default_convert(task.batches(0, 0.9))
    expected = task.loss(batch).item()
    move(task.trained)
    with pretend:
        loss = task.loss(tree_map_only(torch.Tensor, moved, batch))
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-3)


def test_a_gpu_never_gathers_all_neighbours_at_once(pretend, monkeypatch):
    monkeypatch.setattr(layers, "_MOST_GATHERED", 4000)
    gathered, plain = [], layers.rows_of
    monkeypatch.setattr(layers, "rows_of", lambda t, rows: gathered.append(rows) or plain(t, rows))
    rows, groups = torch.randn(500, 8), torch.randint(500, (300, 16))
    expected = rows[groups].amax(1)
    for learns in False, True:
        with pretend:
            found = layers.group_max(moved(rows.clone().requires_grad_(learns)), moved(groups))
        assert torch.equal(found, expected)
    assert max(8 * each.numel() for each in gathered) <= 4000


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_are_taken_as_points(pretend, dtype):
    points, model = (
        torch.from_numpy(CHAIRS[1]).to(dtype),
        gridproj.load_model("shapenet-parts", "cpu"),
    )
    calls = [lambda p: gridproj.project(p, p)[0], gridproj.superpoints, model.predict]
    expected = [call(points.float().numpy()) for call in calls]
    with pretend:
        for call, result in zip(calls, expected, strict=True):
            assert np.array_equal(call(points.to(CUDA).requires_grad_()), result)


@needs_cuda
@pytest.mark.parametrize("name", CLOUDS)
def test_cuda_agrees_with_the_cpu(name):
    model = gridproj.load_model(name)
    found = model.predict(CLOUDS[name])
    assert model.device.startswith("cuda")
    assert agreement(found, gridproj.load_model(name, "cpu").predict(CLOUDS[name])) > 0.98
    assert agreement(found, model.predict(CLOUDS[name])) == 1


@needs_cuda
def test_cuda_trains_on_scans(survey, tmp_path):
    torch.cuda.reset_peak_memory_stats()
    assert train(survey / "recipe.toml", survey / "data", tmp_path).facts["val"]["miou"] > 80
    assert torch.cuda.max_memory_allocated() > 1e7
