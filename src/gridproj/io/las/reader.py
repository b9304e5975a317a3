"""Reads a LAS or LAZ file's header and all its point records, even beyond the stated count."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.damage import check_count, warn_if_more, warn_of_rest
from gridproj.io.las import dimensions
from gridproj.io.las.header import BLOCK_SIZES, LEAST_MINOR, LasHeader
from gridproj.io.las.laz import Chunks
from gridproj.io.las.vlrs import EVLR, VLR, Record, read_records, read_waveforms

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SAMPLE = 1000  # records


class Reader:
    """Reads one file, checking each count in its header against the file's size.

    Attributes:
        count: how many points there are. A LAZ may turn out to have more in its last chunk.
    """

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self.header, end = _read_header(file, path)
        header, self._start = self.header, self.header["points_start"]
        self.dtype = dimensions.record_dtype(header.point_format, dimensions.extras_of(header))
        self._claimed: int = header["count"] or header["legacy_count"]
        if header.is_compressed:
            self._chunks = Chunks(file, header, self._claimed, end)
            self.count = self._chunks.count
        else:
            self.count = self._count_records(end)

    def records(
        self, step: int, threads: int | None = None, only_classes: bool = False
    ) -> Iterator[NDArray[Any]]:
        """Yield about `step` records at a time. `only_classes` may leave other fields undecoded."""
        if self.header.is_compressed:
            parts = self._chunks.decode(step, threads, only_classes)
        else:
            firsts = range(0, self.count, step)
            parts = (self._bytes(first, min(step, self.count - first)) for first in firsts)
        count = 0
        for part in parts:
            count += len(part) // self.dtype.itemsize
            yield part.view(self.dtype)
        warn_if_more(self._path, self._claimed, count)

    def _bytes(self, first: int, count: int) -> NDArray[np.uint8]:
        self._file.seek(self._start + first * self.dtype.itemsize)
        data = np.fromfile(self._file, np.uint8, count * self.dtype.itemsize)
        check_count(count, len(data) // self.dtype.itemsize)
        return data

    def _count_records(self, end: int) -> int:
        """Count the records, including any after the claimed ones that are points, not padding."""
        claimed, (room, rest) = self._claimed, divmod(end - self._start, self.dtype.itemsize)
        check_count(claimed, room)
        more = self._filled(claimed, min(room - claimed, _SAMPLE))
        if not len(more):
            return claimed
        known = self._filled(max(claimed - _SAMPLE, 0), min(claimed, _SAMPLE))
        if _lie_near(more, known) if len(known) else not rest and _lie_near(more, more):
            while not len(self._filled(room - 1, 1)):
                room -= 1
            return int(room)
        warn_of_rest(self._path, end - self._start - claimed * self.dtype.itemsize)
        return claimed

    def _filled(self, first: int, count: int) -> NDArray[Any]:
        """Read some records, dropping those that are padding: one byte repeated."""
        rows = self._bytes(first, count).reshape(-1, self.dtype.itemsize)
        return rows.compress((rows != rows[:, :1]).any(axis=1), axis=0).ravel().view(self.dtype)


def _lie_near(records: NDArray[Any], known: NDArray[Any]) -> bool:
    """Whether most records lie near the known ones. Other data would span the whole int32 range."""
    gaps = [abs(records[axis] - np.median(known[axis])) for axis in "XYZ"]
    reaches = [max(100 * float(np.std(known[axis])), 1e7) for axis in "XYZ"]
    return all(np.median(gap) < min(reach, 2e8) for gap, reach in zip(gaps, reaches, strict=True))


def _read_header(file: BinaryIO, path: Path) -> tuple[LasHeader, int]:
    """Read the header. Also returns the offset at which the points end at the latest."""
    size, block = os.fstat(file.fileno()).st_size, file.read(BLOCK_SIZES[-1])
    if not block.startswith(b"LASF"):
        raise ValueError("it does not begin with LASF")
    if len(block) < BLOCK_SIZES[0]:
        raise ValueError("it is cut short within its header")
    major, minor = block[24:26]
    if major != 1 or minor >= len(BLOCK_SIZES):
        raise ValueError(f"its version is LAS {major}.{minor}, and only 1.0 to 1.5 are known")
    header = LasHeader(block=block)
    start = header["points_start"]
    check_count(start, size, "bytes before the points")
    if not BLOCK_SIZES[minor] <= header["block_size"] <= start:
        raise ValueError(f"a header of {header['block_size']} bytes does not fit LAS 1.{minor}")
    _check_points(header)
    file.seek(0)
    block = file.read(header["block_size"])
    vlrs = read_records(file, path, VLR, header["vlr_count"], start)
    gap, end, evlrs = file.read(start - file.tell()), size, tuple[Record, ...]()

    waveforms = header["waveforms_start"]
    if header["evlr_count"]:
        if not start <= (end := header["evlrs_start"]) <= size:
            raise ValueError("its header claims records after the points, where there are none")
        file.seek(end)
        evlrs = read_records(file, path, EVLR, header["evlr_count"], size, waveforms)
    count = header["count"] or header["legacy_count"]
    least = start if header.is_compressed else start + count * header["record_size"]
    # waveforms that precede the listed EVLRs, as they always do in LAS 1.3
    if least <= waveforms <= end - EVLR.size:
        evlrs, end = (read_waveforms(file, path, waveforms, end), *evlrs), waveforms
    return dataclasses.replace(header, block=block, vlrs=vlrs, gap=gap, evlrs=evlrs, path=path), end


def _check_points(header: LasHeader) -> None:
    if header.point_format >= len(LEAST_MINOR):
        raise ValueError(f"its point format is {header.point_format}, and only 0 to 10 are known")
    if header["record_size"] < dimensions.standard_dtype(header.point_format).itemsize:
        raise ValueError(
            f"its points of {header['record_size']} bytes are too short for point format "
            f"{header.point_format}"
        )
    if not (np.isfinite([header["scales"], header["offsets"]]).all() and all(header["scales"])):
        raise ValueError("a scale or offset in its header is 0 or no number; it is damaged")


def as_cloud(records: NDArray[Any], header: LasHeader) -> PointCloud:
    points = np.empty((len(records), 3))
    for axis, (scale, offset) in enumerate(zip(header["scales"], header["offsets"], strict=True)):
        np.add(records["XYZ"[axis]] * scale, offset, out=points[:, axis])
    return PointCloud(points, dimensions.fields_of(records, header), header=header)
