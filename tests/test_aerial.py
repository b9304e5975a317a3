"""aerial-lidar on what surveys really hold."""

import json

import landscapes
import numpy as np
import pytest
from clouds import MAP_ORIGIN
from command import assert_one_line_error, run
from scipy.spatial.transform import Rotation

import gridproj
from gridproj import metrics, shapes

TOWN, CLASSES = landscapes.town()


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar", "cpu")


@pytest.fixture(scope="module")
def clean(model):
    return model.predict(TOWN)


def worst_iou(truth, codes):
    codes = np.where(np.isin(codes, (3, 4)), 5, codes)
    return min(metrics.class_scores(metrics.confusion(truth, codes))[1].values())


@pytest.mark.parametrize("is_clump", [False, True])
@pytest.mark.parametrize("height", [-2, -10, -150, -9999, 60])
@pytest.mark.parametrize("count", [5, 200])
def test_stray_points_are_noise_and_change_little_else(model, clean, count, height, is_clump):
    codes = model.predict(np.vstack([TOWN, landscapes.strays(TOWN, count, height, is_clump)]))
    assert (codes[len(TOWN) :] == (7 if height < 0 else 18)).mean() >= 0.9
    assert (codes[: len(TOWN)] == clean).mean() > 0.98


@pytest.mark.parametrize(
    ("width", "height", "density"), [(30, 4, 10), (50, 6, 4), (120, 10, 2), (200, 8, 1)]
)
def test_a_wide_flat_roof_is_building(model, width, height, density):
    points, truth = landscapes.flat_roof(width, height, density)
    codes = model.predict(points)
    assert min((codes[truth == code] == code).mean() for code in (2, 6)) > 0.97


@pytest.mark.parametrize("degrees", [0, 30, 45])
@pytest.mark.parametrize("kind", ["plane", "ridge", "knoll"])
def test_bare_ground_is_ground(model, kind, degrees):
    assert (model.predict(landscapes.hill(kind, degrees, 2)[0]) == 2).mean() > 0.97


def test_wires_are_wires(model):
    points, truth = landscapes.power_line()
    assert worst_iou(truth, model.predict(points)) > 0.9


def test_vegetation_is_split_by_its_height_over_the_ground(model):
    ground, rng = landscapes.field(30, 20)[0], np.random.default_rng(0)
    bush = rng.normal(0, 1, (4000, 3))
    bush = bush / np.linalg.norm(bush, axis=1, keepdims=True) * rng.uniform(2, 3, (4000, 1))
    points = np.vstack([ground, bush[bush[:, 2] > 0]])
    heights = points[:, 2].copy()
    points[:, 2] += 0.3 * points[:, 0]
    codes = model.predict(points)
    is_plant = np.isin(codes, (3, 4, 5))
    assert {3, 4, 5} <= set(codes)
    assert (codes == 3 + np.digitize(heights, [0.5, 1.5]))[is_plant].mean() > 0.9


def test_a_second_strip_and_repeated_points_cost_little(model, clean):
    raised = TOWN + (np.arange(len(TOWN)) % 2)[:, None] * [0, 0, 0.3]
    assert worst_iou(CLASSES, model.predict(raised)) > worst_iou(CLASSES, clean) - 0.03
    assert (model.predict(TOWN.repeat(10, axis=0))[::10] == clean).mean() > 0.999


def test_islands_far_apart_and_of_any_density(model, clean):
    dense, sparse = landscapes.field(10, 500), landscapes.flat_roof(60, 10, 0.1)
    parts = TOWN, dense[0] + [500_000, 0, 50], sparse[0] + [0, -500_000, -200]
    codes = np.split(model.predict(np.vstack(parts)), np.cumsum([len(TOWN), len(dense[0])]))
    for found, truth in zip(codes, (clean, dense[1], sparse[1]), strict=True):
        assert (found == truth).mean() > 0.97


@pytest.mark.parametrize("density", [0.1, 500])
def test_the_least_and_greatest_density(model, density):
    side = (20_000 / density) ** 0.5
    lattice = np.indices((141, 141, 1)).reshape(3, -1).T * side / 141
    for points in landscapes.field(side, density)[0], lattice:
        assert (model.predict(points + MAP_ORIGIN) == 2).mean() > 0.97


@pytest.mark.parametrize("east", [-20, 70])
def test_the_checks_judge_all_of_a_scan(model, east):
    dense = np.random.default_rng(0).random((30_000, 3)) * [0.1, 0.1, 0] + [east, 0, 0]
    assert (
        worst_iou(CLASSES, model.predict(np.vstack([TOWN, dense]), tile=20_000)[: len(TOWN)]) > 0.9
    )
    with pytest.raises(ValueError, match="spacing"):
        model.predict(np.vstack([TOWN, dense]) * 1e5, tile=20_000)


def test_another_axis_up_is_refused_until_it_is_named(model, clean, tmp_path):
    on_its_side = TOWN[:, [1, 2, 0]]
    assert np.array_equal(model.predict(on_its_side, up="y"), clean)
    assert len(model.predict(on_its_side, up="z")) == len(TOWN)
    cloud = gridproj.PointCloud(on_its_side.round(3), {"classification": CLASSES})
    gridproj.write(tmp_path / "a.laz", cloud)
    segment = "segment", "a.laz", "--model", "aerial-lidar", "-o", "b.laz"
    evaluate = "evaluate", "--data", "a.laz", "--model", "aerial-lidar", "--json"
    for arguments in segment, evaluate:
        assert_one_line_error(run(tmp_path, *arguments), "a.laz", "--up y")
    assert json.loads(run(tmp_path, *evaluate, "--up", "y").stdout)["accuracy"] > 97
    assert "taken as metres" in run(tmp_path, *segment, "--up", "y").stderr
    assert not run(tmp_path, *segment, "--up", "y", "--units", "m", "--force").stderr


def test_up_may_be_a_vector():
    model, points = gridproj.load_model("aerial-lidar"), shapes.town(10_000)[0].astype(float)
    tilt = Rotation.from_rotvec([1.2, 0.3, 0])
    found = model.segment(tilt.apply(points), up=tilt.apply([0, 0, 9.8]), height=True)
    assert found.up == "-y"
    assert (found.codes == model.predict(points)).mean() > 0.97
