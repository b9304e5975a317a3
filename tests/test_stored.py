"""What an earlier release stored opens whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from towns import town

import gridproj
from gridproj import shapes
from gridproj.training import train

V1 = Path(__file__).with_name("stored") / "v1"
SETTINGS = {
    "scans": "inputs.voxel=0.25 crops.points=2500 partition.width=16 network.width=8 "
    "training.epochs=6 training.validations=4 training.threads=1 training.rate=5e-3",
    "parts": "data.up=y projection.points=256 projection.clusters=[8] projection.grid=[4,8] "
    "network.width=8 network.depth=1 training.epochs=12 training.batch=8 training.validations=4 "
    "training.threads=1 sampling.early_points=256",
}


def test_a_model_of_scans_gives_the_same_labels(tmp_path):
    model, expected = gridproj.load_model(V1 / "scans", "cpu"), np.load(V1 / "labels.npz")
    model.save(tmp_path / "model.safetensors")
    for each in model, gridproj.load_model(tmp_path, "cpu"):
        found = each.segment(town(6000, 9))
        assert (found.codes == expected["scans"]).mean() > 0.999
        assert np.median(abs(found.confidence - expected["confidence"])) < 1e-3


def test_a_model_of_parts_gives_the_same_labels():
    codes = gridproj.load_model(V1 / "parts", "cpu").predict(shapes.chair(256, 9)[0])
    assert (codes == np.load(V1 / "labels.npz")["parts"]).mean() > 0.95  # layouts vary by processor


@pytest.mark.parametrize(("recipe", "data"), [("scans", "survey"), ("parts", "workshop")])
def test_a_run_goes_on(request, tmp_path, recipe, data):
    shutil.copy(V1 / recipe / "checkpoint.ckpt", tmp_path)
    arguments = recipe, request.getfixturevalue(data) / "data", tmp_path
    settings, shares = SETTINGS[recipe].split(), []
    before = torch.load(tmp_path / "checkpoint.ckpt", weights_only=True)
    with pytest.raises(ValueError, match=r"trained with network\.width = 8"):
        train(*arguments, settings=[*settings, "network.width=16"])

    model = train(*arguments, settings=settings, report=lambda done, _: shares.append(done))
    original = gridproj.load_model(V1 / recipe, "cpu")
    assert 0.75 < shares[0] < 0.8
    assert model.facts["val"]["score"] == pytest.approx(original.facts["val"]["score"], abs=5)
    after = torch.load(tmp_path / "checkpoint.ckpt", weights_only=True)
    states = [each["optimizer_states"][0]["state"] for each in (before, after)]
    for number, state in states[0].items():  # each weight has kept its own optimizer state
        for name, value in state.items():
            assert states[1][number][name].shape == value.shape
    assert train(*arguments, settings=settings, report=pytest.fail).facts["samples"] > 0


def test_a_model_can_be_fine_tuned(survey, tmp_path):
    settings = [
        "training.epochs=0.5",
        "crops.points=2500",
        "partition.share=0",
        "training.rate=1e-4",
    ]
    model = train("scans", survey / "data", tmp_path, settings=settings, start_from=V1 / "scans")
    assert model.facts["val"]["miou"] > 80


def test_a_cloud_and_a_projection():
    cloud, expected = gridproj.read(V1 / "cloud.npz"), town(100)
    np.testing.assert_allclose(cloud.points, expected.points, atol=1e-5)
    assert np.array_equal(cloud.fields["classification"], expected.fields["classification"])
    saved = np.load(V1 / "projection.npz")
    points = gridproj.unproject(saved["img"], saved["idx"])
    np.testing.assert_allclose(points, shapes.chair(100)[0], atol=1e-6)
