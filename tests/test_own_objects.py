"""Training on one's own objects: their fields, their small parts, and a model to start from."""

import shutil

import numpy as np
import pytest
from housings import PARTS, housing, write_housings
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import gridproj
from gridproj import datasets, metrics, shapes
from gridproj.datasets.scoring import score_models
from gridproj.training import train
from gridproj.training.recipe import load_recipe

SMALL = [
    "projection.points=256",
    "projection.clusters=[8]",
    "projection.grid=[4,8]",
    "network.width=32",
    "network.depth=1",
    "training.batch=8",
    "training.threads=1",
    "training.validations=1",
]
HOUSING = {"n": 4000, "bolt": 0.04}


def iou(cloud, codes, part):
    both, either = metrics.overlaps(cloud.fields["classification"], codes, [PARTS[part]])
    return both.sum() / either.sum()


@pytest.fixture(scope="module")
def housings(tmp_path_factory):
    root = tmp_path_factory.mktemp("housings")
    write_housings(root / "train", range(24), **HOUSING)
    write_housings(root / "val", range(100, 102), **HOUSING)
    return root


@pytest.fixture(scope="module")
def model(housings, tmp_path_factory):
    settings = [*SMALL, "training.epochs=100"]
    return train("parts", housings, tmp_path_factory.mktemp("run"), settings=settings)


def test_colour_is_learned_from_by_default_and_is_not_required(model):
    cloud = housing(seed=200, **HOUSING)
    assert model.settings.inputs.optional == ("red", "green", "blue")
    assert iou(cloud, model.predict(cloud), "sticker") > 0.5  # with no colour, it is near 0
    assert iou(cloud, model.predict(cloud.points), "body") > 0.85
    deep = {name: cloud.fields[name].astype(np.uint16) * 257 for name in ("red", "green", "blue")}
    found = model.predict(gridproj.PointCloud(cloud.points, deep))
    assert (found == model.predict(cloud)).mean() > 0.999


def test_small_parts_are_sharper_than_perfect_labels_on_a_sample_could_make_them(model):
    ours, copied = [], []
    for seed in range(200, 205):
        cloud = housing(seed=seed, **HOUSING)
        nearest = KDTree(cloud.points[:256]).query(cloud.points)[1]
        copied.append(iou(cloud, cloud.fields["classification"][nearest], "bolt"))
        ours.append(iou(cloud, model.predict(cloud), "bolt"))
    assert np.mean(ours) > np.mean(copied) + 0.15


def test_a_field_that_is_asked_for_must_be_there(housings, tmp_path):
    with pytest.raises(ValueError, match="needs the field 'heat'"):
        train("parts", housings, tmp_path, settings=[*SMALL, "inputs.fields=['heat']"])


def test_projected_shapes_pass_fields_on_and_turn_normals(tmp_path):
    normals = np.random.default_rng(0).normal(size=(3000, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    fields = {f"normal_{axis}": normals[:, i] for i, axis in enumerate("xyz")}
    fields |= {"classification": normals[:, 2] > 0, "heat": np.ones(3000)}
    (tmp_path / "train").mkdir()
    gridproj.write(tmp_path / "train/ball.ply", gridproj.PointCloud(5 * normals + 7, fields))
    balls, turning = datasets.load_shapes(tmp_path, None), datasets.Augmentation(rotate=180)
    item = datasets.ProjectedShapes(balls, augmentation=turning, size=56)[0]
    assert item["image"].shape == (3, 56, 56)
    np.testing.assert_allclose(item["fields"], item["points"], atol=0.08)
    item = datasets.ProjectedShapes(balls, size=56, fields=["heat"])[0]
    assert np.count_nonzero(item["image"][3]) == 2048


@pytest.mark.parametrize("pose", ["y up", "z up", "z up, aligned", "any"])
def test_fine_tuning_on_known_codes_keeps_the_old_score_and_the_poses(tmp_path, pose):
    turns = Rotation.random(12, 0)
    if pose != "any":
        turns = [Rotation.from_euler("x", 90 * ("z" in pose), degrees=True)] * 12
    for seed in range(12):
        points, parts = shapes.chair(2048, seed)
        cloud = gridproj.PointCloud(turns[seed].apply(points), {"classification": parts + 12})
        (folder := tmp_path / "data" / ("train" if seed < 8 else "val")).mkdir(0o777, True, True)
        gridproj.write(folder / f"{seed}.ply", cloud)
    base, val = (
        gridproj.load_model("shapenet-parts"),
        datasets.load_shapes(tmp_path / "data", "val"),
    )
    before = np.mean([(base.predict(each.points) == each.codes).mean() for each in val.shapes])
    settings = ["training.epochs=2", "training.batch=4", "training.validations=1"]
    settings += ["data.aligned=true"] if "aligned" in pose else []
    tuned = train(
        "parts", tmp_path / "data", tmp_path / "run", settings=settings, start_from="shapenet-parts"
    )
    after = np.mean([(tuned.predict(each.points) == each.codes).mean() for each in val.shapes])
    assert after > before - 0.02 > 0.88
    assert tuned.facts["val"]["score"] > 80
    for other in np.random.default_rng(0).random((999, 3)), shapes.table()[0]:
        assert tuned.segment(other).category == "unknown"
    assert tuned.labels.names[12] == "chair back"
    assert score_models([base], tmp_path / "data", "val", {})["score"] > 80  # in no chair folder


def test_a_run_notices_other_colours(housings, tmp_path):
    settings = [*SMALL, "training.epochs=1"]
    train("parts", housings, tmp_path / "run", settings=settings)
    shutil.copytree(housings, tmp_path / "data")
    cloud = gridproj.read(path := tmp_path / "data/train/0.ply")
    cloud.fields["red"] //= 2
    gridproj.write(path, cloud, overwrite=True)
    with pytest.raises(ValueError, match="other data"):
        train("parts", tmp_path / "data", tmp_path / "run", settings=settings)


def test_inputs_alone_do_not_make_a_recipe_one_for_scans(tmp_path):
    (path := tmp_path / "a.toml").write_text("[training]\nepochs = 1\n")
    assert load_recipe(path, ["inputs.fields=[]"]).network.kind == "patch"
    path.write_text("[inputs]\nfields = []\n[training]\nepochs = 1\n")
    with pytest.raises(ValueError, match=r"set network\.kind"):
        load_recipe(path)
