import numpy as np
import pytest
from clouds import AWKWARD, chair, lattice
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans

import gridproj
from gridproj.metrics import neighbour_recall

seeds = st.integers(0, 2**32)


@given(st.sampled_from(sorted(AWKWARD)), st.integers(1, 700), st.data())
def test_clusters_respect_their_cap(kind, n, data):
    points = AWKWARD[kind](n)
    k = data.draw(st.integers(1, min(n, 80)))
    alpha = data.draw(st.sampled_from([1, 1.01, 1.2, 3]))
    labels, centers = gridproj.balanced_kmeans(points, k, alpha)
    sizes = np.bincount(labels, minlength=k)
    assert sizes.min() >= 1
    assert sizes.max() <= max(-(-n // k), int(alpha * n / k))
    assert centers.shape == (k, 3)
    assert np.isfinite(centers).all()


@pytest.mark.parametrize(("n", "k"), [(2048, 32), (10_000, 100), (70_000, 20)])
def test_clusters_are_nearly_as_compact_as_unbalanced_ones(n, k):
    points = chair(n)
    labels, centers = gridproj.balanced_kmeans(points, k)
    np.testing.assert_allclose(centers[3], points[labels == 3].mean(axis=0))
    inertia = ((points - centers[labels]) ** 2).sum()
    assert inertia < 1.15 * KMeans(k, n_init=1, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("seed", range(8))
def test_separate_blobs_are_found(seed):
    rng = np.random.default_rng(seed)
    blob = np.arange(1600) % 16
    points = rng.random((16, 3))[blob] * 100 + rng.normal(size=(1600, 3)) * 0.5
    labels, _ = gridproj.balanced_kmeans(points, 16, seed=seed)
    assert len(set(zip(blob, labels, strict=True))) == 16


def random_graph(n, seed, degree=3):
    rng = np.random.default_rng(seed)
    ends = rng.integers(0, n, (2, degree * n // 2))
    return csr_array((rng.uniform(0.1, 2, ends.shape[1]), ends), (n, n))


def delaunay_graph(n, seed):
    points = chair(n, seed)
    edges = gridproj.delaunay_edges(points)
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    return csr_array((lengths, edges.T), (n, n))


def stress(layout, distances):
    return ((pdist(layout) / squareform(distances, checks=False) - 1) ** 2).sum() / 2


@given(st.integers(1, 300), seeds)
def test_shortest_paths_equal_dijkstras(n, seed):
    graph = random_graph(n, seed)
    expected = csgraph.dijkstra(graph, directed=False)
    np.testing.assert_allclose(gridproj.shortest_paths(graph), expected, rtol=1e-5)


@given(st.integers(5, 100), seeds)
def test_stress_never_rises(n, seed):
    graph = delaunay_graph(n, seed)
    distances = csgraph.dijkstra(graph, directed=False)
    history = [stress(gridproj.kamada_kawai(graph, sweeps=k), distances) for k in range(25)]
    # Rounding to float32 moves a sum of squares by a share of its root.
    assert np.diff(history).max() <= 1e-6 * history[0] + 1e-5 * history[0] ** 0.5
    assert history[-1] < history[0]


@pytest.mark.parametrize("seed", range(4))
def test_layout_is_near_a_minimum(seed):
    graph = delaunay_graph(30, seed)
    distances = csgraph.dijkstra(graph, directed=False)
    for layout in gridproj.kamada_kawai(graph), gridproj.kamada_kawai(distances):
        polished = minimize(lambda x: stress(x.reshape(-1, 2), distances), layout.ravel())
        assert stress(layout, distances) < 1.02 * polished.fun


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_flat_distances_are_recovered(unit):
    distances = pdist(np.random.default_rng(0).random((50, 2)))
    layout = gridproj.kamada_kawai(squareform(distances) * unit) / unit
    np.testing.assert_allclose(pdist(layout), distances, atol=2e-3)


@pytest.mark.parametrize(
    "graph",
    [np.zeros((1, 1)), np.zeros((9, 9)), csr_array((5, 5)), random_graph(60, 0, degree=1)],
    ids=["one node", "coincident", "no edges", "pieces"],
)
def test_degenerate_graphs_get_finite_layouts(graph):
    layout = gridproj.kamada_kawai(graph)
    assert layout.shape == (graph.shape[0], 2)
    assert np.isfinite(layout).all()


@given(st.sampled_from(sorted(AWKWARD)), st.integers(1, 400), st.integers(0, 20))
def test_cells_are_distinct_and_inside(kind, n, spare):
    grid = int(np.ceil(np.sqrt(n))) + spare
    cells = gridproj.discretize(AWKWARD[kind](n)[:, :2], grid)
    assert len(np.unique(cells, axis=0)) == n
    assert 0 <= cells.min() <= cells.max() < grid


@pytest.mark.parametrize("grid", [8, 15, 16, 10**9])
def test_a_lattice_stays_a_lattice(grid):
    layout = lattice(64, 2)[:, :2]
    cells = gridproj.discretize(layout * 0.37 + 5, grid)
    assert (cells - cells.min(axis=0) == layout).all()


def test_cells_keep_neighbours():
    points = np.random.default_rng(0).random((200, 3)) * [1, 1, 0]
    assert neighbour_recall(points, gridproj.discretize(points[:, :2], 20)) > 0.58


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gridproj.balanced_kmeans(chair(5), 6), "k must be from 1 to 5"),
        (lambda: gridproj.balanced_kmeans(chair(5), 2, 0.9), "alpha"),
        (lambda: gridproj.delaunay_edges([[0, 0, np.nan]]), "row 0"),
        (lambda: gridproj.discretize(np.zeros((17, 2)), 4), "at least 5"),
        (lambda: gridproj.discretize(np.zeros((10**5, 2)), 400), "at most"),
        (lambda: gridproj.kamada_kawai(np.ones((2, 3))), "shape"),
        (lambda: gridproj.kamada_kawai([[0, 1], [2, 0]]), "not symmetric"),
        (lambda: gridproj.kamada_kawai([[0, np.nan], [1, 0]]), "NaN"),
        (lambda: gridproj.kamada_kawai(csr_array([[0, -1], [0, 0]])), "negative"),
        (lambda: gridproj.kamada_kawai(csr_array((10**6, 10**6))), "use embed"),
        (lambda: gridproj.shortest_paths(np.ones((2, 2))), "sparse"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
