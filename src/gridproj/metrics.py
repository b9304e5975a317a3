"""Measures of a layout and of labels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gridproj import _checks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def neighbour_recall(points: ArrayLike, idx: ArrayLike) -> float:
    """Of each point's 8 nearest neighbours in 3D, the mean share within its 3 x 3 pixel window.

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
    """(2, codes): for each code, the points that have it in both, then in either.

    >>> overlaps([1, 1, 2, 2], [1, 2, 2, 2], [1, 2, 3]).tolist()
    [[1, 2, 0], [2, 3, 0]]
    """
    truth, prediction = np.asarray(truth), np.asarray(prediction)
    if truth.shape != prediction.shape:
        raise ValueError(f"truth has shape {truth.shape}, but prediction {prediction.shape}")
    pairs = [(truth == code, prediction == code) for code in np.asarray(codes)]
    return np.array([[np.count_nonzero(a & b), np.count_nonzero(a | b)] for a, b in pairs]).T


def shape_iou(counts: NDArray[np.int64]) -> float:
    """ShapeNetPart's score from one shape's `overlaps`: a part that neither has counts as 1."""
    both, either = counts
    return float(np.where(either > 0, both / either.clip(min=1), 1).mean())


def pooled_iou(counts: Iterable[NDArray[np.int64]]) -> NDArray[np.float64]:
    """PartNet's score for each part, from the `overlaps` of all shapes; NaN if none has it."""
    both, either = np.sum(list(counts), axis=0)
    return np.where(either > 0, both / either.clip(min=1), np.nan)
