import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
from furniture import write_furniture
from torch.utils.data import DataLoader

from gridproj import metrics
from gridproj.datasets import Augmentation, ProjectedShapes, Projection, collate, load_shapes
from gridproj.features.poses import TURNS, poses
from gridproj.features.samples import sample_rows

POINTS = np.random.default_rng(0).random((2, 40, 3)).astype("f4").round(4)
CODES = np.stack([12 + np.arange(40) % 4, 47 + np.arange(40) % 3])  # a chair and a table
SYNSETS = ["03001627", "04379243"]


def shapenet_hdf5(root, codes=CODES):
    with h5py.File(root / "ply_data_val0.h5", "w") as file:
        file["data"], file["pid"], file["label"] = POINTS, codes.astype("u1"), [[4], [15]]
    (root / "val_hdf5_file_list.txt").write_text("ply_data_val0.h5\r\n\r\n")


def shapenet_lists(root):
    (root / "train_test_split").mkdir()
    entries = [f"shape_data/{synset}/same-id" for synset in SYNSETS]
    (root / "train_test_split/shuffled_val_file_list.json").write_text(json.dumps(entries))
    for synset, points, codes in zip(SYNSETS, POINTS, CODES, strict=True):
        (root / synset).mkdir()
        (root / synset / "unlisted.txt").write_text("not read")
        yield root / synset, points, codes


def shapenet_v0(root):
    for folder, points, codes in shapenet_lists(root):
        (folder / "points").mkdir()
        (folder / "points_label").mkdir()
        np.savetxt(folder / "points/same-id.pts", points, "%.5f")
        np.savetxt(folder / "points_label/same-id.seg", codes - codes.min() + 1, "%d")


def shapenet_normals(root):
    for folder, points, codes in shapenet_lists(root):
        np.savetxt(folder / "same-id.txt", np.column_stack([points, points, codes]), "%.6f")


@pytest.mark.parametrize("layout", [shapenet_hdf5, shapenet_v0, shapenet_normals])
def test_shapenet_layouts(tmp_path, layout):
    layout(tmp_path)
    loaded = load_shapes(tmp_path, "val")
    points, codes, categories, _ = zip(*loaded.shapes, strict=True)
    assert np.array_equal(points, POINTS)
    assert np.array_equal(codes, CODES)
    assert [list(loaded.labels.categories)[i] for i in categories] == ["chair", "table"]
    assert (len(loaded.labels.names), loaded.labels.names[13]) == (50, "chair seat")
    with pytest.raises(ValueError, match="no shapes in the test split"):
        load_shapes(tmp_path, "test")


def test_damaged_shapenet_files_are_named(tmp_path):
    shapenet_hdf5(tmp_path, CODES[::-1])
    with pytest.raises(ValueError, match=r"val0\.h5: .*not its category's"):
        load_shapes(tmp_path, "val")
    (tmp_path / "ply_data_val0.h5").write_text("cut")
    with pytest.raises(ValueError, match=r"val0\.h5: cannot read"):
        load_shapes(tmp_path, "val")


@pytest.mark.parametrize("suffix", ["", "_normal"])
def test_real_shapenet_layouts(real_data, suffix):
    root = real_data / f"layouts/shapenetcore_partanno_segmentation_benchmark_v0{suffix}"
    listed = json.loads((root / "train_test_split/shuffled_train_file_list.json").read_text())
    assert len(load_shapes(root, "train").shapes) == len(listed)


def test_partnet(tmp_path):
    task = tmp_path / "sem_seg_h5" / "Bed-1"
    task.mkdir(parents=True)
    for split, highest in ("train", 3), ("val", 2):
        with h5py.File(task / f"{split}-00.h5", "w") as file:
            file["data"], file["label_seg"] = POINTS, (CODES % (highest + 1)).astype("f4")
        (task / f"{split}_files.txt").write_text(f"./{split}-00.h5\n")
    assert load_shapes(task, "val").labels.names == {1: "part 1", 2: "part 2", 3: "part 3"}
    (tmp_path / "after_merging_label_ids").mkdir()
    (tmp_path / "after_merging_label_ids/Bed-level-1.txt").write_text(
        "3 a leaf\n7 b leaf\n22 c leaf\n"
    )
    loaded = load_shapes(task, "val")
    assert (loaded.labels.names, loaded.labels.ignored) == ({1: "a", 2: "b", 3: "c"}, [0])
    assert loaded.scoring == "partnet"
    with pytest.raises(ValueError, match=r"name one, as .*Bed-1"):
        load_shapes(task.parent)


def test_a_folder_without_splits_holds_some_out(tmp_path):
    write_furniture(tmp_path, 20, 50)
    (tmp_path / "README.txt").write_text("my shapes")
    (tmp_path / "chair/._0.ply").write_text("a Mac's")
    train, val = (load_shapes(tmp_path, split, ignore=[30]) for split in ("train", "val"))
    assert (len(train.shapes), len(val.shapes)) == (36, 4)
    assert len({shape.points.tobytes() for shape in train.shapes + val.shapes}) == 40
    assert train.labels.categories == {"chair": [10, 20], "table": [-5, 700]}
    with pytest.raises(ValueError, match=r"\.ply: no field 'part'; it has classification"):
        load_shapes(tmp_path, label_field="part")


@pytest.fixture(scope="module")
def furniture(tmp_path_factory):
    root = tmp_path_factory.mktemp("furniture")
    write_furniture(root / "Train", 3, 3000)
    write_furniture(root / "validation", 1, 300)
    return load_shapes(root, ignore=[30])


def test_images_for_a_cnn_of_ones_own(furniture):
    dataset = ProjectedShapes(furniture, augmentation=Augmentation(rotate=180, jitter=0.01))
    loader = DataLoader(dataset, 3, collate_fn=collate, num_workers=1)
    batch = next(iter(loader))
    assert (len(dataset), batch["image"].shape) == (6, (3, 3, 256, 256))
    rows, columns = batch["idx"][0].T
    assert torch.equal(batch["image"][0, :, rows, columns].T, batch["points"][0])
    assert torch.equal(batch["mask"][0, rows, columns], batch["labels"][0])
    assert (batch["mask"] >= 0).sum() == (batch["labels"] >= 0).sum() < 3 * 2048
    logits = torch.nn.Conv2d(3, 4, 3, padding=1)(batch["image"])
    assert torch.nn.functional.cross_entropy(logits, batch["mask"]).isfinite()
    assert not torch.equal(next(iter(loader))["idx"], batch["idx"])


def test_without_augmentation_an_item_is_always_the_same(furniture):
    dataset = ProjectedShapes(furniture)
    assert np.array_equal(dataset[1]["image"], dataset[1]["image"])


def test_the_control_keeps_each_patch_and_loses_the_neighbours(furniture):
    points = furniture.shapes[0].points[:2048]
    plain, dealt = (Projection(shuffle=each).embed(points).idx for each in (False, True))
    assert np.array_equal(plain // 16, dealt // 16)
    assert np.array_equal(np.unique(plain, axis=0), np.unique(dealt, axis=0))
    assert metrics.neighbour_recall(points, dealt) < 0.15


def test_sampling_leaves_out_strays_and_repeats_only_if_it_must():
    points = np.vstack([np.random.default_rng(0).random((99, 3)), [[1e6, 0, 0]]])
    rng = np.random.default_rng(0)
    assert set(sample_rows(points, 300, rng)) == set(range(99))
    assert len(set(sample_rows(points, 90, rng))) == 90


@pytest.mark.parametrize("up", range(3))
def test_poses_are_rotations_that_move_the_up_axis(up):
    matrices = poses("xyz"[up])
    np.testing.assert_allclose(np.linalg.det(matrices), 1, atol=1e-6)
    ups = np.roll(np.eye(3), -up, axis=0)
    np.testing.assert_allclose(matrices[:, up], np.vstack([ups, -ups]).repeat(TURNS, 0), atol=1e-6)


def test_metrics_worked_out_on_paper():
    # Part 1: 2 of 3. Part 2: 1 of 3. Part 3: predicted but absent, 0. Part 4: in neither, 1.
    first = metrics.overlaps([1, 1, 1, 2, 2], [1, 1, 2, 2, 3], [1, 2, 3, 4])
    assert metrics.shape_iou(first) == pytest.approx((2 / 3 + 1 / 3 + 0 + 1) / 4)
    second = metrics.overlaps([1, 3], [1, 3], [1, 2, 3, 4])
    np.testing.assert_allclose(metrics.pooled_iou([first, second]), [3 / 4, 1 / 3, 1 / 2, np.nan])


def test_loaders_need_no_torch():
    script = "import sys, gridproj.datasets; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
