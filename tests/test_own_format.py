"""A file that is written back in its own format keeps its names, its order and its text."""

import lzf
import numpy as np
import plyfile
import pypcd4
import pytest
from command import run

import gridproj
from gridproj import read, shapes, write
from gridproj.inference.files import label_file

TABLES = [
    b"ID,Easting (ft),Northing (ft),Elev,Label,Code\n000001,1.50,2e1,+3,0,007\n000002,4,5,6.0,1,\n",
    b'\xef\xbb\xbfSurvey 7\r\n\r\nZ;Y;X;Gr\xf6\xdfe\r\n1,50;2;3;"a;b"\r\n4;5;6,0;caf\xe9\r\n',
    b'x,y,z,"two\nlines",id\n1,2,3,"said ""a,b""\nthen 1,2,3","01"\n4,5,6,-,"02"\n',
    b",x,y,z,code\n0,1,2,3,-EP\n1,4,5,6,+44 20\n",
    b"//X,Y,Z\n1,2,3\n4,5,6\n",
    b"x\ty\tz\tid\n1\t2\t3\t123456789012345678901234567890\n4\t5\t6\tN/A\n",
]


@pytest.mark.parametrize("table", TABLES)
def test_a_table_comes_back_as_it_was(tmp_path, table):
    (tmp_path / "a.csv").write_bytes(table)
    write(tmp_path / "b.csv", cloud := read(tmp_path / "a.csv"))
    assert (len(cloud), (tmp_path / "b.csv").read_bytes()) == (2, table)


def test_only_what_changed_is_written_anew(tmp_path):
    (tmp_path / "a.csv").write_text("Code;X;Y;Z\n007;1,50;2;3\n008;4,50;5;6\n009;7,50;8;9\n")
    cloud = read(tmp_path / "a.csv")[1:][[1, 0]]
    cloud.points[:, 2] += 0.25
    cloud.fields["new"] = np.array(["a;b", "c"])
    write(tmp_path / "b.csv", cloud)
    expected = 'Code;X;Y;Z;new\n009;7,50;8;9,25;"a;b"\n008;4,50;5;6,25;c\n'
    assert (tmp_path / "b.csv").read_text() == expected


def test_another_table_becomes_plain_csv(tmp_path):
    (tmp_path / "a.txt").write_text("title\nX Y Z Id\n1,50 2 3 007\n")
    write(tmp_path / "b.csv", read(tmp_path / "a.txt"))
    assert (tmp_path / "b.csv").read_text() == "X,Y,Z,Id\n1.50,2,3,007\n"


def test_a_stray_quote_swallows_no_rows(tmp_path):
    (tmp_path / "a.csv").write_text('x,y,z,note\n1,2,3,"open\n4,5,6,b\n7,8,9,"c"\n')
    assert read(tmp_path / "a.csv").points[:, 0].tolist() == [1, 4, 7]


XYZ = b"property float x\nproperty float y\nproperty float z\nend_header\n"
TEXT, BINARY = b"1 2 3\n4 5 0\n", np.float32([1, 2, 3, 4, 5, 0]).tobytes()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.pts", b"1\n" + TEXT),
        ("a.ply", b"ply\nformat ascii 1.0\nelement vertex 1\n" + XYZ + TEXT),
        ("a.ply", b"ply\nformat binary_little_endian 1.0\nelement vertex 1\n" + XYZ + BINARY),
        ("a.pcd", b"FIELDS x y z\nPOINTS 1\nDATA ascii\n" + TEXT),
        ("a.pcd", b"FIELDS x y z\nPOINTS 1\nDATA binary\n" + BINARY + bytes(100)),
    ],
)
def test_a_count_that_is_short_drops_no_point(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.warns(UserWarning, match="says 1 points, but it holds 2"):
        assert read(tmp_path / name).points.tolist() == [[1, 2, 3], [4, 5, 0]]


def test_ids_that_look_like_comments(tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y,z\n#1,1,2,3\n2,4,5,6\n# station 2\n#3,7,8,9\n")
    cloud = read(tmp_path / "a.csv")
    assert cloud.fields["id"].tolist() == ["#1", "2", "#3"]
    with pytest.warns(UserWarning, match="comments among the rows"):
        write(tmp_path / "b.csv", cloud)


def test_a_copied_formula_is_still_text(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,=a\n1,2,3,-1+SUM(A1)\n")
    write(tmp_path / "b.csv", read(tmp_path / "a.csv"))
    assert (tmp_path / "b.csv").read_text() == "x,y,z,'=a\n1,2,3,'-1+SUM(A1)\n"


@pytest.mark.parametrize("red", [b"16711680", b"2.3418052e-38"])
def test_the_colour_of_a_text_pcd_that_begins_in_black(tmp_path, red):
    (tmp_path / "a.pcd").write_bytes(
        b"FIELDS x y z rgb\nPOINTS 2\nDATA ascii\n0 0 0 0\n1 0 0 " + red
    )
    assert read(tmp_path / "a.pcd").fields["red"].tolist() == [0, 255]


@pytest.mark.parametrize("name", ["Label", "classification"])
def test_zeros_and_ones_are_somebodys_labels(tmp_path, name):
    points = shapes.town(2000)[0]
    lines = [f"{i:05},{x:.2f},{y:.2f},{z:.2f},{i % 2}" for i, (x, y, z) in enumerate(points)]
    (tmp_path / "a.csv").write_text("\n".join(lines := [f"id,X,Y,Z,{name}", *lines]))
    model = gridproj.load_model("aerial-lidar", "cpu")
    assert label_file(model, tmp_path / "a.csv", tmp_path / "b.csv")["field"] == "prediction"
    assert [line.rpartition(",")[0] for line in (tmp_path / "b.csv").read_text().split()] == lines
    assert label_file(model, tmp_path / "a.csv", tmp_path / "c.csv", field=name)["field"] == name
    assert (tmp_path / "c.csv").read_text().split()[0] == lines[0]
    assert (read(tmp_path / "c.csv").field(name) == model.predict(read(tmp_path / "a.csv"))).all()


def textured_ply(path, polygons, text):
    vertices = np.zeros(
        5, [("label", "f4"), ("Z", "f8"), ("X", "f4"), ("Y", "f4"), ("uv", "f4", 2)]
    )
    vertices["X"], vertices["Y"] = [0, 1, 1, 0, 2], [0, 0, 1, 1, 2]
    rows = [(np.int32(p), np.arange(2 * len(p), dtype="f4") / 8, 7 + len(p)) for p in polygons]
    tables = {
        "vertex": vertices,
        "face": np.array(rows, [("vertex_index", "O"), ("texcoord", "O"), ("part", "i2")]),
        "edge": np.array([(0, 4)], [("vertex1", "i4"), ("vertex2", "i4")]),
    }
    types = {"texcoord": "f4", "uv": "f4"}
    elements = [plyfile.PlyElement.describe(t, name, val_types=types) for name, t in tables.items()]
    plyfile.PlyData(elements, text, comments=["TextureFile skin.png"], obj_info=["a"]).write(path)
    return path


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("polygons", [[[0, 1, 2, 3]], [[0, 1, 2, 3], [2, 3, 4]], []])
def test_a_ply_keeps_its_elements_and_comments(tmp_path, polygons, text):
    write(tmp_path / "b.ply", read(textured_ply(tmp_path / "a.ply", polygons, text)))
    old, new = (plyfile.PlyData.read(tmp_path / name) for name in ("a.ply", "b.ply"))
    assert new.header.splitlines()[2:] == old.header.splitlines()[2:]
    for element in old:
        for name in element.data.dtype.names:
            for before, after in zip(element[name], new[element.name][name], strict=True):
                assert np.array_equal(before, after)


def test_some_of_a_mesh_has_no_elements_that_name_the_rest(tmp_path):
    write(tmp_path / "b.ply", read(textured_ply(tmp_path / "a.ply", [[0, 1, 2]], True))[::-1])
    assert [element.name for element in plyfile.PlyData.read(tmp_path / "b.ply")] == ["vertex"]


def test_the_command_says_in_one_line_what_had_no_place(tmp_path):
    textured_ply(tmp_path / "a.ply", [[0, 1, 2, 3]], True)
    [line] = run(
        tmp_path, "superpoints", "a.ply", "--count", "2", "-o", "b.csv"
    ).stderr.splitlines()
    assert all(word in line for word in ("b.csv", "faces", "texcoord", "edge", "comments"))
    assert not run(tmp_path, "superpoints", "a.ply", "--count", "2", "-o", "b.ply").stderr


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_pcd_keeps_its_arrays_and_its_colour(tmp_path, encoding):
    rows = np.zeros(40, [("rgb", "u4"), ("xyz", "f4", 3), ("hist", "i2", 3), ("label", "u4")])
    rows["rgb"], rows["hist"] = 0xFF102030, np.arange(120).reshape(-1, 3) // 7
    head = "FIELDS rgb x y z hist label\nSIZE 4 4 4 4 2 4\nTYPE U F F F I U\nCOUNT 1 1 1 1 3 1\n"
    head += "WIDTH 10\nHEIGHT 4\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 40\n"
    by_field = [rows["rgb"], *rows["xyz"].T, rows["hist"], rows["label"]]
    squeezed = lzf.compress(b"".join(each.tobytes() for each in by_field))
    body = {
        "ascii": "\n".join(
            f"{0xFF102030} 0 0 0 {a} {b} {c} 0" for a, b, c in rows["hist"]
        ).encode(),
        "binary": rows.tobytes(),
        "binary_compressed": np.uint32([len(squeezed), rows.nbytes]).tobytes() + squeezed,
    }
    (tmp_path / "a.pcd").write_bytes(f"{head}DATA {encoding}\n".encode() + body[encoding])
    write(tmp_path / "b.pcd", cloud := read(tmp_path / "a.pcd"))
    assert (cloud.fields["hist__0001"] == rows["hist"][:, 1]).all()
    assert (
        (tmp_path / "b.pcd").read_bytes().endswith(f"{head}DATA binary\n".encode() + body["binary"])
    )
    assert pypcd4.PointCloud.from_path(tmp_path / "b.pcd").points == 40


@pytest.mark.parametrize(
    "head",
    [
        "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F",
        "FIELDS x _ y z\nSIZE 4 1 4 4\nTYPE F U F F\nCOUNT 1 0 1 1",
    ],
)
def test_a_pcd_with_no_counts_or_one_of_zero(tmp_path, head):
    data = f"{head}\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA binary\n".encode()
    (tmp_path / "a.pcd").write_bytes(data + np.float32([1, 2, 3]).tobytes())
    assert read(tmp_path / "a.pcd").points.tolist() == [[1, 2, 3]]


def test_the_arrays_of_an_npz_follow_their_points(tmp_path):
    arrays = {"cov": np.arange(20.0).reshape(5, 2, 2), "time": np.arange(5).astype("M8[s]")}
    np.savez(tmp_path / "a.npz", points=np.eye(5, dtype="f4"), **arrays)
    cloud = read(tmp_path / "a.npz")[::-1][:3]
    cloud.fields["column_4"] = np.arange(3) + 2**60
    write(tmp_path / "b.npz", cloud)
    with np.load(tmp_path / "b.npz") as new:
        assert all(np.array_equal(new[name], old[:1:-1]) for name, old in arrays.items())
    assert (read(tmp_path / "b.npz").fields["column_4"] == cloud.fields["column_4"]).all()


def test_an_npz_keeps_its_arrays(tmp_path):
    arrays = {"labels": np.arange(5.0), "XYZ": np.eye(5), "colors": np.ones((5, 3), "u1")}
    np.savez(tmp_path / "a.npz", **arrays, pose=np.eye(4))
    write(tmp_path / "b.npz", read(tmp_path / "a.npz"))
    with np.load(tmp_path / "a.npz") as old, np.load(tmp_path / "b.npz") as new:
        assert list(new) == list(old)
        for name in old:
            np.testing.assert_array_equal(new[name], old[name], strict=True)
