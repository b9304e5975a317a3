"""LAS and LAZ files of any size, a chunk at a time."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._prefetch import prefetch
from gridproj.io import PointCloud, reading
from gridproj.io.las import dimensions
from gridproj.io.las.dimensions import Extra
from gridproj.io.las.reader import Reader, as_cloud
from gridproj.io.las.writer import write_records

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.labelled import Values

_CHUNK = 400_000  # a whole number of LAZ's usual chunks, for each of up to eight threads
_IN_MEMORY = 30_000_000  # bytes


class LasStream:
    """A streaming `labelled.Source`. LAZ is decoded once, into a temporary file."""

    def __init__(self, path: Path, target: Path, threads: int, is_alone: bool) -> None:
        self.path, self.target, self.threads = path, target, threads
        with reading(path) as file:
            reader = Reader(file, path)
        self.header, self.size, self._dtype = reader.header, reader.count, reader.dtype
        self.las_format: int | None = self.header.point_format
        self._extras = dimensions.extras_of(self.header)
        self._standard = dimensions.standard_dimensions(self.header.point_format)
        self.names = [*self._standard, *(extra.name for extra in self._extras)]
        limit = _IN_MEMORY if is_alone else _IN_MEMORY // 30
        self._decoded = tempfile.SpooledTemporaryFile(limit, dir=str(target.parent))  # noqa: SIM115

    def close(self) -> None:
        self._decoded.close()

    def chunks(self) -> Iterator[PointCloud]:
        return prefetch(self._read(), self.threads)

    def _read(self) -> Iterator[PointCloud]:
        count = 0
        for records in _records(self.path, self.threads):
            if self.header.is_compressed:
                self._decoded.write(records.view(np.uint8).data)
            count += len(records)
            yield as_cloud(records, self.header)
        self.size = count

    def classes(self) -> Iterator[PointCloud]:
        for records in _records(self.path, self.threads, only_classes=True):
            nowhere = np.broadcast_to(0.0, (len(records), 3))
            codes = self._standard["classification"].take(records)
            yield PointCloud(nowhere, {"classification": codes}, header=self.header)

    def corners(self) -> PointCloud:
        return PointCloud(np.reshape(self.header["bounds"], (3, 2)).T[::-1], header=self.header)

    def copy_with(self, types: dict[str, np.dtype[Any]], values: Values, overwrite: bool) -> None:
        point_format = self.header.point_format
        extras = [extra for extra in self._extras if extra.name not in types]
        new = [name for name in types if name not in self._standard]
        extras += [Extra.new(name, types[name], point_format) for name in new]
        header = dimensions.with_extras(self.header, extras)
        changed = self._changed(dimensions.record_dtype(point_format, extras), values)
        with closing(prefetch(changed, self.threads)) as parts:
            write_records(self.target, header, parts, overwrite, self.threads)

    def _changed(self, dtype: np.dtype[Any], values: Values) -> Iterator[NDArray[Any]]:
        done = 0
        for old in self._read_again():
            new = np.zeros(len(old), dtype)
            _copy_fields(old, new)
            flags = {
                name: self._standard[name].take(old) for name in ("classification", "withheld")
            }
            for name, column in values(slice(done, done + len(old)), flags).items():
                if name in self._standard:
                    self._standard[name].put(new, column)
                else:
                    new[name] = column
            done += len(old)
            yield new

    def _read_again(self) -> Iterator[NDArray[Any]]:
        if not self.header.is_compressed:
            yield from _records(self.path, self.threads)
            return
        self._decoded.seek(0)
        while data := self._decoded.read(_CHUNK * self._dtype.itemsize):
            yield np.frombuffer(data, self._dtype)


def chunks(path: Path, threads: int) -> Iterator[PointCloud]:
    with reading(path) as file:
        header = Reader(file, path).header
    yield from prefetch((as_cloud(records, header) for records in _records(path, threads)), threads)


def _records(path: Path, threads: int, only_classes: bool = False) -> Iterator[NDArray[Any]]:
    with reading(path) as file:
        yield from Reader(file, path).records(_CHUNK, threads, only_classes)


def _copy_fields(old: NDArray[Any], new: NDArray[Any]) -> None:
    """Copy the fields that both arrays have, as plain bytes if `new` only appends fields."""
    if new.dtype.descr[: len(old.dtype.descr)] == old.dtype.descr:
        as_bytes = [each.view(np.uint8).reshape(len(each), -1) for each in (old, new)]
        as_bytes[1][:, : old.itemsize] = as_bytes[0]
        return
    for name, (dtype, *_) in (old.dtype.fields or {}).items():
        if name in (new.dtype.names or ()) and new.dtype[name] == dtype:
            new[name] = old[name]
