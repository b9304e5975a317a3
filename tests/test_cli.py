import json

import numpy as np
import pytest
from clouds import chair
from command import assert_one_line_error, run
from matplotlib.image import imread

import gridproj


@pytest.fixture
def folder(tmp_path):
    points = chair(300)
    points[[0, 17]] = np.nan
    gridproj.write(
        tmp_path / "scan.pcd", gridproj.PointCloud(points, {"intensity": np.arange(300)})
    )
    return tmp_path


@pytest.mark.parametrize(
    "command", ["", "demo", "info", "project", "segment", "models", "train", "evaluate"]
)
def test_help_has_examples(tmp_path, command):
    assert "Examples:\n    gridproj " in run(tmp_path, *command.split(), "--help").stdout


def test_demo_replaces_nothing(tmp_path):
    (tmp_path / "gridproj-demo.png").write_text("precious")
    assert run(tmp_path, "demo").returncode == 0
    assert (tmp_path / "gridproj-demo.png").read_text() == "precious"
    assert imread(tmp_path / "gridproj-demo-2.png").std() > 0.05


def test_info(folder):
    facts = json.loads(run(folder, "info", "scan.pcd", "--json").stdout)
    points = gridproj.read(folder / "scan.pcd").points
    assert (facts["points"], facts["finite_points"], facts["fields"]) == (300, 298, ["intensity"])
    assert [facts["min"], facts["max"]] == [
        f(points, axis=0).tolist() for f in (np.nanmin, np.nanmax)
    ]
    assert "300 (2 are NaN)" in run(folder, "info", "scan.pcd").stdout


def test_project_keeps_every_row_in_its_place(folder):
    result = run(folder, "project", "scan.pcd", "-o", "a.npz", "--features", "intensity", "--json")
    assert "2 of 300 rows are NaN" in result.stderr
    assert json.loads(result.stdout)["shape"] == [256, 256, 4]
    saved = np.load(folder / "a.npz")
    assert (saved["format_version"], saved["channels"][3]) == (1, "intensity")
    assert np.flatnonzero(saved["idx"][:, 0] < 0).tolist() == [0, 17]
    values = gridproj.unproject(saved["img"], saved["idx"][saved["valid"]])
    assert (values == np.column_stack([chair(300), np.arange(300)])[saved["valid"]]).all()


def test_project_draws_and_takes_a_tree(folder):
    result = run(
        folder, "project", "scan.pcd", "-o", "a.PNG", "--clusters", "2,3", "--grid", "2,2,9"
    )
    assert "36 x 36" in result.stdout
    assert imread(folder / "a.PNG").std() > 0.05


def test_outputs_replace_only_when_forced_and_never_the_input(tmp_path):
    np.savez(tmp_path / "in.npz", points=chair(9))
    (tmp_path / "out.npz").write_text("precious")
    assert_one_line_error(run(tmp_path, "project", "in.npz", "-o", "out.npz"), "out.npz", "--force")
    assert (tmp_path / "out.npz").read_text() == "precious"
    assert_one_line_error(run(tmp_path, "project", "in.npz", "-o", "./in.npz", "--force"), "input")
    assert run(tmp_path, "project", "in.npz", "-o", "out.npz", "--force").returncode == 0
    assert len(np.load(tmp_path / "out.npz")["idx"]) == 9


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("info missing.las", ["missing.las", "No such file"]),
        ("info cut.pcd", ["cut.pcd", "claims 300 points"]),
        ("project scan.pcd -o a.jpg", ["a.jpg", ".npz"]),
        ("project scan.pcd -o nowhere/a.npz", ["folder"]),
        ("project scan.pcd -o a.npz --features red", ["scan.pcd", "'red'", "intensity"]),
        ("project scan.pcd -o a.npz --sample 10", ["scan.pcd", "no faces"]),
        ("project scan.pcd -o a.npz --grid 3", ["too small"]),
        ("project scan.pcd -o a.npz --grid big", ["--grid"]),
    ],
)
def test_errors_are_one_line(folder, arguments, words):
    (folder / "cut.pcd").write_bytes((folder / "scan.pcd").read_bytes()[:999])
    assert_one_line_error(run(folder, *arguments.split()), *words)
    assert len(list(folder.iterdir())) == 2
