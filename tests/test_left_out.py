"""Withheld points and flagged noise are not input."""

import json

import numpy as np
import pytest
from command import run
from towns import town

import gridproj
from gridproj.datasets import ScanData, load_scans
from gridproj.evaluation.scans import evaluate_scans
from gridproj.inference.files import label_file
from gridproj.training.recipe import load_recipe
from gridproj.training.scans import ScanTask

CLEAN = town(12_000, codes={})
CLEAN.points = CLEAN.points.round(3)
STRAYS = np.random.default_rng(0).uniform([0, 0, -3], [24, 24, -2], (3000, 3)).round(3)


def with_strays(code, withheld):
    """So many that they would pass for the ground."""
    fields = {
        "classification": np.append(CLEAN.fields["classification"], np.full(len(STRAYS), code)),
        "intensity": np.append(CLEAN.fields["intensity"], np.full(len(STRAYS), 60_000)),
        "withheld": np.repeat([0, withheld], [len(CLEAN), len(STRAYS)]).astype(np.uint8),
    }
    return gridproj.PointCloud(np.vstack([CLEAN.points, STRAYS]), fields)


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar", "cpu")


@pytest.mark.parametrize(("code", "withheld"), [(7, 0), (18, 0), (7, 1), (1, 1)])
def test_they_change_no_other_label_or_score(model, tmp_path, code, withheld):
    cloud, n = with_strays(code, withheld), len(CLEAN)
    found = model.segment(cloud)
    codes = found.codes
    assert (codes[:n] == model.predict(CLEAN)).mean() > 0.999
    if code == 1:
        assert set(codes[n:]) <= set(codes[:n])
        assert not found.confidence[n:].any()
    else:
        assert set(codes[n:]) == {code}
    ids = model.superpoints(cloud, count=50)
    assert (set(ids[n:]), set(ids[:n])) == ({-1}, set(range(50)))

    gridproj.write(tmp_path / "a.laz", cloud)
    scores = evaluate_scans([(model, load_scans(tmp_path / "a.laz"))])
    assert (scores["points"], len(scores["by_class"])) == (n, 3)
    label_file(model, tmp_path / "a.laz", tmp_path / "b.laz", field="classification")
    written = gridproj.read(tmp_path / "b.laz").fields["classification"]
    assert set(written[n:]) == {code}
    assert (written[:n] == codes[:n]).mean() > 0.999


def test_a_scan_of_nothing_else(model):
    cloud = with_strays(7, 1)[len(CLEAN) :]
    assert set(model.predict(cloud)) == {7}
    assert set(model.superpoints(cloud)) == {-1}
    assert not gridproj.load_model("street-lidar").segment(cloud).confidence.any()


def test_they_sway_no_check(model):
    cloud = with_strays(1, 1)[len(CLEAN) - 1200 :]
    cloud = cloud[np.append(np.arange(1200), np.arange(1200, len(cloud)).repeat(9))]
    cloud.points[1200:] = np.random.default_rng(0).random((len(cloud) - 1200, 3)) * [0.1, 0, 0.1]
    assert np.array_equal(model.predict(cloud)[:1200], model.predict(cloud[:1200]))


def test_tables_coded_7_on_a_floor_coded_2_are_no_noise(tmp_path):
    rng = np.random.default_rng(0)
    floor, wall, table = rng.random((3, 3000, 3)) * [[[6, 6, 0]], [[0, 6, 3]], [[2, 1, 0]]]
    points = np.vstack([floor, wall, table + np.array([2, 2, 0.8])])
    cloud = gridproj.PointCloud(points, {"classification": np.repeat([2, 1, 7], 3000)})
    gridproj.write(tmp_path / "a.npz", cloud)
    assert not ScanTask(load_recipe("scans"), tmp_path / "a.npz").model.settings.las_codes


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
def test_7_and_18_are_ordinary_for_a_model_with_other_codes(tmp_path, suffix):
    model = gridproj.load_model("street-lidar", "cpu")
    cloud = gridproj.PointCloud(CLEAN.points / 2, {"classification": np.full(len(CLEAN), 18)})
    gridproj.write(tmp_path / "a.laz", cloud)
    label_file(model, tmp_path / "a.laz", tmp_path / f"b{suffix}", field="classification")
    written = gridproj.read(tmp_path / f"b{suffix}").fields["classification"]
    assert (written == model.predict(cloud.points)).mean() > 0.95
    assert (written == 18).mean() < 0.5


@pytest.mark.parametrize(("ground", "left_out"), [(2, len(STRAYS)), (9, 0)])
def test_superpoints_with_no_model_go_by_what_code_2_is(tmp_path, ground, left_out):
    cloud = with_strays(7, 0)
    cloud.fields["classification"][cloud.fields["classification"] == 2] = ground
    gridproj.write(tmp_path / "a.laz", cloud)
    result = json.loads(run(tmp_path, "superpoints", "a.laz", "-o", "b.laz", "--json").stdout)
    assert result["points"] == len(cloud) - left_out
    assert (gridproj.read(tmp_path / "b.laz").fields["superpoint"] == -1).sum() == left_out


@pytest.mark.parametrize(
    ("code", "withheld", "settings", "is_seen"),
    [
        (7, 0, ["data.classes={1='other', 2='ground'}", "data.other=1"], False),
        (7, 0, [], False),
        (1, 1, [], False),
        (7, 0, ["data.las_codes=false"], True),
    ],
)
def test_training_leaves_them_out(tmp_path, code, withheld, settings, is_seen):
    gridproj.write(tmp_path / "a.laz", with_strays(code, withheld))
    task = ScanTask(load_recipe("scans", settings), tmp_path / "a.laz")
    assert len(task.crops._stock(tmp_path / "a.laz").points) == len(CLEAN) + is_seen * len(STRAYS)


def test_a_label_that_stands_for_several_classes_counts_only_against_a_wrong_guess(
    model, tmp_path, monkeypatch
):
    truth, guesses = [2, 2, 5, 5, 64, 64, 6, 6], [2, 2, 3, 2, 5, 6, 6, 6]
    cloud = gridproj.PointCloud(np.eye(8, 3), {"classification": np.array(truth)})
    gridproj.write(tmp_path / "a.npz", cloud)
    monkeypatch.setattr(model, "predict", lambda *_, **__: np.array(guesses))
    data = ScanData(any_of={5: (3, 4, 5), 64: (2, 3, 4, 5)})
    scores = evaluate_scans([(model, load_scans(tmp_path / "a.npz", data=data))])
    expected = {"ground": 200 / 3, "high vegetation": 50, "building": 200 / 3}
    assert scores["by_class"] == pytest.approx(expected)


def test_a_code_that_is_vague_in_one_file_is_a_class_in_another(model, tmp_path, monkeypatch):
    for name in "ab":
        gridproj.write(tmp_path / f"{name}.npz", CLEAN)
    settings = ["data.train=['*.npz']", "data.any_of_in={'a.npz'={6=[2,5]}}"]
    recipe = load_recipe("scans", settings)
    assert ScanTask(recipe, tmp_path).model.classes == [2, 5, 6]
    monkeypatch.setattr(model, "predict", lambda cloud, **_: np.full(len(cloud), 2))
    assert (
        evaluate_scans([(model, load_scans(tmp_path, "train", recipe.data))])["by_class"][
            "building"
        ]
        == 0
    )
    with pytest.raises(ValueError, match=r"no training scan matches 'c\.npz'"):
        ScanTask(load_recipe("scans", ["data.any_of_in={'c.npz'={6=[2]}}"]), tmp_path)
