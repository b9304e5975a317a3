"""Fits a cloud into LAS point records without losing a value."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import COLOUR, exactly, stored_as
from gridproj.io.las import dimensions
from gridproj.io.las.dimensions import STAND_IN, Extra, Standard
from gridproj.io.las.header import LEAST_MINOR, STANDARD_TIME, WKT_BIT, LasHeader

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.columns import Columns

_INT32 = np.iinfo(np.int32)
_WEEK = 604_800  # seconds
# degrees per unit from point format 6 on; earlier formats store whole degrees
_SCAN_ANGLE_STEP = 0.006


def to_las(cloud: PointCloud, point_format: int | None) -> tuple[LasHeader, NDArray[Any]]:
    """Convert a cloud to a LAS header and its point records."""
    if not cloud.valid.all():
        raise ValueError(
            f"LAS cannot hold the {np.count_nonzero(~cloud.valid):,} rows that are NaN; write "
            ".ply, .pcd, .npz or .csv, or keep only the rows of cloud.valid"
        )
    old = dimensions.extras_of(cloud.header) if isinstance(cloud.header, LasHeader) else []
    header, integers = _quantize(cloud.points, _header_for(cloud, point_format))
    standard = dimensions.standard_dimensions(header.point_format)
    # Readers drop or flag points that are return 0 of 0.
    fitted = dict.fromkeys(["return_number", "number_of_returns"], np.ones(len(cloud), np.uint8))
    others = {}
    for name, values in _in_las_terms(cloud.fields, standard).items():
        if name not in standard:
            others[name] = values
        elif (own := _fit(values, standard[name])) is not None:
            fitted[name] = own
        elif name != "classification":
            others[STAND_IN + name] = values
        else:
            raise _class_error(header.point_format)
    extras = _fit_extras(others, old, header)

    records = np.zeros(len(cloud), dimensions.record_dtype(header.point_format, [*extras]))
    records["X"], records["Y"], records["Z"] = integers.T
    for name, values in fitted.items():
        standard[name].put(records, values)
    for extra, values in extras.items():
        records[extra.name] = values
    return dimensions.with_extras(header, [*extras]), records


def _class_error(point_format: int) -> ValueError:
    most, advice = 255, ""
    if point_format < 6:
        most, advice = 31, "pass las_format=6 (7 with colour) for codes up to 255, or "
    return ValueError(
        f"LAS point format {point_format} holds only whole class codes from 0 to {most}; "
        f"{advice}give the field another name"
    )


def _header_for(cloud: PointCloud, point_format: int | None) -> LasHeader:
    header = cloud.header
    if not isinstance(header, LasHeader):
        if point_format is None:
            point_format = 7 if cloud.fields.keys() >= set(COLOUR) else 6
        header = LasHeader.blank(point_format).with_crs(header.crs_as_text())
        times = cloud.fields.get("gps_time", np.zeros(0))
        if times.dtype.kind in "iuf" and ((times < 0) | (times > _WEEK)).any():
            return header.with_values(encoding=header["encoding"] | STANDARD_TIME)
        return header
    if point_format in (None, header.point_format):
        return header
    header = header.in_version(LEAST_MINOR[point_format]).with_values(format_byte=point_format)
    if point_format < 6:
        return header
    if header.keys.entries() and not (header.wkt and header["encoding"] & WKT_BIT):
        if not header.wkt and not header.keys.are_understood():
            raise ValueError(
                f"point format {point_format} needs its CRS as WKT, and its GeoTIFF keys cannot be "
                "put so; set cloud.crs first"
            )
        header = header.with_crs(header.crs_as_text())
    return header.with_values(encoding=header["encoding"] | WKT_BIT, legacy_count=0)


def _in_las_terms(fields: Columns, standard: dict[str, Standard]) -> Columns:
    """Convert colour to 16 bits, and the scan angle to the form that the point format uses."""
    fields = dict(fields)
    if all(name in fields and name in standard for name in COLOUR):
        fields |= _sixteen_bits({name: fields[name] for name in COLOUR})
    rank, angle = fields.get("scan_angle_rank"), fields.get("scan_angle")
    if angle is None and rank is not None and "scan_angle" in standard:
        if (whole := _fit(rank, Standard("", np.dtype("i1"), 0))) is not None:
            del fields["scan_angle_rank"]
            fields["scan_angle"] = np.rint(whole / _SCAN_ANGLE_STEP)
    elif rank is None and "scan_angle_rank" in standard and _are_steps(angle):
        # The finer scan_angle is kept too, in extra bytes.
        fields["scan_angle_rank"] = np.rint(fields["scan_angle"] * _SCAN_ANGLE_STEP).clip(-128, 127)
    return fields


def _are_steps(angle: NDArray[Any] | None) -> bool:
    return angle is not None and angle.dtype == np.int16 and angle.ndim == 1


def _sixteen_bits(channels: Columns) -> Columns:
    """Scale colour to 16 bits: bytes by 256, as LAS specifies, and floats from 0 to 1 by 65535."""
    table = np.array([*channels.values()]) if all(c.ndim == 1 for c in channels.values()) else None
    if table is None or table.dtype == np.uint16 or table.dtype.kind not in "iuf":
        return channels
    if table.dtype.kind == "f" and ((table >= 0) & (table <= 1)).all():
        return dict(zip(channels, np.rint(table * 65535.0), strict=True))
    if (as_bytes := exactly(table, [np.uint8])) is not None:
        return dict(zip(channels, as_bytes.astype(np.uint16) * 256, strict=True))
    return channels


def _quantize(points: NDArray[Any], header: LasHeader) -> tuple[LasHeader, NDArray[np.int32]]:
    """Convert coordinates to LAS's integers, and return them with the header.

    The header's scale and offset change only if they would round the coordinates or overflow.
    """
    integers = np.zeros(points.shape, np.int32)
    scales, offsets = np.array(header["scales"]), np.array(header["offsets"])
    rounding = 0.0
    for axis, own in enumerate(points.T):
        values = own.astype(np.float64)
        low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
        middle = round(low / 2 + high / 2)
        finest = math.ceil(math.log10(max(high - middle, middle - low, 1e-3) / _INT32.max))
        choices = [(scales[axis], offsets[axis])] if scales[axis] else []
        choices += [(10.0**power, middle) for power in range(max(-2, finest), finest - 1, -1)]
        for scales[axis], offsets[axis] in choices:
            noise = np.spacing(own.dtype.type(max(-low, high))) / 2 + 2 * np.spacing(
                max(-low, high, abs(offsets[axis]))
            )
            whole = np.rint((values - offsets[axis]) / scales[axis])
            error = abs(whole * scales[axis] + offsets[axis] - values).max(initial=0)
            if (
                error <= noise
                and _INT32.min <= whole.min(initial=0)
                and whole.max(initial=0) <= _INT32.max
            ):
                break
        else:
            rounding = max(rounding, error)
        integers[:, axis] = whole
    if rounding:
        warnings.warn(
            f"LAS stores coordinates as 32-bit integers, so they are rounded by up to "
            f"{rounding:.2g}; .ply and .npz keep every bit",
            stacklevel=5,
        )
    return header.with_values(scales=scales, offsets=offsets), integers


def _fit(values: NDArray[Any], dimension: Standard) -> NDArray[Any] | None:
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return None
    fitted = exactly(values, [dimension.dtype])
    if fitted is None or (dimension.mask and not dimension.holds(0, fitted.max(initial=0))):
        return None
    return fitted


def _fit_extras(fields: Columns, old: list[Extra], header: LasHeader) -> dict[Extra, NDArray[Any]]:
    """The stored values of each extra field, under its old descriptor if they still fit it."""
    stored, fields = {}, dict(fields)
    for extra in old:
        if extra.name in fields and (raw := _raw_values(fields[extra.name], extra)) is not None:
            del fields[extra.name]
            (low, high), (least, most) = stored_range(raw), header.ranges.get(extra.name, (0, -1))
            is_stale = extra.states_range and (low < least or high > most)
            stored[extra.without_range() if is_stale else extra] = raw
    for name, values in fields.items():
        if values.shape[1:] not in ((), (2,), (3,)):
            raise ValueError(
                f"LAS holds 1 to 3 values a point in a field, "
                f"and {name!r} has shape {values.shape}; split it"
            )
        raw = stored_as(name, values, "u1 i1 u2 i2 i4 u4 i8 u8 f8 f4", "LAS")
        stored[Extra.new(name, np.dtype((raw.dtype, raw.shape[1:])), header.point_format)] = raw
    return stored


def stored_range(raw: NDArray[Any]) -> tuple[float, float]:
    """The least and greatest value, ignoring NaN."""
    if not raw.size:
        return math.inf, -math.inf
    return np.fmin.reduce(raw, axis=None).item(), np.fmax.reduce(raw, axis=None).item()


def _raw_values(values: NDArray[Any], extra: Extra) -> NDArray[Any] | None:
    dtype = extra.dtype.base
    if values.shape[1:] != extra.dtype.shape or values.dtype.kind not in "biuf":
        return None
    if extra.scaling is None:
        return exactly(values, [dtype])
    scale, offset = extra.scaling
    with np.errstate(all="ignore"):
        raw = (values - offset) / scale
        raw = (raw if dtype.kind == "f" else np.rint(raw)).astype(dtype)
        is_same = np.allclose(raw * scale + offset, values, 1e-15, 0, equal_nan=True)
    return raw if is_same else None
