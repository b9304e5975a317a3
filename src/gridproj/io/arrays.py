"""NumPy's NPY and NPZ. Pickles are never loaded."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import COLOUR, check_count, cloud_from, distinct, numbered

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.columns import Columns

VERSION = 1
_POINTS = ("points", "xyz", "pos", "coords", "coord", "vertices")
_COLOURS = ("rgb", "color", "colors", "colour", "colours")


def read(file: BinaryIO, path: Path) -> PointCloud:
    if path.suffix.lower() == ".npy":
        return cloud_from(_columns(_load(file, path.stat().st_size)))
    arrays = load_npz(file)
    is_ours = check_version(arrays, VERSION)
    key = next((key for name in _POINTS for key in arrays if key.lower() == name), None)
    if key is None and len(arrays) == 1:
        key = next(iter(arrays))
    columns = _columns(arrays.pop(key)) if key else {}
    first = next(iter(columns.values()), arrays.get("x", arrays.get("X")))
    if first is None:
        raise ValueError(
            f"it has no array called points, nor x, y and z; it has {', '.join(arrays)}"
        )
    for name, values in arrays.items():
        if values.shape[:1] != first.shape or values.ndim > 2:
            continue
        if name.lower() in _COLOURS and values.shape[1:] == (3,) and not is_ours:
            columns |= dict(zip(COLOUR, values.T, strict=True))
        else:
            columns[name] = values
    return cloud_from(columns)


def write(file: BinaryIO, cloud: PointCloud) -> None:
    save_npz(
        file,
        distinct(
            [("points", cloud.points), ("format_version", np.array(VERSION)), *cloud.fields.items()]
        ),
    )


def load_npz(file: BinaryIO) -> Columns:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        return {
            m.filename.removesuffix(".npy"): _load(archive.open(m), m.file_size) for m in members
        }


def save_npz(file: BinaryIO, arrays: Mapping[str, NDArray[Any]]) -> None:
    """As numpy.savez, which would take an array called `file` for one of its own arguments."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            if "/" in name or "\\" in name or "\0" in name:
                raise ValueError(f"NPZ cannot hold a field called {name!r}; rename it")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def check_version(arrays: Columns, known: int) -> bool:
    """Takes format_version out of the arrays, and says whether it was there."""
    version = arrays.pop("format_version", None)
    if version is not None and int(version) > known:
        raise ValueError(
            f"its format version is {version}, and this gridproj reads up to {known}; upgrade it"
        )
    return version is not None


def _load(file: IO[bytes], size: int) -> NDArray[Any]:
    version = npy.read_magic(file)
    shape, _, dtype = (
        npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    )(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which could run code; save plain arrays")
    check_count(math.prod(shape), (size - file.tell()) // max(dtype.itemsize, 1), "values")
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
