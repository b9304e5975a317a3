"""Large scans in pieces."""

from contextlib import closing

import numpy as np
import pytest
from clouds import AWKWARD
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from towns import town

import gridproj
from gridproj.inference import label_store, spill, tiles
from gridproj.inference.scan_options import ScanOptions
from gridproj.inference.spill import Box, SpillFile
from gridproj.inference.staged import StagedScan


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar", "cpu")


def tiles_of(model, points, most):
    with closing(StagedScan(model.settings, ScanOptions("m"), len(points), None, 1)) as scan:
        chunks = [gridproj.PointCloud(each) for each in np.array_split(points, 3) if len(each)]
        scan.read(chunks)
        tiles.map_tiles(scan, most, model.runtime, model.classes, (found := []).append)
    return found


@given(st.lists(st.floats(-1, 41), min_size=4, max_size=4), st.booleans())
def test_a_spill_file_finds_what_is_in_a_box(tmp_path_factory, corners, on_disk):
    records = np.zeros(12_000, [("xyz", "f8", 3), ("row", "i8")])
    records["xyz"], records["row"] = town(12_000).points.round(), np.arange(12_000)
    box = Box(*np.round(corners))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "_IN_MEMORY", 1000)
        patch.setattr(spill, "_MOST_SAMPLED", 300)
        folder = tmp_path_factory.getbasetemp() if on_disk else None
        with closing(SpillFile(records.dtype, folder)) as file:
            for chunk in np.array_split(records, 4):
                file.add(chunk, 1)
            found = file.within(box)
    x, y, _ = records["xyz"].T
    expected = records[(x >= box.west) & (x < box.east) & (y >= box.south) & (y < box.north)]
    assert np.array_equal(found[found["row"].argsort()], expected)
    assert len(file.sample) * file.step == pytest.approx(12_000, rel=0.02)


@pytest.mark.parametrize("kind", ["coplanar", "identical", "collinear", "islands"])
@pytest.mark.parametrize("n", [1, 17, 10_001, 40_000])
def test_tiles_own_each_point_once(model, kind, n):
    owned = [tile.rows[tile.is_own] for tile in tiles_of(model, AWKWARD[kind](n), 10_000)]
    assert np.array_equal(np.sort(np.concatenate(owned)), np.arange(n))
    assert kind == "identical" or max(map(len, owned)) < 12_000


def test_a_tile_sees_its_margin(model):
    points = town(60_000).points * [1, 1, 0]
    everywhere, pieces = KDTree(points), tiles_of(model, points, 15_000)
    assert len(pieces) >= 4
    for tile in pieces:
        own = tile.points[tile.is_own][::50]
        seen = (
            tree.query_ball_point(own, 2.99, return_length=True)
            for tree in (everywhere, KDTree(tile.points))
        )
        assert np.array_equal(*seen)


def test_a_margin_holds_a_bounded_number_of_a_dense_neighbours_points(model, monkeypatch):
    monkeypatch.setattr(tiles, "_FULLEST_MARGIN", 8000)
    rng = np.random.default_rng(0)
    points = np.vstack(
        [rng.random((60_000, 3)) * [4, 40, 0], rng.random((12_000, 3)) * [-900, 40, 0]]
    )
    assert max(len(tile.points) for tile in tiles_of(model, points, 10_000)) < 20_000


@pytest.mark.parametrize("spread", [1, 6])
def test_the_size_of_tiles_and_regions_hardly_changes_a_label(model, monkeypatch, spread):
    points = town(80_000).points * [spread, spread, 1]
    whole = model.predict(points)
    monkeypatch.setattr(tiles, "_CONTEXT_POINTS", 2000)
    assert (model.predict(points, tile=10_000) == whole).mean() > 0.995


def test_a_scan_in_many_chunks_is_labelled_as_in_one(model, monkeypatch):
    cloud = town(30_000)
    whole = model.predict(cloud)
    monkeypatch.setattr("gridproj.inference.staged._CHUNK", 7000)
    assert (model.predict(cloud) == whole).mean() > 0.999


@pytest.mark.parametrize("size", [1, 99, 100, 1234])
def test_labels_that_wait_on_disk_come_back_by_row(tmp_path, monkeypatch, size):
    monkeypatch.setattr(label_store, "_IN_MEMORY", 100)
    rng, table = np.random.default_rng(0), np.array([-5, 2, 900])
    codes, heights = rng.choice(table, size), rng.random(size, np.float32)
    with closing(label_store.LabelStore(table, size, True, tmp_path)) as store:
        for rows in np.array_split(rng.permutation(size), 7):
            store.put(rows, codes[rows], confidence=heights[rows], heights=heights[rows])
        for rows in slice(None), slice(95, 405), slice(0, 1), slice(size, None):
            assert np.array_equal(store[rows].unpacked(), codes[rows])
            assert np.array_equal(store[rows].heights, heights[rows])
