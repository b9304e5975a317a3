"""The unit that a cloud's coordinates are in."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gridproj.io.crs import UnreadableCrsError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.cloud import PointCloud

Unit = Literal["m", "cm", "mm", "ft", "us-ft"]
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}
_REPROJECT = "reproject it to a CRS in metres or feet"
_WORLD_MAPS = re.compile(r"(Popular Visualisation Pseudo )?Mercator|Equidistant Cylindrical")
# the stretch is rounded to this, so that all parts of a survey get the same factor
_STRETCH_STEP = 0.02


def metres_per_unit(
    cloud: PointCloud, units: str | None, up: str | None = None
) -> NDArray[np.float64]:
    """The (3,) factors to true metres: `map_units`, corrected for the stretch of a world map.

    The factor for z is negative if the CRS measures depth, unless `up` is given.
    """
    scale = map_units(cloud, units)
    if units is None and (crs := cloud.crs) and crs.is_projected:
        scale[:2] /= _stretch(crs, cloud.points)
    return scale if up is None else abs(scale)


def map_units(cloud: PointCloud, units: str | None) -> NDArray[np.float64]:
    """The metres per unit of x, y and z: from `units`, the CRS, or 1. Degrees raise."""
    if units is not None and units not in METRES:
        raise ValueError(f"units must be one of {', '.join(METRES)}, not {units!r}")
    crs = cloud.crs if units is None else readable_crs(cloud)
    if crs and crs.is_geocentric and (units is None or _lie_on_the_globe(cloud.points)):
        raise ValueError(f"in its CRS, {crs.name}, z does not point up; {_REPROJECT}")
    if crs and crs.is_geographic and (units is None or _could_be_degrees(cloud.points)):
        raise ValueError(
            f"its CRS, {crs.name}, is in degrees; {_REPROJECT}"
            + ("" if _could_be_degrees(cloud.points) else ", or if it is wrong give --units")
        )
    axes = crs.axis_info if crs else []
    is_depth = any(axis.direction == "down" for axis in axes)
    if units is None and len(axes) >= 2:
        across, upward = axes[0].unit_conversion_factor, axes[-1].unit_conversion_factor
        if not (0 < across < math.inf and 0 < upward < math.inf):
            raise UnreadableCrsError
    elif units is None and _look_like_degrees(cloud.points):
        raise ValueError(f"its x and y look like degrees; {_REPROJECT}")
    else:
        across = upward = METRES[units or "m"]
        if units is None and axes:  # only the vertical CRS is stated
            upward = axes[0].unit_conversion_factor
    return np.array([across, across, -upward if is_depth else upward])


def has_unit(cloud: PointCloud) -> bool:
    """Whether the cloud's CRS states the unit of x and y."""
    return bool((crs := readable_crs(cloud)) and len(crs.axis_info) >= 2)


def readable_crs(cloud: PointCloud) -> Any:
    try:
        return cloud.crs
    except UnreadableCrsError:
        return None


def projected_crs(cloud: PointCloud) -> Any:
    """The cloud's `pyproj.CRS` if it is readable and projected, or else None."""
    crs = readable_crs(cloud)
    return crs if crs and crs.is_projected else None


def _stretch(crs: Any, points: NDArray[Any]) -> tuple[float, float]:
    """The scale factors along x and y of a world map such as Web Mercator.

    Other projections that surveys use have almost no stretch, and get 1.
    """
    from pyproj import Proj

    flat = (crs.sub_crs_list or [crs])[0]
    flat = flat.source_crs if flat.is_bound else flat
    if not _WORLD_MAPS.match(flat.coordinate_operation.method_name):
        return 1, 1
    if not len(some := _sample(points)):
        return 1, 1
    projection = Proj(flat)
    east, north = np.median(some[:, :2], axis=0)
    factors = projection.get_factors(*projection(east, north, inverse=True))
    both = np.array([factors.parallel_scale, factors.meridional_scale])
    if not np.isfinite(both).all():
        raise ValueError(f"its points lie outside its CRS, {crs.name}; give --units or units=")
    x, y = np.exp(np.round(np.log(both) / _STRETCH_STEP) * _STRETCH_STEP)
    return x, y


def _sample(points: NDArray[Any]) -> NDArray[Any]:
    some = points[:: 1 + len(points) // 1000]
    return np.asarray(some[np.isfinite(some).all(axis=1)])


def _lie_on_the_globe(points: NDArray[Any]) -> bool:
    return bool((abs(np.linalg.norm(_sample(points), axis=1) - 6.37e6) < 3e4).all())


def _could_be_degrees(points: NDArray[Any]) -> bool:
    """Whether x and y are within 360 and span less than 5, as no scan in metres would."""
    some = _sample(points)[:, :2]
    return not len(some) or bool(abs(some).max() <= 360 and np.ptp(some, axis=0).max() < 5)


def _look_like_degrees(points: NDArray[Any]) -> bool:
    some = _sample(points)
    if len(some) < 100 or abs(some[:, :2]).max() > 360:
        return False
    x, y, z = np.ptp(np.quantile(some, [0.05, 0.95], axis=0), axis=0)  # the extent without outliers
    return bool(0 < 100 * max(x, y) < z)
