"""Scores models on labelled scans, at full resolution."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import metrics, ranks
from gridproj.datasets.shapes import EmptySplitError
from gridproj.io import about

if TYPE_CHECKING:
    from gridproj.datasets.scans import ScanSet
    from gridproj.inference.scans import ScanModel


def evaluate_scans(
    folds: Sequence[tuple[ScanModel, ScanSet]],
    on_progress: Callable[[float], None] | None = None,
    *,
    most: int | None = None,
    shared: bool = False,
) -> dict[str, Any]:
    """One confusion matrix over each model's own scans. Means are over the classes in the truth.

    Args:
        most: the scans to take from each set, evenly spread.
        shared: whether the ranks of a training run share the work.

    Returns:
        `scans` and `points`, their numbers, then `miou`, `accuracy` and `by_class` in percent.
        `score` repeats `miou`. A model that only partitions gets the oracle's labels.
    """
    work = [
        (model, scans, path)
        for model, scans in folds
        for path in scans.paths[:: 1 + (len(scans.paths) - 1) // (most or len(scans.paths))]
    ]
    pairs, own = Counter[tuple[int, int]](), ranks.share(work) if shared else work
    for done, (model, scans, path) in enumerate(own):
        cloud, codes, counted = scans.read(path)
        counted &= ~np.isin(codes, scans.data.unscored)
        with about(path):
            if model.mugnet:
                prediction = model.predict(cloud, units=scans.data.units)[counted]
            else:
                ids = model.superpoints(cloud, units=scans.data.units)
                prediction = metrics.oracle_labels(ids[counted], codes[counted])
        pairs += metrics.confusion(codes[counted], prediction)
        if on_progress:
            on_progress((done + 1) / len(own))
    pairs = sum(ranks.gather(pairs), Counter()) if shared else pairs
    if not pairs:
        raise EmptySplitError("no point has a label that is scored")
    accuracy, ious = metrics.class_scores(pairs)
    names = {code: name for model, _ in folds for code, name in model.labels.names.items()}
    miou = 100 * sum(ious.values()) / len(ious)
    return {
        "scans": len(work),
        "points": pairs.total(),
        "score": miou,
        "miou": miou,
        "accuracy": 100 * accuracy,
        "by_class": {names.get(code, str(code)): 100 * iou for code, iou in ious.items()},
    }
