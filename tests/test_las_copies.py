"""LAS to LAS: what is not changed comes back byte for byte."""

import json
import os
import shutil
import signal
import struct
import subprocess

import las_bytes
import laspy
import numpy as np
import pytest
from las_bytes import SPECIFICATION, descriptors, geo_keys, parts, record

import gridproj
from gridproj import read, shapes, write
from gridproj.inference.delivery import label_files
from gridproj.inference.files import label_file
from gridproj.io import output
from gridproj.io.las import vlrs

POINTS, TRUTH = shapes.town(3000)
ODD_RECORDS = [
    *geo_keys({1024: 1, 3072: 26915, 0: 0}),
    record(SPECIFICATION, 0, b"\3veg_0.5-2m".ljust(4096, b"\0"), b"class names"),
    record(b"SixteenCharsLong", 7, b"abc", b"thirty-two characters, no less!!"),
]
LATIN = record(b"theirs", 1, b"Gr\xf6\xdfe", b"caf\xe9", is_extended=True)
KINDS = {
    "records": {"vlrs": ODD_RECORDS},
    "latin-1": {"minor": 4, "vlrs": [record(b"Soci\xe9t\xe9", 1, b"\xff")], "evlrs": [LATIN]},
    "1.0": {"minor": 0, "gap": b"\xdd\xcc"},
    "legacy counts": {"minor": 4, "legacy": len(POINTS)},
    "waveforms in 1.3": {"minor": 3, "point_format": 4, "waveforms": b"wave" * 99},
    "waveforms in 1.4": {"minor": 4, "point_format": 9, "waveforms": b"wave", "evlrs": [LATIN]},
    "no_data": {"minor": 4, "vlrs": [descriptors((4, "h", 15, -9999, -5, 5, 0.01))], "extra": 2},
    "plain bytes": {"minor": 4, "vlrs": [descriptors((0, "raw", 5), (21, "three"))], "extra": 8},
    **{f"{n} undescribed": {"minor": 4, "extra": n} for n in (1, 4, 8, 24, 31, 300)},
}


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar", "cpu")


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_is_the_same_file_even_by_way_of_laz(tmp_path, kind):
    source = las_bytes.write(tmp_path / "a.las", POINTS, **KINDS[kind])
    write(tmp_path / "b.laz", read(source))
    write(tmp_path / "c.las", read(tmp_path / "b.laz"))
    assert (tmp_path / "c.las").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_labelling_only_adds_to_a_file(model, tmp_path, kind):
    source, target = las_bytes.write(tmp_path / "a.las", POINTS, **KINDS[kind]), tmp_path / "b.las"
    label_file(model, source, target, field="guess", confidence=True)
    old, new = parts(source), parts(target)
    for name in "identity", "minor", "legacy", "gap", "after":
        assert getattr(new, name) == getattr(old, name), name
    assert np.array_equal(new.rows[:, :-5], old.rows)
    assert new.waveforms == old.waveforms or "waveforms" not in kind
    for before, after in zip(old.vlrs, new.vlrs, strict=False):  # descriptors may be added to
        assert (after[:20], after[22 : len(before)]) == (before[:20], before[22:])
    assert new.vlrs[-1][-192 + 3] == 0  # no range is claimed
    assert read(target).fields.keys() == {*read(source).fields, "guess", "confidence"}
    if kind != "latin-1":  # which laspy cannot open
        assert np.array_equal(laspy.read(target).guess, model.predict(read(source)))


@pytest.mark.skipif(not shutil.which("pdal"), reason="pdal is not on the PATH")
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "waveforms" not in kind])
def test_pdal_finds_the_crs_and_the_fields(model, tmp_path, kind):
    def summary(path):
        command = ["pdal", "info", "--summary", "--readers.las.use_eb_vlr=true", path]
        return json.loads(subprocess.check_output(command).decode(errors="replace"))["summary"]

    source, target = las_bytes.write(tmp_path / "a.las", POINTS, **KINDS[kind]), tmp_path / "b.laz"
    label_file(model, source, target, field="guess")
    old, new = summary(source), summary(target)
    assert (new.get("srs"), new["dimensions"]) == (old.get("srs"), f"{old['dimensions']}, guess")


def test_descriptors_in_two_records_and_names_that_clash(model, tmp_path):
    records = [descriptors((3, "Range"), (3, "intensity")), descriptors((3, "Range"), (1, "X"))]
    source = las_bytes.write(tmp_path / "a.las", POINTS, 4, 6, records, 7)
    label_file(model, source, tmp_path / "b.las", field="guess")
    theirs, rows = laspy.read(tmp_path / "b.las"), parts(source).rows
    for at, name in zip((30, 32, 34), ("Range", "intensity_2", "Range_2"), strict=True):
        expected = rows[:, at : at + 2].copy().view("<u2")[:, 0]
        assert (read(source).fields[name] == expected).all()
        assert (theirs[name] == expected).all()


def test_a_stated_range_goes_when_values_leave_it(tmp_path):
    source = las_bytes.write(tmp_path / "a.las", POINTS[:9], 4, 6, [descriptors((4, "h", 7))], 2)
    cloud = read(source)
    cloud.fields["h"][0] = 32767
    write(tmp_path / "b.las", cloud)
    assert parts(tmp_path / "b.las").vlrs[0][54 + 3] == 1  # no_data, alone


def test_a_point_format_that_is_newer_than_its_version(model, tmp_path):
    label_file(model, las_bytes.write(tmp_path / "a.las", POINTS, 1, 3), tmp_path / "b.las")
    assert laspy.read(tmp_path / "b.las").header.version == "1.2"


def test_overlap_marks_stay(model, tmp_path):
    marks = np.where(np.arange(len(POINTS)) % 3, 1, 12)
    source = las_bytes.write(tmp_path / "a.las", POINTS, classes=marks)
    result = label_file(model, source, tmp_path / "b.las")
    expected = np.where(marks == 12, 12, model.predict(read(source)))
    assert np.array_equal(laspy.read(tmp_path / "b.las").classification, expected)
    assert result["classes"] == {str(code): (expected == code).sum() for code in {*expected}}


def test_external_waveforms_go_along_or_are_missed(model, tmp_path):
    source = las_bytes.write(tmp_path / "a.las", POINTS, 3, 4, encoding=4)
    with pytest.warns(UserWarning, match=r"belong in b\.wdp"):
        label_file(model, source, tmp_path / "b.las")
    (tmp_path / "a.wdp").write_bytes(b"waves")
    label_file(model, source, tmp_path / "c.laz")
    assert (tmp_path / "c.wdp").read_bytes() == b"waves"


def test_large_waveforms_are_copied_from_their_file(tmp_path, monkeypatch):
    monkeypatch.setattr(vlrs, "_IN_MEMORY", 100)
    source = las_bytes.write(tmp_path / "a.las", POINTS, **KINDS["waveforms in 1.3"])
    cloud = read(source)
    write(tmp_path / "b.las", cloud)
    assert (tmp_path / "b.las").read_bytes() == source.read_bytes()
    source.unlink()
    with pytest.raises(ValueError, match="waveforms are gone"):
        write(tmp_path / "c.las", cloud)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("minor", "point_format"), [(2, 1), (4, 1), (4, 6)])
@pytest.mark.parametrize("claimed", [0, 1, 49_999, 50_000, 50_999])
def test_a_low_count_drops_no_point(tmp_path, suffix, minor, point_format, claimed):
    points = np.tile(POINTS, (17, 1))
    whole = read(las_bytes.write(tmp_path / "whole.las", points, minor, point_format))
    write(path := tmp_path / f"a{suffix}", whole)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 107 if minor < 4 else 247, claimed)
    path.write_bytes(data)
    with pytest.warns(UserWarning, match=f"says {claimed:,} points, but it holds 51,000"):
        assert np.array_equal(read(path).points, whole.points)


@pytest.mark.filterwarnings("error")
def test_a_true_count_is_never_doubted(tmp_path):
    """Points in a row compress to next to nothing, so the last bytes say little."""
    for count in [*range(1, 70), 999, 49_999, 50_000, 50_001]:
        write(
            tmp_path / "a.laz", np.arange(3.0 * count).reshape(-1, 3), overwrite=True, las_format=1
        )
        assert len(read(tmp_path / "a.laz")) == count
    assert len(read(las_bytes.write(tmp_path / "b.las", POINTS, 4, count=0, legacy=3000))) == 3000


def test_what_follows_the_points_is_not_taken_for_more(tmp_path):
    path = las_bytes.write(tmp_path / "a.las", POINTS)
    data = path.read_bytes()
    path.write_bytes(data + bytes(1400) + b"\xff" * 1400)
    assert len(read(path)) == len(POINTS)
    path.write_bytes(data + np.random.default_rng(0).bytes(2800))
    with pytest.warns(UserWarning, match="2,800 bytes follow"):
        assert len(read(path)) == len(POINTS)


@pytest.mark.parametrize(
    ("colour", "expected"),
    [
        (np.uint8([255, 1]), [65280, 256]),
        ([255, 1], [65280, 256]),
        ([1.0, 0.2], [65535, 13107]),
        (np.uint16([255, 1]), [255, 1]),
        ([65535, 1], [65535, 1]),
    ],
)
def test_colour_has_sixteen_bits(tmp_path, colour, expected):
    fields = dict.fromkeys(["red", "green", "blue"], colour)
    write(tmp_path / "a.las", gridproj.PointCloud(np.eye(3)[:2], fields))
    assert laspy.read(tmp_path / "a.las").blue.tolist() == expected


@pytest.mark.parametrize(("time", "is_standard"), [(604_000.0, 0), (2.5e8, 1), (-1e7, 1)])
def test_times_beyond_a_week_are_standard_gps_time(tmp_path, time, is_standard):
    write(tmp_path / "a.las", gridproj.PointCloud([[0, 0, 0]], {"gps_time": [time]}))
    assert laspy.read(tmp_path / "a.las").header.global_encoding.gps_time_type == is_standard


def test_copc_is_not_promised(model, tmp_path):
    write(tmp_path / "a.laz", POINTS.round(2))
    source = (tmp_path / "a.laz").rename(tmp_path / "a.copc.laz")
    with pytest.raises(ValueError, match="does not write COPC"):
        write(tmp_path / "b.COPC.laz", POINTS)
    with pytest.raises(ValueError, match="does not write COPC"):
        label_file(model, source, tmp_path / "b.copc.laz", on_progress=pytest.fail)
    [result] = label_files(model, [source], tmp_path / "out")
    assert result["output"] == str(tmp_path / "out/a.laz")


def test_ctrl_c_within_the_compressor_is_an_interruption(tmp_path, monkeypatch, request):
    # A shell starts a background job with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupted(self, data):
        if self.tell() > 1000:
            os.kill(os.getpid(), signal.SIGINT)
        return plain(self, data)

    plain = output._File.write
    monkeypatch.setattr(output._File, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "a.laz", np.tile(POINTS.round(2), (60, 1)))
    assert not list(tmp_path.iterdir())
