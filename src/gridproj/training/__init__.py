"""Training, from a recipe and a folder of data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    new_classes: bool = False,
    overwrite: bool = False,
    report: Reporter | None = None,
    on_start: Callable[[list[str]], None] | None = None,
) -> Model:
    """Train a model, or go on from the checkpoint in `output`.

    Args:
        recipe: a TOML file, or the name of a built-in one.
        data: a folder that `gridproj.datasets.load_shapes` or `load_scans` reads.
        output: the run's folder, for model.safetensors, checkpoint.ckpt, log.csv and curves.png.
        settings: changes to the recipe, such as "training.minutes=10".
        start_from: a model to fine-tune. Its architecture is kept. So are the classes of a model
            of scans, and the data's new ones are added, unless the data's codes mean other things.
        new_classes: take only the data's classes, even so.
        overwrite: start again, replacing any run in `output`.
        report: called after each step with the share done, and with a new row of the log or None.
        on_start: called once the data has been checked, with lines on the split and the classes.
    """
    require_nn("torch", "lightning", "onnx")
    from gridproj.training.recipe import ScanRecipe, as_json, load_recipe

    base = None if start_from is None else load_model(start_from, "cpu")
    checked = load_recipe(recipe, settings, base.describe() if base else None)
    from gridproj.inference.scans import ScanModel
    from gridproj.training.loop import fit
    from gridproj.training.parts import PartTask
    from gridproj.training.run import Run
    from gridproj.training.scans import ScanTask

    run = Run(Path(output), overwrite)
    if run.earlier_recipe:
        checked = load_recipe(recipe, settings, earlier=run.earlier_recipe)
    run.follow(as_json(checked), _parent(str(start_from), base) if base else None)
    root = Path(data)
    task: Task
    if isinstance(checked, ScanRecipe):
        is_kept = isinstance(base, ScanModel) and not new_classes and not run.earlier_recipe
        task = ScanTask(checked, root, base if is_kept else None)  # type: ignore[arg-type]
    else:
        task = PartTask(checked, root)
    if base and not run.saved:
        _take_weights(task, base, new_classes)
    if on_start:
        on_start(task.summary())
    fit(task, checked.training, run, report)
    return load_model(run.model)


def _parent(name: str, base: Model) -> dict[str, Any]:
    """What a fine-tuned model records of the one that it started from."""
    terms = (base.facts.get("parent") or {}).get("terms")
    if name in store.recipes():
        use = "non-commercial use only" if store.is_for_research(name) else "MIT, with credit"
        terms = f"{use}; see the card of {name}"
    return {"name": Path(name).name, "fingerprint": base.fingerprint(), "terms": terms}


def _take_weights(task: Task, base: Model, new_classes: bool) -> None:
    """The layers that name classes keep the base's rows, if its classes come first and stay."""
    own, known = task.network.state_dict(keep_vars=True), len(base.classes)
    heads = {id(weight) for layer in task.network.class_layers() for weight in layer.parameters()}
    kept = task.model.classes[:known] if base.task == "scans" else task.model.classes
    for name, weight in base.runtime.weights().items():
        if name not in own:
            continue
        target, source = own[name].data, own[name].new_tensor(weight)
        if id(own[name]) in heads:
            is_same = kept == base.classes and not new_classes
            target = target[:known] if base.task == "scans" else target
            if is_same and target.shape == source.shape:
                target.copy_(source)
        elif target.shape == source.shape:
            target.copy_(source)
        else:
            raise ValueError(
                f"the model to start from has another architecture, as in {name}; "
                "leave out the settings that change it"
            )
