from typing import Annotated

import typer

import gridproj
from gridproj.cli import common
from gridproj.cli.common import Data, Device, Json, Model


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "val",
    label_field: Annotated[
        str | None,
        typer.Option(help="The labels' field, in your own files. [default: as in training]"),
    ] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled shapes, by category.

    \b
    Examples:
      gridproj evaluate --model shapenet-parts --data hdf5_data --split test
      gridproj evaluate --model runs/mine --data my-shapes --json
    """
    from gridproj.datasets import load_shapes
    from gridproj.inference.evaluate import evaluate

    with common.progress(1) as step:
        step("loading", 0)
        loaded = gridproj.load_model(model, device)
        trained_on = loaded.facts.get("recipe", {}).get("data", {})
        field = label_field or trained_on.get("label_field", "classification")
        shapes = load_shapes(data, split, label_field=field, ignore=loaded.labels.ignored)
        scores = evaluate(loaded, shapes, lambda done: step("scoring", done))
    means = {
        key.replace("_miou", " mIoU"): value for key, value in scores.items() if "_miou" in key
    }
    rows = means | (scores.get("by_category") or scores["by_part"])
    width = max(map(len, rows))
    lines = [f"{name:{width}}  {value:5.1f}" for name, value in rows.items()]
    lines.insert(len(means), "")
    common.report(scores, "\n".join([f"{scores['shapes']:,} shapes of {split}", *lines]), as_json)
