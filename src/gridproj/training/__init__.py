"""Training, from a recipe and a folder of data."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gridproj._extras import require_nn

if TYPE_CHECKING:
    from gridproj.inference.parts import PartModel
    from gridproj.training.loop import Reporter


def train(
    recipe: str | os.PathLike[str],
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    settings: Sequence[str] = (),
    overwrite: bool = False,
    report: Reporter | None = None,
) -> PartModel:
    """Train a model, or go on from the checkpoint in `output`.

    Args:
        recipe: a TOML file, or the name of a built-in one.
        data: a folder that `gridproj.datasets.load_shapes` reads.
        output: the run's folder, for model.safetensors, checkpoint.ckpt, log.csv and curves.png.
        settings: changes to the recipe, such as "training.minutes=10".
        overwrite: start again, replacing any run in `output`.
        report: called after each step with the share done, and with a new row of the log or None.
    """
    require_nn("torch", "safetensors", "lightning")
    from gridproj.training.recipe import load_recipe

    checked = load_recipe(recipe, settings)
    from gridproj.inference import load_model
    from gridproj.training.loop import fit
    from gridproj.training.parts import PartTask
    from gridproj.training.run import Run

    run = Run(Path(output), checked.model_dump(mode="json"), overwrite)
    fit(PartTask(checked, Path(data)), checked.training, run, report)
    return load_model(run.model)
