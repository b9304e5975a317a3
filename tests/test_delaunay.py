from itertools import combinations

import numpy as np
import pytest
from clouds import AWKWARD, MAP_ORIGIN, chair, lattice
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from gridproj import delaunay_edges


def qhull(points):
    return {pair for cell in Delaunay(points).simplices for pair in combinations(sorted(cell), 2)}


def edge_set(points):
    edges = delaunay_edges(points)
    pairs = list(map(tuple, edges.tolist()))
    assert pairs == sorted(set(pairs))
    assert (edges[:, 0] < edges[:, 1]).all()
    return set(pairs)


def pieces(points):
    edges, n = delaunay_edges(points), len(points)
    return connected_components(coo_array((np.ones(len(edges)), edges.T), (n, n)))[0]


@given(st.integers(5, 400), st.integers(0, 2**32), st.sampled_from([1, 0.1, 1e-3]))
def test_equals_qhull_in_general_position(n, seed, thickness):
    points = np.random.default_rng(seed).normal(size=(n, 3)) * [1, 1, thickness]
    assert edge_set(points) == qhull(points)


@pytest.mark.parametrize("n", [64, 255, 256, 5000])
def test_equals_qhull_on_a_noisy_surface(n):
    points = chair(n) + np.random.default_rng(n).normal(size=(n, 3)) * 1e-4
    assert edge_set(points) == qhull(points)


def test_a_curve_with_quadratically_many_edges():
    t = np.linspace(0.1, 1, 120)
    assert len(edge_set(np.stack([t, t**2, t**3], axis=1))) == 120 * 119 // 2


@pytest.mark.parametrize("n", [64, 1000])
def test_position_and_scale_do_not_matter(n):
    moved = np.random.default_rng(0).random((n, 3)) + MAP_ORIGIN
    points = moved - MAP_ORIGIN
    assert edge_set(moved) == edge_set(points * 2.0**-100) == qhull(points)


@pytest.mark.parametrize("n", [40, 900])
def test_a_tilted_plane_gets_its_flat_triangulation(n):
    flat = np.random.default_rng(0).integers(0, 2**20, (n, 2))
    assert edge_set(flat @ np.array([[2, 1, 2], [1, 2, -2]])) == qhull(flat)


@pytest.mark.parametrize("n", [2, 3, 50, 700])
def test_a_line_gets_a_chain(n):
    order = np.random.default_rng(0).permutation(n)
    by_place = np.argsort(order)
    chain = {tuple(sorted(by_place[i : i + 2])) for i in range(n - 1)}
    assert edge_set(order[:, None] * [1, -2, 5]) == chain


@pytest.mark.parametrize("side", [3, 6, 9])
def test_a_lattice_has_its_unit_edges_and_none_beyond_a_cube(side):
    points = lattice(side**3)
    steps = abs(np.diff(points[delaunay_edges(points)], axis=1))[:, 0]
    assert steps.max() == 1
    assert (steps.sum(axis=1) == 1).sum() == 3 * side * side * (side - 1)


@given(st.integers(1, 600), st.integers(1, 9), st.integers(0, 2**32))
def test_ties_and_repeats_keep_every_gabriel_edge(n, side, seed):
    points = np.random.default_rng(seed).integers(0, side, (n, 3))
    assert pieces(points) == 1
    places, place_of = np.unique(points, axis=0, return_inverse=True)
    found = {tuple(sorted(pair)) for pair in place_of.ravel()[delaunay_edges(points)].tolist()}
    squares = cdist(places, places, "sqeuclidean")
    for i in range(min(len(places), 20)):
        in_closed_ball = (squares[i] + squares <= squares[i][:, None]).sum(axis=1)
        assert {tuple(sorted((i, j))) for j in np.flatnonzero(in_closed_ball == 2)} <= found


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 64, 1000])
@pytest.mark.parametrize("kind", AWKWARD)
def test_is_connected(kind, n):
    assert pieces(AWKWARD[kind](n)) == 1
