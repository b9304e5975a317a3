"""What the embedder is given, against the same things worked out slowly."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
from clouds import AWKWARD, MAP_ORIGIN
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from towns import town

import gridproj
from gridproj._core import core
from gridproj.axes import with_z_up
from gridproj.features import pyramid
from gridproj.features.fields import RETURNS, FieldScales, encoded_fields
from gridproj.features.scan_inputs import Level, ScanInputs
from gridproj.nn import PointEmbedder
from gridproj.terrain import evident_up, heights_above

INPUTS = ScanInputs(0.3, ())


def both(points, inputs=INPUTS):
    fields = np.zeros((len(points), 0), np.float32)
    context, _ = pyramid.context_pyramid(points, fields, inputs, 1)
    return context, pyramid.point_pyramid(points, fields, context.voxels.centres, inputs, 1)


@given(st.integers(0, 99), st.integers(25, 300), st.floats(0.01, 3))
def test_the_features_of_a_neighbourhood(seed, n, side):
    points = np.random.default_rng(seed).normal(0, [3, 2, 0.3], (n, 3))
    found = core.describe_level(points + MAP_ORIGIN, side, 16, 2)[1][:, 4:]
    offsets = (points[KDTree(points).query(points, 21)[1]] - points[:, None]) / side
    z, radii, mean = offsets[:, 1:, 2], np.linalg.norm(offsets[:, 1:], axis=2), offsets.mean(1)
    spans = [sign * z[:, :k] for k in (5, 16) for sign in (1, -1)]
    variances, axes = np.linalg.eigh([np.cov(each.T, bias=True) for each in offsets])
    normal = axes[:, :, 0] * np.sign(axes[:, 2:, 0])
    lengths = np.sqrt(variances[:, 0]), -(mean * normal).sum(1), -mean[:, 2]
    expected = [
        *(np.arcsinh(3 * each.max(1)) / 2 for each in spans),
        *(np.log1p(radii[:, rank]) - 1 for rank in (2, 15)),
        normal[:, 2],
        *(np.arcsinh(20 * each) / 2 for each in lengths),
    ]
    # Neighbours that are almost equally far may come in either order.
    assert (abs(found - np.transpose(expected)).max(axis=1) < 2e-3).mean() > 0.9


@given(st.integers(0, 99), st.integers(1, 400), st.floats(0.3, 5))
def test_heights_in_columns(seed, n, width):
    points = np.random.default_rng(seed).normal(0, 3, (n, 3))
    found = np.sinh(3 * core.column_heights(points, width, 0.1, 2)) * 0.1
    cells, z = np.floor(points[:, :2] / width), points[:, 2]
    apart = abs(cells[:, None] - cells).max(axis=2)
    low = np.where(apart <= 1, z, np.inf).min(axis=1)
    opening = np.where(apart <= 1, low, -np.inf).max(axis=1)
    highest = np.where(apart == 0, z, -np.inf).max(axis=1)
    expected = np.column_stack([z - low, z - opening, highest - z])
    np.testing.assert_allclose(found[:, 2:], expected, atol=1e-4)


def test_two_of_those_heights_do_not_see_a_slope():
    points = np.random.default_rng(0).random((20_000, 3)) * [40, 40, 0]
    points[:, 2] = points @ [0.8, -0.5, 0]
    points[:50, 2] += 2
    found = np.sinh(3 * core.column_heights(points, 2, 0.1, 1)[:, :2]) * 0.1
    assert np.quantile(abs(found - 2 * (np.arange(len(points)) < 50)[:, None]), 0.95) < 0.05


@given(st.sampled_from(list(AWKWARD)), st.integers(1, 300), st.integers(1, 16))
def test_k_nearest(kind, n, k):
    known, asked, k = AWKWARD[kind](n).astype(float), AWKWARD["coplanar"](40), min(k, n)
    if abs(known).max() < 1e100:
        found = np.linalg.norm(known[core.k_nearest(known, asked, k, 2)] - asked[:, None], axis=2)
        np.testing.assert_allclose(found, KDTree(known).query(asked, range(1, k + 1))[0])


def test_levels_are_linked_both_ways():
    context, fine = both(town(8000).points)
    for arrays, level in (fine.arrays, 1), (context.arrays, 1), (context.arrays, 2):
        owners = arrays[f"parents{level}"][arrays[f"members{level}"]]
        assert (owners == np.arange(len(owners))[:, None]).all()
    counts = [
        [each.arrays[f"inputs{i}"].shape[1] for i in range(n)]
        for each, n in ((fine, 2), (context, 3))
    ]
    assert tuple(counts) == INPUTS.input_counts()


def test_the_context_is_the_same_from_chunks_as_from_the_whole():
    points = town(30_000).points
    parts = [part[pyramid.context_sample(part, INPUTS)] for part in np.array_split(points, 7)]
    whole, pieced = (
        np.unique(both(p)[0].voxels.centres, axis=0) for p in (points, np.vstack(parts))
    )
    lowest = {}
    for point in sorted(points.tolist(), key=lambda p: -p[2]):
        lowest[tuple(np.floor(np.array(point) / 3))] = point
    assert np.array_equal(whole, pieced)
    assert np.array_equal(whole, np.unique(list(lowest.values()), axis=0))


def test_an_island_far_away_costs_no_precision():
    near = town(3000).points
    points = np.vstack([near, near + np.array([500_000, -400_000, 0])])
    fine = both(points)[1]
    neighbours, places, centres = (
        fine.arrays["neighbours0"],
        fine.arrays["places0"],
        fine.voxels.centres,
    )
    expected = (centres[neighbours] - centres[:, None]) / 0.3
    np.testing.assert_allclose(places[neighbours] - places[:, None], expected, atol=2e-3)


@pytest.mark.parametrize("count", [1, 2, 4])
@torch.no_grad()
def test_an_embedder_of_any_number_of_levels_is_the_same_alone_or_in_a_batch(count):
    levels = tuple(Level(3**i) for i in range(count))
    inputs = dataclasses.replace(INPUTS, levels=levels, context=())
    net = PointEmbedder(inputs.input_counts()[0], [8] * count, [(1, 1)] * count)
    pyramids = [
        pyramid.point_pyramid(town(n).points, np.zeros((n, 0), "f4"), None, inputs, 1)
        for n in (5000, 7, 300)
    ]
    alone, together = (
        [net({k: torch.from_numpy(v) for k, v in each.items()})[0] for each in batches]
        for batches in ([p.arrays for p in pyramids], [pyramid.joined(pyramids)])
    )
    torch.testing.assert_close(torch.cat(alone), together[0], atol=1e-4, rtol=1e-4)


def test_texture_is_the_mean_deviation_of_a_field_within_a_voxel():
    rng, level = np.random.default_rng(0), Level(1, features=("texture",))
    points, red = rng.random((500, 3)) * 3, rng.random((500, 1), np.float32)
    inputs = ScanInputs(1, ("red",), levels=(level,), context=())
    found = pyramid.point_pyramid(points, red, None, inputs, 1)
    owners = found.voxels.of_point
    expected = [abs(red[owners == i] - red[owners == i].mean()).mean() for i in range(27)]
    np.testing.assert_allclose(0.02 * np.sinh(2 * found.arrays["inputs0"][:, 0]), expected, 1e-4)


@torch.no_grad()
def test_dropout_takes_a_layer_from_whole_pieces_and_only_in_training():
    inputs = dataclasses.replace(INPUTS, levels=(Level(1),), context=())
    own = pyramid.point_pyramid(town(200).points, np.zeros((200, 0), "f4"), None, inputs, 1)
    batch = {name: torch.from_numpy(table) for name, table in pyramid.joined([own] * 40).items()}
    batch["pieces0"] = torch.arange(40).repeat_interleave(len(own.voxels))
    torch.manual_seed(0)
    net = PointEmbedder(inputs.input_counts()[0], [8], [(1, 0)], dropout=0.5)
    for weight in net.parameters():
        weight.normal_()
    for is_training, outcomes in (True, 2), (False, 1):
        pieces = net.train(is_training)(batch)[0].reshape(40, -1)
        assert len((torch.cdist(pieces, pieces, 1) < 0.1).unique(dim=0)) == outcomes


def test_no_sensors_scale_matters():
    inputs = ScanInputs(fields=("intensity", "red"))
    found = [
        encoded_fields(gridproj.PointCloud(np.eye(3), {"intensity": i, "red": red}), inputs)
        for i, red in (([5, 9, 30], [0, 51, 255]), ([2070, 3670, 12070], [0, 13107, 65535]))
    ]
    np.testing.assert_allclose(*found, atol=1e-5)
    np.testing.assert_allclose(found[0][:, 1], [0, 0.2, 1])


def test_a_field_is_scaled_by_the_whole_scan():
    scales = FieldScales(ScanInputs(fields=("red",)), 4)
    for chunk in [[10], [20]], [[60_000], [0]]:
        scales.add(np.float32(chunk))
    assert scales.encode(np.float32([[255]])) == pytest.approx(255 / 65535)


def test_returns_that_make_no_sense_count_as_single():
    fields = {"return_number": [1, 2, 5, 0, 3, 1], "number_of_returns": [1, 2, 9, 4, 2, 0]}
    found = encoded_fields(gridproj.PointCloud(np.eye(6, 3), fields), ScanInputs(optional=RETURNS))
    assert found.tolist() == [[0, 0], [1, 0], [2, 2], [0, 0], [0, 0], [0, 0]]


@given(st.floats(-1, 1), st.floats(-1, 1))
def test_heights_above_a_sloping_ground(east, north):
    rng = np.random.default_rng(0)
    ground, points = rng.random((3000, 3)) * [30, 30, 0], rng.uniform(2, 28, (500, 3))
    heights = points[:, 2].copy()
    for each in ground, points:
        each[:, 2] += each @ [east, north, 0]
    found = heights_above(ground + MAP_ORIGIN, points + MAP_ORIGIN)
    assert np.quantile(abs(found - heights), 0.98) < 0.05


@pytest.mark.parametrize(("sign", "axis"), list(itertools.product(["", "-"], "xyz")))
def test_any_axis_can_be_up(sign, axis):
    turn = with_z_up(np.eye(3), sign + axis)
    assert np.linalg.det(turn) == 1
    assert turn["xyz".index(axis), 2] == (-1 if sign else 1)
    assert evident_up(town().points @ turn.T) == axis


@pytest.mark.parametrize("width", [0.5, 2, 6])
def test_a_profile_through_a_forest_does_not_seem_to_be_on_its_side(width):
    points = np.random.default_rng(0).random((20_000, 3)) * [300, width, 30]
    points[::10, 2] = 0
    assert evident_up(points) in (None, "z")
