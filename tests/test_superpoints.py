import json

import numpy as np
import pytest
from clouds import AWKWARD, MAP_ORIGIN, chair, lattice
from command import assert_one_line_error, run
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from towns import town

import gridproj
from gridproj import metrics, shapes
from gridproj.partition import geometric_tables
from gridproj.voxels import LINKS, Voxels

POINTS, CLASSES = shapes.town(30_000)
SCANS = {
    **{kind: make(600) for kind, make in AWKWARD.items() if kind != "largest doubles"},
    "one point": chair(1),
    "five points": chair(5),
    "a stray below": np.vstack([POINTS[:5000], [5, 5, -1e4]]),
    "100 km": np.random.default_rng(0).random((5000, 3)) * [1e5, 1e5, 100],
}


def pieces(voxels, labels):
    a, b = np.arange(len(voxels)).repeat(LINKS), voxels.neighbours.ravel()
    same = labels[a] == labels[b]
    graph = sparse.coo_array((np.ones(same.sum()), (a[same], b[same])), (len(voxels),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[0]


@given(st.integers(1, 12_000), st.integers(1, 3000), st.integers(0, 9))
def test_the_count_is_met_and_superpoints_are_connected(n, count, seed):
    voxels = Voxels(shapes.town(n, seed)[0], 0.15)
    labels = voxels.merge([voxels.shapes], 0.1, count)
    expected = max(min(count, len(voxels)), pieces(voxels, 0 * labels))
    assert len(np.unique(labels)) == labels.max() + 1 == pieces(voxels, labels) == expected


@pytest.mark.parametrize(
    ("options", "count"),
    [({}, 600), ({"size": 100}, 300), ({"count": 77}, 77), ({"count": 29_000}, 29_000)],
)
def test_count_or_size(options, count):
    assert gridproj.superpoints(POINTS, **options).max() + 1 == count


@pytest.mark.parametrize("kind", SCANS)
def test_awkward_scans_give_finite_features_and_a_valid_graph(kind):
    ids = gridproj.superpoints(SCANS[kind])
    assert ids.shape == (len(SCANS[kind]),)
    assert np.bincount(ids).all()
    voxels = Voxels(SCANS[kind], 0.1)
    tables, spatial = geometric_tables(voxels, 0.2)
    graph = voxels.graph(voxels.merge(tables, spatial, 12))
    assert all(np.isfinite(array).all() for array in (*tables, *graph))
    assert {(b, a) for a, b in graph.edges} == {(a, b) for a, b in graph.edges if a != b}
    assert graph.sizes.sum() == len(ids)


@pytest.mark.parametrize("change", [lambda p: p, lambda p: p * 1e-6, lambda p: p + MAP_ORIGIN])
def test_superpoints_follow_objects_better_than_a_grid_does(change):
    points = change(POINTS)
    before, ids = points.copy(), gridproj.superpoints(points, count=100)
    columns = (POINTS[:, :2] // 3.9 @ [1, 10]).astype(int)
    assert (
        metrics.oracle_scores(ids, CLASSES)[1]
        > 0.98
        > 0.8
        > metrics.oracle_scores(columns, CLASSES)[1]
    )
    assert np.array_equal(points, before)


@pytest.mark.parametrize("scale", [1e-3, 65535])
def test_features_on_any_scale_cut_a_flat_floor(scale):
    floor = lattice(6400, 2)
    painted = np.hypot(*(floor[:, :2] - 33).T) < 17
    ids = gridproj.superpoints(floor, painted * scale, count=20, voxel=0.5)
    assert metrics.oracle_scores(ids, painted)[0] == 1
    assert metrics.oracle_scores(gridproj.superpoints(floor, count=20), painted)[0] < 0.97


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.zeros((0, 3)), {}, "empty"),
        (np.zeros((9, 2)), {}, "shape"),
        ([[0, 0, 0], [0, np.nan, 0]], {}, "row 1"),
        ([[0, 0, 0], [0, 1e200, 0]], {}, "row 1"),
        (chair(9), {"count": 0}, "count"),
        (chair(9), {"count": 2.5}, "count"),
        (chair(9), {"count": 2, "size": 3}, "not both"),
        (chair(9), {"size": 0.5}, "at least 1"),
        (chair(9), {"voxel": 0}, "voxel"),
        (chair(9), {"voxel": np.nan}, "voxel"),
        (chair(9), {"threads": 0}, "threads"),
        (chair(9), {"features": np.zeros(8)}, "features"),
        (chair(9), {"features": np.full(9, np.inf)}, "row 0"),
    ],
)
def test_bad_arguments(points, options, message):
    with pytest.raises(ValueError, match=message):
        gridproj.superpoints(points, **options)


def test_metrics_worked_out_on_paper():
    ids, truth = [0, 0, 0, 7, 7, 9], [5, 5, 1, 1, 1, 3]
    assert metrics.oracle_labels(ids, truth).tolist() == [5, 5, 5, 1, 1, 3]
    assert metrics.oracle_scores(ids, truth) == pytest.approx((5 / 6, (2 / 3 + 1 + 2 / 3) / 3))
    line = np.arange(200)
    points, halves = line[:, None] ** 1.2 * [1, 0, 0], line // 100
    assert metrics.border_scores(points, halves, halves) == (1, 1)
    assert metrics.border_scores(points, line // 50, halves) == pytest.approx((1, 1 / 3))
    assert metrics.border_scores(points, line // 150, halves) == (0, 0)


def test_the_command_keeps_rows_and_scores_labels(tmp_path):
    cloud = town(5000)
    cloud.points[3] = np.nan
    gridproj.write(tmp_path / "in.ply", cloud)
    result = run(tmp_path, "superpoints", "in.ply", "-o", "out.ply", "--count", 50, "--json")
    out, printed = gridproj.read(tmp_path / "out.ply"), json.loads(result.stdout)
    assert out.fields["superpoint"][3] == -1
    expected = gridproj.superpoints(cloud.points[cloud.valid], count=50)
    assert np.array_equal(out.fields["superpoint"][cloud.valid], expected)
    assert np.array_equal(out.fields["classification"], cloud.fields["classification"])
    assert printed["superpoints"] == 50
    assert printed["oracle_miou"] > 95
    assert_one_line_error(run(tmp_path, "superpoints", "in.ply", "-o", "out.ply"), "exists")
    assert_one_line_error(
        run(tmp_path, "superpoints", "in.ply", "-o", "x.ply", "--size", 0), "size"
    )
