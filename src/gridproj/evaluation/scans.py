"""Scores a model, or a field of predictions, on labelled scans at full resolution."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks, metrics, ranks
from gridproj.evaluation import NothingToScoreError
from gridproj.io import naming_file

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.datasets.scans import ScanSet
    from gridproj.inference.scans import ScanModel
    from gridproj.io import PointCloud

    Pairs = Counter[tuple[int, int]]

_VAGUE = -(2**63)  # the true code given to a point whose label stands for several classes


def evaluate_scans(
    folds: Sequence[tuple[ScanModel | str, ScanSet]],
    on_progress: Callable[[float], None] | None = None,
    *,
    most: int | None = None,
    shared: bool = False,
    threads: int | None = None,
) -> dict[str, Any]:
    """Score each model on its own scans, and pool the results in one confusion matrix.

    Means are over the classes in the truth. Withheld points are left out, and so is noise where the
    model's codes are LAS's. A point whose label stands for several classes counts only if the
    prediction is none of them.

    Args:
        folds: pairs of a model, or the name of a field of predictions, and the scans to score.
        most: the most scans to take from each set, evenly spread.
        shared: whether the ranks of a training run share the work.

    Returns:
        `scans` and `points`, their numbers; `miou`, `accuracy`, and for each class its IoU in
        `by_class`, its `precision` and its `recall`, in percent; `confusion`, the points by true
        and then guessed class; `left_out`, the points by the reason; and `absent`, the classes
        that the truth lacks. `score` repeats `miou`.
        A model that only makes superpoints is scored by their `metrics.oracle_labels`.
    """
    work = [
        (guesser, scans, path)
        for guesser, scans in folds
        for path in scans.paths[:: 1 + (len(scans.paths) - 1) // (most or len(scans.paths))]
    ]
    found, own = [], ranks.share(work) if shared else work
    for guesser, scans, path in own:
        found.append(_compare(guesser, scans, path, threads))
        if on_progress:
            on_progress(len(found) / len(own))
    found = [each for part in ranks.gather(found) for each in part] if shared else found
    pairs: Pairs = Counter()
    left_out = Counter[str]()
    for own_pairs, own_left_out in found:
        pairs.update(own_pairs)
        left_out.update(own_left_out)
    names = {_VAGUE: "(vague)"}
    for guesser, scans in folds:
        names |= scans.names | ({} if isinstance(guesser, str) else guesser.labels.names)
    unscored = {code for _, scans in folds for code in (*scans.ignored, *scans.data.unscored)}
    codes = sorted(names.keys() - {true for true, _ in pairs} - unscored - {_VAGUE})
    more = {"left_out": dict(+left_out), "absent": [names[code] for code in codes]}
    return {"scans": len(work)} | _scores(pairs, names) | more


def _scores(pairs: Pairs, names: dict[int, str]) -> dict[str, Any]:
    if not any(true != _VAGUE for true, _ in pairs):
        raise NothingToScoreError("no point has a label that is scored")
    accuracy, ious = metrics.class_scores(pairs)
    ious.pop(_VAGUE, None)
    codes = sorted({code for pair in pairs for code in pair})
    name = {code: names.get(code, str(code)) for code in codes}
    repeated = Counter(name.values())
    name = {code: f"{own} ({code})" if repeated[own] > 1 else own for code, own in name.items()}
    truths, guesses = Counter[int](), Counter[int]()
    for (true, guess), count in pairs.items():
        truths[true] += count
        guesses[guess] += count

    def shares(totals: Counter[int]) -> dict[str, float]:
        return {name[c]: 100 * pairs[c, c] / totals[c] for c in sorted(totals) if c != _VAGUE}

    miou = 100 * sum(ious.values()) / len(ious)
    return {
        "points": pairs.total(),
        "score": miou,
        "miou": miou,
        "accuracy": 100 * accuracy,
        "by_class": {name[code]: 100 * iou for code, iou in ious.items()},
        "precision": shares(guesses),
        "recall": shares(truths),
        "confusion": {
            name[true]: {name[guess]: pairs[true, guess] for guess in codes if pairs[true, guess]}
            for true in sorted(truths)
        },
    }


def _compare(
    guesser: ScanModel | str, scans: ScanSet, path: Path, threads: int | None
) -> tuple[Pairs, Counter[str]]:
    cloud, codes, counted = scans.read(path)
    has_noise = not isinstance(guesser, str) and guesser.settings.las_codes
    is_flagged = scans.left_out(cloud, has_noise)
    counted &= ~np.isin(codes, scans.data.unscored) & ~is_flagged
    stored = cloud.fields[scans.data.label_field][~counted & ~is_flagged]
    left_out = Counter({"withheld or noise" if has_noise else "withheld": int(is_flagged.sum())})
    for code, count in zip(*np.unique(stored, return_counts=True), strict=True):
        left_out[f"code {int(code)}"] += int(count)
    pairs: Pairs = Counter()
    if not counted.any():
        return pairs, left_out

    with naming_file(path):
        guesses, vague = (
            _guesses(guesser, scans, cloud, codes, counted, threads),
            scans.data.vague_codes(path),
        )
    for (true, guess), count in metrics.confusion(codes[counted], guesses).items():
        allowed = vague.get(true, (true,))
        # a real class that may also accept others, such as any height of vegetation
        if true in allowed:
            pairs[true, true if guess in allowed else guess] += count
        elif guess not in allowed:
            pairs[_VAGUE, guess] += count
        else:
            left_out[f"code {true}, which allows the guess"] += count
    return pairs, left_out


def _guesses(
    guesser: ScanModel | str,
    scans: ScanSet,
    cloud: PointCloud,
    codes: NDArray[Any],
    counted: NDArray[np.bool_],
    threads: int | None,
) -> NDArray[Any]:
    """The predicted codes of the `counted` points."""
    if isinstance(guesser, str):
        return _checks.codes(cloud.field(guesser), f"the values of {guesser!r}")[counted]
    options: dict[str, Any] = {
        "units": scans.units_of(cloud),
        "up": scans.data.up,
        "threads": threads,
    }
    if guesser.settings.only_partitions:
        return metrics.oracle_labels(guesser.superpoints(cloud, **options)[counted], codes[counted])
    return np.asarray(guesser.predict(cloud, **options)[counted])
