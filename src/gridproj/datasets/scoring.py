"""Scores models on a folder, reading it with the data settings that each was trained with."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gridproj.datasets import ScanData, ScanSet, load_scans, load_shapes
from gridproj.evaluation.parts import evaluate
from gridproj.evaluation.scans import evaluate_scans
from gridproj.inference.model import Model
from gridproj.inference.parts import PartModel
from gridproj.inference.scans import ScanModel


def score_models(
    models: Sequence[Model],
    root: Path,
    split: str | None,
    changes: dict[str, Any],
    on_progress: Callable[[float], None] | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Return the scores that `gridproj evaluate` prints.

    Several models of scans are pooled, each scored on its own held-out fold.

    Args:
        changes: overrides for the recipes' `data` table, such as `label_field`, `map` or `ignore`.
    """
    trained_on = [_data_section(model, root, changes) for model in models]
    if isinstance(first := models[0], PartModel) and len(models) == 1:
        if wrong := changes.keys() & {"map", "units"}:
            raise ValueError(f"{min(wrong)} is for models of scans")
        field = trained_on[0].get("label_field", "classification")
        ignore = changes.get("ignore", first.labels.ignored)
        shapes = load_shapes(root, split, label_field=field, ignore=ignore)
        scores = evaluate(first, shapes, on_progress, up=changes.get("up"), threads=threads)
        return scores | {"split": split or root.name}
    folds = []
    for model, data in zip(models, trained_on, strict=True):
        if not isinstance(model, ScanModel):
            raise ValueError("only models of scans can be pooled; give one --model")
        scans = load_scans(root, split, ScanData.from_json(data))
        folds.append((model, dataclasses.replace(scans, units=changes.get("units"))))
    return evaluate_scans(folds, on_progress, threads=threads) | {
        "split": _what(folds[0][1], split)
    }


def score_field(
    field: str,
    root: Path,
    split: str | None,
    changes: dict[str, Any],
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Like `score_models`, for predictions that the scans already hold in `field`."""
    scans = load_scans(root, split, ScanData.from_json(changes))
    if field == scans.data.label_field:
        raise ValueError(f"{field!r} holds the true labels too; name theirs as label_field")
    return evaluate_scans([(field, scans)], on_progress) | {"split": _what(scans, split)}


def _data_section(model: Model, root: Path, changes: dict[str, Any]) -> dict[str, Any]:
    """The `data` table of the model's recipe, with `changes` applied.

    Keys that are about particular files are cleared, unless `root` holds the training files.
    """
    data: dict[str, Any] = dict(model.facts.get("recipe", {}).get("data", {}))

    def is_own(folder: Path) -> bool:
        return all(any(folder.glob(pattern)) for pattern in data.get("train", ()))

    if not is_own(root):
        if not any(map(is_own, root.absolute().parents)):
            data |= {"any_of_in": {}, "ignore_in": {}}
        data |= {"train": (), "val": (), "map": {}}
    if "ignore" in changes:
        data |= {"ignore_in": {}, "unscored": ()}
    return data | changes


def _what(scans: ScanSet, split: str | None) -> str:
    """The name to report: the split's, or else that of the deepest folder with all the scans."""
    return split or Path(os.path.commonpath([path.absolute().parent for path in scans.paths])).name
