"""The unit that a cloud's coordinates are in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.cloud import PointCloud

Unit = Literal["m", "cm", "mm", "ft", "us-ft"]
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937}
# A LAS file's GeoTIFF keys may give units by their EPSG codes, and no whole CRS.
_HORIZONTAL_KEY, _VERTICAL_KEY = 3076, 4099
_EPSG_UNITS = {9001: "m", 9002: "ft", 9003: "us-ft"}
_REPROJECT = "reproject it to a CRS in metres or feet"


def metres_per_unit(cloud: PointCloud, units: str | None) -> NDArray[np.float64]:
    """(3,), for x, y and z: from the CRS, else from `units`, else 1. Degrees are refused."""
    if units is not None and units not in METRES:
        raise ValueError(f"units must be one of {', '.join(METRES)}, not {units!r}")
    keys = _units_in_keys(cloud)
    try:
        crs = cloud.crs
    except RuntimeError:  # pyproj's CRSError
        if units is None and _HORIZONTAL_KEY not in keys:
            raise ValueError("its CRS cannot be read; give its unit as --units or units=") from None
        crs = None
    if crs and crs.is_geocentric:
        raise ValueError(f"in its CRS, {crs.name}, z does not point up; {_REPROJECT}")
    # Beside a projection with no EPSG code, laspy reports the geographic CRS that it builds on.
    if crs and crs.is_geographic and _HORIZONTAL_KEY not in keys:
        raise ValueError(f"its CRS, {crs.name}, is in degrees; {_REPROJECT}")
    axes = [a.unit_conversion_factor for a in crs.axis_info] if crs and crs.is_projected else []
    if not axes and units is None and _look_like_degrees(cloud.points):
        raise ValueError(f"its x and y look like degrees; {_REPROJECT}")
    across = keys.get(_HORIZONTAL_KEY, axes[0] if axes else METRES[units or "m"])
    return np.array([across, across, axes[2] if axes[2:] else keys.get(_VERTICAL_KEY, across)])


def projected_crs(cloud: PointCloud) -> Any:
    """Its `pyproj.CRS`; or None if that is missing, unreadable, or only a projection's base."""
    try:
        crs = cloud.crs
    except RuntimeError:
        return None
    return None if crs is None or crs.is_geographic else crs


def has_unit(cloud: PointCloud) -> bool:
    """For a cloud that `metres_per_unit` takes with no `units`: whether it states its own."""
    return _HORIZONTAL_KEY in _units_in_keys(cloud) or bool(cloud.crs and cloud.crs.is_projected)


def _units_in_keys(cloud: PointCloud) -> dict[int, float]:
    return {
        key.id: METRES[_EPSG_UNITS[key.value_offset]]
        for record in getattr(cloud.header, "vlrs", ())
        for key in getattr(record, "geo_keys", ())
        if key.value_offset in _EPSG_UNITS
    }


def _look_like_degrees(points: NDArray[np.float64]) -> bool:
    some = points[:: 1 + len(points) // 1000]
    some = some[np.isfinite(some).all(axis=1)]
    if len(some) < 100 or abs(some[:, :2]).max() > 360:
        return False
    x, y, z = np.ptp(np.quantile(some, [0.05, 0.95], axis=0), axis=0)  # less any strays
    return bool(0 < 100 * max(x, y) < z)
