from typing import Annotated, Any

import typer

import gridproj
from gridproj.cli import common
from gridproj.cli.common import Data, Device, Json, Threads, Units, Up

_WIDEST_MATRIX = 24  # classes; a larger confusion matrix is shown only with --json


def evaluate(
    data: Data,
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="A model's name or folder. Repeat it to pool the scores of several folds."
        ),
    ] = None,
    field: Annotated[
        str | None, typer.Option(help="Score the predictions in this field, in place of a model's.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(help="train, val or test. [default: val if there is one, else every file]"),
    ] = None,
    label_field: Annotated[
        str | None,
        typer.Option(help="The field of true labels in your own files. [default: as in training]"),
    ] = None,
    recode: Annotated[
        str, typer.Option("--map", help="For scans: read one true code as another, as in 8=2,11=2.")
    ] = "",
    ignore: Annotated[
        str | None,
        typer.Option(help="Codes to leave out of the scores, as in 0,1. [default: as in training]"),
    ] = None,
    units: Units = None,
    up: Up = None,
    device: Device = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled shapes or scans, or one field of some scans against another.

    \b
    Examples:
      gridproj evaluate --model shapenet-parts --data hdf5_data --split test
      gridproj evaluate --model aerial-lidar --data tiles --map 8=2,11=2
      gridproj evaluate --field prediction --data labelled.laz
      gridproj evaluate --model runs/fold1 --model runs/fold2 --data Stanford3dDataset --json
    """
    from gridproj.datasets.scoring import score_field, score_models

    if bool(model) == bool(field):
        raise ValueError("give --model, or else --field to score labels that the files have")
    common.prepare_process(threads)
    given = {"label_field": label_field, "units": units, "up": up, "map": _pairs(recode)}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value}
    if ignore is not None:
        changes["ignore"] = common.numbers(ignore, "--ignore", int)
    with common.progress(1) as step:
        step("loading", 0)
        models = [gridproj.load_model(name, device) for name in model or []]

        def show(done: float) -> None:
            step("scoring", done)

        if field:
            scores = score_field(field, data, split, changes, show)
        else:
            scores = score_models(models, data, split, changes, show, threads)
    common.report(scores, "\n".join(_lines(scores, data.name if data.is_file() else None)), as_json)


def _pairs(text: str) -> dict[int, int]:
    try:
        pairs = [part.split("=") for part in text.replace(",", " ").split()]
        return {int(old): int(new) for old, new in pairs}
    except ValueError:
        raise ValueError(f"--map takes pairs of codes such as 8=2,11=2, not {text!r}") from None


def _lines(scores: dict[str, Any], title: str | None) -> list[str]:
    kind = "shapes" if "shapes" in scores else "scans"
    lines = [title or f"{scores[kind]:,} {kind} of {scores['split']}"]
    means = [key for key in scores if key.endswith(("miou", "accuracy"))]
    lines += _table([[key.replace("_", " ").replace("miou", "mIoU"), scores[key]] for key in means])
    if kind == "scans":
        columns = [scores[key] for key in ("by_class", "precision", "recall")]
        names = list(dict.fromkeys([*scores["by_class"], *scores["precision"]]))
        rows = [[name, *(column.get(name, "") for column in columns)] for name in names]
        lines += ["", *_table([["", "IoU", "precision", "recall"], *rows])]
        if len(names) <= _WIDEST_MATRIX:
            counts = scores["confusion"].items()
            rows = [[true, *(f"{own.get(name, 0):,}" for name in names)] for true, own in counts]
            lines += ["", *_table([["true \\ guessed", *names], *rows])]
    for key in "by_category", "by_part":
        if key in scores:
            lines += ["", *_table([list(row) for row in scores[key].items()])]
    if scores.get("absent"):
        lines += ["", f"not in the truth, so not in the mIoU: {', '.join(scores['absent'])}"]
    if left_out := [f"{count:,} ({reason})" for reason, count in scores["left_out"].items()]:
        lines += ["", f"points left out: {'; '.join(left_out)}"]
    return lines


def _table(rows: list[list[Any]]) -> list[str]:
    cells = [[each if isinstance(each, str) else f"{each:.1f}" for each in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells]
