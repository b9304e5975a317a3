import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from clouds import AWKWARD, MAP_ORIGIN
from command import assert_one_line_error, run
from furniture import labelled
from scipy.spatial import KDTree

import gridproj
from gridproj._core import core
from gridproj.inference import store


@pytest.fixture(scope="module")
def model(trained):
    return gridproj.load_model(trained)


@pytest.mark.parametrize("n", [100, 256, 300, 200_000])
@pytest.mark.parametrize("category", ["chair", "table"])
def test_any_number_of_points_and_no_category(model, category, n):
    points, codes = labelled(category, n)
    prediction = model.predict(points)
    assert (prediction == codes).mean() > 0.8
    assert np.array_equal(prediction, model.predict(points, category.upper()))


def test_scale_position_and_strays_do_not_matter(model):
    points, codes = labelled("chair", 400)
    points = points.astype(np.float64)
    for moved in points * 1e-9, points * 1e9, points + MAP_ORIGIN, np.vstack([points, [[1e8] * 3]]):
        assert (model.predict(moved)[:400] == codes).mean() > 0.8


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds_get_one_label_a_point(model, kind):
    for n in 1, 600:
        prediction = model.predict(AWKWARD[kind](n), "table")
        assert prediction.shape == (n,)
        assert set(prediction) <= {700, -5}


def test_up_can_be_stated(model):
    points, _ = labelled("chair")
    assert (
        model.predict(np.roll(points, 1, axis=1), up="z") == model.predict(points)
    ).mean() > 0.98


def test_nearest_agrees_with_a_tree():
    rng = np.random.default_rng(0)
    known, asked = rng.random((333, 3)) + MAP_ORIGIN, rng.random((9001, 3)) + MAP_ORIGIN
    found = np.linalg.norm(known[core.nearest(known, asked, 2)] - asked, axis=1)
    np.testing.assert_allclose(found, KDTree(known).query(asked)[0], atol=1e-6)


def test_bad_arguments(model):
    with pytest.raises(ValueError, match="'sofa'; the model has chair, table"):
        model.predict(np.ones((5, 3)), "sofa")
    with pytest.raises(ValueError, match="up must be"):
        model.predict(np.ones((5, 3)), up="north")
    with pytest.raises(ValueError, match="row 0"):
        model.predict([[np.nan, 0, 0]])
    with pytest.raises(ValueError, match="'chairs'; give one of aerial-lidar, "):
        gridproj.load_model("chairs")


def test_damaged_and_newer_models_are_refused(trained, tmp_path, monkeypatch):
    path, whole = tmp_path / "a.safetensors", (trained / store.FILE_NAME).read_bytes()
    damaged = {
        "cut short": whole[:-9],
        "checksum": whole[:-1] + bytes([whole[-1] ^ 1]),
        "no readable description": whole.replace(b'"gridproj"', b'"gridpro_"'),
    }
    for cause, data in damaged.items():
        path.write_bytes(data)
        with pytest.raises(ValueError, match=rf"a\.safetensors: .*{cause}"):
            gridproj.load_model(path)
    description, weights = store.load_file(trained / store.FILE_NAME)
    for change, cause in (
        ({"format_version": 3}, "upgrade gridproj"),
        ({"projection": {"x": 1}}, "not fit"),
    ):
        store.save_file(path, description | change, weights, overwrite=True)
        with pytest.raises(ValueError, match=cause):
            gridproj.load_model(path)


def without(module, folder, *arguments):
    script = f"import sys; sys.modules[{module!r}] = None; from gridproj.cli import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_what_is_missing_says_how_to_install_it(tmp_path):
    gridproj.write(tmp_path / "a.ply", np.eye(3))
    segment = "segment", "a.ply", "-o", "b.ply", "--model"
    result = without("gridproj_research", tmp_path, *segment, "shapenet-parts")
    assert_one_line_error(result, "pip install", "models/research")
    assert "models/research" in without("gridproj_research", tmp_path, "demo").stdout
    assert (tmp_path / "gridproj-demo.png").exists()
    old = Path(__file__).with_name("stored") / "v1/parts"
    assert_one_line_error(without("torch", tmp_path, *segment, old), "pip install", ".[nn]")
    (tmp_path / "a.e57").write_bytes(b"ASTM-E57")
    assert_one_line_error(without("pye57", tmp_path, "info", "a.e57"), "pip install pye57")


def test_segment_keeps_rows_and_fields_and_needs_no_torch(model, trained, tmp_path):
    points, codes = labelled("chair")
    points[5] = np.nan
    gridproj.write(tmp_path / "a.ply", gridproj.PointCloud(points, {"classification": codes > 10}))
    np.savetxt(tmp_path / "b.xyz", labelled("table")[0])
    result = without(
        "torch",
        tmp_path,
        "segment",
        "a.ply",
        "b.xyz",
        "--model",
        trained,
        "-o",
        "out",
        "--json",
    )
    assert "1 of 256 rows are NaN" in result.stderr
    facts = [(each["category"], each["field"]) for each in json.loads(result.stdout)]
    assert facts == [("chair", "prediction"), ("table", "prediction")]
    a = gridproj.read(tmp_path / "out/a.ply")
    np.testing.assert_array_equal(a.points, points)
    assert np.array_equal(a.fields["classification"], codes > 10)
    expected = np.insert(model.predict(np.delete(points, 5, axis=0)), 5, -1)
    assert np.array_equal(a.fields["prediction"], expected)
    assert set(gridproj.read(tmp_path / "out/b.xyz.ply").fields["prediction"]) == {700, -5}
    assert_one_line_error(
        run(tmp_path, "segment", "a.ply", "--model", trained, "-o", ".", "--force"), "input"
    )


def test_codes_that_las_cannot_class_go_to_a_field_of_their_own(trained, tmp_path):
    gridproj.write(tmp_path / "a.las", labelled("table")[0].astype(float).round(3))
    assert run(tmp_path, "segment", "a.las", "--model", trained, "-o", "b.las").returncode == 0
    assert set(gridproj.read(tmp_path / "b.las").fields["prediction"]) == {700, -5}
