import json

import numpy as np
import pytest
from command import assert_one_line_error, run
from furniture import labelled
from sklearn import metrics
from towns import town

import gridproj


def scores(folder, *arguments):
    result = run(folder, "evaluate", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_two_fields_are_scored_as_scikit_learn_does(tmp_path):
    truth, guess = np.random.default_rng(0).choice([0, 1, 2, 8], (2, 500))
    fields = {"classification": truth, "mine": guess}
    gridproj.write(tmp_path / "a.laz", gridproj.PointCloud(np.zeros((500, 3)), fields))
    found = scores(tmp_path, "--field", "mine", "--data", "a.laz")
    assert (found["points"], found["left_out"]) == (500, {})
    for key, score in ("by_class", "jaccard"), ("precision", "precision"), ("recall", "recall"):
        expected = getattr(metrics, f"{score}_score")(truth, guess, average=None)
        assert list(found[key].values()) == pytest.approx(100 * expected)
    matrix = [list(row.values()) for row in found["confusion"].values()]
    assert matrix == metrics.confusion_matrix(truth, guess).tolist()

    arguments = "--field", "mine", "--data", "a.laz", "--map", "8=2,2=1", "--ignore", "0"
    mapped = np.select([truth == 8, truth == 2], [2, 1], truth)
    assert scores(tmp_path, *arguments)["accuracy"] == pytest.approx(
        100 * (mapped == guess)[truth > 0].mean()
    )
    assert (
        f"points left out: {(truth == 0).sum()} (code 0)"
        in run(tmp_path, "evaluate", *arguments).stdout
    )
    assert_one_line_error(run(tmp_path, "evaluate", "--data", "a.laz"), "--model", "--field")


def test_every_file_of_a_plain_folder_is_scored(tmp_path):
    for seed in range(3):
        cloud = town(3000, seed, codes={})
        cloud.fields["classification"][:10] = 1
        gridproj.write(tmp_path / f"{seed}.npz", cloud)
    arguments = "--model", "aerial-lidar", "--data", "."
    found = scores(tmp_path, *arguments)
    assert (found["scans"], found["points"], found["left_out"]) == (3, 8970, {"code 1": 30})
    assert scores(tmp_path, *arguments, "--ignore", "")["points"] == 9000
    assert scores(tmp_path, *arguments, "--split", "train")["scans"] == 2


def test_objects_are_scored_by_part_with_any_axis_up(trained, tmp_path):
    points, codes = labelled("chair")
    (tmp_path / "chair").mkdir()
    cloud = gridproj.PointCloud(np.roll(points, 1, axis=1), {"classification": codes})
    gridproj.write(tmp_path / "chair/a.ply", cloud)
    found = scores(tmp_path, "--model", trained, "--data", ".", "--up", "z")
    guess = gridproj.load_model(trained).predict(cloud, "chair", up="z")
    assert found["instance_miou"] > 75
    assert list(found["by_part"].values()) == pytest.approx(
        100 * metrics.jaccard_score(codes, guess, average=None)
    )
