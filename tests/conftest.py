import os
from pathlib import Path

import pytest
from furniture import write_furniture
from hypothesis import settings
from towns import SCAN_RECIPE, town

import gridproj

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("GRIDPROJ_DATA"):
        pytest.skip("GRIDPROJ_DATA does not name a folder of real data")
    return Path(os.environ["GRIDPROJ_DATA"])


RECIPE = """
[data]
up = "y"
[projection]
points = 256
clusters = [8]
grid = [4, 8]
[network]
width = 32
depth = 1
[training]
epochs = 25
batch = 8
validations = 2
threads = 1
"""


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    """A folder with recipe.toml and a small data set."""
    root = tmp_path_factory.mktemp("workshop")
    write_furniture(root / "data/train", 16, 256)
    write_furniture(root / "data/val", 4, 256, first_seed=100)
    (root / "recipe.toml").write_text(RECIPE)
    return root


@pytest.fixture(scope="session")
def trained(workshop):
    """The folder of a finished run."""
    from gridproj.training import train

    train(workshop / "recipe.toml", workshop / "data", workshop / "run")
    return workshop / "run"


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """A folder with recipe.toml and a few labelled scans."""
    root = tmp_path_factory.mktemp("survey")
    for name, seed in {"train/a": 0, "train/b": 1, "val/c": 2, "val/d": 3}.items():
        (root / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        gridproj.write(root / "data" / f"{name}.npz", town(seed=seed))
    (root / "recipe.toml").write_text(SCAN_RECIPE)
    return root


@pytest.fixture(scope="session")
def surveyed(survey):
    """The folder of a finished run on those."""
    from gridproj.training import train

    train(survey / "recipe.toml", survey / "data", survey / "run")
    return survey / "run"
