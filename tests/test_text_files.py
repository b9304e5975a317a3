import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gridproj
from gridproj.io.rows import parse_rows

POINTS = [[600000.125, 5000000.5, -3.25], [1.5, 2.0, 3.0], [-4.0, 0.005, 6.0]]
LINES = ["600000.125 5000000.5 -3.25", "1.5 2 3", "-4 5e-3 +6"]


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, name="cloud.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return gridproj.read(tmp_path / name)

    return save_and_read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("separator", "mark"),
    [
        (" ", "."),
        ("   ", "."),
        ("\t", "."),
        (",", "."),
        (", ", "."),
        (";", ","),
        ("\t", ","),
        (" ", ","),
        ("|", "."),
    ],
)
@pytest.mark.parametrize(
    "above",
    [
        [],
        ["x y z"],
        ["X Y Z"],
        ["//X Y Z", "3"],
        ["3"],
        ["# made today", ""],
        ["Survey", "", '"Easting" "Northing" "Elevation"', "m m m"],
        ["Scan 1 of 3 in 2024", "X(m) Y(m) Z(m)"],
    ],
)
def test_text_as_people_save_it(read, above, separator, mark, newline):
    lines = [*above, LINES[0], "", "  ", *LINES[1:], ""]
    text = newline.join(lines).replace(" ", separator).replace(".", mark)
    for start in "", "\ufeff":
        cloud = read(start + text, "CLOUD.CSV")
        assert (cloud.points.tolist(), cloud.fields) == (POINTS, {})


@pytest.mark.parametrize(
    "text",
    [
        "Class,Z,Intensity,Y,X\n2,3,0.5,2,1\n",
        '"x","y","z","intensity","label"\n"1","2","3","0,5","2"\n',
        "x;y;z;Scalar Intensity;classification;\n1;2;3;0,5;2;\n;;;;;\n".replace(
            "Scalar ", "scalar_"
        ),
        "# x y z intensity class\n1 2 3 0.5 2.000 # a remark\n",
        "X [m] Y [m] Z [m] INTENSITY CLASS\n1\t2 3 \t0.5 2\n",
    ],
)
def test_columns_go_by_name(read, text):
    cloud = read(text)
    assert cloud.points.tolist() == [[1, 2, 3]]
    assert {name: values.tolist() for name, values in cloud.fields.items()} == {
        "intensity": [0.5],
        "classification": [2],
    }
    assert cloud.fields["classification"].dtype.kind == "i"


def test_text_gaps_and_long_integers(read):
    cloud = read(
        'name,x,y,z,ns,w\n"a, ""b""",1,2,3,1700000000000000001,\n'
        "c,nan,NaN,,1700000000000000003,NA\nd,4,5,6,7,1.5"
    )
    assert cloud.valid.tolist() == [True, False, True]
    assert cloud.fields["name"].tolist() == ['a, "b"', "c", "d"]
    assert cloud.fields["ns"].tolist() == [1700000000000000001, 1700000000000000003, 7]
    np.testing.assert_array_equal(cloud.fields["w"], [np.nan, np.nan, 1.5])


def test_rows_that_begin_with_a_gap_keep_their_place(read):
    assert read("x,y,z\n,2,3\n4,5,6\n#N/A,8,9\n#1,2,3\n").valid.tolist() == [False, True, False]


def test_only_pts_names_its_further_columns(read):
    text = "1\n1 2 3 -900 10 20 30\n1\n4 5 6 -800 11 21 31\n"
    assert read(text, "two-scans.pts").fields["green"].tolist() == [20, 21]
    assert list(read(text).fields) == ["column_4", "column_5", "column_6", "column_7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y,z\n", "no lines of three"),
        ("1 2\n3 4\n", "no lines of three"),
        ("1 2 3\n4 5 6\n7 8", "line 3 has 2 columns"),
        ("1 2 3\n4 5 oops\n7 8 9\n", "line 2 has no number for z"),
        ("1,2,3\n#REF!,5,6\n7,8,9\n", "line 2 has no number for x"),
        ("1 2 oops\n4 5 6\n7 8 9\n", "line 1 looks like a point"),
        ("1 2\n4 5 6\n7 8 9\n", "line 1 looks like a point"),
        ("1000000000000\n1 2 3\n", "claims 1,000,000,000,000 points"),
        ("1.234;2,5;3\n", "one decimal mark"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 names for 6 columns"),
        ("id,e,n,h\n1,2,3,4\n", "which columns"),
        ("x,y,time\n1,2,3\n", "which columns"),
        ("x,y,z,a,a\n1,2,3,4,5\n", "two columns"),
        ("1 2 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_text_names_its_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"cloud\.txt: .*{message}"):
        read(text)


@given(st.lists(st.floats(), min_size=1), st.sampled_from(["{!r}", "{:.18e}", "{:+.30g}"]))
def test_numbers_are_read_as_python_reads_them(numbers, style):
    cells = [style.format(number) for number in numbers]
    np.testing.assert_array_equal(
        parse_rows(" ".join(cells).encode(), 0).values, [*map(float, cells)]
    )


@given(st.text('01.,;e-+ \t\r\n"#/na', max_size=60), st.sampled_from(" ,;\t"))
def test_any_text_gives_consistent_rows(text, delimiter):
    rows = parse_rows(text.encode(), 0, delimiter=delimiter, spans=True)
    assert rows.firsts[-1] == len(rows.values) == len(rows.kinds) == len(rows.spans) // 2
    assert (rows.widths > 0).all()
    assert (np.diff([0, *rows.spans, len(text)]) >= 0).all()


def test_written_text_is_never_a_formula(tmp_path):
    cloud = gridproj.PointCloud([[-1.0, 2, 3]], {"=1+1": np.array(["@SUM(A1),\nb"])})
    gridproj.write(tmp_path / "a.csv", cloud)
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines(keepends=True)))
    assert rows == [["x", "y", "z", "'=1+1"], ["-1.0", "2.0", "3.0", "'@SUM(A1),\nb"]]
