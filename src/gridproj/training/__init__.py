"""Training, from a recipe and a folder of data."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gridproj._extras import require_nn
from gridproj.inference import load_model, store

if TYPE_CHECKING:
    from gridproj.inference.model import Model
    from gridproj.training.loop import Reporter, Task


def built_in_recipes() -> dict[str, Path]:
    """The general ones, and that of each ready-made model."""
    general = sorted(Path(__file__).with_name("recipes").glob("*.toml"))
    return {path.stem: path for path in general} | store.recipes()


def train(
    recipe: str | os.PathLike[str],
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    settings: Sequence[str] = (),
    start_from: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    report: Reporter | None = None,
) -> Model:
    """Train a model, or go on from the checkpoint in `output`.

    Args:
        recipe: a TOML file, or the name of a built-in one.
        data: a folder that `gridproj.datasets.load_shapes` or `load_scans` reads.
        output: the run's folder, for model.safetensors, checkpoint.ckpt, log.csv and curves.png.
        settings: changes to the recipe, such as "training.minutes=10".
        start_from: a model to fine-tune. Its architecture is kept, and its classes need not be.
        overwrite: start again, replacing any run in `output`.
        report: called after each step with the share done, and with a new row of the log or None.
    """
    require_nn("torch", "lightning", "onnx")
    from gridproj.training.recipe import ScanRecipe, as_json, load_recipe

    base = None if start_from is None else load_model(start_from, "cpu")
    checked = load_recipe(recipe, settings, base.describe() if base else None)
    from gridproj.training.loop import fit
    from gridproj.training.parts import PartTask
    from gridproj.training.run import Run
    from gridproj.training.scans import ScanTask

    run = Run(Path(output), overwrite)
    if run.earlier_recipe:
        checked = load_recipe(recipe, settings, earlier=run.earlier_recipe)
    run.follow(as_json(checked))
    root = Path(data)
    task: Task = (
        ScanTask(checked, root) if isinstance(checked, ScanRecipe) else PartTask(checked, root)
    )
    if base:
        _take_weights(task, base)
    fit(task, checked.training, run, report)
    return load_model(run.model)


def _take_weights(task: Task, base: Model) -> None:
    """The layers that name classes stay new, unless the classes are the same."""
    own = task.network.state_dict(keep_vars=True)
    new = set()
    if task.model.classes != base.classes:
        new = {id(weight) for layer in task.network.class_layers() for weight in layer.parameters()}
    for name, weight in base.runtime.weights().items():
        if name in own and own[name].shape == weight.shape and id(own[name]) not in new:
            own[name].data.copy_(own[name].new_tensor(weight))
