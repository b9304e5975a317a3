"""Many files in one run."""

import json
import shutil
from collections import Counter
from html.parser import HTMLParser
from types import SimpleNamespace

import landscapes
import laspy
import numpy as np
import pytest
from command import run
from hypothesis import given
from hypothesis import strategies as st

import gridproj
from gridproj.axes import with_z_up
from gridproj.inference import adjoining, delivery
from gridproj.inference.adjoining import Footprint, groups_of
from gridproj.inference.delivery import label_files
from gridproj.inference.files import Request, label_file
from gridproj.inference.report import _boxes

TOWN, CLASSES = landscapes.town(30_000)
TOWN = TOWN.round(3)
EAST = np.ptp(TOWN, axis=0) * [1, 0, 0]


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar", "cpu")


def write(path, points, codes=None):
    path.parent.mkdir(exist_ok=True)
    fields = {} if codes is None else {"classification": np.resize(codes, len(points))}
    gridproj.write(path, gridproj.PointCloud(points, fields), overwrite=True)
    return path


def labels(result):
    return gridproj.read(result["output"]).fields[result["field"]]


@pytest.mark.parametrize("most_files", [64, 2])
def test_a_survey_in_nine_files_is_labelled_as_a_whole(model, tmp_path, monkeypatch, most_files):
    """The middle file is all roof, which alone would be a field."""
    monkeypatch.setattr(adjoining, "_MOST_FILES", most_files)
    points = landscapes.flat_roof(60, 8, 3)[0].round(3)
    cell = np.digitize(points[:, :2], [-20, 20]) @ [1, 3]
    for number in range(9):
        write(tmp_path / f"in/{number}.laz", points[cell == number])
    (tmp_path / "in/notes.txt").write_text("Flown in May.")
    results = label_files(model, [tmp_path / "in"], tmp_path / "out", height=True)
    whole = model.segment(points, height=True)
    for number, result in enumerate(results):
        assert (labels(result) == whole.codes[cell == number]).mean() > 0.997
    heights = gridproj.read(results[4]["output"]).fields["HeightAboveGround"]
    assert np.quantile(abs(heights - 8), 0.99) < 0.3


def test_files_that_lie_on_each_other_are_not_mixed(model, tmp_path):
    paths = [write(tmp_path / f"{z}.laz", TOWN + np.array([1, 2, z])) for z in (0, 9)]
    for path, result in zip(paths, label_files(model, paths, tmp_path / "out"), strict=True):
        assert np.array_equal(labels(result), model.predict(gridproj.read(path)))


@given(st.lists(st.tuples(*[st.integers(0, 400)] * 2, *[st.integers(1, 60)] * 2), max_size=90))
def test_groups_agree_with_a_look_at_every_pair(boxes):
    bounds = np.array([(x, y, x + w, y + h) for x, y, w, h in boxes]).reshape(-1, 4)
    groups = groups_of([Footprint(tuple(each), None, 3_000_000) for each in bounds], 30)
    assert sorted(n for group in groups for n in group.own) == list(range(len(boxes)))
    overlap = np.minimum(bounds[:, None, 2:], bounds[:, 2:]) - np.maximum(
        bounds[:, None, :2], bounds[:, :2]
    )
    sides, is_other = bounds[:, 2:] - bounds[:, :2], ~np.eye(len(boxes), dtype=bool)
    small, large = np.minimum(sides[:, None], sides), np.maximum(sides[:, None], sides)
    is_stacked = ((overlap >= np.minimum(0.9 * small, 0.2 * large)).all(2) & is_other).any(1)
    is_near = (overlap >= -30).all(2) & ~is_stacked & ~is_stacked[:, None]
    for own, around in groups:
        assert {*own, *around} == {*own, *np.flatnonzero(is_near[own].any(0))}
        assert len(own) <= 6


def test_a_narrow_tile_with_a_buffer_still_adjoins():
    spans = [(-20, 520), (480, 1020), (980, 1060)]
    boxes = [(west, south, east, north) for west, east in spans for south, north in spans[:2]]
    assert groups_of([Footprint(box, None, 1) for box in boxes], 180) == [([*range(6)], [])]


@pytest.mark.parametrize("step", [0, 1000])
def test_ten_thousand_files_are_not_compared_in_pairs(monkeypatch, step):
    compared, plain = [], adjoining._overlaps
    monkeypatch.setattr(adjoining, "_overlaps", lambda a, b: compared.append(len(b)) or plain(a, b))
    corners = np.indices((100, 100)).reshape(2, -1).T * step
    groups = groups_of([Footprint((x, y, x + 999, y + 999), None, 10**7) for x, y in corners], 180)
    assert max(len(group.around) for group in groups) <= 14 * bool(step)
    assert sum(compared) < 10_000**2 / 8


def test_only_what_this_run_would_make_is_skipped(model, tmp_path):
    source, out = write(tmp_path / "a/t.laz", TOWN), tmp_path / "out"

    def outcome(path=source, model=model, **options):
        [result] = label_files(model, [path], out, **options)
        return result.get("error", result.get("skipped"))

    assert outcome() is None
    assert outcome(shutil.copy(source, tmp_path), threads=1) is True
    assert "not made from" in outcome(write(tmp_path / "b/t.laz", TOWN + 1))
    assert "another model" in outcome(model=gridproj.load_model("street-lidar"))
    assert "another field" in outcome(field="mine")
    assert "another set of options" in outcome(height=True)
    (out / "t.laz").write_bytes(b"")
    assert "changed since" in outcome()
    assert (outcome(overwrite=True), outcome()) == (None, True)
    shutil.rmtree(out / ".gridproj")
    assert "no earlier run made it" in outcome()


@pytest.mark.parametrize(
    ("codes", "name", "field"),
    [
        ([1, 7, 18], "aerial-lidar", "classification"),
        ([1, 1, 2], "aerial-lidar", "prediction"),
        ([0], "street-lidar", "prediction"),
    ],
)
def test_labels_go_to_one_field_in_all_files(tmp_path, codes, name, field):
    paths = [
        write(tmp_path / f"{i}.laz", (TOWN[:9000] / 3).round(3), own)
        for i, own in enumerate([0, codes])
    ]
    results = label_files(gridproj.load_model(name), paths, tmp_path / "out")
    assert [result["field"] for result in results] == [field] * 2


def test_no_error_in_one_file_of_a_survey_stops_the_others(model, tmp_path, monkeypatch):
    paths = [write(tmp_path / f"{i}.laz", TOWN + np.array([40 * i, 0, 0])) for i in range(4)]
    plain = delivery.OpenFile.chunks

    def chunks(self):
        if self.path == paths[2]:
            raise KeyError("a fault")
        return plain(self)

    monkeypatch.setattr(delivery.OpenFile, "chunks", chunks)
    errors = [result.get("error") for result in label_files(model, paths, tmp_path / "out")]
    assert errors == [None, None, f"{paths[2]}: KeyError: 'a fault'", None]


@pytest.mark.parametrize("suffix", [".laz", ".las", ".npz"])
def test_an_empty_tile_gives_an_empty_output(tmp_path, suffix):
    write(tmp_path / f"a{suffix}", np.zeros((0, 3)))
    for _ in range(2):
        result = run(tmp_path, "segment", f"a{suffix}", "--model", "aerial-lidar", "-o", "out/")
        assert result.returncode == 0, result.stderr
    assert len(gridproj.read(tmp_path / f"out/a{suffix}")) == 0


def test_kept_classes_stay_exactly_and_give_the_ground(model, tmp_path):
    """The vendor's ground is a few points half a metre under the true one, in feet."""
    old = np.where(CLASSES == 6, 11, 1)
    low = np.flatnonzero(CLASSES == 2)[::20]
    points = TOWN.copy()
    points[low, 2] -= 0.5
    old[low] = 2
    source = write(tmp_path / "a.laz", (points / 0.3048).round(3), old)
    result = label_file(model, source, tmp_path / "b.laz", keep=[2, 11], height=True, units="ft")
    fields = gridproj.read(tmp_path / "b.laz").fields
    codes, heights = fields["classification"], fields["HeightAboveGround"] * 0.3048
    assert result["field"] == "classification"
    for code in 2, 11:
        assert np.array_equal(codes == code, old == code)
    assert (codes[CLASSES == 5] == 5).mean() > 0.95
    assert not heights[low].any()
    assert np.median(heights[(CLASSES == 2) & (old == 1)]) == pytest.approx(0.5, abs=0.05)


def test_a_raw_tile_beside_kept_ground_gets_its_own(model, tmp_path):
    paths = [write(tmp_path / "a.laz", TOWN, CLASSES), write(tmp_path / "b.laz", TOWN + EAST)]
    raw = label_files(model, paths, tmp_path / "out", keep=[2])[1]
    assert (labels(raw)[CLASSES == 2] == 2).mean() > 0.95


def test_an_unreadable_crs_does_not_cost_a_vendor_their_classes(model, tmp_path):
    for name, east in ("a", 0), ("b", EAST):
        las = laspy.read(write(tmp_path / f"in/{name}.laz", TOWN + east, CLASSES))
        las.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr("PROJCS[broken"))
        las.write(tmp_path / f"in/{name}.laz")
    results = label_files(model, [tmp_path / "in"], tmp_path / "out", units="m")
    assert [result["field"] for result in results] == ["prediction"] * 2


@pytest.mark.parametrize(("gap", "skipped"), [(1, None), (99, True)])
def test_a_finished_tile_is_made_again_only_for_a_new_neighbour(model, tmp_path, gap, skipped):
    paths = [write(tmp_path / "a.laz", TOWN), write(tmp_path / "b.laz", TOWN + gap * EAST)]
    for sources, expected in (paths[:1], [None]), (paths, [skipped, None]), (paths[1:], [True]):
        assert [r.get("skipped") for r in label_files(model, sources, tmp_path / "out")] == expected


def test_the_counts_are_of_what_is_written(model, tmp_path):
    las = laspy.create(point_format=1)
    las.header.scales = [0.001] * 3
    las.xyz, las.withheld = TOWN, np.arange(len(TOWN)) % 2
    las.write(tmp_path / "a.las")
    result = label_file(model, tmp_path / "a.las", tmp_path / "b.las", keep=[64])
    written = Counter(map(str, np.array(laspy.read(tmp_path / "b.las").classification)))
    assert (result["field"], result["classes"]) == ("classification", written)
    assert result["doubtful"] < 0.1 * len(TOWN)


def test_the_bands_can_be_set(model):
    found = model.segment(TOWN, bands=(6, 8), height=True)
    is_plant = np.isin(found.codes, (3, 4, 5))
    assert {3, 4, 5} <= set(found.codes)
    assert (found.codes == 3 + np.digitize(found.heights, [6, 8]))[is_plant].mean() > 0.999
    with pytest.raises(ValueError, match="2 rising heights"):
        model.predict(TOWN, bands=(2, 1))
    with pytest.raises(ValueError, match="heights need a model whose codes are LAS's"):
        gridproj.load_model("street-lidar").segment(TOWN, height=True)


def test_the_report_puts_the_worst_first_and_keeps_names_as_text(tmp_path):
    odd = '<img src=x onerror=alert(1)>&".laz'
    write(tmp_path / "in/clean.laz", landscapes.field(30, 10)[0].round(3))
    write(
        tmp_path / "in" / odd,
        np.random.default_rng(0).uniform(900, [930, 930, 901], (900, 3)).round(3),
    )
    (tmp_path / "in/<b>bad.laz").write_bytes(b"LASF")
    result = run(
        tmp_path, "segment", "in", "--model", "aerial-lidar", "-o", "out", "--report", "qa"
    )
    assert result.returncode == 1
    assert "%    2  ground" in result.stdout
    figures = json.loads((tmp_path / "qa/report.json").read_text())
    assert [tile["input"] for tile in figures["tiles"]] == [
        "in/<b>bad.laz",
        f"in/{odd}",
        "in/clean.laz",
    ]
    written = gridproj.read(tmp_path / "out" / odd).fields["classification"]
    assert figures["tiles"][1]["shares"] == pytest.approx(
        {str(code): 100 * (written == code).mean() for code in set(written)}
    )
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((tmp_path / "qa/report.html").read_text())
    assert {odd, "<b>bad.laz"} <= set(texts)
    links = [value for _, pairs in tags for key, value in pairs if key in ("src", "href")]
    assert len(links) == 6
    assert all(link.startswith(("#", "data:image/png")) for link in links)


def test_files_far_apart_stay_visible_on_the_map():
    boxes = _boxes(
        {0: [0, 0, 100, 100], 1: [100, 0, 200, 100], 2: [9e5, 7e6, 9e5 + 100, 7e6 + 100]}
    )
    assert boxes == {0: [0, 500, 250, 250], 1: [250, 500, 250, 250], 2: [750, 0, 250, 250]}


def test_up_as_an_array_finds_the_neighbours_and_keeps_the_old_classes(model, tmp_path):
    paths = [write(tmp_path / f"{i}.laz", TOWN + i * EAST, CLASSES) for i in range(2)]
    results = label_files(model, paths, tmp_path / "out", up=np.array([0, 0, 1.0]))
    assert [(each["field"], each["neighbours"]) for each in results] == [("prediction", 1)] * 2


@given(st.tuples(*[st.floats(-1, 1)] * 2, st.floats(0.1, 1)))
def test_a_footprint_holds_its_scan_with_any_direction_up(model, up):
    source = SimpleNamespace(
        size=len(TOWN), corners=lambda: gridproj.PointCloud([TOWN.min(axis=0), TOWN.max(axis=0)])
    )
    bounds = delivery._footprint(source, Request(model, None, False, 1, {"up": up})).bounds
    places = with_z_up(TOWN, up)[:, :2]
    assert (places.min(axis=0) > np.subtract(bounds[:2], 1e-6)).all()
    assert (places.max(axis=0) < np.add(bounds[2:], 1e-6)).all()
