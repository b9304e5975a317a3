"""Squaring a scan, and the generated rooms and mixed scenes that a model of rooms trains on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import gridproj
from gridproj import plot
from gridproj.axes import turn, with_z_up
from gridproj.features.fields import encoded_fields
from gridproj.features.scan_inputs import ScanInputs
from gridproj.features.walls import squaring
from gridproj.inference import scans
from gridproj.inference.delivery import label_files
from gridproj.inference.label_tile import label_tile
from gridproj.io.columns import COLOUR
from gridproj.labels import IGNORED, Labels
from gridproj.training import train
from gridproj.training.augment import mixing, sensor
from gridproj.training.augment.piece import Piece
from gridproj.training.crops import Cropping
from gridproj.training.scenes.rooms import room_piece
from gridproj.training.targets import Targets

NAMES = ["floor", "wall", "ceiling", "table"]
FLOOR, WALL, CEILING, TABLE = range(4)
TARGETS = Targets(Labels(dict(enumerate(NAMES)), {}, []), {}, [], False)
RNGS = range(12)


def corner(n=6000):
    """A floor, two walls and a table top, as a camera at the origin sees them."""
    rng = np.random.default_rng(0)
    truth = rng.choice([FLOOR, WALL, TABLE], n, p=[0.45, 0.45, 0.1]).astype(np.int16)
    points = rng.uniform([-2, -2, -1.4], [2, 2, 1], (n, 3))
    points[truth == FLOOR, 2] = -1.4
    points[truth == WALL, rng.integers(2, size=(truth == WALL).sum())] = 2
    points[truth == TABLE] = points[truth == TABLE] * [0.3, 0.2, 0] - [0, 0, 0.65]
    colours = rng.uniform(0.2, 0.8, (4, 3)).astype(np.float32)[truth]
    return Piece(points, colours, truth, COLOUR, TARGETS, 0.04, 300)


VIEW = corner()


@given(st.floats(-180, 180))
def test_squaring_brings_the_walls_back_to_the_axes(degrees):
    turned = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    matrix = squaring(VIEW.points @ turned + [5e5, 4e6, 0], 0.04, 1)
    assert matrix[0, 0] > 0.7
    assert abs(turned @ matrix).max(axis=1) == pytest.approx(1, abs=2e-4)  # about a degree


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.arange(90).reshape(-1, 3) * [0.0, 0, 1]])
def test_a_scan_with_no_walls_is_not_turned(points):
    assert np.array_equal(squaring(points, 0.04, 1), np.eye(3))


def test_generated_rooms_have_a_floor_below_upright_walls_and_a_ceiling_above():
    rooms = [room_piece(VIEW, 8000, np.random.default_rng(seed)) for seed in RNGS]
    for room in rooms:
        heights = room.points[:, 2]
        assert abs(np.percentile(heights[room.truth == FLOOR], 25)) < 0.03
        assert (heights[room.truth == CEILING] > 0.75).all()
        assert room.fields.shape == (len(room), 3)
        if len(walls := room.points[room.truth == WALL]) > 500:
            around = walls[KDTree(walls).query(walls[:200], 12)[1]]
            normals = np.linalg.svd(around - around.mean(axis=1, keepdims=True))[2][:, 2]
            assert np.median(abs(normals[:, 2])) < 0.2
    assert set(np.concatenate([room.truth for room in rooms])) == {IGNORED, *range(4)}


def test_rooms_need_their_classes_and_squaring():
    unnamed = Targets(Labels({1: "floor", 2: "2"}, {}, []), {}, [], False)
    for is_square, targets in (True, unnamed), (False, TARGETS):
        with pytest.raises(ValueError, match="classes named floor, wall, ceiling"):
            Cropping(rooms=0.1).chances(ScanInputs(0.04, (), context=(), square=is_square), targets)


def test_two_mixed_scans_stand_on_one_floor_and_do_not_overlap():
    other = Piece(
        VIEW.points + 7 * np.eye(3)[2], 0 * VIEW.fields, VIEW.truth, COLOUR, TARGETS, 1, 1
    )
    for seed in RNGS:
        mixed = mixing.half_and_half(VIEW, other, np.random.default_rng(seed))
        distances, rows = KDTree(VIEW.points).query(mixed.points)
        assert distances.max() < 1e-9
        assert sorted(rows) == list(range(len(VIEW)))
        assert np.array_equal(mixed.truth, VIEW.truth[rows])
        assert 0.05 < mixed.fields.any(axis=1).mean() < 0.95


def test_a_pasted_thing_keeps_its_height_over_the_floor():
    table, bare = mixing.cut_out(VIEW, TABLE), VIEW[VIEW.truth != TABLE]
    pasted = mixing.with_things(bare, [table, table], np.random.default_rng(0))
    assert pasted.points[pasted.truth == TABLE, 2] == pytest.approx(-0.65)
    assert len(pasted) == len(bare) + 2 * len(table)


def test_other_light_changes_only_colour_and_keeps_it_in_range():
    for seed in RNGS:
        lit = sensor.in_other_light(VIEW, np.random.default_rng(seed))
        assert np.array_equal(lit.points, VIEW.points)
        assert 0 <= lit.fields.min() < lit.fields.max() <= 1
        assert 0 < abs(lit.fields - VIEW.fields).mean() < 0.2


def test_fewer_beams_leaves_out_whole_rings():
    elevations, bearings = np.meshgrid(np.radians(np.arange(64) * 0.42 - 25), np.arange(100))
    rays = np.stack([np.cos(bearings), np.sin(bearings), np.tan(elevations)], axis=2)
    scanner = np.array([3, -4, 1.7])
    points = rays.reshape(-1, 3) * np.random.default_rng(0).uniform(3, 50, (6400, 1)) + scanner
    beams = np.tile(np.arange(64, dtype=np.int16), 100)
    sweep = Piece(points, np.zeros((6400, 0), np.float32), beams, (), TARGETS, 0.1, 10)
    for seed in RNGS:
        counts = np.bincount(
            sensor.with_fewer_beams(sweep, scanner, np.random.default_rng(seed)).truth
        )
        assert set(counts) == {0, 100}
        assert 12 <= (counts > 0).sum() <= 38


def test_a_view_far_from_the_origin_gets_no_room_and_does_not_fail():
    far = VIEW.moved(np.add(VIEW.points, [40, 0, 0]))
    assert all(len(room_piece(far, 8000, np.random.default_rng(seed))) for seed in RNGS)


def as_cloud(piece):
    fields = dict(zip(COLOUR, piece.fields.T, strict=True)) | {"classification": piece.truth + 1}
    return gridproj.PointCloud(piece.points, fields)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The recipe of indoor, with all of its augmentations at once, after a few steps."""
    folder, views = tmp_path_factory.mktemp("views"), [corner(3000), corner(4000)]
    views[0].truth[:20] = CEILING  # a rare class, to be pasted
    for number, view in enumerate(views):
        gridproj.write(folder / f"{number}.npz", as_cloud(view))
    classes = ", ".join(f'{code}="{name}"' for code, name in enumerate(NAMES, 1))
    settings = [f"crops.{name}=0.8" for name in ("mix", "paste", "beams", "light", "rooms")]
    settings += [f"data.classes={{{classes}}}", "data.train=['*.npz']", "crops.points=1500"]
    settings += ["training.epochs=5", "training.batch=2", "training.threads=1"]
    return train("indoor", folder, tmp_path_factory.mktemp("run"), settings=settings)


def test_a_model_of_rooms_sees_its_tiles_squared_with_their_withheld_points(model, monkeypatch):
    cloud, tiles = as_cloud(VIEW.moved(VIEW.points @ turn("z", 27))), []
    cloud.fields["withheld"] = np.arange(len(cloud)) % 10 == 0

    def spy(tile, how):
        tiles.append(tile)
        return label_tile(tile, how)

    monkeypatch.setattr(scans, "label_tile", spy)
    assert set(model.predict(cloud, up="z")) <= {1, 2, 3, 4}
    for points in tiles[0].points, tiles[0].left_out["xyz"]:
        assert np.ptp(points[:, :2], axis=0) == pytest.approx(4, abs=0.1)  # 5.4 if not squared


def depth_view():
    """A floor and a wall as a camera sees them, with y down and z ahead."""
    rays = np.stack([*np.mgrid[-0.5:0.5:80j, -0.4:0.4:60j], np.ones((80, 60))]).reshape(3, -1).T
    return rays * np.minimum(4, 1.2 / rays[:, 1:2].clip(min=1e-9))


@pytest.mark.parametrize(("signs", "up"), [([1, 1, 1], "-y"), ([1, -1, -1], "y")])
def test_a_view_in_the_cameras_frame_is_refused_until_up_is_given(model, signs, up):
    view = depth_view() * signs
    with pytest.raises(ValueError, match=f"depth camera.* --up {up} "):
        model.predict(view)
    assert np.array_equal(model.predict(view, up=up), model.predict(with_z_up(view, up)))


@pytest.mark.parametrize("heading", [35, 90, 180, 250])
def test_a_view_is_refused_with_y_up_and_taken_with_z_up_at_any_heading(model, heading):
    upright = with_z_up(depth_view(), "-y") @ turn("z", heading)
    assert len(model.predict(upright)) == len(model.predict(np.add(upright, 100))) == len(upright)
    for call in model.predict, model.superpoints:
        with pytest.raises(ValueError, match="depth camera"):
            call(upright[:, [1, 2, 0]])


def test_a_storey_is_refused_with_y_up_but_a_stairwell_is_not(model):
    box = np.random.default_rng(0).random((30_000, 3))
    box[:, 0] = box[:, 0].round()
    assert len(model.predict(box * [4, 3, 10])) == len(box)
    with pytest.raises(ValueError, match="storey with y up"):
        model.predict(box * [9, 2.7, 12])


def test_a_validation_scan_that_would_be_refused_ends_no_run(tmp_path):
    for split, points in ("train", VIEW.points), ("val", depth_view()):
        (tmp_path / split).mkdir()
        cloud = gridproj.PointCloud(points, {"classification": 5 + 7 * (points[:, 1] > 1)})
        gridproj.write(tmp_path / split / "a.npz", cloud)
    settings = ["training.epochs=1", "training.batch=1", "crops.points=2000"]
    assert train("indoor", tmp_path, tmp_path / "run", settings=settings).facts["val"]["scans"] == 1


@pytest.mark.parametrize(("east", "neighbours"), [(0, 0), (50, 1)])
def test_files_that_touch_are_one_scan_unless_beside_the_origin(model, tmp_path, east, neighbours):
    for number in range(2):
        gridproj.write(tmp_path / f"{number}.ply", np.add(VIEW.points, [east + 4 * number, 0, 0]))
    results = label_files(model, [tmp_path], tmp_path / "out", up="z")
    assert [result["neighbours"] for result in results] == [neighbours] * 2


BYTES = np.random.default_rng(0).integers(0, 256, (50, 3))


@pytest.mark.parametrize(
    "fields",
    [
        dict(zip("RGB", BYTES.T, strict=True)),
        {"colors": BYTES * 257},
        {"rgb": BYTES / 250},  # a little too bright
        {f"column_{4 + i}": BYTES[:, i].astype(float) for i in range(3)},
    ],
)
def test_colour_is_found_in_its_usual_forms(fields):
    inputs = ScanInputs(0.04, (), optional=COLOUR)
    found = encoded_fields(gridproj.PointCloud(np.zeros((50, 3)), fields), inputs)
    assert found == pytest.approx(BYTES / 255, abs=0.025)


def test_unnamed_normals_are_not_colour():
    fields = {f"column_{4 + i}": BYTES[:, i] / 255 for i in range(3)}
    cloud = gridproj.PointCloud(np.zeros((50, 3)), fields)
    assert not encoded_fields(cloud, ScanInputs(0.04, (), optional=COLOUR)).any()


def test_a_picture_of_a_room_has_no_ceiling_and_only_the_far_walls():
    points = np.array([[0, 0, 0], [0, 0, 3], [2, 2, 1], [-2, -2, 1], [1, 1, 1]])
    codes = np.array([FLOOR, CEILING, WALL, WALL, TABLE])
    assert np.flatnonzero(plot.cutaway(points, codes, dict(enumerate(NAMES)))).tolist() == [0, 3, 4]
