"""Converts between a cloud and the named columns that most formats store."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.io import crs
from gridproj.io.cloud import PointCloud
from gridproj.io.header import Column, Header

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    Columns = dict[str, NDArray[Any]]

AXES = ("x", "y", "z")
COLOUR = ("red", "green", "blue")
COLOUR_ARRAYS = ("rgb", "color", "colors", "colour", "colours")
"""The names of an (n, 3) array that holds colour."""

# The aliases of each standard name, best first. A column's name is matched without its case,
# punctuation, unit or CloudCompare's prefix.
_ALIASES = {
    "x": "x posx positionx pointx coordx xcoord xcoordinate points0 easting east longitude lon",
    "y": "y posy positiony pointy coordy ycoord ycoordinate points1 northing north latitude lat",
    "z": "z posz positionz pointz coordz zcoord zcoordinate points2 elevation elev altitude height",
    "red": "red colorred diffusered r",
    "green": "green colorgreen diffusegreen g",
    "blue": "blue colorblue diffuseblue b",
    "intensity": "intensity intensities remission reflectance",
    "classification": "classification class label labels classes",
}
_MEANINGS = {
    alias: (rank, name)
    for name, words in _ALIASES.items()
    for rank, alias in enumerate(words.split())
}
_UNITS = {
    "m metre metres meter meters": ("metre", 1.0),
    "cm": ("centimetre", 0.01),
    "mm": ("millimetre", 0.001),
    "km": ("kilometre", 1000.0),
    "ft feet foot intft ift": ("foot", 0.3048),
    "usft ftus sft usfeet ussurveyft ussurveyfeet ussurveyfoot": ("US survey foot", 1200 / 3937),
    "yd": ("yard", 0.9144),
    "in inch inches": ("inch", 0.0254),
}
_UNIT_OF = {word: unit for words, unit in _UNITS.items() for word in words.split()}
_UNIT = re.compile(rf"[(\[](\D.*)[)\]]$|[_ ]({'|'.join(_UNIT_OF)})$")


@functools.lru_cache(maxsize=256)
def standard_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Rename the columns that best match standard names such as `x` and `classification`."""
    claims: dict[str, tuple[int, bool, int]] = {}
    for i, name in enumerate(names):
        bare = re.sub(r"^scalar_|[\W_]", "", _UNIT.sub("", name.strip().lower()))
        if bare in _MEANINGS:
            rank, standard = _MEANINGS[bare]
            claim = (rank, name != standard, i)
            claims[standard] = min(claim, claims.get(standard, claim))
    if not all(channel in claims for channel in COLOUR):  # a lone "r" may be a range
        claims = {name: claim for name, claim in claims.items() if name not in COLOUR}
    renamed = {claim[2]: standard for standard, claim in claims.items()}
    return tuple(renamed.get(i, name) for i, name in enumerate(names))


def cloud_from(
    columns: Mapping[str, NDArray[Any]],
    header: Header | None = None,
    faces: NDArray[np.int64] | None = None,
) -> PointCloud:
    """Build a cloud from named columns. Its header records their original names and any unit."""
    names = standard_names(tuple(columns))
    fields = dict(zip(names, columns.values(), strict=True))
    own = {n: Column(name, columns[name].dtype) for n, name in zip(names, columns, strict=True)}
    if not all(axis in fields for axis in AXES):
        raise ValueError(f"it has no x, y and z among its fields: {', '.join(columns)}")
    axes = [fields.pop(axis) for axis in AXES]
    if any(axis.dtype.kind not in "iuf" or axis.ndim != 1 for axis in axes):
        raise ValueError("its x, y and z are not one number a point")
    points = np.empty((len(axes[0]), 3), np.result_type(*axes, np.float32))
    points[:, 0], points[:, 1], points[:, 2] = axes
    if "classification" in fields and fields["classification"].dtype.kind == "f":
        fields["classification"] = whole_if_exact(fields["classification"])
    header = header or Header()
    stated = header.stated_crs or crs_in_names(own)
    header = dataclasses.replace(header, columns=own, stated_crs=stated)
    return PointCloud(points, fields, faces=faces, header=header)


def crs_in_names(columns: Mapping[str, Column]) -> str | None:
    """The WKT of a local CRS in the unit that a name such as "Easting (ft)" states, or None."""
    matches = (_UNIT.search(columns[axis].name.strip().lower()) for axis in AXES)
    x, y, z = (m and _UNIT_OF.get(re.sub(r"[\W_]", "", m[1] or m[2])) for m in matches)
    if x and y and x != y:
        return crs.UNREADABLE
    if not (across := x or y):
        return crs.vertical_wkt(z) if z else None
    local = crs.local_wkt(across)
    return crs.compound_wkt(local, crs.vertical_wkt(z)) if z and z != across else local


def own_columns(cloud: PointCloud, file_format: str) -> Columns:
    """The columns to write. In the cloud's original format, they keep their order and dtypes."""
    columns = dict(zip(AXES, cloud.points.T, strict=True)) | cloud.fields
    if cloud.header.format != file_format:
        return columns
    ordered = {}
    for name, (_, dtype) in cloud.header.columns.items():
        if name in columns:
            is_number = {dtype.kind, columns[name].dtype.kind} <= set("biuf")
            as_before = exactly(columns[name], [dtype]) if is_number else None
            ordered[name] = columns[name] if as_before is None else as_before
    return ordered | {name: values for name, values in columns.items() if name not in ordered}


def own_name(cloud: PointCloud, name: str, file_format: str) -> str:
    """The name to write a field under: its original one, if that is free in this format."""
    own = cloud.header.columns.get(name)
    if own is None or cloud.header.format != file_format or own.name in cloud.fields:
        return name
    return own.name


def free_name(wanted: str, taken: Collection[str]) -> str:
    names = (wanted if i == 1 else f"{wanted}_{i}" for i in itertools.count(1))
    return next(name for name in names if name not in taken)


def exactly(values: NDArray[Any], dtypes: Iterable[DTypeLike]) -> NDArray[Any] | None:
    """Cast the values to the first of `dtypes` that holds them all exactly, or return None."""
    for dtype in dtypes:
        if values.dtype == dtype:
            return values
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
            same = (cast.astype(values.dtype) == values) & ((cast < 0) == (values < 0))
        if same.all() or (cast.dtype.kind == "f" and (same | np.isnan(values)).all()):
            return cast
    return None


def whole_if_exact(values: NDArray[Any]) -> NDArray[Any]:
    if not len(values) or not float(values[0]).is_integer():
        return values
    whole = exactly(values, (np.int32, np.int64))
    return values if whole is None else whole


def stored_as(name: str, values: NDArray[Any], dtypes: str, where: str) -> NDArray[Any]:
    """Cast the values, if need be, to the first of a format's `dtypes` that loses nothing."""
    own = values.dtype.str[1:]
    choices = [own] if own in dtypes.split() else dtypes.split()
    if values.dtype.kind == "f" and own not in choices:
        choices = ["f4", "f8"]
    stored = exactly(values, choices) if values.dtype.kind in "biuf" else None
    if stored is None:
        raise ValueError(
            f"{where} cannot hold the {values.dtype} values of field {name!r}; "
            "drop it, or write .npz"
        )
    return stored


def split(name: str, values: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
    """Split an (n, c) field into columns called name_0, name_1 and so on."""
    if values.ndim == 1:
        return [(name, values)]
    return [(f"{name}_{i}", column) for i, column in enumerate(values.T)]


def header_word(name: str) -> str:
    """Reduce a name to one ASCII word, so that it cannot break a header."""
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def as_bytes(columns: Columns, names: Iterable[str]) -> Columns:
    """The named integer columns whose values fit in a byte, cast to uint8."""
    whole = [name for name in names if name in columns and columns[name].dtype.kind in "iu"]
    narrow = {name: exactly(columns[name], ["u1"]) for name in whole if columns[name].ndim == 1}
    return {name: values for name, values in narrow.items() if values is not None}


def distinct(pairs: list[tuple[str, NDArray[Any]]]) -> Columns:
    columns = dict(pairs)
    if len(columns) < len(pairs):
        names = [name for name, _ in pairs]
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two columns are called {twice!r}; rename one")
    return columns


def joined_scans(scans: list[Columns]) -> Columns:
    """Concatenate scans and add a `scan` number. A field that a scan lacks is NaN there."""
    if len(scans) == 1:
        return scans[0]
    sizes, columns = [len(scan["x"]) for scan in scans], {}
    for name in dict.fromkeys(name for scan in scans for name in scan):
        parts = (
            s[name] if name in s else np.full(n, np.nan) for s, n in zip(scans, sizes, strict=True)
        )
        columns[name] = np.concatenate([*parts])
    return columns | {"scan": np.repeat(np.arange(len(scans), dtype=np.int32), sizes)}


def numbered(table: NDArray[Any]) -> Columns:
    """Name the columns of an (n, 3 + c) table x, y, z, column_4 and so on."""
    return {AXES[i] if i < 3 else f"column_{i + 1}": column for i, column in enumerate(table.T)}
