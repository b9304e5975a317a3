"""Rasters of a survey, against the surfaces that it was generated from."""

import json
import shutil
import subprocess
from contextlib import closing

import laspy
import numpy as np
import pyproj
import pytest
import tifffile
from clouds import MAP_ORIGIN
from command import assert_one_line_error, run
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator

import gridproj
from gridproj._core import core
from gridproj.inference.rasters import write_raster
from gridproj.inference.spill import Box
from gridproj.inference.surfaces import Surfaces, _dilated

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
        heights, keys = file.asarray(), {tag.name: tag.value for tag in file.pages[0].tags}
    rows, columns = (np.indices(heights.shape) + 0.5) * keys["ModelPixelScaleTag"][0]
    west, north = np.array(keys["ModelTiepointTag"][3:5]) - ORIGIN[:2]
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


def test_a_river_is_level_across_the_border_of_two_blocks(tmp_path):
    x, y = np.random.default_rng(0).random((2, 200_000)) * [[700], [80]]
    bank = abs(x - 512) - 40
    points = np.column_stack([x, y, 10 + bank.clip(0, 6)]) + ORIGIN
    is_there = (bank > 0) | (abs(y - 40) > 35)  # two bridges, so that it is within the survey
    cloud = gridproj.PointCloud(points, {"classification": np.where(bank > 0, 2, 17)})[is_there]
    gridproj.write(tmp_path / "river.npz", cloud)
    write_raster([tmp_path / "river.npz"], tmp_path / "a.tif")
    heights, x, y = read(tmp_path / "a.tif")
    water = heights[(abs(x - 512) < 35) & (abs(y - 40) < 30)]
    assert np.quantile(abs(water - 10), 0.95) < 0.5  # a bank's mean would put it 2 m higher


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


def test_doubtful_ground_counts_only_where_it_lies_as_low_as_sure_ground(tmp_path):
    x, y = np.random.default_rng(0).random((2, 9000)) * 30
    is_bush, is_pit = np.hypot(x - 8, y - 8) < 2, np.hypot(x - 20, y - 20) < 2
    cloud = gridproj.PointCloud(np.column_stack([x, y, 0.5 * x + is_bush - 1.0 * is_pit]))
    with closing(Surfaces(1, 1, tmp_path, 1)) as surfaces:
        surfaces.add(cloud, np.full(len(x), 2), np.where(is_bush | is_pit, 0.6, 1))
        heights = surfaces.terrain(Box(0, 0, 30, 30), np.float64([[8, 8, 0], [20, 20, 0]]))
    np.testing.assert_allclose(heights, [4, 9], atol=0.1)


def test_depths_give_rasters_of_depth(tmp_path):
    x, y = np.random.default_rng(0).random((2, 9000)) * 30
    codes = np.where(np.arange(len(x)) % 2, 2, 5)
    cloud = gridproj.PointCloud(np.column_stack([x, y, 22.0 - codes]), {"classification": codes})
    cloud.crs = "EPSG:26915+5715"
    gridproj.write(tmp_path / "a.npz", cloud)
    for kind, expected in {"terrain": 20, "surface": 17, "canopy": 3}.items():
        write_raster([tmp_path], tmp_path / f"{kind}.tif", 3, kind)
        np.testing.assert_allclose(tifffile.imread(tmp_path / f"{kind}.tif"), expected)


def test_a_raw_tile_among_classified_ones_is_named(tmp_path):
    write_survey(tmp_path, density=0.1)
    raw = laspy.read(tmp_path / "e.laz")
    raw.user_data, raw.classification = np.array(raw.classification), np.ones(len(raw), int)
    raw.write(tmp_path / "e.laz")
    with pytest.raises(ValueError, match=r"e\.laz: no point is ground"):
        write_raster([tmp_path], tmp_path / "a.tif")
    write_raster([tmp_path / "e.laz"], tmp_path / "a.tif", field="user_data")
    heights, x, y = read(tmp_path / "a.tif")
    assert np.nanmedian(abs(heights - ground(x, y))) < 0.1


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


def write_plot(path, east=0, records=()):
    las = laspy.create(point_format=1)
    las.xyz = np.random.default_rng(0).random((900, 3)) * [30, 30, 0] + [east, east, 5]
    las.classification[:] = 2
    las.vlrs.extend(laspy.VLR("LASF_Projection", number, "", data) for number, data in records)
    las.write(path)


def test_a_survey_may_miss_the_north_west_corner(tmp_path):
    write_plot(tmp_path / "a.las")
    write_plot(tmp_path / "b.las", 1500)
    write_raster([tmp_path], tmp_path / "a.tif")
    heights = tifffile.imread(tmp_path / "a.tif")
    assert heights[[0, 600, -9, 9], [0, 600, 9, -9]].tolist() == [-9999, -9999, 5, 5]


def test_a_projection_that_only_keys_define_is_copied(tmp_path):
    keys = {1024: 1, 1025: 2, 2048: 4326, 3072: 32767, 3075: 1, 3076: 9001}
    rows = [[1, 1, 0, 7], *([key, 0, 1, value] for key, value in keys.items()), [3080, 34736, 1, 0]]
    records = (34735, np.array(rows, "<u2").tobytes()), (34736, np.array([7.3, 0]).tobytes())
    write_plot(tmp_path / "a.las", 600_000, records)
    write_raster([tmp_path], tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        found = file.geotiff_metadata
    assert (found["GTModelTypeGeoKey"], found["GTRasterTypeGeoKey"]) == (1, 1)
    assert found["ProjNatOriginLongGeoKey"] == 7.3


@given(st.integers(0, 999), st.integers(3, 300))
def test_heights_on_triangles_are_scipys(seed, n):
    rng = np.random.default_rng(seed)
    corners, places = rng.normal(0, 30, (n, 3)), rng.normal(0, 30, (500, 3))
    expected = LinearNDInterpolator(corners[:, :2], corners[:, 2])(places[:, :2])
    found = core.triangle_heights(corners + MAP_ORIGIN, places + MAP_ORIGIN) - MAP_ORIGIN[2]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("step", [1, 0.1, 0.37])
def test_triangles_of_a_lattice_give_its_plane_and_a_line_has_none(step):
    rng = np.random.default_rng(0)
    lattice, places = (np.indices((n, n, 1)).reshape(3, -1).T * step * 8 / (n - 1) for n in (9, 17))
    lattice[:, 2], places = lattice @ [2, -1, 0], rng.permutation(places)
    found = core.triangle_heights(lattice, places)
    np.testing.assert_allclose(found, places @ [2, -1, 0], atol=1e-9)
    for few in lattice[:9], lattice[:2], lattice[:0]:
        assert np.isnan(core.triangle_heights(few, places)).all()


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30), st.floats(0, 1))
def test_morphology_is_scipys(seed, rows, columns, share):
    mask = np.random.default_rng(seed).random((rows, columns)) < share
    assert np.array_equal(core.fill_holes(mask), ndimage.binary_fill_holes(mask))
    assert np.array_equal(_dilated(mask, 2), ndimage.binary_dilation(mask, np.ones((5, 5))))
