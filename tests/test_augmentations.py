"""Each change to a training piece does what it says, and keeps the labels true."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial import KDTree

from gridproj import shapes
from gridproj.features.fields import RETURNS
from gridproj.features.scan_inputs import ScanInputs
from gridproj.labels import IGNORED, Labels
from gridproj.training.augment import frame, sensor
from gridproj.training.augment.halls import with_hall
from gridproj.training.augment.noise import with_noise
from gridproj.training.augment.piece import Piece
from gridproj.training.augment.terrain import on_terrain
from gridproj.training.augment.wires import with_wires
from gridproj.training.crops import Cropping
from gridproj.training.scenes.compose import KINDS, generated_piece, random_scene
from gridproj.training.scenes.relief import Relief
from gridproj.training.scenes.scanner import Scene, scan
from gridproj.training.scenes.things import Crown, Solid, crown_spans, solid_tops
from gridproj.training.targets import Targets

CODES = [1, 2, 5, 6, 7, 9, 14, 17]
SEEDS = [np.random.SeedSequence(seed) for seed in range(12)]


def targets_of(codes, las_codes=True):
    return Targets(Labels(dict.fromkeys(codes, ""), {}, []), {}, [], las_codes)


def piece_of(points, codes):
    truth = np.searchsorted(CODES, codes).astype(np.int16)
    fields = np.zeros((len(points), 2), np.float32)
    fields[:, 1] = codes == 5
    return Piece(points.astype(float), fields, truth, RETURNS, targets_of(CODES), 0.3, 5)


def outcomes(change, piece):
    return [change(piece, np.random.default_rng(seed)) for seed in SEEDS]


POINTS, CLASSES = shapes.town(80_000)
TOWN = piece_of(POINTS[::4] - [32, 32, 0], CLASSES[::4])
FIELD = piece_of(
    np.random.default_rng(0).uniform(-1, 1, (20_000, 3)) * [60, 60, 0], np.full(20_000, 2)
)


def test_terrain_moves_only_heights_and_each_house_as_a_whole():
    results = outcomes(on_terrain, TOWN)
    house = (TOWN.points[:, :2] + 32) // 16 @ [1, 4]
    for result in results:
        assert np.array_equal(result.points[:, :2], TOWN.points[:, :2])
        rise, is_roof = (result.points - TOWN.points)[:, 2], TOWN.is_surely(6)
        assert max(np.ptp(rise[is_roof & (house == h)]) for h in set(house[is_roof])) < 1e-6
    assert max(np.ptp(each.points[:, 2]) for each in results) > 25


def test_a_hall_is_a_roof_well_over_the_ground():
    results = outcomes(with_hall, FIELD)
    for result in results:
        assert np.array_equal(result.is_surely(6), result.points[:, 2] > 2.5)
        assert not result.points[result.is_surely(2), 2].any()
    assert max(each.is_surely(6).mean() for each in results) > 0.15


def test_noise_is_far_from_all_else_and_changes_none_of_it():
    added = []
    for result in outcomes(with_noise, TOWN):
        assert np.array_equal(result.points[: len(TOWN)], TOWN.points)
        assert np.array_equal(result.is_surely(7), np.arange(len(result)) >= len(TOWN))
        added.append(result.points[len(TOWN) :])
    added = np.vstack(added)
    assert KDTree(TOWN.points).query(added)[0].min() > 0.8
    assert added[:, 2].min() < -30 < 30 < added[:, 2].max()


def test_wires_hang_in_the_open():
    for result in outcomes(with_wires, TOWN):
        wires = result.points[result.is_surely(14)]
        assert len(wires) > 5
        assert KDTree(TOWN.points).query(wires)[0].min() > 0.49
    assert min(each.points[each.is_surely(14), 2].min() for each in outcomes(with_wires, FIELD)) > 1


def test_a_second_strip_lies_a_little_higher():
    for result in outcomes(sensor.with_offset_strip, FIELD):
        raised = result.points[result.points[:, 2] > 0, 2]
        assert len(raised) > 100
        assert 0.08 < raised.min() == raised.max() < 0.46
        assert result.is_surely(2).all()


def test_repeats_add_no_place():
    for result in outcomes(sensor.with_repeats, FIELD[np.arange(500)]):
        assert len(result) > len(np.unique(result.points, axis=0)) == 500


@pytest.mark.parametrize(
    "change", [sensor.with_uneven_density, frame.with_edges, sensor.as_surface]
)
def test_thinning_keeps_labels_with_their_points(change):
    results, tree = outcomes(change, TOWN), KDTree(TOWN.points)
    for result in results:
        distances, rows = tree.query(result.points)
        assert not distances.any()
        assert np.array_equal(result.truth, TOWN.truth[rows])
    assert 0 < min(map(len, results)) < 0.9 * len(TOWN)


def test_optional_fields_are_hidden_as_often_as_asked():
    for chance, least, most in (0, 0, 0), (1, 6, 12):
        results = outcomes(
            lambda p, rng, c=chance: sensor.with_other_fields(p, RETURNS, c, rng), TOWN
        )
        assert least <= sum(not each.fields.any() for each in results) <= most


def test_what_suits_the_data_is_on_by_default():
    inputs, usual = ScanInputs(0.3, ()), Cropping()

    def switched_on(inputs, targets):
        return {name for name, chance in usual.chances(inputs, targets).items() if chance}

    assert switched_on(inputs, targets_of(CODES)) > {"terrain", "halls", "wires", "generated"}
    assert switched_on(inputs, targets_of([2, 5])) == {"terrain", "strips", "surface"}
    assert "generated" not in switched_on(ScanInputs(0.3, ("intensity",)), targets_of(CODES))
    assert not switched_on(inputs, targets_of(CODES, las_codes=False))
    with pytest.raises(ValueError, match=r"crops\.wires needs LAS's codes, with 2 and 14"):
        Cropping(wires=0.5).chances(inputs, targets_of([2, 6]))


def test_generated_things_take_the_nearest_class_that_a_model_has():
    targets = targets_of([1, 2, 3, 4])
    assert targets.allowed[targets.generated(5)].tolist() == [False, False, True, True]
    assert (targets.generated(6), targets.generated(14)) == (0, IGNORED)


def test_noise_is_low_or_high_for_a_model_that_has_both():
    targets = targets_of([2, 7, 18])
    for result in outcomes(
        with_noise, dataclasses.replace(FIELD, targets=targets, truth=0 * FIELD.truth)
    ):
        assert np.array_equal(
            result.truth, np.array([1, 0, 2])[1 + np.sign(result.points[:, 2]).astype(int)]
        )


def test_rays_meet_things_where_stepping_down_them_does():
    rng, heights = np.random.default_rng(0), np.arange(15, -5, -0.01)[:, None]
    starts, leans = rng.uniform(-9, 9, (300, 2)), rng.uniform(-0.4, 0.4, (300, 2))
    x, y = starts.T[:, None] + leans.T[:, None] * heights - np.array([1, 2])[:, None, None]

    def first(inside):
        return np.where(inside.any(0), heights[inside.argmax(0), 0], -np.inf)

    house = Solid(6, 1, 2, 0.5, 6, 4, -3, 10, pitch=0.7, hip=0.5, batter=0.1)
    u, v = abs(x * np.cos(0.5) + y * np.sin(0.5)), abs(y * np.cos(0.5) - x * np.sin(0.5))
    spread, roof = 0.1 * (10 - heights), np.minimum(10 - 0.7 * v, 7.2 + 0.5 * (6 - u))
    expected = first((u < 6 + spread) & (v < 4 + spread) & (heights < roof) & (heights > -3))
    assert np.isclose(solid_tops(house, starts, leans), expected, atol=0.02).mean() > 0.99

    enters, leaves = crown_spans(Crown(1, 2, 6, 5, 3), starts, leans)
    expected = first((x * x + y * y) / 25 + (heights - 6) ** 2 / 9 < 1)
    assert np.isclose(np.where(enters > leaves, enters, -np.inf), expected, atol=0.02).mean() > 0.99


def test_a_scanner_sees_walls_and_nothing_under_a_roof():
    walls = 0
    for rng in map(np.random.default_rng, SEEDS):
        house = Solid(6, 0, 0, 0, 8, 5, -9, 10)
        echoes = scan(
            Scene(Relief(30, rng), [house], np.array([[18, 0, 8, 4, 4.0]]), -np.inf, np.zeros(2)),
            [(28, 5)],
            rng,
        )
        x, y, z = abs(echoes.points.T)
        assert not ((x < 7.9) & (y < 4.9) & (z < 9.5)).any()
        assert set(echoes.codes[(x < 7.9) & (y < 4.9)]) == {6}
        assert z[echoes.codes == 2].max() < 0.4
        assert not echoes.after[echoes.codes == 2].any()
        assert (echoes.before == 0).sum() == pytest.approx(5 * np.pi * 28**2, rel=0.05)
        walls += ((echoes.codes == 6) & (z < 9)).sum()
    assert walls > 500


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_scene_has_what_it_is_named_for(kind):
    rngs = map(np.random.default_rng, SEEDS[:4])
    codes = np.concatenate([scan(random_scene(kind, 60, r), [(60, 0.5)], r).codes for r in rngs])
    assert (
        codes == {"wild": 2, "coast": 9, "park": 5, "quarry": 2, "bridge": 17}.get(kind, 6)
    ).mean() > 0.005
    assert kind != "wild" or 6 not in codes


def test_a_generated_piece_follows_its_seed():
    arguments = ScanInputs(0.3, (), RETURNS), targets_of(CODES), 2000, 40, (0.2, 30)
    first, again, other = (generated_piece(*arguments, np.random.default_rng(s)) for s in (1, 1, 2))
    assert np.array_equal(first.points, again.points)
    assert not np.array_equal(first.points[:100], other.points[:100])


def test_some_noise_gathers_where_the_points_are_densest():
    crowded = FIELD.moved(FIELD.points * (FIELD.radii[:, None] / FIELD.radii.max()) ** 4)
    near = np.median(crowded.radii)  # it holds half of the points, in under 1% of the area
    added = [each.radii[len(crowded) :] for each in outcomes(with_noise, crowded)]
    assert any(
        len(own) > 40 and 0.35 < (own < near).mean() < 0.65 < own.max() / (8 * near)
        for own in added
    )
