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

OTHER, GROUND, BUILDING, WATER, OVERLAP, WIRE, BRIDGE = 1, 2, 6, 9, 12, 14, 17
LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION = VEGETATION = 3, 4, 5
LOW_NOISE, HIGH_NOISE = NOISE = 7, 18
_SAMPLE, _COLUMNS_ACROSS = 20_000, 20
_MOST_NOISE_AMONG = 0.01


def is_noise(fields: Mapping[str, NDArray[Any]], n: int) -> NDArray[np.bool_]:
    """An (n,) mask of the points whose `classification` is LAS's low or high noise."""
    codes = np.asarray(fields.get("classification", 0))
    found = (codes == LOW_NOISE) | (codes == HIGH_NOISE)
    return found if found.shape == (n,) else np.zeros(n, bool)


def is_left_out(fields: Mapping[str, NDArray[Any]], n: int, las_codes: bool) -> NDArray[np.bool_]:
    """An (n,) mask of the withheld points and, if `las_codes` is set, of the noise too."""
    flags = np.asarray(fields.get("withheld", 0))
    is_flag = flags.shape == (n,) and flags.dtype.kind in "biuf"
    withheld = flags > 0 if is_flag else np.zeros(n, bool)
    return withheld | is_noise(fields, n) if las_codes else withheld


def has_las_noise(cloud: PointCloud) -> bool:
    """Guess, without a model, whether a cloud's codes 7 and 18 are noise or ordinary classes."""
    if not (noise := is_noise(cloud.fields, len(cloud))).any():
        return False
    codes = np.asarray(cloud.fields["classification"])
    return bool(np.isin(codes[~noise], (0, OTHER)).all()) or look_like_las(cloud.points, codes)


def names_ground(names: Mapping[int, str]) -> bool:
    return "ground" in names.get(GROUND, "").lower()


def look_like_las(points: NDArray[Any], codes: NDArray[Any]) -> bool:
    """Guess whether the codes are LAS's.

    They are if code 2 is lowest in many vertical columns, as ground is, and codes 7 and 18 are rare
    or lie far above or below the other points, as noise does.
    """
    step = 1 + len(points) // _SAMPLE
    points, codes = points[::step], codes[::step]
    is_stray = np.isin(codes, NOISE)
    is_land = ~is_stray & (codes != WATER)
    if not (codes == GROUND).any():
        return False
    flat, z = scan_points(points * [1, 1, 0]), points[:, 2]
    width = np.ptp(np.percentile(flat, [10, 90], axis=0), axis=0).max() / _COLUMNS_ACROSS or 1
    column, _, sizes = core.voxelize(flat, [width] * 3, 1)
    low, high = np.full(len(sizes), np.inf), np.full(len(sizes), -np.inf)
    np.minimum.at(low, column[is_land], z[is_land])
    np.maximum.at(high, column[is_land], z[is_land])
    share = (codes[is_land & (z == low[column])] == GROUND).mean()
    # Noise lies below or far above its column. An ordinary class, such as furniture, does not.
    is_among = is_stray & (z >= low[column]) & (z <= high[column] + np.ptp(z[is_land]))
    is_ground = share > 0.1 and share >= 0.9 * (codes[is_land] == GROUND).mean()
    return bool(is_ground and is_among.mean() < _MOST_NOISE_AMONG)
