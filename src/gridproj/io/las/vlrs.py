"""Variable-length records, before the points (VLRs) and after them (EVLRs)."""

from __future__ import annotations

import dataclasses
import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from gridproj.io.damage import check_count

PROJECTION, COPC = b"LASF_Projection", b"copc"  # user ids
WKT, COMPRESSION = (PROJECTION, 2112), (b"laszip encoded", 22204)
EXTRA_BYTES, WAVEFORMS = (b"LASF_Spec", 4), (b"LASF_Spec", 65535)
VLR, EVLR = struct.Struct("<2s16sHH32s"), struct.Struct("<2s16sHQ32s")
_IN_MEMORY = 1 << 24  # the largest payload that is read into memory, in bytes


@dataclass(frozen=True)
class Stretch:
    """A large payload, such as waveforms, that stays in its file until it is copied."""

    path: Path
    stamp: tuple[int, int]
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        with self._opened() as file:
            return file.read(self.size)

    def copy_to(self, target: BinaryIO) -> None:
        with self._opened() as file:
            for done in range(0, self.size, _IN_MEMORY):
                target.write(file.read(min(_IN_MEMORY, self.size - done)))

    def _opened(self) -> BinaryIO:
        if not self.path.exists() or _stamp(self.path.stat()) != self.stamp:
            raise ValueError(f"{self.path} has changed, so its waveforms are gone; read it again")
        file = self.path.open("rb")
        file.seek(self.start)
        return file


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True, eq=False)
class Record:
    reserved: bytes
    user: bytes
    number: int
    description: bytes
    payload: bytes | Stretch
    is_waveforms: bool = False
    """Whether the header points to this record as the waveform data."""

    @classmethod
    def new(cls, key: tuple[bytes, int], description: bytes, payload: bytes) -> Record:
        return cls(b"", *key, description, payload)

    @property
    def key(self) -> tuple[bytes, int]:
        return WAVEFORMS if self.is_waveforms else (self.user.partition(b"\0")[0], self.number)

    def write(self, file: BinaryIO, layout: struct.Struct) -> None:
        size = len(self.payload)
        if layout is VLR and size > 0xFFFF:
            raise ValueError(f"LAS cannot hold a record of {size:,} bytes, for its fields or CRS")
        file.write(layout.pack(self.reserved, self.user, self.number, size, self.description))
        if isinstance(self.payload, Stretch):
            self.payload.copy_to(file)
        else:
            file.write(self.payload)


def read_records(
    file: BinaryIO, path: Path, layout: struct.Struct, count: int, end: int, waveforms: int = 0
) -> tuple[Record, ...]:
    """Read `count` records from the file's position, marking one at the offset `waveforms`."""
    check_count(count, (end - file.tell()) // layout.size, "variable-length records")
    records = []
    for _ in range(count):
        start = file.tell()
        check_count(count, count if start + layout.size <= end else 0, "variable-length records")
        reserved, user, number, size, description = layout.unpack(file.read(layout.size))
        check_count(size, end - file.tell(), "bytes in a variable-length record")
        payload = _payload(file, path, size)
        records.append(Record(reserved, user, number, description, payload, start == waveforms))
    return tuple(records)


def read_waveforms(file: BinaryIO, path: Path, start: int, end: int) -> Record:
    """Read `start` to `end` as one record, since LAS 1.3 writers often misstate its length."""
    file.seek(start)
    reserved, user, number, _, description = EVLR.unpack(file.read(EVLR.size))
    record = Record(reserved, user, number, description, _payload(file, path, end - file.tell()))
    return dataclasses.replace(record, is_waveforms=True)


def _payload(file: BinaryIO, path: Path, size: int) -> bytes | Stretch:
    if size <= _IN_MEMORY:
        return file.read(size)
    start = file.seek(size, os.SEEK_CUR) - size
    return Stretch(path.resolve(), _stamp(os.fstat(file.fileno())), start, size)
