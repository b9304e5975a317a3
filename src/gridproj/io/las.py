"""LAS and LAZ, on laspy."""

from __future__ import annotations

import multiprocessing
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import laspy
import numpy as np

from gridproj import _checks
from gridproj.io.cloud import PointCloud
from gridproj.io.columns import check_count
from gridproj.io.las_records import STAND_IN, to_las

if TYPE_CHECKING:
    from numpy.typing import NDArray

_VLR_BYTES, _EVLR_BYTES = 54, 60  # the least that one takes


def read(file: BinaryIO, path: Path) -> PointCloud:
    reader = open_checked(file)
    return from_records(reader.read_points(-1), reader.header)


def write(file: BinaryIO, cloud: PointCloud, compress: bool, point_format: int | None) -> None:
    header, records = to_las(cloud, point_format)
    with writer(file, header, compress) as points:
        points.write_points(records)


@contextmanager
def writer(
    file: BinaryIO, header: Any, compress: bool, threads: int | None = None
) -> Iterator[Any]:
    options = {"closefd": False, "encoding_errors": "ignore"}
    with laspy.LasWriter(file, header, compress, backend(threads), **options) as points:
        yield points
        if header.version.minor >= 4 and header.evlrs:
            points.write_evlrs(header.evlrs)


def backend(threads: int | None) -> Any:
    """With lazrs's pool of threads, unless that is larger than `threads`.

    The pool does not survive a fork, and would hang a DataLoader's worker.
    """
    stated = os.environ.get("RAYON_NUM_THREADS", "")
    pool = int(stated) if stated.isdecimal() and int(stated) else _checks.threads(None)
    if multiprocessing.parent_process() or pool > (threads or pool) or pool == 1:
        return laspy.LazBackend.Lazrs
    return laspy.LazBackend.LazrsParallel


def open_checked(file: BinaryIO, threads: int | None = None) -> Any:
    """A laspy reader. laspy trusts each count in a header, so first see that the file has room."""
    size, head = os.fstat(file.fileno()).st_size, file.read(247)
    if not head.startswith(b"LASF"):
        raise ValueError("it does not begin with LASF")
    if len(head) < 227:
        raise ValueError("it is cut short within its header")
    start, vlrs = struct.unpack_from("<II", head, 96)
    check_count(start, size, "bytes before the points")
    check_count(vlrs, start // _VLR_BYTES, "variable-length records")
    if head[25] >= 4:
        first_evlr, evlrs = struct.unpack_from("<QI", head, 235)
        check_count(evlrs, max(size - first_evlr, 0) // _EVLR_BYTES, "records after the points")
        size = first_evlr if evlrs else size
    file.seek(0)
    reader = laspy.LasReader(file, closefd=False, laz_backend=backend(threads))
    header = reader.header
    if not header.are_points_compressed:
        check_count(header.point_count, (size - start) // header.point_format.size)
    elif header.point_count:
        chunks = _room_in_chunks(file, header, size)
        check_count(header.point_count, sum(chunks))
        if max(chunks) > header.point_count:  # threads would make room for it all, or abort
            reader.laz_backend = laspy.LazBackend.Lazrs
        file.seek(start)
    return reader


def _room_in_chunks(file: BinaryIO, header: Any, size: int) -> list[int]:
    import lazrs

    def number(at: int, code: str) -> int:
        file.seek(at)
        return int(struct.unpack(code, file.read(struct.calcsize(code)))[0])

    start = header.offset_to_point_data
    table = number(start, "<q")
    if table == -1:  # written to a stream, with the place of the table at the very end
        table = number(size - 8, "<q")
    if not start < table <= size - 8 or number(table + 4, "<I") > size // header.point_format.size:
        raise ValueError("its table of compressed chunks is missing; it is cut short or damaged")
    file.seek(start)
    chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data))
    return [points for points, _ in chunks] if sum(length for _, length in chunks) <= size else []


def from_records(records: Any, header: Any) -> PointCloud:
    raw = records.array
    points = np.empty((len(raw), 3))
    for axis, name in enumerate("XYZ"):
        np.add(raw[name] * header.scales[axis], header.offsets[axis], out=points[:, axis])

    fields: dict[str, NDArray[Any]] = {}
    packed = laspy.point.dims.COMPOSED_FIELDS[header.point_format.id]
    for name in raw.dtype.names[3:]:
        if name in packed:
            byte = raw[name].copy()
            for part, mask in packed[name]:
                fields[part] = (byte & mask) // (mask & -mask)
        else:
            fields[name] = raw[name]
    for extra in header.point_format.extra_dimensions:
        if extra.is_scaled:
            fields[extra.name] = np.asarray(records[extra.name])
        standard = extra.name.removeprefix(STAND_IN)
        if standard != extra.name and standard in fields and not fields[standard].any():
            fields[standard] = fields.pop(extra.name)
    return PointCloud(points, fields, header=header)
