"""The ready-made models, on clouds unlike any that they were trained on."""

import dataclasses
import json

import numpy as np
import pytest
from command import run
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import gridproj
from gridproj import metrics, shapes
from gridproj.datasets import ScanData, load_scans
from gridproj.evaluation.scans import evaluate_scans
from gridproj.inference import store
from gridproj.training.recipe import load_recipe

NAMES = ["aerial-lidar", "indoor", "shapenet-paper", "shapenet-parts", "street-lidar"]
FIRST_CODE = {"chair": 12, "table": 47}
POSES = {"y": np.eye(3), "z": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])}


@pytest.fixture(scope="module", params=["shapenet-parts", "shapenet-paper"])
def model(request):
    return gridproj.load_model(request.param)


@pytest.mark.parametrize("up", POSES)
@pytest.mark.parametrize("category", FIRST_CODE)
def test_category_pose_and_parts_are_worked_out(model, category, up):
    for seed, n in enumerate([500, 2048, 50_000]):
        points, parts = getattr(shapes, category)(n, seed)
        found = model.segment(points @ POSES[up] * 700 + 1e4)
        assert (found.category, found.up) == (category, up)
        assert (found.codes == parts + FIRST_CODE[category]).mean() > 0.85


def test_a_mesh_is_labelled_from_its_surface(model):
    corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    legs = [corners * [0.08, 0.8, 0.08] + [x, 0.4, z] for x in (-0.4, 0.4) for z in (-0.7, 0.7)]
    vertices = np.vstack([corners * [1, 0.06, 1.6] + [0, 0.83, 0], *legs])
    faces = np.vstack([ConvexHull(corners).simplices + 8 * i for i in range(5)])
    codes = model.predict(gridproj.PointCloud(vertices, faces=faces))
    assert set(codes[:8]) == {47}
    assert set(codes[vertices[:, 1] < 0.1]) == {48}


@pytest.mark.parametrize("name", NAMES)
def test_each_is_small_and_has_its_recipe_and_card(name):
    path, facts = store.find_model(name), gridproj.load_model(name).facts
    assert path.stat().st_size < 5e6
    trained = load_recipe(name, earlier=facts["recipe"])  # how it ran is no part of what it is
    training = dataclasses.replace(trained.training, threads=None, validations=5, workers=None)
    assert load_recipe(name) == dataclasses.replace(trained, training=training)
    card = path.with_name("README.md").read_text()
    assert ("non-commercial" in card) == store.is_for_research(name)
    assert f"{facts['val']['score']:.1f}" in card


@pytest.mark.parametrize("kept", [1, 8])
def test_the_aerial_model_finds_ground_trees_and_roofs_at_any_density(kept):
    points, classes = (each[::kept] for each in shapes.town(100_000))
    codes = gridproj.load_model("aerial-lidar").predict(points)
    assert min(metrics.class_scores(metrics.confusion(classes, codes))[1].values()) > 0.85


def bare_room(n):
    """Points on the faces of a box of 5 x 4 x 2.7 m, and the name of each one's face."""
    rng, size = np.random.default_rng(0), np.array([5, 4, 2.7])
    axis, end = rng.choice(3, n, p=1 / size / (1 / size).sum()), rng.integers(2, size=n)
    points = rng.random((n, 3))
    points[np.arange(n), axis] = end
    return points * size, np.where(axis < 2, "wall", np.array(["floor", "ceiling"])[end])


@pytest.mark.parametrize("n", [8000, 300_000])
def test_the_indoor_model_finds_the_shell_of_a_room_with_any_direction_up(n):
    (points, faces), model = bare_room(n), gridproj.load_model("indoor")
    turn = Rotation.random(random_state=n).as_matrix()
    codes = model.predict(points @ turn + 300, up=turn[2])
    for code, name in model.labels.names.items():
        assert name not in faces or (codes[faces == name] == code).mean() > 0.9


@pytest.mark.parametrize(
    ("name", "folder"), [("aerial-lidar", "."), ("street-lidar", "street"), ("indoor", "indoor")]
)
def test_the_scan_models_keep_their_scores(real_data, name, folder):
    model = gridproj.load_model(name)
    val = load_scans(real_data / folder, "val", ScanData.from_json(model.facts["recipe"]["data"]))
    assert evaluate_scans([(model, val)])["miou"] == pytest.approx(
        model.facts["val"]["miou"], abs=1.5
    )


def test_the_commands_find_them(tmp_path):
    listed = json.loads(run(tmp_path, "models", "--json").stdout)
    assert {each["name"] for each in listed if each["installed"]} == set(NAMES)
    said = run(tmp_path, "demo").stdout
    assert "parts of a chair" in said
    assert "Classified a scan" in said
