"""Scores a model on labelled shapes, by their data set's official metric."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import metrics, ranks

if TYPE_CHECKING:
    from gridproj.datasets import ShapeSet
    from gridproj.inference.parts import PartModel
    from gridproj.labels import Labels

_AT_ONCE = 256


def evaluate(
    model: PartModel,
    shapes: ShapeSet,
    on_progress: Callable[[float], None] | None = None,
    *,
    shared: bool = False,
    up: str | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Score a model on every point of each shape, given the shape's true category.

    Args:
        shared: whether the ranks of a training run share the work.
        up: the shapes' up axis. For a public data set, the default is that of the model's training
            data. For other shapes it is detected, as in `predict`.

    Returns:
        The number of `shapes`, and scores in percent: `by_part`, with `part_miou` for PartNet, or
        else with `instance_miou`, `class_miou` and `by_category`. `score` repeats `part_miou` or
        `instance_miou`. `left_out` counts the points with ignored codes.
    """
    up = up or (model.settings.up if shapes.aligned else None)
    names = list(shapes.labels.categories)
    codes_of, kind_of = {}, {}
    for name, own in shapes.labels.categories.items():
        kind_of[name] = _kind_of(model.labels, name, own)
        known = model.labels.categories[kind_of[name]]
        codes_of[name] = sorted({*own, *known} - {*model.labels.ignored})
    left_out = 0
    found, work = [], ranks.share(shapes.shapes) if shared else shapes.shapes
    for first in range(0, len(work), _AT_ONCE):
        some = work[first : first + _AT_ONCE]
        kinds = [names[shape.category] for shape in some]
        predictions = model.predict(
            [shape.cloud for shape in some], [*map(kind_of.get, kinds)], up=up, threads=threads
        )
        for shape, name, prediction in zip(some, kinds, predictions, strict=True):
            scored = ~np.isin(shape.codes, [*shapes.labels.ignored, *model.labels.ignored])
            left_out += int((~scored).sum())
            if scored.any():
                found.append(
                    (
                        name,
                        metrics.overlaps(shape.codes[scored], prediction[scored], codes_of[name]),
                    )
                )
        if on_progress:
            on_progress((first + len(some)) / len(work))
    counts: dict[str, list[Any]] = {}
    for name, overlaps in itertools.chain(*ranks.gather(found) if shared else [found]):
        counts.setdefault(name, []).append(overlaps)
    if not counts:
        raise ValueError("no shape has a label that is not ignored")
    total = sum(map(len, counts.values()))

    left_out = sum(ranks.gather(left_out)) if shared else left_out
    part_names, by_part = shapes.labels.names | model.labels.names, {}
    if shapes.scoring == "partnet":
        part_names |= shapes.labels.names
    for name in sorted(counts):
        for code, iou in zip(codes_of[name], metrics.pooled_iou(counts[name]), strict=True):
            is_plain = len(names) == 1 or part_names[code].startswith(name)
            if iou >= 0:
                by_part[part_names[code] if is_plain else f"{name} {part_names[code]}"] = (
                    100 * float(iou)
                )
    common = {
        "shapes": total,
        "by_part": by_part,
        "left_out": {"ignored codes": left_out} if left_out else {},
    }
    if shapes.scoring == "partnet":
        mean = float(np.mean(list(by_part.values())))
        return common | {"score": mean, "part_miou": mean}
    by_shape = {name: [100 * metrics.shape_iou(c) for c in counts[name]] for name in sorted(counts)}
    by_category = {name: float(np.mean(scores)) for name, scores in by_shape.items()}
    mean = sum(map(sum, by_shape.values())) / total
    return common | {
        "score": mean,
        "instance_miou": mean,
        "class_miou": float(np.mean(list(by_category.values()))),
        "by_category": by_category,
    }


def _kind_of(labels: Labels, folder: str, codes: Sequence[int]) -> str:
    """The model's category named like `folder`, or else the only one that has all the codes."""
    fitting = labels.categories_with(codes)
    if len(fitting) == 1 and folder.lower() not in map(str.lower, labels.categories):
        return fitting[0]
    return list(labels.categories)[labels.category(folder)]
