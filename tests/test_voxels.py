"""Each stage of the partition, against brute force."""

import numpy as np
import pytest
from clouds import MAP_ORIGIN, chair, islands, lattice
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gridproj import shapes
from gridproj.voxels import LINKS, Voxels, point_spacing

CLOUDS = {
    "chair": chair(3000),
    "on a map": chair(3000) + MAP_ORIGIN,
    "islands": islands(2000),
    "lattice": lattice(1000) / 7,
    "five points": chair(5),
}


@given(st.integers(1, 3000), st.floats(0.01, 3), st.integers(0, 99))
def test_voxels_are_the_occupied_cells(n, side, seed):
    points = np.random.default_rng(seed).normal(size=(n, 3))
    voxels = Voxels(points, side)
    cells, cell = np.unique(np.floor(points / side), axis=0, return_inverse=True)
    assert len(voxels) == len(cells) == len(set(zip(cell.ravel(), voxels.of_point, strict=True)))
    assert np.array_equal(voxels.sizes, np.bincount(voxels.of_point))
    np.testing.assert_allclose(voxels.centres, voxels.mean(points), atol=1e-6)


@pytest.mark.parametrize("kind", CLOUDS)
def test_neighbours(kind):
    voxels = Voxels(CLOUDS[kind], 0.01, neighbours=20)
    distances = cdist(voxels.centres, voxels.centres)
    k = min(20, len(voxels) - 1)
    found = np.take_along_axis(distances, voxels.neighbours[:, :k].astype(int), 1)
    np.testing.assert_allclose(found, np.sort(distances)[:, 1 : k + 1], rtol=2e-4)
    assert all(len(set(row)) == k for row in voxels.neighbours[:, :k])
    assert (np.arange(len(voxels)) == voxels.neighbours[:, k:].T).all()


@pytest.mark.parametrize("offset", [0, MAP_ORIGIN])
def test_shape_features(offset):
    voxels = Voxels(shapes.town(5000)[0] + offset, 0.05, neighbours=20)
    around = voxels.centres[np.column_stack([np.arange(len(voxels)), voxels.neighbours])]
    around -= around.mean(axis=1, keepdims=True)
    values, axes = np.linalg.eigh(np.einsum("nki,nkj->nij", around, around))
    s3, s2, s1 = np.sqrt(values.clip(min=0)).T
    reach = np.einsum("nij,nj->ni", abs(axes), values)
    np.testing.assert_allclose(voxels.shapes[:, :3].T, [s1 - s2, s2 - s3, s3] / s1, atol=2e-3)
    np.testing.assert_allclose(
        voxels.shapes[:, 3], reach[:, 2] / np.linalg.norm(reach, axis=1), atol=2e-3
    )


def test_height_is_above_hills_and_under_roofs_and_ignores_a_pit():
    points, classes = shapes.town(50_000)
    points = points.astype(np.float64)
    points[:, 2] += 0.25 * points[:, 0]
    points[0, 2] -= 500
    voxels = Voxels(points + MAP_ORIGIN, 0.1)
    heights = voxels.heights(2.0)[voxels.of_point][1:]
    assert np.percentile(abs(heights[classes[1:] == 2]), 95) < 0.25
    assert np.percentile(heights[classes[1:] == 6], 10) > 1.5


def test_spacing():
    points = shapes.town(20_000)[0]
    expected = np.median(KDTree(points).query(points, 9)[0][:, -1])
    assert point_spacing(points) == pytest.approx(expected, rel=0.15)
    assert point_spacing(points.repeat(30, axis=0)) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("count", [1, 40, 600])
def test_graph(count):
    voxels = Voxels(shapes.town(6000)[0] + MAP_ORIGIN, 0.2)
    labels = voxels.merge([voxels.shapes], 0.3, count)
    graph, centres = voxels.graph(labels, samples=8), voxels.centres - MAP_ORIGIN
    for s, samples in enumerate(graph.samples):
        own = centres[labels == s]
        np.testing.assert_allclose(graph.centroids[s] - MAP_ORIGIN, own.mean(axis=0), atol=1e-6)
        spreads = (
            np.linalg.eigvalsh(np.cov(own.T, bias=True) * np.ones((3, 3))).clip(min=0)[::-1] ** 0.5
        )
        np.testing.assert_allclose(graph.spreads[s], spreads, atol=2e-3)
        assert graph.sizes[s] == voxels.sizes[labels == s].sum()
        assert set(labels[samples]) == {s}
        assert len(set(samples)) == min(8, len(own))

    borders = {}
    for a, b in zip(np.arange(len(voxels)).repeat(LINKS), voxels.neighbours.ravel(), strict=True):
        for i, j in [(a, b), (b, a)] * int(labels[a] != labels[b]):
            borders.setdefault((labels[i], labels[j]), []).append(centres[j] - centres[i])
    assert list(map(tuple, graph.edges)) == sorted(borders)
    measures = np.log(np.column_stack([(graph.spreads + 0.2).cumprod(axis=1), graph.sizes]))
    for (a, b), features in zip(graph.edges, graph.edge_features, strict=True):
        offsets, apart = np.array(borders[a, b]), graph.centroids[b] - graph.centroids[a]
        expected = [*offsets.mean(axis=0), *offsets.std(axis=0), *apart, *measures[b] - measures[a]]
        np.testing.assert_allclose(features, expected, atol=1e-4)


def test_labels_with_gaps_are_refused():
    voxels = Voxels(chair(100), 1e-4)
    for labels in np.arange(100) % 2 * 2, np.arange(100) - 1, np.zeros(99, int):
        with pytest.raises(ValueError, match="no gaps"):
            voxels.graph(labels)
