"""The classes of the LAS specification, and the points that it says to leave out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.voxels import scan_points

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from gridproj.io import PointCloud

OTHER, GROUND, BUILDING, WATER, WIRE, BRIDGE = 1, 2, 6, 9, 14, 17
LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION = VEGETATION = 3, 4, 5
LOW_NOISE, HIGH_NOISE = NOISE = 7, 18
_SAMPLE, _COLUMNS_ACROSS = 20_000, 20


def is_noise(fields: Mapping[str, NDArray[Any]], n: int) -> NDArray[np.bool_]:
    """(n,): the points whose `classification`, if there is one, is LAS's low or high noise."""
    codes = np.asarray(fields.get("classification", 0))
    found = (codes == LOW_NOISE) | (codes == HIGH_NOISE)
    return found if found.shape == (n,) else np.zeros(n, bool)


def is_left_out(fields: Mapping[str, NDArray[Any]], n: int, las_codes: bool) -> NDArray[np.bool_]:
    """(n,): the withheld points, and the noise too where codes are LAS's."""
    flags = np.asarray(fields.get("withheld", 0))
    is_flag = flags.shape == (n,) and flags.dtype.kind in "biuf"
    withheld = flags > 0 if is_flag else np.zeros(n, bool)
    return withheld | is_noise(fields, n) if las_codes else withheld


def has_las_noise(cloud: PointCloud) -> bool:
    """With no model to say: whether a cloud's 7 and 18 are noise, and not ordinary classes."""
    if not (noise := is_noise(cloud.fields, len(cloud))).any():
        return False
    codes = np.asarray(cloud.fields["classification"])
    return bool(np.isin(codes[~noise], (0, OTHER)).all()) or look_like_las(cloud.points, codes)


def look_like_las(points: NDArray[Any], codes: NDArray[Any]) -> bool:
    """Whether code 2 is the ground: lowest in many columns, and in about its share or more."""
    rows = np.arange(0, len(points), 1 + len(points) // _SAMPLE)
    rows = rows[~np.isin(codes[rows], (*NOISE, WATER))]
    if not (codes[rows] == GROUND).any():
        return False
    flat, codes = scan_points(points[rows] * [1, 1, 0]), codes[rows]
    width = np.ptp(np.percentile(flat, [10, 90], axis=0), axis=0).max() / _COLUMNS_ACROSS or 1
    column = core.voxelize(flat, [width] * 3, 1)[0]
    upwards = points[rows, 2].argsort()
    at_bottom = codes[upwards[np.unique(column[upwards], return_index=True)[1]]]
    share = (at_bottom == GROUND).mean()
    return bool(share > 0.1 and share >= 0.9 * (codes == GROUND).mean())
