"""The ready-made model of parts on objects as they are scanned: turned, with strays, or unknown."""

import json

import numpy as np
import pytest
from command import run
from scipy.spatial.transform import Rotation

import gridproj
from gridproj import shapes

FIRST_CODE = {"chair": 12, "table": 47}


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("shapenet-parts")


def labelled(category, n=2048, seed=0):
    points, parts = getattr(shapes, category)(n, seed)
    return points, parts + FIRST_CODE[category]


def ring(n=2048):
    a, b = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, n))
    reach = 1 + 0.3 * np.cos(b)
    return np.column_stack([reach * np.cos(a), reach * np.sin(a), 0.3 * np.sin(b)])


@pytest.mark.parametrize("category", FIRST_CODE)
def test_any_pose_is_found_and_reported(model, category):
    is_right = []
    for seed, turn in enumerate(Rotation.random(20, 0)):
        points, codes = labelled(category, seed=seed)
        found = model.segment(turn.apply(points))
        np.testing.assert_allclose(found.rotation @ found.rotation.T, np.eye(3), atol=1e-5)
        assert np.linalg.det(found.rotation) > 0
        up = found.rotation @ turn.apply([0, 1, 0])
        is_right.append(up[1] > 0.95 and (found.codes == codes).mean() > 0.85)
    assert np.mean(is_right) >= 0.9


@pytest.mark.parametrize("category", FIRST_CODE)
def test_an_upright_shape_is_left_as_it_is(model, category):
    points, _ = labelled(category)
    found = model.segment(points)
    assert found.rotation[1].tolist() == [0, 1, 0]
    assert np.array_equal(found.codes, model.predict(points, category, up="y"))


def test_up_as_an_axis_or_a_vector(model):
    (points, codes), turn = labelled("chair"), Rotation.from_rotvec([0.4, 1, -2])
    for cloud, up in (points * [1, -1, -1], "-y"), (turn.apply(points), turn.apply([0, 9.8, 0])):
        found = model.segment(cloud, up=up)
        np.testing.assert_allclose(found.up_vector, found.rotation[1], atol=1e-9)
        np.testing.assert_allclose(found.rotation[1], gridproj.axes.direction(up), atol=1e-5)
        assert (found.codes == codes).mean() > 0.85


@pytest.mark.parametrize("reach", [2, 5, 1e6])
def test_strays_get_a_label_and_change_none(model, reach):
    points, _ = labelled("chair")
    strays = np.random.default_rng(0).uniform(-reach, reach, (20, 3))
    found = model.segment(np.vstack([points, strays]))
    assert found.category == "chair"
    assert set(found.codes[-20:]) <= set(found.parts)
    assert (found.codes[:-20] == model.predict(points)).mean() > 0.97


def test_probabilities_add_up_and_agree_with_the_labels(model):
    points = labelled("chair", 5000)[0]
    points[7] = np.nan
    found = model.segment(gridproj.PointCloud(points))
    table, codes = (np.delete(each, 7, axis=0) for each in (found.probabilities, found.codes))
    assert found.parts == [12, 13, 14, 15]
    assert not found.probabilities[7].any()
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=3e-3)
    assert np.array_equal(table[np.arange(len(codes)), codes - 12], table.max(axis=1))
    assert np.array_equal(found.confidence, found.probabilities.max(axis=1))
    assert 0.9 < found.category_probability <= 1


def test_an_unknown_object_is_not_labelled_until_its_category_is_given(model):
    found = model.segment(ring())
    assert (found.category, set(found.codes), found.confidence.max()) == ("unknown", {-1}, 0)
    assert found.category_probability < model.settings.recogniser.unknown_below
    given = model.segment(ring(), found.nearest_category)
    assert set(given.codes) <= set(model.labels.categories[found.nearest_category])


def test_the_command_says_what_is_unknown_and_how_things_were_turned(tmp_path):
    gridproj.write(tmp_path / "ring.ply", ring())
    gridproj.write(tmp_path / "chair.ply", labelled("chair")[0] * [1, -1, -1])
    options = "--model", "shapenet-parts", "--confidence", "--json"
    result = run(
        tmp_path, "segment", "ring.ply", "chair.ply", *options, "--report", "qa", "-o", "out"
    )
    page = (tmp_path / "qa/report.html").read_text()
    assert "unknown; the nearest is" in page
    assert "North" not in page
    unknown, chair = json.loads(result.stdout)
    assert (unknown["category"], chair["category"], chair["up"]) == ("unknown", "chair", "-y")
    assert chair["rotation"][1] == [0, -1, 0]
    assert f"--category {unknown['nearest_category']}" in result.stderr
    assert set(gridproj.read(tmp_path / "out/ring.ply").fields["classification"]) == {-1}
    assert gridproj.read(tmp_path / "out/chair.ply").fields["confidence"].mean() > 0.8
    given = run(tmp_path, "segment", "chair.ply", *options, "--up", "0,-9.8,0.1", "-o", "a.png")
    assert json.loads(given.stdout)[0]["up"] == "-y"
    again = run(tmp_path, "segment", "out/ring.ply", *options, "--category", "car", "-o", "a.ply")
    assert json.loads(again.stdout)[0]["field"] == "classification"
    assert "does not look like" in again.stderr


def test_each_cloud_of_a_list_may_have_its_own_up(model):
    points, _ = labelled("chair")
    clouds, ups = [points, points * [1, -1, -1], points], ["+y", [0, -3, 0], None]
    for codes in model.predict(clouds, up=ups):
        assert (codes == model.predict(points)).mean() > 0.97
    assert len(model.predict([points] * 3, up=[0, 1, 0])) == 3
