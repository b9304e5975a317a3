"""Measures of a layout."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridproj import _checks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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
