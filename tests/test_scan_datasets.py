import os

import numpy as np
import pytest
from scipy.spatial import KDTree
from towns import town

import gridproj
from gridproj import shapes
from gridproj.datasets import ScanData, load_scans
from gridproj.datasets.scoring import score_models
from gridproj.labels import IGNORED
from gridproj.training import survey
from gridproj.training.recipe import load_recipe
from gridproj.training.scans import ScanTask


def test_s3dis_as_it_is_downloaded(tmp_path):
    for area in range(1, 7):
        room = tmp_path / f"Area_{area}/copyRoom_1"
        (room / "Annotations").mkdir(parents=True)
        (room / "copy_Room_1.txt").write_bytes(b"1 2 3\x161 4 5 6\n")
        (room / "Annotations/ceiling_1.txt").write_bytes(b"0 0 3 185\x00187 182\n1 0 3 1 2 3\n\n")
        (room / "Annotations/stairs_12.txt").write_bytes(b"2 0 1.\x165 7 8 9")
        (room / "Annotations/stairs_12 (1).txt").write_bytes(b"2 0 1.5 7 8 9")
        (room / "Annotations/Icon\r").write_bytes(b"")
    assert [p.parent.name for p in load_scans(tmp_path, "val").paths] == ["Area_5"]
    for fold in range(1, 7):
        train, test = (load_scans(tmp_path, s, ScanData(fold=fold)) for s in ("train", "test"))
        assert len({*train.paths, *test.paths}) == len(train.paths) + 1 == 6
    cloud, codes, _ = test.read(test.paths[0])
    assert cloud.points.tolist() == [[0, 0, 3], [1, 0, 3], [2, 0, 1.5]]
    assert cloud.fields["green"].tolist() == [187, 2, 8]
    assert [test.names[code] for code in codes] == ["ceiling", "ceiling", "clutter"]
    (room / "Annotations/wall_1.txt").write_text("1 2 3\n")
    with pytest.raises(ValueError, match="wall_1"):
        test.read(test.paths[0])


@pytest.mark.parametrize("layout", ["0{0}/0001_00{0}00.npy", "Area_{0}/000{0}0.npy"])
def test_vkitti(tmp_path, layout):
    for fold in range(1, 7):
        (path := tmp_path / layout.format(fold)).parent.mkdir()
        np.save(path, [[0, 0, 0, 9, 9, 9, 11.0], [1, 0, 0, 9, 9, 9, 13]])
    val = load_scans(tmp_path, "val", ScanData(fold=2))
    assert val.paths == [tmp_path / layout.format(2)]
    _, codes, counted = val.read(val.paths[0])
    assert (val.names[codes[0]], counted.tolist()) == ("car", [True, False])


@pytest.mark.parametrize("classes", [19, 17])
def test_semantickittis_mean_is_over_the_classes_that_are_there(tmp_path, classes):
    codes = [10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81][:classes]
    for name in "velodyne", "labels":
        (tmp_path / "08" / name).mkdir(parents=True)
    points = shapes.town(20_000)[0]
    np.column_stack([points, 0 * points[:, 0]]).astype("f4").tofile(tmp_path / "08/velodyne/0.bin")
    np.resize(codes, len(points)).astype("u4").tofile(tmp_path / "08/labels/0.label")
    scores = score_models([gridproj.load_model("street-lidar", "cpu")], tmp_path, "val", {})
    assert scores["miou"] == pytest.approx(sum(scores["by_class"].values()) / classes)
    assert scores["absent"] == ["pole", "traffic-sign"][: 19 - classes]


def test_a_recipes_units_are_for_files_with_no_crs(tmp_path):
    cloud = gridproj.PointCloud([[10.0, 0, 0]], {"classification": np.array([2])})
    gridproj.write(tmp_path / "a.ply", cloud)
    cloud.crs = 26915
    gridproj.write(tmp_path / "b.ply", cloud)
    scans = load_scans(tmp_path, None, ScanData(units="ft"))
    assert [scans.read_in_metres(path)[0].points[0, 0] for path in scans.paths] == [3.048, 10]


def test_semantickitti(tmp_path):
    for drive in "00", "08", "11":
        for name in "velodyne", "labels":
            (tmp_path / "dataset/sequences" / drive / name).mkdir(parents=True)
        np.float32([[1, 2, 3, 0.5]] * 3).tofile(
            tmp_path / f"dataset/sequences/{drive}/velodyne/000000.bin"
        )
        np.uint32([252 + (7 << 16), 60, 1]).tofile(
            tmp_path / f"dataset/sequences/{drive}/labels/000000.label"
        )
    train = load_scans(tmp_path)
    assert [path.parts[-3] for path in train.paths] == ["00"]
    _, codes, counted = train.read(train.paths[0])
    assert [train.names[code] for code in codes[counted]] == ["car", "road"]


def test_real_semantickitti_agrees_with_its_laz_copy(real_data):
    val = load_scans(real_data / "layouts/semantickitti", "val")
    copy = gridproj.read(real_data / "street/val/seq08_000000.laz")
    cloud, codes, _ = val.read(val.paths[0])
    assert np.array_equal(
        codes, copy.fields["classification"][KDTree(copy.points).query(cloud.points)[1]]
    )


def test_classes_other_and_ignored_codes(tmp_path):
    for name in "plain", "vague":
        gridproj.write(
            tmp_path / f"{name}.npz",
            gridproj.PointCloud(np.eye(4, 3), {"kind": np.array([0, 1, 2, 64])}),
        )
    data = ScanData("kind", {1: "rest", 2: "ground"}, 1, (0,), {"vag*": (1,)}, train=("*.npz",))
    scans = load_scans(tmp_path, "train", data)
    found = [codes[counted].tolist() for _, codes, counted in map(scans.read, scans.paths)]
    assert found == [[1, 2, 1], [2, 1]]
    with pytest.raises(ValueError, match="no labelled scans in the val"):
        load_scans(tmp_path, "val", data)
    with pytest.raises(ValueError, match=r"plain.npz: no field .* label_field"):
        load_scans(tmp_path / "plain.npz").read(tmp_path / "plain.npz")


def test_crops_keep_labels_with_their_points_and_use_the_fields_that_all_have(tmp_path):
    for seed in range(2):
        cloud = town(8000, seed)
        cloud.points[:, 2] = cloud.fields["classification"]
        cloud.fields |= {name: np.full(8000, seed) for name in ("red", "green", "blue")}
        gridproj.write(tmp_path / f"{seed}.npz", cloud)
    settings = ["data.ignore=[-3]", "data.train=['*']", "crops.slope=0", "crops.noise=0"]
    task = ScanTask(load_recipe("scans", [*settings, "crops.points=3000"]), tmp_path)
    assert (task.model.settings.inputs.fields, task.model.classes) == (("intensity",), [20, 600])
    for piece in task.crops.draw(np.random.default_rng(0)):
        heights = np.where(piece.truth == IGNORED, -3, np.array([20, 600])[piece.truth.clip(min=0)])
        assert len(set(piece.truth)) > 1
        assert np.ptp(piece.points[:, 2] - heights) < 1e-3


def test_sites_can_be_drawn_evenly(tmp_path):
    for name, n in {"big/a": 3000, "big/b": 9000, "small/c": 1000}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        gridproj.write(tmp_path / f"{name}.npz", town(n))
    recipe = load_recipe("scans", ["data.train=['*/*']", "crops.by_site=true", "crops.by_size=0"])
    np.testing.assert_allclose(ScanTask(recipe, tmp_path).crops.shares, [1 / 8, 3 / 8, 1 / 2])


def test_a_thinned_piece_is_as_dense_as_it_says_and_reaches_as_far_as_asked(tmp_path):
    gridproj.write(tmp_path / "a.npz", town(200_000))
    stock = ScanTask(load_recipe("scans"), tmp_path / "a.npz").crops._stock(tmp_path / "a.npz")
    middle = abs(stock.points[:, :2]).sum(axis=1).argmin()
    piece = stock.cut(middle, 0.25, 2000, 40, np.random.default_rng(0))
    assert piece.density == pytest.approx(5, rel=0.15)
    assert (piece.radii < 10).sum() == pytest.approx(5 * np.pi * 100, rel=0.1)
    assert piece.radii.max() == pytest.approx(40, abs=2)


def test_a_copy_of_the_data_has_the_same_checksum_and_other_labels_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_SURVEYED", 1)  # so that only the first file is read
    for seed in range(3):
        gridproj.write(tmp_path / f"{seed}.npz", town(500, seed))

    def checksum():
        data = ScanData(classes={20: "ground"}, train=("*.npz",))
        return survey.Survey.of(load_scans(tmp_path, "train", data)).checksum

    first = checksum()
    os.utime(tmp_path / "1.npz", (0, 0))
    assert checksum() == first
    gridproj.write(tmp_path / "1.npz", town(500, 1, {2: 20, 5: 600, 6: -3}), overwrite=True)
    assert checksum() != first
