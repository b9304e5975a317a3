"""LAS and LAZ files of any size, a chunk at a time."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import laspy
import numpy as np

from gridproj._prefetch import prefetch
from gridproj.io import PointCloud, las, reading
from gridproj.io.las_records import check_extra_name, header_like
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.labelled import Values

_CHUNK = 400_000  # a whole number of LAZ's usual chunks, for each of up to eight threads
_IN_MEMORY = 30_000_000  # bytes


class LasStream:
    """A `labelled.Source`. A LAZ is decoded once, into a nameless file beside the target."""

    def __init__(self, path: Path, target: Path, threads: int, is_alone: bool) -> None:
        self.path, self.target, self.threads = path, target, threads
        with reading(path) as file:
            self.header = las.open_checked(file).header
        self.size, self.las_format = int(self.header.point_count), self.header.point_format
        self.names = list(self.las_format.dimension_names)
        limit = _IN_MEMORY if is_alone else _IN_MEMORY // 30
        self._decoded = tempfile.SpooledTemporaryFile(limit, dir=str(target.parent))  # noqa: SIM115

    def close(self) -> None:
        self._decoded.close()

    def chunks(self) -> Iterator[PointCloud]:
        with closing(prefetch(_records(self.path, self.threads), self.threads)) as chunks:
            for records in chunks:
                if self.header.are_points_compressed:
                    self._decoded.write(records.array.view(np.uint8).data)
                yield las.from_records(records, self.header)

    def classes(self) -> Iterator[PointCloud]:
        for records in _records(self.path, self.threads, only_classes=True):
            nowhere = np.broadcast_to(0.0, (len(records), 3))
            codes = np.asarray(records.classification)
            yield PointCloud(nowhere, {"classification": codes}, header=self.header)

    def corners(self) -> PointCloud:
        return PointCloud([self.header.mins, self.header.maxs], header=self.header)

    def copy_with(self, types: dict[str, np.dtype[Any]], values: Values, overwrite: bool) -> None:
        header = header_like(self.header)
        for name in types.keys() & set(header.point_format.extra_dimension_names):
            header.remove_extra_dim(name)
        for name, dtype in types.items():
            if name not in header.point_format.dimension_names:
                check_extra_name(name, header)
                header.add_extra_dim(laspy.ExtraBytesParams(name, dtype))
        compress = self.target.suffix.lower() == ".laz"
        with (
            atomic_output(self.target, overwrite) as file,
            las.writer(file, header, compress, self.threads) as writer,
            closing(prefetch(self._changed(header, values), self.threads)) as chunks,
        ):
            for records in chunks:
                writer.write_points(records)

    def _changed(self, header: Any, values: Values) -> Iterator[Any]:
        done = 0
        for old in self._read_again():
            new = laspy.ScaleAwarePointRecord.zeros(len(old), header=header)
            _copy_fields(old, new.array)
            for name, column in values(slice(done, done + len(old))).items():
                new[name] = column
            done += len(old)
            yield new

    def _read_again(self) -> Iterator[NDArray[Any]]:
        if not self.header.are_points_compressed:
            yield from (records.array for records in _records(self.path, self.threads))
            return
        dtype = self.las_format.dtype()
        self._decoded.seek(0)
        while data := self._decoded.read(_CHUNK * dtype.itemsize):
            yield np.frombuffer(data, dtype)


def chunks(path: Path, threads: int) -> Iterator[PointCloud]:
    with reading(path) as file:
        header = las.open_checked(file).header
    with closing(prefetch(_records(path, threads), threads)) as parts:
        yield from (las.from_records(records, header) for records in parts)


def _records(path: Path, threads: int, only_classes: bool = False) -> Iterator[Any]:
    with reading(path) as file:
        reader = las.open_checked(file, threads)
        if only_classes:  # LAZ has a layer for each field from point format 6 on
            reader.decompression_selection = (
                laspy.DecompressionSelection.base().decompress_classification()
            )
        yield from reader.chunk_iterator(_CHUNK)


def _copy_fields(old: NDArray[Any], new: NDArray[Any]) -> None:
    """Those that both have. Where the new only adds fields at the end, as plain bytes."""
    if new.dtype.descr[: len(old.dtype.descr)] == old.dtype.descr:
        as_bytes = [each.view(np.uint8).reshape(len(each), -1) for each in (old, new)]
        as_bytes[1][:, : old.itemsize] = as_bytes[0]
        return
    for name, (dtype, *_) in (old.dtype.fields or {}).items():
        if name in (new.dtype.names or ()) and new.dtype[name] == dtype:
            new[name] = old[name]
