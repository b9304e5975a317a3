"""Training on scans, and labels from the model."""

import json

import numpy as np
import pytest
import torch
from clouds import AWKWARD, MAP_ORIGIN
from command import run
from towns import town

import gridproj
from gridproj import metrics
from gridproj.datasets import load_scans
from gridproj.evaluation.scans import evaluate_scans
from gridproj.features.superpoints import Partition
from gridproj.inference.scans import ScanModel
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.nn.scan_network import ScanNetwork
from gridproj.training import train
from gridproj.training.recipe import load_recipe

CLOUD = town(40_000, seed=7)


@pytest.fixture(scope="module")
def model(surveyed):
    return gridproj.load_model(surveyed)


def accuracy(codes, cloud=CLOUD):
    return (codes == cloud.fields["classification"]).mean()


def test_training_reaches_what_an_untrained_model_cannot(survey, model):
    torch.manual_seed(0)
    val, network = (
        load_scans(survey / "data", "val"),
        ScanNetwork(model.settings, model.labels).eval(),
    )
    untrained = ScanModel(model.labels, model.settings, TorchRuntime(network))
    scores = evaluate_scans([(model, val)])
    assert scores["miou"] > 80 > 65 > evaluate_scans([(untrained, val)])["miou"]
    assert scores["miou"] == pytest.approx(model.facts["val"]["miou"], abs=0.5)
    assert (scores["points"], set(scores["by_class"])) == (40_000, {"20", "-3", "600"})


def test_order_place_and_unit_do_not_matter(model):
    score, order = accuracy(model.predict(CLOUD)), np.random.default_rng(0).permutation(len(CLOUD))
    assert accuracy(model.predict(CLOUD[order]), CLOUD[order]) == pytest.approx(score, abs=0.03)
    for points, units in (CLOUD.points + MAP_ORIGIN, None), (CLOUD.points / 0.3048, "ft"):
        codes = model.predict(gridproj.PointCloud(points, CLOUD.fields), units=units)
        assert accuracy(codes) == pytest.approx(score, abs=0.03)


def test_labels_depend_on_neither_the_batch_nor_old_labels(model):
    other, blank = (
        town(3000, 9),
        gridproj.PointCloud(CLOUD.points, {"intensity": CLOUD.fields["intensity"]}),
    )
    first, second = model.predict([other, blank])
    assert np.array_equal(first, model.predict(other))
    assert np.array_equal(second, model.predict(CLOUD))


def test_tiles_cost_little(model):
    assert accuracy(model.predict(CLOUD, tile=10_000)) > accuracy(model.predict(CLOUD)) - 0.03


@pytest.mark.parametrize("kind", ["identical", "collinear", "flat lattice", "islands", "outlier"])
@pytest.mark.parametrize("n", [1, 5, 50])
def test_tiny_and_awkward_scans(model, kind, n):
    found = model.segment(gridproj.PointCloud(AWKWARD[kind](n), {"intensity": np.ones(n)}))
    assert found.codes.shape == (n,)
    assert ((found.confidence > 0.33) & (found.confidence <= 1)).all()


def test_what_cannot_be_labelled_is_refused_with_the_cause(model):
    cases = {
        "needs the field 'intensity'; the cloud has only": gridproj.PointCloud(CLOUD.points),
        "'intensity', which is all zero": gridproj.PointCloud(
            CLOUD.points, {"intensity": np.zeros(len(CLOUD))}
        ),
        "spacing is .* check its units": gridproj.PointCloud(CLOUD.points * 1000, CLOUD.fields),
        "degrees": gridproj.PointCloud(CLOUD.points * [1e-5, 1e-5, 1] + [2, 48, 0], CLOUD.fields),
    }
    for message, cloud in cases.items():
        with pytest.raises(ValueError, match=message):
            model.predict(cloud)
    with pytest.raises(ValueError, match="units must be one of"):
        model.predict(CLOUD, units="yd")


def test_one_superpoint_no_edges_and_no_labels_train(survey, tmp_path):
    (tmp_path / "data").mkdir()
    for name, n, code in ("one", 1, 4), ("few", 20, 5), ("unlabelled", 500, 0):
        cloud = gridproj.PointCloud(town(n).points, {"classification": np.full(n, code)})
        gridproj.write(tmp_path / f"data/{name}.npz", cloud)
    (tmp_path / "data/val").mkdir()
    sparse = gridproj.PointCloud(town(2000).points * 1e3, {"classification": np.zeros(2000, int)})
    gridproj.write(tmp_path / "data/val/unlabelled.npz", sparse)
    settings = ["data.ignore=[0]", "data.train=['*']", "crops.by_size=0", "training.epochs=30"]
    model = train(survey / "recipe.toml", tmp_path / "data", tmp_path / "run", settings=settings)
    assert set(model.predict(cloud.points)) <= {4, 5}


def test_fine_tuning_to_new_classes_keeps_all_but_the_heads(survey, surveyed, tmp_path):
    for split, seed in ("train", 4), ("val", 5):
        (tmp_path / split).mkdir()
        gridproj.write(tmp_path / split / "a.npz", town(seed=seed, codes={2: 0, 5: 0, 6: 9}))
    anew = {"start_from": surveyed, "new_classes": True}
    # So slow a rate leaves the embedder almost as it began.
    settings = ["training.epochs=0.25", "partition.share=0", "training.rate=1e-6"]
    tuned = train(survey / "recipe.toml", tmp_path, tmp_path / "tuned", settings=settings, **anew)
    assert list(tuned.labels.names) == [0, 9]
    old, new = gridproj.load_model(surveyed).runtime.weights(), tuned.runtime.weights()
    changed = {name for name in old if old[name].shape != new[name].shape}
    assert {name.rsplit(".", 1)[0] for name in changed} == {
        "context.head",
        "mugnet.head",
        "point_head.head",
    }
    for name in old.keys() - changed:
        assert "running" in name or np.allclose(old[name], new[name], atol=1e-2), name
    settings = ["training.epochs=4", "partition.share=0"]
    tuned = train(survey / "recipe.toml", tmp_path, tmp_path / "on", settings=settings, **anew)
    assert tuned.facts["val"]["miou"] > 80  # a model that says one class has 45


@pytest.mark.parametrize(
    "setting",
    [
        "network.point_head=false",
        "partition.learned=false",
        "network.kind=pyramid",
        "inputs.context=[]",
    ],
)
def test_parts_can_be_turned_off(survey, tmp_path, setting):
    model = train(survey / "recipe.toml", survey / "data", tmp_path, settings=[setting])
    assert model.facts["val"]["miou"] > 80


def test_a_label_may_stand_for_any_of_several_classes(survey, tmp_path):
    """Each site leaves one class open, and together they say all."""
    for name, seed, codes in ("a", 0, {2: 1, 5: 90, 6: 90}), ("b", 1, {2: 91, 5: 2, 6: 91}):
        gridproj.write(tmp_path / f"{name}.npz", town(seed=seed, codes=codes))
    settings = ["data.any_of={90=[2,3], 91=[1,3]}", "data.train=['*.npz']", "network.kind=pyramid"]
    settings.append("training.epochs=15")
    model = train(survey / "recipe.toml", tmp_path, tmp_path / "run", settings=settings)
    cloud = town(seed=5, codes={2: 1, 5: 2, 6: 3})
    assert list(model.labels.names) == [1, 2, 3]
    codes, truth = model.predict(cloud), cloud.fields["classification"]
    # No label is surely 3, so a model that skipped the vague ones would find none of it.
    assert min((codes[truth == code] == code).mean() for code in (1, 2, 3)) > 0.25


def test_a_model_saves_how_its_inputs_are_made(survey, tmp_path):
    levels = "inputs.levels=[{side=1, features=['plane'], columns=[4]}, {side=5, width=8}]"
    settings = [levels, "training.epochs=0.3", "inputs.margin=7"]
    inputs = train(
        survey / "recipe.toml", survey / "data", tmp_path, settings=settings
    ).settings.inputs
    assert (inputs.levels[0].columns, inputs.levels[1].width, inputs.margin) == ((4,), 8, 7)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("inputs.levels=[{side=2}, {side=1}]", "greater side"),
        ("inputs.levels=[{side=1, features=['colour']}]", r"inputs\.levels\.0\.features"),
        ("crops.noise=2", "noise is a chance"),
        ("rules.sure={8=0.5}", "the code 8"),
        ("rules.bands={600={20=1.0}}", "needs LAS's codes"),
        ("crops.terrain=0.5", "needs LAS's codes"),
    ],
)
def test_bad_recipes(survey, tmp_path, setting, message):
    with pytest.raises(ValueError, match=message):
        train(survey / "recipe.toml", survey / "data", tmp_path, settings=[setting])


def test_a_partition_alone_learns_what_geometry_cannot_see(survey, tmp_path):
    for split, seed in ("train", 0), ("val", 1):
        rng = np.random.default_rng(seed)
        points = rng.random((20_000, 3)) * [30, 30, 0]
        painted = np.sin(points[:, 0] / 2 + seed) * np.sin(points[:, 1] / 2) > 0.3
        fields = {"classification": 2 + painted, "intensity": painted + rng.normal(0, 0.2, 20_000)}
        (tmp_path / split).mkdir()
        gridproj.write(tmp_path / split / "a.npz", floor := gridproj.PointCloud(points, fields))
    model = train(
        survey / "recipe.toml",
        tmp_path,
        tmp_path / "run",
        settings=["partition.share=1", "training.epochs=10"],
    )
    arguments = "superpoints", "val/a.npz", "-o", "out.npz", "--count", 40, "--json"
    learned = json.loads(run(tmp_path, *arguments, "--model", "run").stdout)
    geometric = metrics.oracle_scores(gridproj.superpoints(points, count=40), painted)[1]
    assert learned["superpoints"] == 40
    assert learned["oracle_miou"] > max(90, 100 * geometric + 15)
    with pytest.raises(ValueError, match="only partitions"):
        model.predict(floor)
    assert load_recipe("scans", base=model.describe()).partition == Partition(width=16)


def test_evaluate_pools_folds(survey, surveyed, model):
    result = run(
        survey, "evaluate", "--model", surveyed, "--model", surveyed, "--data", "data", "--json"
    )
    scores = json.loads(result.stdout)
    assert scores["points"] == 80_000
    assert scores["miou"] == pytest.approx(model.facts["val"]["miou"], abs=0.5)
