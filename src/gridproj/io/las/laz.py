"""Reads and writes LAZ's compressed chunks with lazrs."""

from __future__ import annotations

import io
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import lazrs
import numpy as np

from gridproj import _checks
from gridproj.io.damage import check_count, decoding
from gridproj.io.las.dimensions import standard_dtype
from gridproj.io.las.header import LasHeader
from gridproj.io.las.vlrs import COMPRESSION, Record

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_IN_A_BYTE = 5000  # the most points in a compressed byte; even identical points take more room
_TAIL = 4  # the bytes at a chunk's end that decoding its last point may leave unread
_IMPORTER = os.getpid()


class Chunks:
    """The compressed chunks of one file, as its chunk table lists them.

    Attributes:
        count: the number of points. Before point format 6, only the header says how many the last
            chunk has, so there may be more.
    """

    def __init__(self, file: BinaryIO, header: LasHeader, claimed: int, end: int) -> None:
        self._file, self._start, self._size = file, header["points_start"], header["record_size"]
        self._settings, self._is_layered = header.payload(COMPRESSION), header.point_format >= 6
        self._is_open_ended, self._table, self.count = False, list[tuple[int, int]](), 0
        if not claimed and end - self._start <= 16 + self._size:
            return
        with decoding("a LAZ file"), _calling():
            settings = lazrs.LazVlr(self._settings)
        if settings.item_size() != self._size:
            raise ValueError("its points are not of the size that was compressed; it is damaged")
        self._table = self._read_table(settings, end)
        if self._table and not settings.uses_variable_size_chunks():
            usual, length = self._table.pop()
            last = claimed - usual * len(self._table)
            if self._is_layered:  # each chunk states its count, after its first point
                last = self._number(self._place_after(self._table) + self._size, 4)
            self._is_open_ended = not self._is_layered
            self._table.append((min(max(last, 1), usual), length))
        for points, length in self._table:
            check_count(points, _MOST_IN_A_BYTE * length)
        self.count = sum(points for points, _ in self._table)
        check_count(claimed, self.count)

    def _number(self, at: int, size: int) -> int:
        self._file.seek(at)
        return int.from_bytes(self._file.read(size), "little", signed=size == 8)

    def _place_after(self, chunks: list[tuple[int, int]]) -> int:
        return int(self._start + 8 + sum(length for _, length in chunks))

    def _read_table(self, settings: Any, end: int) -> list[tuple[int, int]]:
        """Read the chunk table, as each chunk's number of points and of bytes."""
        at = self._number(self._start, 8)
        if at == -1:  # written to a stream, so the table's offset is at the very end
            at = self._number(self._file.seek(-8, os.SEEK_END), 8)
        if not self._start < at <= end - 8 or self._number(at + 4, 4) > 1 + at // self._size:
            raise ValueError(
                "its table of compressed chunks is missing; it is cut short or damaged"
            )
        self._file.seek(self._start)
        with decoding("a LAZ file"), _calling():
            table: list[tuple[int, int]] = lazrs.read_chunk_table(self._file, settings)
        check_count(self._place_after(table), at, "bytes of compressed points")
        while table and table[-1][1] < self._size:  # some writers end with an empty chunk
            table.pop()
        return table

    def decode(
        self, step: int, threads: int | None, only_classes: bool
    ) -> Iterator[NDArray[np.uint8]]:
        """Yield the decompressed bytes of about `step` records at a time."""
        last = self._table[-1][0] if self._is_open_ended else 0
        if count := self.count - last:
            layers = lazrs.SELECTIVE_DECOMPRESS_ALL
            if only_classes:
                layers = lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION
            # The parallel decoder allocates the nominal chunk size, which may be huge in a file
            # with only one chunk.
            is_shared = len(self._table) > 1 and _may_use_pool(threads)
            kind = lazrs.ParLasZipDecompressor if is_shared else lazrs.LasZipDecompressor
            self._file.seek(self._start)
            with decoding("a LAZ file"), _calling():
                decoder = kind(self._file, self._settings, lazrs.DecompressionSelection(layers))
            for first in range(0, count, step):
                yield self._next(decoder, min(step, count - first))
        if last:
            yield self._last_chunk(last)

    def _next(self, decoder: Any, count: int) -> NDArray[np.uint8]:
        data = np.zeros(count * self._size, np.uint8)
        with decoding("a LAZ file"), _calling():
            decoder.decompress_many(data)
        return data

    def _last_chunk(self, least: int) -> NDArray[np.uint8]:
        """Decode at least `least` points of the last chunk, and more while it has unread bytes."""
        self._file.seek(self._place_after(self._table[:-1]))
        source = _LoneChunk(self._file.read(self._table[-1][1]))
        with decoding("a LAZ file"), _calling():
            decoder = lazrs.LasZipDecompressor(source, self._settings)
        parts = [self._next(decoder, least)]
        if source.unread > _TAIL - 1:
            most = lazrs.LazVlr(self._settings).chunk_size() - least
            with decoding("a LAZ file"), _calling():
                while source.unread and len(parts) <= most:
                    parts.append(np.zeros(self._size, np.uint8))
                    decoder.decompress_many(parts[-1])
        return np.concatenate(parts) if len(parts) > 1 else parts[0]


class _LoneChunk(io.RawIOBase):
    """A stream of one chunk. It serves its last bytes one by one, to show if they were needed."""

    def __init__(self, chunk: bytes) -> None:
        table_at = 8 + len(chunk)  # the offset of an empty chunk table
        self._data = io.BytesIO(table_at.to_bytes(8, "little") + chunk + bytes(8))
        self._end = table_at

    @property
    def unread(self) -> int:
        return max(self._end - self._data.tell(), 0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._data.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        room = max(self.unread - _TAIL, 1)
        return self._data.readinto(memoryview(buffer).cast("B")[:room])


class Encoder:
    """Compresses records into a file, from the file's position when `start` is called."""

    def __init__(self, header: LasHeader, threads: int | None) -> None:
        extra = header["record_size"] - standard_dtype(header.point_format).itemsize
        self._settings = lazrs.LazVlr.new_for_compression(header.point_format, extra)
        self.record = Record.new(COMPRESSION, b"lazrs", bytes(self._settings.record_data()))
        self._kind = lazrs.ParLasZipCompressor if _may_use_pool(threads) else lazrs.LasZipCompressor

    def start(self, file: BinaryIO) -> None:
        with _calling():
            self._compressor = self._kind(file, self._settings)

    def write(self, data: memoryview) -> None:
        with _calling():
            self._compressor.compress_many(data)

    def finish(self) -> None:
        with _calling():
            self._compressor.done()


def _may_use_pool(threads: int | None) -> bool:
    """Whether lazrs's thread pool may be used, which it may not if it is larger than `threads`.

    The pool does not survive a fork, and would hang a DataLoader's worker.
    """
    stated = os.environ.get("RAYON_NUM_THREADS", "")
    pool = int(stated) if stated.isdecimal() and int(stated) else _checks.threads(None)
    is_worker = multiprocessing.parent_process() or os.getpid() != _IMPORTER
    return not is_worker and 1 < pool <= (threads or pool)


@contextmanager
def _calling() -> Iterator[None]:
    """Defer Ctrl-C during a call to lazrs, which would report it as a damaged file."""
    is_main = threading.current_thread() is threading.main_thread()
    handler, caught = signal.getsignal(signal.SIGINT) if is_main else None, list[Any]()
    if callable(handler):
        signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    except BaseException as error:
        if "ThreadPoolBuildError" in str(error):  # there was no room for a thread's stack
            raise MemoryError from None
        raise
    finally:
        if callable(handler):
            signal.signal(signal.SIGINT, handler)
            if caught:
                handler(*caught[0])
