"""NumPy's NPY and NPZ. Pickles are never loaded."""

from __future__ import annotations

import dataclasses
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import (
    AXES,
    COLOUR,
    COLOUR_ARRAYS,
    cloud_from,
    distinct,
    numbered,
    own_columns,
    own_name,
)
from gridproj.io.damage import check_count, decoding
from gridproj.io.header import Header
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.columns import Columns

VERSION = 1
_POINTS = ("points", "xyz", "pos", "coords", "coord", "vertices")


@dataclass(frozen=True, eq=False)
class ArraysHeader(Header):
    format: str = "arrays"
    tables: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The arrays that were read as several columns, with the names of those."""
    others: Columns = field(default_factory=dict)
    """The arrays that are not per-point fields."""
    order: tuple[str, ...] = ()
    size: int = 0

    def of_rows(self, rows: Any) -> ArraysHeader:
        """Also select `rows` of any arrays in `others` that have a row for each point."""
        is_own = {name: values.shape[:1] == (self.size,) for name, values in self.others.items()}
        others = {name: own[rows] if is_own[name] else own for name, own in self.others.items()}
        size = next((len(others[name]) for name in others if is_own[name]), -1)
        return dataclasses.replace(self, others=others, size=size)

    def particulars(self) -> list[str]:
        return [f"the arrays {', '.join(self.others)}"] if self.others else []


def read(file: BinaryIO, path: Path) -> PointCloud:
    if path.suffix.lower() == ".npy":
        return cloud_from(_columns(_load(file, path.stat().st_size)))
    arrays = load_npz(file)
    is_ours, order = check_version(arrays, VERSION), tuple(arrays)
    stated = arrays.get("crs")
    has_crs = stated is not None and stated.shape == () and stated.dtype.kind == "U"
    header = ArraysHeader(stated_crs=str(arrays.pop("crs")) if has_crs else None, order=order)
    key = next((key for name in _POINTS for key in arrays if key.lower() == name), None)
    if key is None and len(arrays) == 1:
        key = next(iter(arrays))
    is_plain = key is not None and not arrays[key].dtype.names
    columns = _columns(arrays.pop(key)) if key is not None else {}
    first = next(iter(columns.values()), arrays.get("x", arrays.get("X")))
    if first is None:
        raise ValueError(
            f"it has no array called points, nor x, y and z; it has {', '.join(arrays)}"
        )
    tables, others = {key: tuple(columns)} if key is not None and is_plain else {}, {}
    for name, values in arrays.items():
        if not 1 <= values.ndim <= 2 or values.shape[:1] != first.shape[:1]:
            others[name] = values
        elif (
            name.lower() in COLOUR_ARRAYS
            and values.shape[1:] == (3,)
            and not is_ours
            and "red" not in columns
        ):
            columns |= dict(zip(COLOUR, values.T, strict=True))
            tables[name] = COLOUR
        else:
            columns[name] = values
    return cloud_from(
        columns,
        dataclasses.replace(header, tables=tables, others=others, size=len(np.atleast_1d(first))),
    )


def write(path: Path, cloud: PointCloud, overwrite: bool) -> None:
    header = cloud.header
    if not isinstance(header, ArraysHeader) or not (header.tables or {"x", "X"} & {*header.order}):
        header = ArraysHeader(tables={"points": AXES})
    columns, pairs = own_columns(cloud, "arrays"), []
    for name, parts in header.tables.items():
        if len({columns[part].dtype.str if part in columns else "" for part in parts}) > 1:
            # The other columns no longer fit in one array with the coordinates.
            parts = tuple(axis for axis in AXES if axis in parts)
        if parts and parts[0] in columns:
            pairs.append((name, np.column_stack([columns.pop(part) for part in parts])))
    pairs += [(own_name(cloud, name, "arrays"), values) for name, values in columns.items()]
    pairs += header.others.items()
    place = {name: number for number, name in enumerate(header.order)}
    pairs.sort(key=lambda pair: place.get(pair[0], len(place)))
    # with a format_version, an rgb array would be read back as one field
    if COLOUR not in header.tables.values():
        pairs.append(("format_version", np.array(VERSION)))
    if text := cloud.header.crs_as_text():
        pairs.append(("crs", np.array(text)))
    with atomic_output(path, overwrite) as file:
        save_npz(file, distinct(pairs))


def load_npz(file: BinaryIO) -> Columns:
    with decoding("an NPZ file"):
        archive = zipfile.ZipFile(file)
    arrays = {}
    for member in archive.infolist():
        if member.filename.endswith(".npy"):
            with decoding("an NPZ file"):
                stream = archive.open(member)
            arrays[member.filename.removesuffix(".npy")] = _load(stream, member.file_size)
    return arrays


def save_npz(file: BinaryIO, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Like numpy.savez, but an array may be called `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            if "/" in name or "\\" in name or "\0" in name:
                raise ValueError(f"NPZ cannot hold a field called {name!r}; rename it")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def check_version(arrays: Columns, known: int) -> bool:
    """Takes format_version out of the arrays, and says whether it was there."""
    version = arrays.pop("format_version", None)
    if version is not None and (version.shape or version.dtype.kind not in "iu"):
        raise ValueError("its format_version is not one whole number")
    if version is not None and int(version) > known:
        raise ValueError(
            f"its format version is {version}, and this gridproj reads up to {known}; upgrade it"
        )
    return version is not None


def _load(file: IO[bytes], size: int) -> NDArray[Any]:
    with decoding("a NumPy file"):
        is_first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            file
        )
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which could run code; save plain arrays")
    check_count(math.prod(shape), (size - file.tell()) // max(dtype.itemsize, 1), "values")
    with decoding("a NumPy file"):
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _columns(array: NDArray[Any]) -> Columns:
    if array.dtype.names and array.ndim == 1:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim != 2 or array.shape[1] < 3 or (len(array) == 3 and array.shape[1] > 32):
        raise ValueError(
            f"its array has shape {array.shape}, not (n, 3) or wider with a row for each point"
        )
    return numbered(array)
