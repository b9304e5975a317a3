"""Fits a cloud into LAS point records without losing a value."""

from __future__ import annotations

import copy
import math
import warnings
from typing import TYPE_CHECKING, Any

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import COLOUR, exactly, stored_as

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.columns import Columns

# Values that their own dimension cannot hold, such as an intensity of 0.37, go to extra bytes with
# this before the name, and come back from there. Not so class codes, which other programs must see.
STAND_IN = "scalar_"
_INT32 = np.iinfo(np.int32)


def to_las(cloud: PointCloud, point_format: int | None) -> tuple[Any, Any]:
    """A laspy header and its records."""
    if not cloud.valid.all():
        raise ValueError(
            f"LAS cannot hold the {np.count_nonzero(~cloud.valid):,} rows that are NaN; write "
            ".ply, .pcd, .npz or .csv, or keep only the rows of cloud.valid"
        )
    header = _header_for(cloud, point_format)
    integers = _quantize(cloud.points, header)
    standard, extra = {}, {}
    dimensions = {d.name: d for d in header.point_format.standard_dimensions}
    for name, values in cloud.fields.items():
        if name not in dimensions:
            extra[name] = values
        elif (fitted := _fit(values, dimensions[name])) is not None:
            standard[name] = fitted
        elif name != "classification":
            extra[STAND_IN + name] = values
        else:
            advice = "pass las_format=6 (7 with colour) for codes up to 255, or " * (
                header.point_format.id < 6
            )
            raise ValueError(
                f"LAS point format {header.point_format.id} holds only whole class codes from 0 to "
                f"{dimensions[name].max}; {advice}give the field another name"
            )
    raw_extra = _declare_extra(extra, header)

    records = laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header)
    if len(cloud):
        for name, values in (dict(zip("XYZ", integers.T, strict=True)) | raw_extra).items():
            records.array[name] = values
        # Readers drop or flag points that are return 0 of 0.
        single = dict.fromkeys(
            ["return_number", "number_of_returns"], np.ones(len(cloud), np.uint8)
        )
        for name, values in (single | standard).items():
            records[name] = values
    return header, records


def header_like(old: Any) -> Any:
    """A copy for another file. COPC's index describes the chunks of the old one, so it goes."""
    header = copy.copy(old)
    header._vlrs = VLRList(vlr for vlr in header.vlrs if vlr.user_id != "copc")
    header.evlrs = header.evlrs and VLRList(vlr for vlr in header.evlrs if vlr.user_id != "copc")
    return copy.deepcopy(header)


def check_extra_name(name: str, header: Any) -> None:
    if (
        len(name.encode()) > 32
        or not name.isprintable()
        or name in header.point_format.dtype().names
    ):
        raise ValueError(
            f"LAS cannot hold a field called {name!r}; give it another name of up to 32 bytes"
        )


def _header_for(cloud: PointCloud, point_format: int | None) -> Any:
    if not isinstance(cloud.header, laspy.LasHeader):
        if point_format is None:
            point_format = 7 if cloud.fields.keys() >= set(COLOUR) else 6
        header = laspy.LasHeader(version="1.4", point_format=point_format)
        header.generating_software = "gridproj"
        header.global_encoding.wkt = point_format >= 6
        header.scales = np.zeros(3)  # for _quantize to choose
        return header

    header = header_like(cloud.header)
    if point_format not in (None, header.point_format.id):
        wanted = laspy.PointFormat(point_format)
        wanted.dimensions.extend(header.point_format.extra_dimensions)
        header.set_version_and_point_format(laspy.header.Version(1, 4), wanted)
        if wanted.id >= 6 and not header.global_encoding.wkt and (crs := cloud.crs):
            header.add_crs(crs)
    return header


def _quantize(points: NDArray[Any], header: Any) -> NDArray[np.int32]:
    """The integers of the header's scale and offset, which change only where they would round."""
    integers = np.zeros(points.shape, np.int32)
    scales, offsets = np.array(header.scales), np.array(header.offsets)
    for axis, own in enumerate(points.T):
        values = own.astype(np.float64)
        low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
        middle = round(low / 2 + high / 2)
        finest = math.ceil(math.log10(max(high - middle, middle - low, 1e-3) / _INT32.max))
        choices = [(scales[axis], offsets[axis])] * bool(scales[axis])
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
            warnings.warn(
                f"LAS stores coordinates as 32-bit integers, so {'xyz'[axis]} is rounded by up to "
                f"{error:.2g}; .ply and .npz keep every bit",
                stacklevel=5,
            )
        integers[:, axis] = whole
    header.scales, header.offsets = scales, offsets
    return integers


def _fit(values: NDArray[Any], dimension: Any) -> NDArray[Any] | None:
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return None
    fitted = exactly(values, [dimension.dtype or np.uint8])
    return (
        None
        if fitted is None or (not dimension.dtype and (fitted > dimension.max).any())
        else fitted
    )


def _declare_extra(fields: Columns, header: Any) -> Columns:
    """Makes the header's extra bytes match the fields, and returns the values to store."""
    stored, stale = {}, []
    for dimension in header.point_format.extra_dimensions:
        raw = _raw_values(fields[dimension.name], dimension) if dimension.name in fields else None
        if raw is None:
            stale.append(dimension.name)
        else:
            stored[dimension.name] = raw
    if stale:
        header.remove_extra_dims(stale)
    for name, values in fields.items():
        if name in stored:
            continue
        check_extra_name(name, header)
        if values.shape[1:] not in ((), (2,), (3,)):
            raise ValueError(
                f"LAS holds 1 to 3 values a point in a field, "
                f"and {name!r} has shape {values.shape}; split it"
            )
        stored[name] = stored_as(name, values, "u1 i1 u2 i2 i4 u4 i8 u8 f8 f4", "LAS")
        header.add_extra_dim(
            laspy.ExtraBytesParams(name, np.dtype((stored[name].dtype, values.shape[1:])))
        )
    return stored


def _raw_values(values: NDArray[Any], dimension: Any) -> NDArray[Any] | None:
    if values.shape[1:] != dimension.dtype.shape or values.dtype.kind not in "biuf":
        return None
    if not dimension.is_scaled:
        return exactly(values, [dimension.dtype.base])
    raw = (values - dimension.offsets) / dimension.scales
    with np.errstate(all="ignore"):
        raw = (raw if dimension.dtype.base.kind == "f" else np.rint(raw)).astype(
            dimension.dtype.base
        )
    same = np.allclose(raw * dimension.scales + dimension.offsets, values, 1e-15, 0, equal_nan=True)
    return raw if same else None
