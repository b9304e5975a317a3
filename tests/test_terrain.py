"""Rasters of a survey, against the surfaces that it was generated from."""

import json
import shutil
import subprocess

import laspy
import numpy as np
import pyproj
import pytest
import tifffile
from command import assert_one_line_error, run
from matplotlib.image import imread

import gridproj
from gridproj.inference.rasters import write_raster

ORIGIN = np.array([600_000, 6_500_000, 0])
OWN_CRS = "+proj=tmerc +lon_0=7.3 +k=0.9997 +x_0=123456 +ellps=GRS80 +units=m"


def ground(x, y):
    return 100 + 0.2 * x - 0.1 * y + 0.5 * np.sin(y / 40)


def write_survey(folder, crs="EPSG:2154+5720", classified=True, density=3):
    """300 x 100 m less a corner, in two files, with a hall on their border, a lake and noise."""
    x, y = np.random.default_rng(0).random((2, int(30_000 * density))) * [[300], [100]]
    is_hall = (abs(x - 150) < 30) & (abs(y - 50) < 20)
    is_there = (np.hypot(x - 50, y - 50) > 15) & ((x < 240) | (y < 60))
    z, codes = np.where(is_hall, 140, ground(x, y)), np.where(is_hall, 6, 2)
    z[:5], codes[:5] = 300, 18
    for name, is_own in {"w": x < 150, "e": x >= 150}.items():
        header = laspy.LasHeader(point_format=6)
        header.scales, header.offsets = [0.001] * 3, ORIGIN
        header.add_crs(pyproj.CRS(crs))
        las = laspy.LasData(header)
        las.xyz = np.column_stack([x, y, z])[is_own & is_there] + ORIGIN
        las.classification = codes[is_own & is_there] * classified
        las.write(folder / f"{name}.laz")


def read(path):
    """Heights, and the places of their cells from ORIGIN."""
    with tifffile.TiffFile(path) as file:
        heights, keys = file.asarray(), file.geotiff_metadata
    rows, columns = (np.indices(heights.shape) + 0.5) * keys["ModelPixelScale"][0]
    west, north = np.array(keys["ModelTiepoint"][3:5]) - ORIGIN[:2]
    return np.where(heights == -9999, np.nan, heights), west + columns, north - rows


@pytest.mark.parametrize(("cell", "density"), [(0.5, 3), (1, 0.2), (3, 3)])
def test_the_ground_runs_on_under_roofs_and_lakes_and_ends_with_the_survey(tmp_path, cell, density):
    write_survey(tmp_path, density=density)
    write_raster([tmp_path], tmp_path / "a.tif", cell)
    heights, x, y = read(tmp_path / "a.tif")
    edge = cell + 2.5 / density**0.5
    is_inside = (abs(x - 150) < 150 - edge) & (abs(y - 50) < 50 - edge)
    errors = (heights - ground(x, y))[is_inside & ((x < 240 - edge) | (y < 60 - edge))]
    assert abs(errors).max() < 0.3 / density**0.5 + 0.15
    assert np.median(abs(errors)) < 0.02
    assert np.isnan(heights[(x > 248 + edge) & (y > 68 + edge)]).all()


def test_surface_canopy_and_hillshade(tmp_path):
    write_survey(tmp_path)
    for kind in "surface", "canopy":
        assert run(tmp_path, "terrain", ".", f"--{kind}", "-o", f"{kind}.tif").returncode == 0
    (surface, x, y), (canopy, _, _) = read(tmp_path / "surface.tif"), read(tmp_path / "canopy.tif")
    on_hall = (abs(x - 150) < 29) & (abs(y - 50) < 19)
    assert np.nanmax(surface) < 161  # no noise
    assert set(surface[on_hall]) == {140}
    np.testing.assert_allclose(canopy[on_hall], (140 - ground(x, y))[on_hall], atol=0.3)
    assert np.nanmedian(canopy) < 0.15
    write_raster([tmp_path], tmp_path / "a.png")
    picture = imread(tmp_path / "a.png")
    assert np.array_equal(picture[..., 3] == 0, np.isnan(surface))
    assert picture[50, 100, 0] > 0.8  # it faces north-west, and level ground would have 0.71


def test_raw_tiles_need_a_model(tmp_path):
    write_survey(tmp_path, classified=False)
    assert_one_line_error(
        run(tmp_path, "terrain", ".", "-o", "a.tif"), "no point is ground", "--model"
    )
    write_raster([tmp_path], tmp_path / "a.tif", model=gridproj.load_model("aerial-lidar"))
    heights, x, y = read(tmp_path / "a.tif")
    assert np.nanquantile(abs(heights - ground(x, y)), 0.98) < 0.3
    assert {path.name for path in tmp_path.iterdir()} == {"w.laz", "e.laz", "a.tif"}


def test_what_cannot_be_one_raster_is_refused(tmp_path):
    (tmp_path / "other").mkdir()
    write_survey(tmp_path, density=0.1)
    write_survey(tmp_path / "other", "EPSG:25832", density=0.1)
    with pytest.raises(ValueError, match="its CRS is ETRS89 / UTM zone 32N"):
        write_raster([tmp_path, tmp_path / "other"], tmp_path / "a.tif")
    with pytest.raises(ValueError, match="give a greater resolution"):
        write_raster([tmp_path], tmp_path / "a.tif", 1e-4)


@pytest.mark.parametrize("crs", ["EPSG:2154+5720", "EPSG:2263", OWN_CRS])
def test_the_crs_comes_along(tmp_path, crs):
    write_survey(tmp_path, crs, density=0.1)
    write_raster([tmp_path], tmp_path / "a.tif", 5)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        keys = file.geotiff_metadata
    assert (
        crs[5:9] == str(int(keys.get("ProjectedCSTypeGeoKey", 0)))
        or "123456" in keys["PCSCitationGeoKey"]
    )
    if not shutil.which("gdalinfo"):
        pytest.skip("GDAL is not there to read it back")
    info = json.loads(subprocess.check_output(["gdalinfo", "-json", tmp_path / "a.tif"]))
    found = pyproj.CRS(info["coordinateSystem"]["wkt"])
    moved = pyproj.Transformer.from_crs(crs, found, always_xy=True).transform(*ORIGIN)
    assert moved == pytest.approx(ORIGIN, abs=1e-3)
    assert (len(found.axis_info), info["bands"][0]["noDataValue"]) == (
        len(pyproj.CRS(crs).axis_info),
        -9999,
    )
