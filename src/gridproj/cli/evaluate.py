from typing import Annotated

import typer

import gridproj
from gridproj.cli import common
from gridproj.cli.common import Data, Device, Json, Threads, Units, Up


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
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled shapes or scans, by category or class.

    \b
    Examples:
      gridproj evaluate --model shapenet-parts --data hdf5_data --split test
      gridproj evaluate --model aerial-lidar --data tile.laz
      gridproj evaluate --model runs/fold1 --model runs/fold2 --data Stanford3dDataset --json
    """
    from gridproj.datasets.scoring import score_models

    common.prepare_process(threads)
    with common.progress(1) as step:
        step("loading", 0)
        models = [gridproj.load_model(name, device) for name in model]
        given = {"label_field": label_field, "units": units, "up": up}
        changes = {name: value for name, value in given.items() if value}
        scores = score_models(
            models, data, split, changes, lambda done: step("scoring", done), threads
        )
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
