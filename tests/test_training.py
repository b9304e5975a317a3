import csv
import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
import torch
from command import assert_one_line_error, run
from furniture import labelled, write_furniture
from matplotlib.image import imread

import gridproj
from gridproj.datasets import Shape, ShapeSet, load_shapes
from gridproj.evaluation.parts import evaluate
from gridproj.inference.parts import PartModel
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.labels import IGNORED
from gridproj.nn.part_network import PartNetwork
from gridproj.training import train
from gridproj.training.losses import part_loss
from gridproj.training.muon import Muon
from gridproj.training.parts import PartTask
from gridproj.training.recipe import BUILT_IN, load_recipe
from gridproj.training.scans import ScanTask


def log_of(folder):
    return list(csv.DictReader((folder / "log.csv").read_text().splitlines()))


def test_training_reaches_what_no_untrained_or_shuffled_run_does(workshop, trained, tmp_path):
    val, model = load_shapes(workshop / "data", "val"), gridproj.load_model(trained)
    network = PartNetwork(model.settings, model.labels).eval()
    untrained = PartModel(model.labels, model.settings, TorchRuntime(network))
    write_furniture(tmp_path / "data", 16, 256, shuffled=True)
    shuffled = train(workshop / "recipe.toml", tmp_path / "data", tmp_path / "run")
    assert evaluate(model, val)["score"] > 70
    assert max(evaluate(each, val)["score"] for each in (untrained, shuffled)) < 50
    assert float(log_of(trained)[-1]["val_score"]) == pytest.approx(
        evaluate(model, val)["score"], abs=0.5
    )
    assert imread(trained / "curves.png").std() > 0.05


def test_the_papers_network_learns_too(workshop, tmp_path):
    text = (
        (workshop / "recipe.toml")
        .read_text()
        .replace("width = 32\ndepth = 1", 'kind = "multiscale"')
    )
    (tmp_path / "paper.toml").write_text(text)
    settings = ["training.epochs=20", "training.rate=1.5e-3"]
    model = train(tmp_path / "paper.toml", workshop / "data", tmp_path / "run", settings=settings)
    assert model.facts["val"]["score"] > 50  # untrained, it scores under 30


def test_a_stopped_run_goes_on_from_its_checkpoint(workshop, tmp_path):
    arguments = workshop / "recipe.toml", workshop / "data", tmp_path / "run"

    def stop_late(done, row):
        if done > 0.7:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        train(*arguments, report=stop_late)
    assert not (tmp_path / "run/model.safetensors").exists()
    shares = []
    model = train(*arguments, report=lambda done, row: shares.append(done))
    assert (shares[0], len(shares), model.facts["samples"]) == (0.51, 50, 800)
    assert model.facts["val"]["score"] > 70
    samples = [int(row["samples"]) for row in log_of(tmp_path / "run")]
    assert samples == sorted(set(samples))
    assert train(*arguments, report=pytest.fail).facts["samples"] == 800


def test_a_run_is_not_spoiled_by_another(workshop, trained, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    write_furniture(tmp_path / "other", 3, 50)
    recipe, data, output = workshop / "recipe.toml", workshop / "data", tmp_path / "run"
    with pytest.raises(ValueError, match=r"network\.width = 32"):
        train(recipe, data, output, settings=["network.width=64"])
    with pytest.raises(ValueError, match="other data"):
        train(recipe, tmp_path / "other", output)
    torch.save({"format_version": 1, "recipe": print}, output / "checkpoint.ckpt")
    with pytest.raises(ValueError, match="not a gridproj checkpoint"):
        train(recipe, data, output)
    (output / "checkpoint.ckpt").unlink()
    with pytest.raises(FileExistsError):
        train(recipe, data, output)
    assert (output / "model.safetensors").read_bytes() == (
        trained / "model.safetensors"
    ).read_bytes()


def test_the_command_keeps_to_a_time_budget(workshop, tmp_path):
    options = ["--minutes", 0.03, "--set", "training.epochs=1e9", "--set", "training.workers=1"]
    result = run(
        tmp_path, "train", workshop / "recipe.toml", "--data", workshop / "data", *options, "--json"
    )
    assert 0.03 <= json.loads(result.stdout)["minutes"] < 0.5
    assert "loss" in result.stderr
    table = run(tmp_path, "evaluate", "--model", "runs/recipe", "--data", workshop / "data").stdout
    assert all(
        word in table for word in ("8 shapes", "instance mIoU", "class mIoU", "chair", "table")
    )


def test_partnet_trains_and_is_scored_by_part(tmp_path):
    task = tmp_path / "Chair-1"
    task.mkdir()
    points, codes = labelled("chair", 10_000)
    for split in "train", "val":
        with h5py.File(task / f"{split}-00.h5", "w") as file:
            file["data"], file["label_seg"] = points[None], codes[None] // 10 - 1
        (task / f"{split}_files.txt").write_text(f"./{split}-00.h5")
    model = train(
        "partnet", task, tmp_path / "run", settings=["training.epochs=2", "training.batch=1"]
    )
    assert list(model.facts["val"]["by_part"]) == ["part 1", "part 2"]
    assert set(model.predict(points)) <= {1, 2}


def test_scores_worked_out_on_paper(trained, monkeypatch):
    model = gridproj.load_model(trained)
    monkeypatch.setattr(model, "predict", lambda clouds, *_, **__: [c.points[:, 0] for c in clouds])

    def shape(truth, prediction, category):
        return Shape(np.outer(prediction, [1, 0, 0]), np.array(truth), category)

    chairs = [shape([10, 20], [10, 20], 0), shape([10, 10, 20], [10, 20, 20], 0)]  # 1, then 2/3
    scores = evaluate(model, ShapeSet([*chairs, shape([700, -5], [700, 700], 1)], model.labels))
    assert scores["by_category"] == pytest.approx({"chair": 100 * 5 / 6, "table": 25})
    assert scores["instance_miou"] == pytest.approx(100 * (1 + 2 / 3 + 1 / 4) / 3)
    assert scores["class_miou"] == pytest.approx(100 * (5 / 6 + 1 / 4) / 2)
    pooled = evaluate(model, ShapeSet(chairs, model.labels, "partnet"))
    assert pooled["part_miou"] == pytest.approx(100 * 2 / 3)


def test_ignored_points_stay_out_of_the_loss():
    logits, parts = torch.randn(1, 6, 3, requires_grad=True), torch.tensor([[4, 7, 9]])
    labels = torch.tensor([[4, 9, IGNORED, 7, IGNORED, 4]])
    expected = torch.nn.functional.cross_entropy(logits[0], torch.tensor([0, 2, -100, 1, -100, 0]))
    torch.testing.assert_close(part_loss(logits, labels, parts, 0), expected)
    part_loss(logits, labels, parts, 1).backward()
    assert (logits.grad[0].abs().sum(1) > 0).tolist() == (labels[0] != IGNORED).tolist()
    assert part_loss(logits, torch.full((1, 6), IGNORED), parts, 1) == 0


@pytest.mark.parametrize("shape", [(40, 90), (90, 40), (40, 3, 3, 10)])
def test_muon_steps_along_the_orthogonalised_gradient(shape):
    torch.manual_seed(0)
    weight, bias = torch.zeros(shape, requires_grad=True), torch.zeros(3, requires_grad=True)
    weight.grad, bias.grad = torch.randn(shape), torch.ones(3)
    u, _, v = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    Muon([weight], [bias], 0.1, 0, torch.float32).step()
    assert torch.cosine_similarity(weight.flatten(), -(u @ v).flatten(), 0) > 0.97
    torch.testing.assert_close(bias, torch.full((3,), -0.1))


def test_muon_decays_every_weight_as_asked():
    for decay in 0, 0.5:
        bias = torch.ones(3, requires_grad=True)
        bias.grad = torch.zeros(3)
        Muon([], [bias], 0.1, decay, torch.float32).step()
        torch.testing.assert_close(bias, torch.full((3,), 1 - 0.1 * decay))


@pytest.mark.parametrize(("kind", "fixture"), [(PartTask, "workshop"), (ScanTask, "survey")])
def test_what_a_loaders_worker_is_sent_holds_no_network(request, kind, fixture):
    root = request.getfixturevalue(fixture)
    sent = pickle.dumps(kind(load_recipe(root / "recipe.toml"), root / "data").batches)
    assert b"gridproj.nn" not in sent
    assert len(pickle.loads(sent)(0, 0)) > 2


def test_built_in_recipes():
    recipes = {name: load_recipe(name) for name in BUILT_IN}
    paper, partnet = recipes["paper-settings"].training, recipes["partnet"].projection
    assert (paper.optimizer, paper.rate, paper.epochs, paper.batch) == ("adam", 1e-4, 100, 1)
    assert (partnet.points, partnet.clusters) == (10_000, (100,))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("training.minuets=3", "unknown key training.minuets"),
        ("projection.cluster=[3]", "unknown key projection.cluster"),
        ("augmentation.flip=1", "unknown key augmentation.flip"),
        ("network.skips=false", "unknown key network.skips"),
        ("model.width=3", "unknown key model"),
        ("training.batch=0", "training.batch"),
        ("augmentation.mirror=w", "mirror"),
        ("projection.grid=[16, 4]", "too small"),
        ("minutes", "looks like"),
    ],
)
def test_bad_recipes(setting, message):
    with pytest.raises(ValueError, match=message):
        load_recipe("parts", [setting])


def test_an_unknown_recipe_lists_the_known(tmp_path):
    assert_one_line_error(run(tmp_path, "train", "chairs", "--data", "."), "chairs", *BUILT_IN)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_is_used_with_no_flag(workshop, tmp_path):
    torch.cuda.reset_peak_memory_stats()
    used = []
    model = train(
        workshop / "recipe.toml",
        workshop / "data",
        tmp_path,
        report=lambda *_: used.append(torch.cuda.memory_allocated()),
    )
    assert min(used) > 0
    assert model.device.startswith("cuda")
    assert model.facts["val"]["score"] > 70
