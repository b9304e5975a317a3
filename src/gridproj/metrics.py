"""Metrics for projections, predicted labels and superpoints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.voxels import scan_points

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def neighbour_recall(points: ArrayLike, idx: ArrayLike) -> float:
    """The mean share of a point's 8 nearest neighbours in 3D that lie in its 3 x 3 pixel window.

    >>> neighbour_recall([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [[0, 0], [0, 1], [0, 2]]) == 4 / 6
    True
    """
    from scipy.spatial import KDTree

    xyz, pixels = _checks.coordinates(points), _checks.coordinates(idx, "idx", 2)
    if len(pixels) != len(xyz):
        raise ValueError(f"idx has {len(pixels)} rows for {len(xyz)} points")
    k = min(8, len(xyz) - 1)
    if k == 0:
        return 1.0
    nearest = KDTree(xyz).query(xyz, k + 1)[1]
    # Among copies of a point, the point itself may come at any place in the list, or not at all.
    itself = nearest == np.arange(len(xyz))[:, None]
    itself[~itself.any(axis=1), -1] = True
    others = nearest[~itself].reshape(-1, k)
    return float(np.mean([(abs(pixels[j] - pixels) <= 1).all(axis=1).mean() for j in others.T]))


def collision_rate(idx: ArrayLike) -> float:
    """The share of points that are not alone in their pixel.

    >>> collision_rate([[0, 0], [0, 0], [0, 1], [5, 5]])
    0.5
    """
    pixels = _checks.coordinates(idx, "idx", 2).astype(np.float64)
    counts = np.unique(pixels.view(np.complex128), return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(pixels))


def overlaps(truth: ArrayLike, prediction: ArrayLike, codes: ArrayLike) -> NDArray[np.int64]:
    """The (2, codes) counts of points in each code's intersection (row 0) and union (row 1).

    >>> overlaps([1, 1, 2, 2], [1, 2, 2, 2], [1, 2, 3]).tolist()
    [[1, 2, 0], [2, 3, 0]]
    """
    truth, prediction = np.asarray(truth), np.asarray(prediction)
    if truth.shape != prediction.shape:
        raise ValueError(f"truth has shape {truth.shape}, but prediction {prediction.shape}")
    pairs = [(truth == code, prediction == code) for code in np.asarray(codes)]
    return np.array([[np.count_nonzero(a & b), np.count_nonzero(a | b)] for a, b in pairs]).T


def shape_iou(counts: NDArray[np.int64]) -> float:
    """One shape's mIoU from its `overlaps`. As in ShapeNetPart, an empty union scores 1."""
    both, either = counts
    return float(np.where(either > 0, both / either.clip(min=1), 1).mean())


def pooled_iou(counts: Iterable[NDArray[np.int64]]) -> NDArray[np.float64]:
    """Each part's IoU over the summed `overlaps` of all shapes, as in PartNet.

    A part with an empty union gets NaN.
    """
    both, either = np.sum(list(counts), axis=0)
    return np.where(either > 0, both / either.clip(min=1), np.nan)


def confusion(truth: ArrayLike, prediction: ArrayLike) -> Counter[tuple[int, int]]:
    """Count the points by (true, predicted) pair of codes. Counters of several scans can be added.

    >>> confusion([2, 2, 6], [2, 2, 2])
    Counter({(2, 2): 2, (6, 2): 1})
    """
    first, second, counts = (a.tolist() for a in _pairs(truth, prediction, "prediction"))
    return Counter(dict(zip(zip(first, second, strict=True), counts, strict=True)))


def class_scores(pairs: Counter[tuple[int, int]]) -> tuple[float, dict[int, float]]:
    """The accuracy of a `confusion`, and the IoU of each code in its truth, all from 0 to 1.

    >>> class_scores(confusion([2, 2, 6, 6], [2, 2, 6, 1]))
    (0.75, {2: 1.0, 6: 0.5})
    """
    if not pairs:
        raise ValueError("no point has a label to score")
    ious = {
        code: pairs[code, code] / sum(count for pair, count in pairs.items() if code in pair)
        for code in sorted({true for true, _ in pairs})
    }
    return sum(pairs[code, code] for code in ious) / pairs.total(), ious


def oracle_labels(ids: ArrayLike, truth: ArrayLike) -> NDArray[np.int64]:
    """Give each point the commonest true label of its superpoint. `ids` and `truth` are (n,)."""
    codes, superpoints, counts = _pairs(truth, ids, "ids")
    return _commonest(codes, superpoints, counts, np.asarray(ids))


def oracle_scores(ids: ArrayLike, truth: ArrayLike) -> tuple[float, float]:
    """The accuracy and mIoU of the `oracle_labels`.

    >>> oracle_scores([0, 0, 0, 1], [2, 2, 6, 6]) == (3 / 4, (2 / 3 + 1 / 2) / 2)
    True
    """
    codes, superpoints, counts = _pairs(truth, ids, "ids")
    guesses, pairs = _commonest(codes, superpoints, counts, superpoints), Counter[tuple[int, int]]()
    for true, guess, count in zip(codes.tolist(), guesses.tolist(), counts.tolist(), strict=True):
        pairs[true, guess] += count
    accuracy, ious = class_scores(pairs)
    return accuracy, sum(ious.values()) / len(ious)


def border_scores(points: ArrayLike, ids: ArrayLike, truth: ArrayLike) -> tuple[float, float]:
    """The recall and precision of superpoint borders, on the graph of 5 nearest neighbours.

    Recall is the share of links between classes that touch a link between superpoints, and
    precision the reverse. Where there are no such links, it is 1.
    """
    xyz, ids, truth = scan_points(points), np.asarray(ids), np.asarray(truth)
    if not ids.shape == truth.shape == (len(xyz),):
        raise ValueError(f"ids and truth must have shape ({len(xyz)},)")
    nearest = core.describe_neighbourhoods(xyz, 5, _checks.threads(None))[0]
    true, found = (labels[nearest] != labels[:, None] for labels in (truth, ids))

    def share_near(links: NDArray[np.bool_], others: NDArray[np.bool_]) -> float:
        touched = np.asarray(others.any(axis=1))
        touched[nearest[others]] = True
        return float((touched[nearest] | touched[:, None])[links].mean()) if links.any() else 1.0

    return share_near(true, found), share_near(found, true)


def _pairs(truth: ArrayLike, other: ArrayLike, name: str) -> tuple[NDArray[np.int64], ...]:
    """The distinct (truth, other) pairs, as three arrays: the two values and their counts."""
    a, b = _checks.codes(truth, "truth"), _checks.codes(other, name)
    if a.shape != b.shape:
        raise ValueError(f"truth has shape {a.shape}, but {name} {b.shape}")
    (left, i), (right, j) = _numbered(a.ravel()), _numbered(b.ravel())
    keys, which = _numbered(i * len(right) + j)
    counts = np.bincount(which, minlength=len(keys))
    rows, columns = np.divmod(keys[counts > 0], max(len(right), 1))
    return left[rows], right[columns], counts[counts > 0]


def _numbered(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """A sorted array that includes all the values, and the index of each value in it."""
    if len(values) and (high := int(values.max())) - (low := int(values.min())) < len(values):
        return low + np.arange(high - low + 1), values.astype(np.int64) - low  # avoids a sort
    return np.unique(values, return_inverse=True)


def _commonest(
    codes: NDArray[Any], superpoints: NDArray[Any], counts: NDArray[Any], asked: NDArray[Any]
) -> NDArray[np.int64]:
    """The commonest code of each superpoint in `asked`, from the arrays of `_pairs`."""
    order = np.lexsort((-counts, superpoints))
    known, first = np.unique(superpoints[order], return_index=True)
    return np.asarray(codes[order[first]][known.searchsorted(asked)])
