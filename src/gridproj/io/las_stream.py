"""LAS and LAZ files of any size, a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import laspy
import numpy as np

from gridproj.io import PointCloud, las, reading
from gridproj.io.las_records import check_extra_name, header_like
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CHUNK = 1_000_000


def header_of(path: Path) -> Any:
    with reading(path) as file:
        return las.open_checked(file).header


def chunks(path: Path) -> Iterator[PointCloud]:
    return (las.from_records(*each) for each in _records(path))


def copy_with(
    source: Path,
    target: Path,
    types: dict[str, np.dtype[Any]],
    values: Callable[[slice, PointCloud], dict[str, NDArray[Any]]],
    overwrite: bool,
) -> None:
    """Copy a file, adding or replacing the fields that `types` names and `values` gives."""
    header = header_like(header_of(source))
    for name in types.keys() & set(header.point_format.extra_dimension_names):
        header.remove_extra_dim(name)
    for name, dtype in types.items():
        if name not in header.point_format.dimension_names:
            check_extra_name(name, header)
            header.add_extra_dim(laspy.ExtraBytesParams(name, dtype))
    compress, done = target.suffix.lower() == ".laz", 0
    with atomic_output(target, overwrite) as file, las.writer(file, header, compress) as writer:
        for old, old_header in _records(source):
            new = laspy.ScaleAwarePointRecord.zeros(len(old), header=header)
            for name in set(old.array.dtype.names) - types.keys():
                new.array[name] = old.array[name]
            rows = slice(done, done := done + len(old))
            for name, column in values(rows, las.from_records(old, old_header)).items():
                new[name] = column
            writer.write_points(new)


def _records(path: Path) -> Iterator[tuple[Any, Any]]:
    with reading(path) as file:
        reader = las.open_checked(file)
        for records in reader.chunk_iterator(_CHUNK):
            yield records, reader.header
