"""A scan's file in, and the same file with labels out."""

import json

import laspy
import numpy as np
import pyproj
import pytest
from clouds import MAP_ORIGIN
from command import run
from towns import town

import gridproj
from gridproj.inference.files import label_file
from gridproj.io.las import stream as las_stream

TOWN = town(25_000, codes={})


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar")


def write_las(path, classes, crs="EPSG:2154", point_format=6, scale=1):
    header = laspy.LasHeader(
        point_format=point_format, version="1.4" if point_format > 5 else "1.2"
    )
    header.scales, header.offsets = [0.001] * 3, MAP_ORIGIN
    header.add_crs(pyproj.CRS(crs))
    header.add_extra_dim(laspy.ExtraBytesParams("own", "f8"))
    las = laspy.LasData(header)
    las.xyz = TOWN.points * scale + MAP_ORIGIN
    las.classification, las.own = np.resize(classes, len(TOWN)), np.arange(len(TOWN)) / 7
    las.gps_time, las.withheld = np.arange(len(TOWN)), np.arange(len(TOWN)) == 2
    las.write(path)
    return path


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("suffix", [".laz", ".ply"])
def test_all_is_kept_and_free_classes_are_filled(
    model, tmp_path, monkeypatch, point_format, suffix
):
    monkeypatch.setattr(las_stream, "_CHUNK", 7000)
    source = write_las(tmp_path / "in.laz", [0, 1], point_format=point_format)
    result = label_file(model, source, tmp_path / f"out{suffix}", confidence=True, tile=10_000)
    before, after = gridproj.read(source), gridproj.read(tmp_path / f"out{suffix}")
    assert result["field"] == "classification"
    assert np.array_equal(after.points, before.points)
    assert suffix == ".ply" or after.crs == before.crs
    for name in before.fields.keys() - {"classification"}:
        assert np.array_equal(after.fields[name], before.fields[name])
    assert (after.fields["classification"] == TOWN.fields["classification"]).mean() > 0.9
    assert after.fields["classification"][2] == 0  # withheld
    assert 0.7 < after.fields["confidence"].mean() < 1
    assert {path.name for path in tmp_path.iterdir()} == {"in.laz", f"out{suffix}"}


def test_old_classes_stay_unless_asked_and_noise_even_then(model, tmp_path):
    source = write_las(tmp_path / "in.las", [7, 18, 9, 9])
    old, codes = (
        gridproj.read(source).fields["classification"],
        model.predict(gridproj.read(source)),
    )
    assert label_file(model, source, tmp_path / "a.las")["field"] == "prediction"
    assert label_file(model, tmp_path / "a.las", tmp_path / "b.las")["field"] == "prediction_2"
    beside = laspy.read(tmp_path / "b.las")
    assert np.array_equal(beside.classification, old)
    assert np.array_equal(beside.prediction_2, codes)
    label_file(model, source, tmp_path / "c.las", field="classification")
    kept = (old != 9) | (np.arange(len(old)) == 2)
    assert np.array_equal(laspy.read(tmp_path / "c.las").classification, np.where(kept, old, codes))


def test_codes_that_las_cannot_class_go_beside(surveyed, tmp_path):
    model, source = gridproj.load_model(surveyed), tmp_path / "in.las"
    gridproj.write(
        source, gridproj.PointCloud(TOWN.points.round(3), {"intensity": TOWN.fields["intensity"]})
    )
    assert label_file(model, source, tmp_path / "a.las")["field"] == "prediction"
    assert set(laspy.read(tmp_path / "a.las").prediction) == {-3, 20, 600}
    with pytest.raises(ValueError, match="cannot hold codes -3 to 600"):
        label_file(model, source, tmp_path / "b.las", field="classification")


def test_feet_are_converted_and_degrees_refused(model, tmp_path):
    feet = gridproj.read(write_las(tmp_path / "a.las", 0, "EPSG:2222", scale=1 / 0.3048))
    assert (model.predict(feet) == model.predict(TOWN.points)).mean() > 0.98
    with pytest.raises(ValueError, match=r"b\.las: its CRS, WGS 84, is in degrees"):
        label_file(model, write_las(tmp_path / "b.las", 0, "EPSG:4326"), tmp_path / "c.las")


def test_a_bad_file_stops_no_other_and_a_second_run_skips(tmp_path):
    whole = write_las(tmp_path / "a.laz", 1).read_bytes()
    (tmp_path / "bad.laz").write_bytes(whole[:-2000])
    (tmp_path / "c.laz").write_bytes(whole)
    arguments = "segment", "a.laz", "bad.laz", "c.laz", "--model", "aerial-lidar", "-o", "out"
    first = run(tmp_path, *arguments)
    assert (first.returncode, first.stdout.count("'classification'")) == (1, 2)
    errors = [line for line in first.stderr.splitlines() if "withheld or noise" not in line]
    assert [line.split()[1] for line in errors] == ["bad.laz:"]
    (tmp_path / "bad.laz").write_bytes(whole)
    second = json.loads(run(tmp_path, *arguments, "--json").stdout)
    assert ["skipped" in each for each in second] == [True, False, True]
