"""Scores a model on labelled shapes, by their data set's official metric."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import metrics

if TYPE_CHECKING:
    from gridproj.datasets import ShapeSet
    from gridproj.inference.parts import PartModel


def evaluate(
    model: PartModel, shapes: ShapeSet, on_progress: Callable[[float], None] | None = None
) -> dict[str, Any]:
    """Label every point of each shape in one pass, given its category and the up axis.

    Returns:
        `shapes`, their number, and scores in percent. For PartNet these are `part_miou` and
        `by_part`; for all else `instance_miou`, `class_miou` and `by_category`. `score` repeats
        the first.
    """
    names = list(shapes.labels.categories)
    counts: dict[str, list[Any]] = {}
    for done, shape in enumerate(shapes.shapes):
        name = names[shape.category]
        own = list(model.labels.categories.values())[model.labels.category(name)]
        scored = ~np.isin(shape.codes, [*shapes.labels.ignored, *model.labels.ignored])
        if scored.any():
            prediction = model.predict(shape.points, name, up=model.up)
            codes = sorted({*own, *shapes.labels.categories[name]} - {*model.labels.ignored})
            counts.setdefault(name, []).append(
                metrics.overlaps(shape.codes[scored], prediction[scored], codes)
            )
        if on_progress:
            on_progress((done + 1) / len(shapes.shapes))
    if not counts:
        raise ValueError("no shape has a label that is not ignored")
    total = sum(map(len, counts.values()))

    if shapes.scoring == "partnet":
        ious = 100 * metrics.pooled_iou(counts[names[0]])
        labels = [(model.labels.names | shapes.labels.names)[code] for code in codes]
        by_part = {label: float(iou) for label, iou in zip(labels, ious, strict=True) if iou >= 0}
        mean = float(np.nanmean(ious))
        return {"shapes": total, "score": mean, "part_miou": mean, "by_part": by_part}
    by_shape = {name: [100 * metrics.shape_iou(c) for c in counts[name]] for name in sorted(counts)}
    by_category = {name: float(np.mean(scores)) for name, scores in by_shape.items()}
    mean = sum(map(sum, by_shape.values())) / total
    return {
        "shapes": total,
        "score": mean,
        "instance_miou": mean,
        "class_miou": float(np.mean(list(by_category.values()))),
        "by_category": by_category,
    }
