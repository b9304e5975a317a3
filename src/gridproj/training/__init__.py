"""Trains a model from a recipe and a folder of data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gridproj._extras import require_nn
from gridproj.inference import load_model, store

if TYPE_CHECKING:
    from gridproj.inference.model import Model
    from gridproj.training.loop import Reporter, Task


def built_in_recipes() -> dict[str, Path]:
    """The path of each built-in recipe by name: the general ones, and each ready-made model's."""
    general = sorted(Path(__file__).with_name("recipes").glob("*.toml"))
    return {path.stem: path for path in general} | store.recipes()


def train(
    recipe: str | os.PathLike[str],
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    settings: Sequence[str] = (),
    start_from: str | os.PathLike[str] | None = None,
    new_classes: bool = False,
    overwrite: bool = False,
    report: Reporter | None = None,
    on_start: Callable[[list[str]], None] | None = None,
) -> Model:
    """Train a model, or resume from the checkpoint in `output`.

    Args:
        recipe: a TOML file, or the name of a built-in one.
        data: a folder that `gridproj.datasets.load_shapes` or `load_scans` reads.
        output: the run's folder, for model.safetensors, checkpoint.ckpt, log.csv and curves.png.
        settings: changes to the recipe, such as "training.minutes=10".
        start_from: a model to fine-tune. Its architecture is kept. So are the classes of a model
            of scans, and the data's new ones are added, unless the data's codes mean other things.
        new_classes: use only the data's classes, and drop those of `start_from`.
        overwrite: start again, replacing any run in `output`.
        report: called after each step with the share done, and with a new row of the log or None.
        on_start: called once the data has been checked, with lines on the split and the classes.
    """
    require_nn("torch", "lightning", "onnx")
    from gridproj.training.recipe import ScanRecipe, as_json, load_recipe

    base = None if start_from is None else load_model(start_from, "cpu")
    parent = base.describe() | {"facts": base.facts} if base else None
    checked = load_recipe(recipe, settings, parent)
    from gridproj.inference.scans import ScanModel
    from gridproj.training.loop import fit
    from gridproj.training.parent import parent_facts, take_weights
    from gridproj.training.parts import PartTask
    from gridproj.training.run import Run
    from gridproj.training.scans import ScanTask

    run = Run(Path(output), overwrite)
    if run.earlier_recipe:
        checked = load_recipe(recipe, settings, earlier=run.earlier_recipe)
    run.follow(as_json(checked), parent_facts(str(start_from), base) if base else None)
    root = Path(data)
    task: Task
    if isinstance(checked, ScanRecipe):
        is_kept = isinstance(base, ScanModel) and not new_classes and not run.earlier_recipe
        task = ScanTask(checked, root, base if is_kept else None)  # type: ignore[arg-type]
    else:
        task = PartTask(checked, root, base, new_classes)  # type: ignore[arg-type]
    if base and not run.saved:
        take_weights(task, base, new_classes, task.kinds if isinstance(task, PartTask) else {})
    if on_start:
        on_start(task.summary())
    fit(task, checked.training, run, report)
    return load_model(run.model)
