"""Scores models on a folder, which is read as each one's training data was."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gridproj.datasets import ScanData, load_scans, load_shapes
from gridproj.evaluation.parts import evaluate
from gridproj.evaluation.scans import evaluate_scans
from gridproj.inference.model import Model
from gridproj.inference.parts import PartModel
from gridproj.inference.scans import ScanModel


def score_models(
    models: Sequence[Model],
    root: Path,
    split: str,
    changes: dict[str, Any],
    on_progress: Callable[[float], None] | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """What `gridproj evaluate` prints. Several models of scans are pooled, each on its own fold.

    Args:
        changes: to the `data` section of their recipes, such as `label_field`, `units` or `up`.
    """
    trained_on = [model.facts.get("recipe", {}).get("data", {}) | changes for model in models]
    if isinstance(first := models[0], PartModel) and len(models) == 1:
        field = trained_on[0].get("label_field", "classification")
        shapes = load_shapes(root, split, label_field=field, ignore=first.labels.ignored)
        return evaluate(first, shapes, on_progress, up=changes.get("up"), threads=threads)
    folds = []
    for model, data in zip(models, trained_on, strict=True):
        if not isinstance(model, ScanModel):
            raise ValueError("only models of scans can be pooled; give one --model")
        folds.append((model, load_scans(root, split, ScanData.from_json(data))))
    return evaluate_scans(folds, on_progress, threads=threads)
