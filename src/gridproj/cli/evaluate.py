from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import gridproj
from gridproj.cli import common
from gridproj.cli.common import Data, Device, Json, Units, Up


def evaluate(
    model: Annotated[
        list[str], typer.Option(help="A name or a folder. Give it for each fold to pool them.")
    ],
    data: Data,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "val",
    label_field: Annotated[
        str | None,
        typer.Option(help="The labels' field, in your own files. [default: as in training]"),
    ] = None,
    units: Units = None,
    up: Up = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled shapes or scans, by category or class.

    \b
    Examples:
      gridproj evaluate --model shapenet-parts --data hdf5_data --split test
      gridproj evaluate --model aerial-lidar --data tile.laz
      gridproj evaluate --model runs/fold1 --model runs/fold2 --data Stanford3dDataset --json
    """
    with common.progress(1) as step:
        step("loading", 0)
        models = [gridproj.load_model(name, device) for name in model]
        given = {"label_field": label_field, "units": units, "up": up}
        changes = {name: value for name, value in given.items() if value}
        scores = _scores(models, data, split, changes, lambda done: step("scoring", done))
    means = {
        key.replace("_", " ").replace("miou", "mIoU"): value
        for key, value in scores.items()
        if key.endswith(("miou", "accuracy"))
    }
    rows = [*means.items(), *next(v for k, v in scores.items() if k.startswith("by_")).items()]
    width = max(len(name) for name, _ in rows)
    lines = [f"{name:{width}}  {value:5.1f}" for name, value in rows]
    lines.insert(len(means), "")
    kind = "shapes" if "shapes" in scores else "scans"
    title = data.name if data.is_file() else f"{scores[kind]:,} {kind} of {split}"
    common.report(scores, "\n".join([title, *lines]), as_json)


def _scores(
    models: list[Any],
    root: Path,
    split: str,
    changes: dict[str, str],
    step: Callable[[float], None],
) -> dict[str, Any]:
    from gridproj import datasets
    from gridproj.evaluation.parts import evaluate
    from gridproj.evaluation.scans import evaluate_scans

    trained_on = [model.facts.get("recipe", {}).get("data", {}) | changes for model in models]
    if all(model.task == "scans" for model in models):
        sets = [
            datasets.load_scans(root, split, datasets.ScanData.from_json(d)) for d in trained_on
        ]
        return evaluate_scans(list(zip(models, sets, strict=True)), step)
    if len(models) > 1:
        raise ValueError("only models of scans can be pooled; give one --model")
    field = trained_on[0].get("label_field", "classification")
    shapes = datasets.load_shapes(root, split, label_field=field, ignore=models[0].labels.ignored)
    return evaluate(models[0], shapes, step, up=changes.get("up"))
