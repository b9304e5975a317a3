import numpy as np
import pytest
from scipy.spatial import KDTree
from towns import town

import gridproj
from gridproj.datasets import ScanData, load_scans
from gridproj.datasets.crops import Cropping, Crops
from gridproj.datasets.scan_inputs import ScanInputs
from gridproj.labels import IGNORED


def test_s3dis_as_it_is_downloaded(tmp_path):
    for area in range(1, 7):
        room = tmp_path / f"Area_{area}/copyRoom_1"
        (room / "Annotations").mkdir(parents=True)
        (room / "copy_Room_1.txt").write_bytes(b"1 2 3\x161 4 5 6\n")
        (room / "Annotations/ceiling_1.txt").write_bytes(b"0 0 3 185\x00187 182\n1 0 3 1 2 3\n\n")
        (room / "Annotations/stairs_12.txt").write_bytes(b"2 0 1.\x165 7 8 9")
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


def test_vkitti(tmp_path):
    for fold in range(1, 7):
        (tmp_path / f"0{fold}").mkdir()
        np.save(
            tmp_path / f"0{fold}/0001_00{fold}00.npy",
            [[0, 0, 0, 9, 9, 9, 11.0], [1, 0, 0, 9, 9, 9, 13]],
        )
    val = load_scans(tmp_path, "val", ScanData(fold=2))
    assert [path.name for path in val.paths] == ["0001_00200.npy"]
    _, codes, counted = val.read(val.paths[0])
    assert (val.names[codes[0]], counted.tolist()) == ("car", [True, False])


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
    scans = load_scans(tmp_path, "train", ScanData(ignore=(-3,), train=("*",)))
    crops = Crops(scans, ScanInputs(), Cropping(points=3000, slope=0))
    assert (crops.inputs.fields, list(crops.labels.names)) == (("intensity",), [20, 600])
    points, _, classes = crops.draw(np.random.default_rng(0))
    heights = np.where(classes == IGNORED, -3, crops.labels.codes[classes.clip(min=0)])
    assert len(set(classes)) > 1
    assert np.ptp(points[:, 2] - heights) < 1e-3


def test_no_sensors_scale_matters():
    inputs, raw = ScanInputs(fields=("intensity", "red")), np.float32([[5, 0], [9, 51], [30, 255]])
    np.testing.assert_allclose(
        inputs.encode(raw), inputs.encode(raw * [400, 257] + [70, 0]), atol=1e-5
    )
