"""Each format against its own library or an independent one."""

import io
import json
import multiprocessing
import os
import signal
import struct

import laspy
import numpy as np
import plyfile
import pye57
import pypcd4
import pyproj
import pytest
from clouds import MAP_ORIGIN, chair
from numpy.lib.recfunctions import repack_fields

import gridproj
from gridproj import PointCloud, read, write
from gridproj.io import WRITABLE
from gridproj.io.columns import COLOUR
from gridproj.io.output import atomic_output

CUBE = [[x, y, z] for x in (0, 1) for y in (0, 2) for z in (0, 3)]
QUADS = [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]]


def survey(n=500):
    rng = np.random.default_rng(0)
    fields = {name: rng.integers(0, 256, n).astype("u1") for name in ("red", "green", "blue")}
    fields |= {
        "classification": rng.integers(0, 200, n),
        "intensity": rng.random(n).astype("f4"),
        "gps_time": rng.random(n) * 1e9,
        "flag": rng.random(n) > 0.5,
    }
    return PointCloud(np.round(chair(n) * 100, 3) + MAP_ORIGIN, fields)


def assert_same(cloud, expected):
    np.testing.assert_allclose(cloud.points, expected.points, rtol=0, atol=2e-9)
    for name, values in expected.fields.items():
        np.testing.assert_array_equal(cloud.fields[name], values, err_msg=name)


@pytest.mark.parametrize("n", [0, 1, 500])
@pytest.mark.parametrize("suffix", WRITABLE)
def test_round_trip(tmp_path, suffix, n):
    if (n, suffix) == (0, ".csv"):
        n = 2  # a table with no rows is refused
    path = tmp_path / f"a{suffix.upper()}"
    write(path, survey(n))
    expected = survey(n)
    if suffix in (".las", ".laz"):
        expected.fields |= {name: 256 * expected.fields[name].astype(int) for name in COLOUR}
    assert_same(read(path), expected)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npz", ".csv"])
def test_every_bit_and_nan_row_survives(tmp_path, suffix):
    points = chair(50) / 3 + MAP_ORIGIN
    points[[0, 7]] = np.nan
    write(tmp_path / f"a{suffix}", points)
    np.testing.assert_array_equal(read(tmp_path / f"a{suffix}").points, points, strict=True)


def test_other_libraries_read_what_we_write(tmp_path):
    cloud = survey()
    for suffix in ".ply", ".pcd", ".laz", ".npz":
        write(tmp_path / f"a{suffix}", cloud)
    vertices = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]
    pcd, las = pypcd4.PointCloud.from_path(tmp_path / "a.pcd"), laspy.read(tmp_path / "a.laz")
    for y in vertices["y"], pcd.pc_data["y"], las.y, np.load(tmp_path / "a.npz")["points"][:, 1]:
        np.testing.assert_allclose(y, cloud.points[:, 1], rtol=0, atol=2e-9)
    for green in vertices["green"], pcd.decode_rgb(pcd.pc_data["rgb"])[:, 1], las.green / 256:
        assert (green == cloud.fields["green"]).all()
    assert (las.classification == cloud.fields["classification"]).all()


def las_file(path, version="1.2", point_format=3, n=300):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = (
        np.array([0.01, 0.0025, 1.17e-3]),
        np.array([6e5 + 0.3, 5e6, -7]),
    )
    header.add_extra_dim(
        laspy.ExtraBytesParams("echo", "i2", scales=np.array([0.1]), offsets=np.array([5.0]))
    )
    header.add_extra_dim(laspy.ExtraBytesParams("normal", "3u1"))
    header.add_crs(pyproj.CRS(32631))
    records = laspy.ScaleAwarePointRecord.zeros(n, header=header)
    records.array.view("u1")[:] = np.random.default_rng(0).integers(0, 256, records.array.nbytes)
    records["gps_time"] = np.arange(n) * 0.1
    laspy.LasData(header, records).write(path)
    return path


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 1), ("1.4", 8)])
def test_las_to_las_keeps_every_byte(tmp_path, version, point_format, suffix):
    source = las_file(tmp_path / f"a{suffix}", version, point_format)
    cloud, before = read(source), laspy.read(source)
    for name in list(before.point_format.dimension_names)[3:]:
        np.testing.assert_array_equal(cloud.fields[name], before[name], err_msg=name)
    write(tmp_path / f"b{suffix}", cloud)
    after = laspy.read(tmp_path / f"b{suffix}")
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert (after.header.scales == before.header.scales).all()
    assert (after.header.offsets == before.header.offsets).all()
    assert (after.header.version, after.header.parse_crs().to_epsg()) == (version, 32631)


def test_class_40_needs_a_newer_point_format(tmp_path):
    cloud = read(las_file(tmp_path / "a.las"))
    cloud.fields["classification"][0] = 40
    with pytest.raises(ValueError, match=r"0 to 31; pass las_format=6"):
        write(tmp_path / "b.las", cloud)
    assert not (tmp_path / "b.las").exists()
    write(tmp_path / "b.las", cloud, las_format=7)
    degrees = laspy.read(tmp_path / "b.las").scan_angle * 0.006
    np.testing.assert_allclose(degrees, cloud.fields.pop("scan_angle_rank"), atol=0.003)
    assert_same(read(tmp_path / "b.las"), cloud)
    assert read(tmp_path / "b.las").crs.to_epsg() == 32631


def test_moved_points_get_a_scale_that_holds_them(tmp_path):
    cloud = read(las_file(tmp_path / "a.las"))
    cloud.points = np.round(chair(300), 4) - MAP_ORIGIN * 10
    write(tmp_path / "b.las", cloud)
    np.testing.assert_allclose(read(tmp_path / "b.las").points, cloud.points, rtol=0, atol=2e-8)
    with pytest.warns(UserWarning, match="rounded by up to"):
        write(tmp_path / "c.las", np.random.default_rng(0).random((9, 3)))


def count_points(path):
    return len(read(path))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_laz_reads_in_a_forked_worker(tmp_path):
    path = las_file(tmp_path / "a.laz", n=120_000)
    assert count_points(path) == 120_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_points, [path]).get(timeout=30) == 120_000
    if not (child := os.fork()):  # as a web server forks, without multiprocessing
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        os._exit(count_points(path) != 120_000)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("suffix", "cloud", "message"),
    [
        (".las", PointCloud([[np.nan, 0, 0]]), "NaN"),
        (".las", PointCloud([[0, 0, 0]], {"classification": [-1]}), "0 to 255"),
        (".las", PointCloud([[0, 0, 0]], {"n" * 33: [1]}), "32 bytes"),
        (".ply", PointCloud([[0, 0, 0]], {"id": [2**60 + 1]}), "cannot hold"),
        (".pcd", PointCloud([[0, 0, 0]], {"name": ["a"]}), "cannot hold"),
        (".ply", PointCloud([[0, 0, 0]], {"a b": [1], "a_b": [1]}), "two columns"),
        (".npz", PointCloud([[0, 0, 0]], {"a": [1, 2]}), "shape"),
        (".npz", PointCloud([[0, 0, 0]], {"a": [None]}), "dtype"),
        (".e57", PointCloud([[0, 0, 0]]), "extension"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_nothing_is_lost(tmp_path, suffix, cloud, message):
    path = tmp_path / f"a{suffix}"
    path.write_text("precious")
    with pytest.raises(ValueError, match=message):
        write(path, cloud, overwrite=True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]


def test_a_file_is_replaced_only_when_asked(tmp_path):
    write(tmp_path / "a.ply", chair(5))
    with pytest.raises(FileExistsError, match="overwrite"):
        write(tmp_path / "a.ply", chair(6))
    assert len(read(tmp_path / "a.ply")) == 5
    write(tmp_path / "a.ply", chair(6), overwrite=True)
    assert len(read(tmp_path / "a.ply")) == 6


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_a_name_cannot_break_a_header(tmp_path, suffix):
    write(tmp_path / f"a{suffix}", PointCloud([[1, 2, 3]], {"a\nend_header é": [4]}))
    assert read(tmp_path / f"a{suffix}").fields["a_end_header__"].tolist() == [4]


@pytest.mark.parametrize(
    "polygons", [QUADS, [[0, 1, 3], [0, 3, 2], *QUADS[1:]]], ids=["quads", "mixed"]
)
@pytest.mark.parametrize("options", [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}])
def test_ply_meshes(tmp_path, options, polygons):
    vertices = np.rec.fromarrays([*np.transpose(CUBE), np.arange(8)], "f4,f8,i2,u1", names=None)
    vertices.dtype.names = ["X", "Y", "Z", "scalar_Label"]
    faces = np.array([(np.array(p), 0.5) for p in polygons], [("vertex_indices", "O"), ("w", "f4")])
    elements = [
        plyfile.PlyElement.describe(*pair) for pair in ((faces, "face"), (vertices, "vertex"))
    ]
    if options.get("byte_order") == ">":  # plyfile does not swap the scalars beside a list
        elements[0] = plyfile.PlyElement.describe(repack_fields(faces[["vertex_indices"]]), "face")
    plyfile.PlyData(elements, **options).write(tmp_path / "a.ply")
    cloud = read(tmp_path / "a.ply")
    assert cloud.points.tolist() == CUBE
    assert cloud.fields["classification"].tolist() == list(range(8))
    assert cloud.faces[:3].tolist() == [[0, 1, 3], [0, 3, 2], [4, 5, 7]]
    write(tmp_path / "b.ply", cloud)
    assert np.array_equal(read(tmp_path / "b.ply").faces, cloud.faces)


def test_map_coordinates_that_ascii_ply_calls_float(tmp_path):
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    text = (
        f"ply\nformat ascii 1.0\nelement vertex 1\n{properties}end_header\n600000.01 5000000.02 3\n"
    )
    (tmp_path / "a.ply").write_text(text)
    assert read(tmp_path / "a.ply").points.tolist() == [[600000.01, 5000000.02, 3]]


def mesh_text(suffix):
    if suffix == ".off":
        lines = ["COFF8 6 0", *(f"{x} {y} {z} 255 0 {z} 255" for x, y, z in CUBE)]
        return "\n".join(lines + [f"4 {a} {b} {c} {d}" for a, b, c, d in QUADS])
    lines = [
        "mtllib none.mtl",
        "vt 0 0",
        *(f"v {x} {y} {z} 1 0 {z}" for x, y, z in CUBE),
        "vn 0 0 1",
    ]
    return "\n".join(
        lines + [f"f {a + 1}/1 {b + 1}//1 {c - 8} {d + 1}/1/1" for a, b, c, d in QUADS]
    )


@pytest.mark.parametrize("suffix", [".obj", ".off"])
def test_meshes_give_vertices_or_an_even_sample(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_text(mesh_text(suffix), newline="\r")
    assert read(path).points.tolist() == CUBE
    assert read(path).fields["blue"].tolist() == [0, 3] * 4
    points = read(path, sample=22_000).points / [1, 2, 3]
    on_face = np.isclose(abs(points - 0.5), 0.5)
    assert on_face.any(axis=1).all()
    np.testing.assert_allclose(on_face.sum(axis=0), [12_000, 6000, 4000], rtol=0.04)
    np.testing.assert_allclose(points[on_face[:, 0], 1].std(), 12**-0.5, rtol=0.02)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_encodings_and_the_old_header(tmp_path, encoding):
    table = np.arange(400, dtype="f4").reshape(-1, 4) // 40
    pypcd4.PointCloud.from_xyzi_points(table).save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    (tmp_path / "b.pcd").write_bytes(
        (tmp_path / "a.pcd")
        .read_bytes()
        .replace(b"VERSION 0.7", b"VERSION .5")
        .replace(b"\n", b" \r\n" if encoding == "ascii" else b"\n")
    )
    for name in "a.pcd", "b.pcd":
        assert_same(read(tmp_path / name), PointCloud(table[:, :3], {"intensity": table[:, 3]}))


def e57_file(path):
    scan = dict(zip(["cartesianX", "cartesianY", "cartesianZ"], np.eye(3), strict=True))
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(scan | {"intensity": np.float32([0.25, 0.5, 1])})
        quarter_turn = np.array([1, 0, 0, 1]) / 2**0.5
        scan["cartesianInvalidState"] = np.int8([0, 0, 2])
        file.write_scan_raw(scan, rotation=quarter_turn, translation=MAP_ORIGIN)
    return path


def test_e57_poses_and_empty_rows(tmp_path):
    cloud = read(e57_file(tmp_path / "a.e57"))
    second = MAP_ORIGIN + np.array([[0, 1, 0], [-1, 0, 0], [np.nan] * 3])
    fields = {"intensity": [0.25, 0.5, 1] + [np.nan] * 3, "scan": [0, 0, 0, 1, 1, 1]}
    assert_same(cloud, PointCloud(np.vstack([np.eye(3), second]), fields))


@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5), ("renamed.bin", 5)])
def test_sweeps(tmp_path, name, width):
    table = np.column_stack([chair(400) * 50, np.full(400, 0.5), np.arange(400) % 32]).astype("f4")
    table[:, :width].tofile(tmp_path / name)
    assert_same(read(tmp_path / name), PointCloud(table[:, :3], {"intensity": table[:, 3]}))


def test_numpy_files(tmp_path):
    points, colours = chair(9), np.arange(27).reshape(9, 3)
    np.save(tmp_path / "a.npy", np.column_stack([points, colours]))
    np.savez_compressed(tmp_path / "b.npz", XYZ=points, colors=colours, pose=np.eye(4))
    np.save(tmp_path / "c.npy", np.rec.fromarrays([colours[:, 0], *points.T], names="label,x,y,z"))
    for file, name in ("a.npy", "column_4"), ("b.npz", "red"), ("c.npy", "classification"):
        assert_same(read(tmp_path / file), PointCloud(points, {name: colours[:, 0]}))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_pickles_and_newer_versions_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", points=chair(5), extra=np.array([Trap()]))
    np.savez(tmp_path / "b.npz", points=chair(5), format_version=99)
    for name, message in (
        ("a.npy", "pickled Python"),
        ("a.npz", "pickled Python"),
        ("b.npz", "upgrade"),
    ):
        with pytest.raises(ValueError, match=message):
            read(tmp_path / name)


@pytest.fixture
def whole_files(tmp_path):
    for suffix in ".las", ".laz", ".ply", ".pcd", ".npz":
        write(tmp_path / f"a{suffix}", survey())
    np.save(tmp_path / "a.npy", chair(500))
    abs(chair(500)).astype("f4").tofile(tmp_path / "a.bin")
    (tmp_path / "a.off").write_text(mesh_text(".off"))
    e57_file(tmp_path / "a.e57")
    return {path.suffix: path.read_bytes() for path in tmp_path.iterdir()}


def test_cut_short_or_mislabelled(tmp_path, whole_files):
    for suffix, data in whole_files.items():
        cases = [(suffix, data[: int(len(data) * share) | 1]) for share in (0, 0.02, 0.5, 0.9)]
        cases += [(other, data) for other in gridproj.io.READABLE if other[:3] != suffix[:3]]
        for name, contents in cases:
            (tmp_path / f"bad{name}").write_bytes(contents)
            with pytest.raises(ValueError, match=rf"^[^\n]*bad\{name}: [^\n]+$"):
                read(tmp_path / f"bad{name}")


def test_headers_that_claim_too_much(tmp_path, whole_files):
    def patched(data, at, code, value):
        return data[:at] + struct.pack(code, value) + data[at + struct.calcsize(code) :]

    npy = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        npy, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
    )
    cases = [
        (".ply", whole_files[".ply"].replace(b"vertex 500", b"vertex 1000000000000")),
        (".pcd", whole_files[".pcd"].replace(b"POINTS 500", b"POINTS 1000000000000")),
        (".off", whole_files[".off"].replace(b"OFF8", b"OFF1000000000000")),
        (".npy", npy.getvalue()),
    ]
    for suffix in ".las", ".laz":
        cases += [(suffix, patched(whole_files[suffix], 247, "<Q", 10**12))]
        cases += [
            (suffix, patched(whole_files[suffix], at, "<I", 4 * 10**9)) for at in (96, 100, 243)
        ]
    for suffix, data in cases:
        (tmp_path / f"bad{suffix}").write_bytes(data)
        with pytest.raises(ValueError, match="claims"):
            read(tmp_path / f"bad{suffix}")


def test_real_samples(real_data, tmp_path):
    expected = json.loads((real_data / "formats/expected.json").read_text())
    for name, facts in expected.items():
        cloud = read(real_data / "formats" / name)
        points = cloud.points[cloud.valid]
        assert (len(cloud), len(points)) == (facts["points"], facts["finite_points"]), name
        if len(points):
            bounds = [points.min(axis=0), points.max(axis=0)]
            np.testing.assert_allclose(bounds, [facts["min"], facts["max"]], 1e-7, err_msg=name)
        if "triangles" in facts:
            assert len(cloud.faces) == facts["triangles"], name
        if name.startswith("las/"):
            write(tmp_path / "copy.laz", cloud, overwrite=True)
            original, copy = (
                laspy.read(real_data / "formats" / name),
                laspy.read(tmp_path / "copy.laz"),
            )
            assert copy.points.array.tobytes() == original.points.array.tobytes(), name
            assert copy.header.parse_crs() == original.header.parse_crs(), name


def test_of_two_writers_of_one_file_neither_spoils_it(tmp_path):
    first, second = (atomic_output(tmp_path / "out", True) for _ in range(2))
    first.__enter__().write(b"first")
    second.__enter__().write(b"second")
    with pytest.raises(OSError, match="another process"):
        first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"second"]


def test_an_absurd_chunk_size_does_not_abort_the_process(tmp_path):
    points = np.arange(30.0).reshape(-1, 3)
    gridproj.write(tmp_path / "a.laz", points)
    data = (tmp_path / "a.laz").read_bytes()
    usual, absurd = (size.to_bytes(4, "little") for size in (50_000, 4_000_000_000))
    assert data.count(usual) == 1
    (tmp_path / "a.laz").write_bytes(data.replace(usual, absurd))
    assert np.array_equal(gridproj.read(tmp_path / "a.laz").points, points)
