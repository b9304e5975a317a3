"""Units and CRSs, as files state them and as they travel."""

import las_bytes
import laspy
import numpy as np
import plyfile
import pypcd4
import pyproj
import pytest
from command import run
from las_bytes import geo_keys, wkt

import gridproj
from gridproj import read, shapes, write
from gridproj.io.units import metres_per_unit

POINTS = shapes.town(3000)[0].round(2)
FOOT, US_FOOT, CLARKE = 0.3048, 1200 / 3937, 0.3047972654
OREGON = {2048: 4152, 3072: 32767, 3075: 8, 3076: 9002, 3078: 43.0, 3079: 45.5}
OREGON |= {3084: -120.5, 3085: 41.75, 3086: 400_000 / FOOT, 3087: 0.0}


def text(crs):
    return pyproj.CRS(crs).to_wkt("WKT1_GDAL")


STATED = {
    "none": ([], 1, 1),
    "empty keys": (geo_keys({1024: 1, 1025: 1}), 1, 1),
    "a code": (geo_keys({3072: 2263}), US_FOOT, US_FOOT),
    "a code, and another unit": (geo_keys({3072: 26915, 3076: 9002}), FOOT, FOOT),
    "heights in metres": (geo_keys({3072: 2263, 4096: 5703}), US_FOOT, 1),
    "heights in feet": (geo_keys({3072: 26915, 4096: 6360}), 1, US_FOOT),
    "heights in feet, by their unit": (
        geo_keys({3072: 2263, 4096: 5703, 4099: 9002}),
        US_FOOT,
        FOOT,
    ),
    "an old vertical code": (geo_keys({3072: 2263, 4096: 5105}), US_FOOT, US_FOOT),
    "a rare unit": (geo_keys({3072: 32767, 3074: 16015, 3076: 9005}), CLARKE, CLARKE),
    "a unit of its own": (geo_keys({3076: 32767, 3077: 0.5}), 0.5, 0.5),
    "only the unit of heights": (geo_keys({4099: 9002}), 1, FOOT),
    "only their CRS": (geo_keys({4096: 6360}), 1, US_FOOT),
    "north first": (geo_keys({3072: 2193}), 1, 1),
    "only units": (geo_keys({3076: 9002, 4099: 9001}), FOOT, 1),
    "a projection of its own": (geo_keys(OREGON), FOOT, FOOT),
    "local": ([wkt('LOCAL_CS["a",LOCAL_DATUM["a",0],UNIT["foot",0.3048]]')], FOOT, FOOT),
    "latin-1": ([wkt(text(2263).replace("Island", "\xcele"))], US_FOOT, US_FOOT),
    "depth": ([wkt(text("EPSG:26915+5715"))], 1, -1),
}


def stating(folder, records, points=POINTS, **options):
    return read(las_bytes.write(folder / "in.las", points, vlrs=records, **options))


@pytest.mark.parametrize("kind", STATED)
def test_units_are_read_and_travel(tmp_path, kind):
    records, across, up = STATED[kind]
    first = cloud = stating(tmp_path, records)
    for suffix in ".las", ".ply", ".pcd", ".csv", ".npz", ".laz":
        write(tmp_path / f"a{suffix}", cloud, las_format=6)
        cloud = read(tmp_path / f"a{suffix}")
        np.testing.assert_allclose(metres_per_unit(cloud, None), [across, across, up], 1e-9)
        assert cloud.crs == first.crs
    theirs = laspy.read(tmp_path / "a.laz").header
    assert (theirs.parse_crs(), theirs.global_encoding.wkt) == (first.crs, True)
    assert len(plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]) == len(POINTS)
    assert pypcd4.PointCloud.from_path(tmp_path / "a.pcd").points == len(POINTS)
    assert (tmp_path / "a.csv").read_text().startswith("x,y,z,")


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        (OREGON, 2994),
        ({2048: 4269, 3074: 16015, 3076: 9001}, 26915),
        ({2050: 6269, 3075: 1, 3076: 9001, 3080: -93.0, 3082: 5e5, 3092: 0.9996}, 26915),
        ({2048: 4269, 3075: 11, 3076: 9001, 3078: 29.5, 3079: 45.5, 3080: -96.0, 3081: 23.0}, 5070),
    ],
)
def test_a_projection_of_its_own_puts_points_where_the_published_one_does(tmp_path, keys, code):
    write(tmp_path / "b.las", stating(tmp_path, geo_keys(keys)), las_format=6)
    theirs = laspy.read(tmp_path / "b.las").header.parse_crs()
    places = [pyproj.Proj(crs)(-100, 44) for crs in (theirs, code)]
    np.testing.assert_allclose(*places, atol=0.001)


def test_a_projection_that_cannot_be_put_as_wkt_is_not_lost(tmp_path):
    cloud = stating(tmp_path, geo_keys({3072: 32767, 3075: 5, 3076: 9002}))
    assert metres_per_unit(cloud, None)[0] == FOOT
    with pytest.raises(ValueError, match=r"set cloud\.crs first"):
        write(tmp_path / "b.las", cloud, las_format=6)
    cloud.crs = 2994
    write(tmp_path / "b.las", cloud, las_format=6)
    assert laspy.read(tmp_path / "b.las").header.parse_crs().to_epsg() == 2994


@pytest.mark.parametrize(("encoding", "unit"), [(16, 1), (0, US_FOOT)])
def test_the_wkt_bit_says_which_statement_holds(tmp_path, encoding, unit):
    records = [*geo_keys({3072: 2263, 3076: 9003}), wkt(text(26915))]
    cloud = stating(tmp_path, records, minor=4, encoding=encoding)
    assert metres_per_unit(cloud, None)[0] == pytest.approx(unit)


@pytest.mark.parametrize(
    "records",
    [
        [wkt('PROJCS["cut short",GEOGCS[')],
        geo_keys({3072: 29}),
        geo_keys({3072: 26915, 4096: 29}),
        geo_keys({3072: 26915, 3076: 1234}),
        geo_keys({3072: 32767, 3075: 8}),
    ],
)
def test_an_unreadable_crs_is_never_taken_for_metres(tmp_path, records):
    write(tmp_path / "b.ply", cloud := stating(tmp_path, records))
    for each in cloud, read(tmp_path / "b.ply"):
        with pytest.raises(ValueError, match="CRS cannot be read"):
            metres_per_unit(each, None)
        assert metres_per_unit(each, "ft")[0] == FOOT


@pytest.mark.parametrize("code", [26915, 4326])
def test_units_override_a_wrong_crs(tmp_path, code):
    assert metres_per_unit(stating(tmp_path, [wkt(text(code))]), "ft").tolist() == [FOOT] * 3


@pytest.mark.parametrize("latitude", [0, 45, -60])
def test_web_mercator_is_brought_to_true_lengths(tmp_path, latitude):
    origin = [*pyproj.Proj(3857)(10, latitude), 0]
    scale = metres_per_unit(stating(tmp_path, [wkt(text(3857))], POINTS + origin), None)
    np.testing.assert_allclose(scale, [*[np.cos(np.radians(latitude))] * 2, 1], rtol=0.02)


def test_depths_get_the_labels_and_heights_of_elevations(tmp_path):
    model = gridproj.load_model("aerial-lidar", "cpu")
    found = model.segment(stating(tmp_path, STATED["depth"][0], POINTS * [1, 1, -1]), height=True)
    expected = model.segment(stating(tmp_path, []), height=True)
    assert np.array_equal(found.codes, expected.codes)
    assert np.array_equal(found.heights, expected.heights)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Easting (ft),Northing (ft),Elevation (ft)", [FOOT] * 3),
        ("X [US survey ft],Y [US survey ft],Z [m]", [US_FOOT, US_FOOT, 1]),
        ("x_mm,y_mm,z_mm", [0.001] * 3),
    ],
)
def test_names_give_the_unit(tmp_path, names, expected):
    (tmp_path / "a.csv").write_text(f"{names}\n1,2,3\n")
    write(tmp_path / "b.csv", read(tmp_path / "a.csv"))
    write(tmp_path / "c.las", read(tmp_path / "b.csv"))
    np.testing.assert_allclose(metres_per_unit(read(tmp_path / "c.las"), None), expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv", "c.las"]


def test_a_crs_cannot_break_a_header_and_does_not_outlive_its_table(tmp_path):
    cloud = gridproj.PointCloud(POINTS)
    cloud.crs = text(2263).replace("Long Island", "é\nend_header\nDATA ascii\n")
    for suffix in ".ply", ".pcd", ".csv":
        write(tmp_path / f"a{suffix}", cloud)
        assert read(tmp_path / f"a{suffix}").crs.name == cloud.crs.name
    write(tmp_path / "a.csv", POINTS, overwrite=True)
    assert read(tmp_path / "a.csv").crs is None
    (tmp_path / "a.prj").write_text(pyproj.CRS(2263).to_wkt("WKT1_ESRI"))
    assert read(tmp_path / "a.csv").crs.to_epsg() == 2263
    write(tmp_path / "a.csv", POINTS, overwrite=True)
    assert read(tmp_path / "a.csv").crs is None


def test_another_programs_comment_gives_the_crs_once(tmp_path):
    vertices = plyfile.PlyElement.describe(np.rec.fromarrays(POINTS.T, names="x,y,z"), "vertex")
    plyfile.PlyData([vertices], comments=["CRS EPSG:2193", "crs checked"]).write(tmp_path / "a.ply")
    write(tmp_path / "b.ply", cloud := read(tmp_path / "a.ply"))
    cloud.crs = cloud.crs
    write(tmp_path / "c.ply", cloud)
    assert read(tmp_path / "b.ply").crs == read(tmp_path / "c.ply").crs == pyproj.CRS(2193)
    assert "crs checked" in plyfile.PlyData.read(tmp_path / "b.ply").comments


def test_a_unit_of_heights_does_not_hide_degrees(tmp_path):
    table = POINTS * [1e-5, 1e-5, 1] + [5, 50, 0]
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header="lon,lat,height (m)")
    with pytest.raises(ValueError, match="look like degrees"):
        metres_per_unit(read(tmp_path / "a.csv"), None)


def test_the_superpoints_command_refuses_degrees(tmp_path):
    cloud = gridproj.PointCloud(POINTS * [1e-5, 1e-5, 1] + [5, 50, 0])
    cloud.crs = 4326
    write(tmp_path / "a.ply", cloud)
    for more in [], ["--units", "m"]:
        done = run(tmp_path, "superpoints", "a.ply", "-o", "b.ply", *more)
        assert (done.returncode, "is in degrees" in done.stderr) == (1, True)
