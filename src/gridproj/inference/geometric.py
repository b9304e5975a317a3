"""Superpoints of a cloud as it comes from a file, with no model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import las_codes
from gridproj.axes import with_z_up
from gridproj.io import PointCloud
from gridproj.io.units import metres_per_unit
from gridproj.partition import superpoints

if TYPE_CHECKING:
    from numpy.typing import NDArray


def superpoints_of(
    cloud: PointCloud,
    features: NDArray[Any] | None = None,
    up: str | None = None,
    units: str | None = None,
    **options: Any,
) -> NDArray[np.int32]:
    """`gridproj.superpoints`, with -1 for NaN rows, withheld points and LAS noise.

    Heights are first converted to the unit of x. Coordinates in degrees are refused.
    """
    clean, _ = cloud.without_nan_rows()
    scale = metres_per_unit(clean, units, up)
    points = clean.points if (scale == scale[0]).all() else clean.points * (scale / scale[0])
    upright = PointCloud(with_z_up(points, up or "z"), clean.fields)
    is_taken = ~las_codes.is_left_out(clean.fields, len(clean), las_codes.has_las_noise(upright))
    rows, ids = np.flatnonzero(cloud.valid)[is_taken], np.full(len(cloud), -1, np.int32)
    if len(rows) or not len(clean):  # an empty cloud goes through, to raise its error
        own = None if features is None else features[rows]
        ids[rows] = superpoints(upright.points[is_taken], own, **options)
    return ids
