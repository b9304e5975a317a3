"""What a network sees of an object: its sample, its frame and the surfaces around its points."""

import numpy as np
import pytest
from clouds import MAP_ORIGIN
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from gridproj import axes, shapes
from gridproj.features.samples import CENTRE, NORMAL, POINT, RADIUS, Sample
from gridproj.training.augment.scanning import is_visible, scanned
from gridproj.training.clutter import clutter

VECTORS = st.tuples(*[st.floats(-9, 9)] * 3).filter(lambda v: max(map(abs, v)) > 1e-3)


def sample_of(points, count=2048, detail=0):
    return Sample.of(points, count, detail, np.random.default_rng(0))


def on_sphere(count, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@given(VECTORS | st.sampled_from(axes.UP_AXES), st.sampled_from(axes.AXES))
def test_righting_is_a_rotation_that_takes_up_to_the_axis(up, axis):
    matrix = axes.righting(up, axis)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(3), atol=1e-9)
    assert np.linalg.det(matrix) == pytest.approx(1)
    np.testing.assert_allclose(axes.direction(up) @ matrix, axes.direction(axis), atol=1e-9)


def test_ways_to_say_up():
    for up in "-y", "-Y", "0,-9.8,0", [0, -2, 0], np.array([0, -1e-200, 0]):
        assert axes.direction(up).tolist() == [0, -1, 0]
    for up in "north", "1,2", [0, 0, 0], [np.nan, 1, 0], [[0, 1, 0]], 3:
        with pytest.raises(ValueError, match="up must be"):
            axes.direction(up)


STRAYS = {
    "one near": [[2.0, 0, 0]],
    "one far": [[0, 5.0, 0]],
    "one at the end of the world": [[1e300, 0, -1e300]],
    "a halo": on_sphere(20) * np.linspace(1.3, 2, 20)[:, None],
    "empty pixels": np.zeros((400, 3)) + 5,
    "a clump": on_sphere(30) * 0.02 + 4,
}


@pytest.mark.parametrize("n", [1000, 2048, 30_000])
@pytest.mark.parametrize("kind", STRAYS)
def test_strays_change_neither_the_frame_nor_the_sample(kind, n):
    chair = shapes.chair(n)[0].astype(float)
    strays = np.tile(STRAYS[kind], (1 + n // 4000, 1))
    strays += np.random.default_rng(0).normal(0, 0.05, strays.shape) * (
        kind not in ("a clump", "empty pixels")
    )
    clean, sample = sample_of(chair), sample_of(np.vstack([chair, strays]))
    assert sample.rows.max() < n
    np.testing.assert_allclose(sample.frame.points(chair), clean.frame.points(chair), atol=0.05)


def test_thin_and_separate_parts_are_not_strays():
    rng = np.random.default_rng(0)
    shade, cord = on_sphere(1900) * 0.3, np.outer(rng.uniform(0.3, 2, 88), [0, 1, 0])
    lamp = np.vstack([shade, cord, on_sphere(60) * 0.05 + [0, 2.2, 0]])
    assert len(set(sample_of(lamp).rows)) == len(lamp)


def test_surfaces_agree_with_a_tree_and_eigenvectors():
    sample = sample_of(on_sphere(3000) * [3, 2, 1] + MAP_ORIGIN, 1500)
    points = sample.points.astype(float)
    rows = KDTree(points).query(points, 21)[1]
    assert (np.sort(sample.neighbours) == np.sort(rows[:, 1:9])).mean() > 0.99
    near = points[rows]
    assert np.median(abs(sample.coarse[:, CENTRE] - near.mean(axis=1))) < 3e-3
    offsets = near - near.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][..., 0]
    assert np.median(abs((normals * sample.coarse[:, NORMAL]).sum(axis=1))) > 0.999


def test_a_moved_sample_is_the_sample_of_the_moved_cloud():
    points, turn = on_sphere(4000) * [3, 2, 1], Rotation.from_rotvec([1, 2, 0.5]).as_matrix()
    moved = sample_of(points, 500, 2000).moved(turn, np.zeros(3))
    direct = sample_of(points @ turn, 500, 2000)
    np.testing.assert_allclose(
        moved.frame.points(points), direct.frame.points(points @ turn), 0, 1e-5
    )
    np.testing.assert_allclose(moved.fine[:, POINT], direct.fine[:, POINT], atol=1e-5)
    assert np.median(abs((moved.fine[:, NORMAL] * direct.fine[:, NORMAL]).sum(axis=1))) > 0.999


def test_placements_agree_with_numpy_and_check_their_rows():
    points = on_sphere(3000)
    sample, rows = sample_of(points, 500, 1500), np.arange(500, dtype=np.int32)
    found, own = sample.placements(points[:500], rows, 3 * rows), sample.frame.points(points[:500])
    for first, table, columns, factor in (
        (0, sample.coarse, POINT, 2),
        (1, sample.coarse, CENTRE, 1),
        (2, sample.fine[::3], CENTRE, 1),
    ):
        offsets = ((own - table[:, columns]) / table[:, RADIUS, None]).clip(-4, 4)
        np.testing.assert_allclose(found[:, first:15:5], factor * offsets, atol=1e-4)
    for wrong in rows + 1, rows - 1, rows[:5]:
        with pytest.raises(ValueError, match="row"):
            sample.placements(points[:500], wrong, rows)


def test_a_view_of_a_ball_is_its_near_half():
    ball, eye = on_sphere(5000), np.array([1.0, 2, -2])
    facing, is_seen = ball @ eye / 3, is_visible(ball, eye)
    assert is_seen[facing > 0.8].mean() > 0.95
    assert is_seen[facing < -0.5].mean() < 0.15  # through the gaps between points


@pytest.mark.parametrize("seed", range(25))
def test_scans_and_clutter_are_usable(seed):
    rng, chair = np.random.default_rng(seed), shapes.chair()[0]
    rows, points = scanned(chair, rng)
    assert len(set(rows)) == len(rows) >= 100
    assert abs(points - chair[rows]).max() < 0.15
    thing = clutter(512, lambda: chair[:512], rng)
    assert np.linalg.norm(thing, axis=1).max() == pytest.approx(1, abs=1e-5)
    assert len(np.unique(thing, axis=0)) > 200
