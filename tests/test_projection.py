import numpy as np
import pytest
from clouds import AWKWARD, MAP_ORIGIN, chair, islands, with_outlier
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.spatial.distance import cdist

import gridproj
from gridproj.metrics import neighbour_recall
from gridproj.projection.tree import choose_tree

DISTANCES = ["delaunay", "hops", "knn", "euclidean"]


def check(points, **options):
    before = np.array(points)
    img, idx = gridproj.project(points, **options)
    assert (idx.dtype, idx.shape) == (np.int32, (len(points), 2))
    assert idx.min() >= 0
    assert len(np.unique(idx[:, 0] * img.shape[1] + idx[:, 1])) == len(points)
    assert (img[idx[:, 0], idx[:, 1]] == before).all()
    assert np.count_nonzero(img) == np.count_nonzero(before)
    assert (points == before).all()
    return img, idx


def recall(points, **options):
    return neighbour_recall(points, gridproj.embed(points, **options).idx)


def test_every_small_size():
    for n in range(1, 200):
        assert check(chair(n))[0].shape == (256, 256, 3)


@pytest.mark.parametrize("n", [1, 2, 5, 70, 2048, 21_000])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(kind, n):
    check(AWKWARD[kind](n))


@given(
    st.sampled_from(sorted(AWKWARD)),
    st.integers(1, 600),
    st.lists(st.integers(1, 20), max_size=3),
    st.sampled_from(DISTANCES),
    st.sampled_from([1, 1.2, 2]),
)
def test_any_tree(kind, n, clusters, distance, alpha):
    check(AWKWARD[kind](n), clusters=clusters, distance=distance, alpha=alpha)


@given(
    arrays.arrays(
        np.float64,
        st.tuples(st.integers(1, 150), st.just(3)),
        elements=st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_any_finite_numbers(points):
    check(points)


def test_a_full_grid():
    assert check(chair(1024), clusters=16, grid=(4, 8), alpha=1)[0].shape == (32, 32, 3)


def test_recall_agrees_with_brute_force():
    points = chair(500)
    idx = gridproj.embed(points).idx
    nearest = cdist(points, points).argsort(axis=1)[:, 1:9]
    near = abs(idx[nearest] - idx[:, None]).max(axis=2) <= 1
    assert neighbour_recall(points, idx) == pytest.approx(near.mean())


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 0.52),
        ({"distance": "knn"}, 0.52),
        ({"distance": "delaunay"}, 0.52),
        ({"distance": "hops"}, 0.47),
        ({"clusters": (6, 6)}, 0.51),
        ({"clusters": 4}, 0.42),
    ],
)
def test_neighbours_stay_neighbours(options, least):
    assert recall(chair(), **options) > least


def test_each_distance_and_seed_has_its_own_layout():
    options = [{"distance": name} for name in DISTANCES] + [{"seed": 1}]
    assert len({gridproj.embed(chair(), **each).idx.tobytes() for each in options}) == 5


@pytest.mark.parametrize("n", [2048, 30_000])
@pytest.mark.parametrize(
    "change",
    [
        lambda p: p * 1e-9,
        lambda p: p * 1e9,
        lambda p: p + MAP_ORIGIN,
        lambda p: with_outlier(p),
        lambda p: with_outlier(p, 30),
        lambda p: with_outlier(p, -1e30),
    ],
    ids=["tiny", "huge", "map", "outlier", "near outlier", "absurd outlier"],
)
def test_scale_position_and_outliers_cost_no_recall(change, n):
    clouds = [chair(n, seed) for seed in range(6 if n < 10_000 else 1)]
    assert np.mean([recall(change(points)) - recall(points) for points in clouds]) > -0.007


def test_outliers_at_several_scales_cost_no_more_than_the_clusters_they_take():
    points = np.vstack([np.eye(3) * [1e3, -1e8, 1e12], chair()])
    assert recall(points, clusters=35) > recall(chair()) - 0.015


@pytest.mark.parametrize("count", [2, 7])
def test_islands_keep_their_recall(count):
    assert recall(islands(4000, count)) > 0.5


def test_each_cluster_has_one_patch():
    layout = gridproj.embed(chair(10_000))
    assert (layout.shape, layout.grid, layout.cluster.max()) == ((256, 256), (16, 16), 99)
    assert np.bincount(layout.cluster).max() <= 120
    patches = layout.idx // 16
    assert len(np.unique(patches, axis=0)) == 100
    assert len(np.unique(np.column_stack([patches, layout.cluster]), axis=0)) == 100


def test_default_trees_fit_any_size():
    for n in np.geomspace(1, 1e9, 3000).astype(int).tolist():
        side = np.prod(choose_tree(n, None, None, 1.2).grid)
        assert side == 256 if n <= 20_000 else side**2 <= 6 * n


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "g", "i2", "i4", "u1", "i8"])
def test_dtypes(dtype):
    points = (chair(300) * 100 + 100).astype(dtype)
    assert check(points)[0].dtype == np.result_type(points, np.float32)


def test_memory_layout_does_not_matter():
    points = chair(300)
    expected = check(points)[1]
    frozen = points.copy()
    frozen.flags.writeable = False
    for same in np.asfortranarray(points), np.repeat(points, 2, 1)[:, ::2], points.tolist(), frozen:
        assert (check(same)[1] == expected).all()


@pytest.mark.parametrize(("shape", "dtype"), [((300,), "u1"), ((300, 4), "f8"), ((300, 0), "f4")])
def test_features_become_channels(shape, dtype):
    points = chair(300).astype(np.float32)
    features = np.random.default_rng(0).integers(0, 255, shape).astype(dtype)
    img, idx = gridproj.project(points, features)
    assert img.dtype == np.result_type(features, np.float32)
    assert (img[idx[:, 0], idx[:, 1]] == np.column_stack([points, features])).all()
    assert (idx == gridproj.embed(points).idx).all()


def test_a_batch_equals_its_clouds():
    clouds = [chair(n) for n in (1, 3000, 50, 25_000, 2048)]
    features = [points[:, 0] for points in clouds]
    batch = gridproj.project_batch(clouds, features, seed=3, threads=3)
    for points, extra, (img, idx) in zip(clouds, features, batch, strict=True):
        expected = gridproj.project(points, extra, seed=3, threads=1)
        assert np.array_equal(img, expected[0])
        assert np.array_equal(idx, expected[1])
    assert gridproj.project_batch([]) == []


def test_a_batch_names_its_bad_cloud():
    with pytest.raises(ValueError, match=r"cloud 1: .* row 0"):
        gridproj.project_batch([chair(5), [[np.nan, 0, 0]]])


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.vstack([chair(7), [[0, np.inf, 0]], [[np.nan] * 3]]), {}, "first in row 7"),
        (np.zeros((0, 3)), {}, "at least one point"),
        ([], {}, "at least one point"),
        (None, {}, "shape"),
        (np.zeros((3, 50)), {}, r"points\.T"),
        (np.zeros((50, 4)), {}, r"points\[:, :3\]"),
        (np.zeros((2, 50, 3)), {}, "project_batch"),
        ([[1, 2, 3], [4, 5]], {}, "array of numbers"),
        (np.zeros((5, 3), complex), {}, "real numbers"),
        (chair(), {"features": np.zeros(5)}, r"\(2048, c\)"),
        (chair(), {"grid": 8}, "at least 9"),
        (chair(), {"grid": (5, 16)}, "32 clusters"),
        (chair(), {"grid": (16, 16, 16), "clusters": 32}, "2 sides"),
        (chair(), {"grid": 10_000}, "too large"),
        (chair(), {"clusters": 0}, "clusters must be from 1"),
        (chair(), {"clusters": 2.5}, "whole number"),
        (chair(), {"clusters": "32"}, "whole number"),
        (chair(), {"alpha": np.nan}, "alpha"),
        (chair(), {"distance": "geodesic"}, "delaunay, hops"),
        (chair(), {"seed": -1}, "seed"),
        (chair(), {"threads": 0}, "threads"),
        (np.zeros((10**6, 3)), {"clusters": ()}, "use the defaults"),
        (np.zeros((10**6, 3)), {"clusters": 1}, "use the defaults"),
        (np.zeros((10**6, 3)), {"clusters": 10**6}, "use the defaults"),
    ],
)
def test_bad_arguments(points, options, message):
    with pytest.raises(ValueError, match=message):
        gridproj.project(points, **options)
