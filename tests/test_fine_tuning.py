"""Fine-tuning keeps what a model knew, and training refuses at once what would fail later."""

import landscapes
import numpy as np
import pytest
from towns import town

import gridproj
from gridproj.training import train

QUICK = ["crops.points=1500", "training.threads=1", "training.validations=0"]


def write(path, cloud):
    path.parent.mkdir(exist_ok=True)
    gridproj.write(path, cloud, overwrite=True)


def field_with_bales(seed):
    points, codes = landscapes.field(40, 10, seed)
    is_bale = (abs(points[:, :2] % 8 - 4) < 1.5).all(axis=1)
    points[is_bale, 2] += 2.5 + 0.4 * np.sin(5 * points[is_bale, 0])
    return gridproj.PointCloud(points, {"classification": np.where(is_bale, 40, codes)})


def test_tiles_with_only_the_ground_classified_erase_no_other_class(tmp_path):
    points, classes = landscapes.town(30_000)
    codes = np.where(classes == 2, 2, 1)
    write(tmp_path / "train/a.npz", gridproj.PointCloud(points, {"classification": codes}))
    codes[:9] = 0  # never classified, which training does not have
    write(tmp_path / "val/b.npz", gridproj.PointCloud(points, {"classification": codes}))
    settings = [*QUICK, "training.epochs=2"]
    model = train("scans", tmp_path, tmp_path / "run", settings=settings, start_from="aerial-lidar")
    found = model.predict(points)
    assert min((found[classes == code] == code).mean() for code in (2, 5, 6)) > 0.7


def test_a_new_class_is_learned_and_the_absent_ones_are_kept(tmp_path):
    write(tmp_path / "data/a.npz", field_with_bales(0))
    base, lines = gridproj.load_model("aerial-lidar"), []
    settings = [*QUICK, "training.epochs=20"]
    arguments = "scans", tmp_path / "data", tmp_path / "run"
    model = train(*arguments, settings=settings, start_from="aerial-lidar", on_start=lines.extend)
    assert model.labels.names == base.labels.names | {40: "40"}
    assert "  6 building: 0 points" in lines
    assert model.facts["parent"]["name"] == "aerial-lidar"
    assert "MIT" in model.facts["parent"]["terms"]
    bales, (points, classes) = field_with_bales(1), landscapes.town(30_000)
    is_bale = bales.fields["classification"] == 40
    assert (model.predict(bales)[is_bale] == 40).mean() > 0.3  # untrained, it finds none
    codes = model.predict(points)
    assert min((codes[classes == code] == code).mean() for code in (2, 5, 6)) > 0.6

    with pytest.raises(ValueError, match="started from aerial-lidar"):
        train(*arguments, settings=settings)
    settings[-1] = "training.epochs=0.2"
    anew = train(
        *arguments, settings=settings, start_from="aerial-lidar", new_classes=True, overwrite=True
    )
    assert list(anew.labels.names) == [2, 40]


def test_a_model_with_mugnet_keeps_a_class_with_no_generated_scenes(survey, surveyed, tmp_path):
    cloud = town(seed=4)
    write(tmp_path / "data/a.npz", cloud[cloud.fields["classification"] != 600])
    settings = ["training.epochs=3", "training.rate=1e-3", "partition.share=0"]
    model = train(
        survey / "recipe.toml",
        tmp_path / "data",
        tmp_path / "run",
        settings=settings,
        start_from=surveyed,
    )
    assert (model.predict(cloud)[cloud.fields["classification"] == 600] == 600).mean() > 0.6


@pytest.mark.parametrize(
    ("name", "change", "settings", "message"),
    [
        ("val/b.npz", lambda codes: 0 * codes, [], "it is in val, but has no labels"),
        (
            "val/b.npz",
            lambda codes: codes + 4 * (codes == 6),
            [],
            "code 10, which no training scan",
        ),
        (
            "val/b.npz",
            lambda codes: codes + 4 * (codes == 6),
            ["data.classes={2='ground', 6='building', 10='rail'}"],
            "code 10, which no training scan",
        ),
        ("val/b.npz", None, [], "no field 'classification'"),
        ("val/b.npz", lambda codes: codes, ["data.train=['*/*']", "data.val=['val/*']"], "too"),
        ("test/b.npz", lambda codes: codes, ["data.train=['*/*']"], "it is a test file"),
    ],
)
def test_bad_data_is_refused_before_any_training(tmp_path, name, change, settings, message):
    write(tmp_path / "train/a.npz", cloud := town(12_000, codes={}))
    fields = {"classification": change(cloud.fields["classification"])} if change else {}
    write(tmp_path / name, gridproj.PointCloud(cloud.points, fields))
    with pytest.raises(ValueError, match=rf"b\.npz: .*{message}"):
        train("scans", tmp_path, tmp_path / "run", settings=settings, report=pytest.fail)


def test_empty_scans_stop_nothing_and_changed_labels_are_noticed(tmp_path):
    cloud = town(6000, codes={})
    for split in "train", "val":
        write(tmp_path / split / "a.npz", cloud)
        write(tmp_path / split / "empty.laz", np.zeros((0, 3)))
    arguments, settings = ("scans", tmp_path, tmp_path / "run"), [*QUICK[:2], "training.epochs=1"]
    assert train(*arguments, settings=settings).facts["val"]["points"] == 6000
    cloud.fields["classification"] = cloud.fields["classification"][::-1]
    write(tmp_path / "train/a.npz", cloud)
    with pytest.raises(ValueError, match="trained on other data"):
        train(*arguments, settings=settings)


def test_a_model_of_parts_keeps_the_rows_of_its_codes_and_categories(tmp_path):
    """Of 16 categories one is left, with a new part. So slow a rate changes nothing."""
    for seed in range(4):
        points, parts = gridproj.shapes.chair(512, seed)
        codes = np.concatenate([[99], parts[1:] + 12])
        write(
            tmp_path / f"Chair/{seed}.npz", gridproj.PointCloud(points, {"classification": codes})
        )
    settings = ["training.epochs=1", "training.batch=2", "training.rate=1e-9", *QUICK[1:]]
    model = train(
        "parts", tmp_path, tmp_path / "run", settings=settings, start_from="shapenet-parts"
    )
    old, new = gridproj.load_model("shapenet-parts").runtime.weights(), model.runtime.weights()
    for name, rows in ("unet.head.weight", [12, 13, 14]), ("unet.category.weight", [4]):
        np.testing.assert_allclose(new[name][: len(rows)], old[name][rows], atol=1e-3)


def test_ctrl_c_is_a_keyboard_interrupt(workshop, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(workshop / "recipe.toml", workshop / "data", tmp_path, report=interrupt)
