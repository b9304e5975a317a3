"""Scores models on labelled scans, at full resolution."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import las_codes, metrics, ranks
from gridproj.evaluation import NothingToScoreError
from gridproj.io import naming_file

if TYPE_CHECKING:
    from gridproj.datasets.scans import ScanSet
    from gridproj.inference.scans import ScanModel


def evaluate_scans(
    folds: Sequence[tuple[ScanModel, ScanSet]],
    on_progress: Callable[[float], None] | None = None,
    *,
    most: int | None = None,
    shared: bool = False,
    threads: int | None = None,
) -> dict[str, Any]:
    """One confusion matrix over each model's own scans. Means are over the classes in the truth.

    Withheld points are left out, and so is noise where the model's codes are LAS's. A point whose
    label stands for several classes counts only against a guess that is none of them.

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
        pairs += _confusion(model, scans, path, threads)
        if on_progress:
            on_progress((done + 1) / len(own))
    pairs = sum(ranks.gather(pairs), Counter()) if shared else pairs
    if not pairs:
        raise NothingToScoreError("no point has a label that is scored")
    accuracy, ious = metrics.class_scores(pairs)
    for _, scans in folds:
        ious = {code: iou for code, iou in ious.items() if code not in _only_vague(scans)}
    if not ious:
        raise NothingToScoreError("no point has a label that is certain")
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


def _confusion(
    model: ScanModel, scans: ScanSet, path: Path, threads: int | None
) -> Counter[tuple[int, int]]:
    cloud, codes, counted = scans.read(path)
    counted &= ~np.isin(codes, scans.data.unscored)
    counted &= ~las_codes.is_left_out(cloud.fields, len(cloud), model.settings.las_codes)
    if model.settings.las_codes:  # the labels may be in another field than the classification
        counted &= ~np.isin(codes, las_codes.NOISE)
    with naming_file(path):
        if model.settings.only_partitions:
            ids = model.superpoints(
                cloud, units=scans.data.units, up=scans.data.up, threads=threads
            )
            guesses = metrics.oracle_labels(ids[counted], codes[counted])
        else:
            guesses = model.predict(
                cloud, units=scans.data.units, up=scans.data.up, threads=threads
            )[counted]
    pairs, vague = Counter[tuple[int, int]](), scans.data.vague_codes(path)
    for (true, guess), count in metrics.confusion(codes[counted], guesses).items():
        if guess not in vague.get(true, ()):
            pairs[true, guess] += count
        elif true in vague[true]:  # a class that takes in others, such as vegetation of any height
            pairs[true, true] += count
    return pairs


def _only_vague(scans: ScanSet) -> set[int]:
    return {code for code, classes in scans.data.vague_codes().items() if code not in classes}
