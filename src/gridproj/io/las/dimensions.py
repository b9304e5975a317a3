"""What the bytes of a point's record mean: the standard dimensions, and then the extra bytes."""

from __future__ import annotations

import dataclasses
import functools
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import laspy
import numpy as np

from gridproj.io.columns import AXES, free_name
from gridproj.io.las.header import LasHeader
from gridproj.io.las.vlrs import EXTRA_BYTES, Record

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Values that their standard dimension cannot hold, such as an intensity of 0.37, are stored in
# extra bytes under this prefix, and read back from there. Class codes never are, since other
# programs must see them.
STAND_IN = "scalar_"
UNDESCRIBED = "ExtraBytes"
TYPES = "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"  # numbered from 1
# An extra field's descriptor: its type, options, name, scales, offsets and description.
_DESCRIPTOR = struct.Struct("<2xBB32s76x3d3d32s")
_OPTIONS_AT, _NAME = 3, slice(4, 36)
_HAS_RANGE, _HAS_SCALE, _HAS_OFFSET = 2 | 4, 8, 16
_FILLER = b"bytes with no description"
_LONGEST_FILLER = 7  # laspy mistakes a greater length for option bits, and cannot open the file


class Standard(NamedTuple):
    stored_in: str
    dtype: np.dtype[Any]
    mask: int
    """The dimension's bit mask if it shares a byte with others, or else 0."""

    def holds(self, low: float, high: float) -> bool:
        if self.dtype.kind == "f":
            return True
        limits = np.iinfo(self.dtype)
        return limits.min <= low and high <= (self.mask // self.lowest_bit or limits.max)

    @property
    def lowest_bit(self) -> int:
        return self.mask & -self.mask or 1

    def take(self, records: NDArray[Any]) -> NDArray[Any]:
        values = records[self.stored_in]
        return np.asarray((values & self.mask) // self.lowest_bit if self.mask else values)

    def put(self, records: NDArray[Any], values: NDArray[Any]) -> None:
        if self.mask:
            others = records[self.stored_in] & (0xFF ^ self.mask)
            values = others | (values.astype(np.uint8) * self.lowest_bit)
        records[self.stored_in] = values


@functools.cache
def standard_dtype(point_format: int) -> np.dtype[Any]:
    dtype: np.dtype[Any] = laspy.PointFormat(point_format).dtype()
    return dtype


@functools.cache
def standard_dimensions(point_format: int) -> dict[str, Standard]:
    """A point format's standard dimensions by name, except X, Y and Z."""
    dtype, packed = standard_dtype(point_format), laspy.point.dims.COMPOSED_FIELDS[point_format]
    return {
        name: Standard(stored_in, dtype[stored_in], mask)
        for stored_in in (dtype.names or ())[3:]
        for name, mask in packed.get(stored_in, [(stored_in, 0)])
    }


def reserved_names(point_format: int) -> set[str]:
    return {
        "",
        *AXES,
        *(standard_dtype(point_format).names or ()),
        *standard_dimensions(point_format),
    }


@dataclass(frozen=True, eq=False)
class Extra:
    """A field in the extra bytes."""

    name: str
    dtype: np.dtype[Any]
    descriptor: bytes
    """Its raw descriptor, which is empty for bytes that the file does not describe."""

    @classmethod
    def new(cls, name: str, dtype: np.dtype[Any], point_format: int) -> Extra:
        if len(name.encode(errors="replace")) > 32 or not name.isprintable():
            raise ValueError(f"LAS cannot hold a field called {name!r}; name it in up to 32 bytes")
        if name in reserved_names(point_format):
            raise ValueError(f"LAS has its own use for the name {name!r}; give the field another")
        kind = 1 + TYPES.index(dtype.base.str[1:]) + len(TYPES) * ((*dtype.shape, 1)[0] - 1)
        return cls(name, dtype, _DESCRIPTOR.pack(kind, 0, name.encode(), *[0] * 6, b""))

    @property
    def options(self) -> int:
        """The descriptor's option bits. They are 0 for type 0, which stores its length there."""
        kind, options = self.descriptor[2:4] or (0, 0)
        return options if kind else 0

    @property
    def states_range(self) -> bool:
        return bool(self.options & _HAS_RANGE)

    def without_range(self) -> Extra:
        descriptor = bytearray(self.descriptor)
        descriptor[_OPTIONS_AT] &= ~_HAS_RANGE
        return dataclasses.replace(self, descriptor=bytes(descriptor))

    @property
    def scaling(self) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """The scale and the offset, if it has either."""
        if not self.options & (_HAS_SCALE | _HAS_OFFSET):
            return None
        scales, offsets = np.reshape(_DESCRIPTOR.unpack(self.descriptor)[3:9], (2, 3))
        count = (*self.dtype.shape, 1)[0]
        return (
            scales[:count] if self.options & _HAS_SCALE else np.ones(count),
            offsets[:count] if self.options & _HAS_OFFSET else np.zeros(count),
        )


def extras_of(header: LasHeader) -> list[Extra]:
    """The extra fields that a header describes. A name that is already taken gets a number."""
    room = header["record_size"] - standard_dtype(header.point_format).itemsize
    taken, extras = reserved_names(header.point_format), list[Extra]()
    for descriptor in _descriptors(header):
        kind, options, name, *_, description = _DESCRIPTOR.unpack(descriptor)
        dtype = _dtype(kind, options)
        # this descriptor and the later ones match no bytes in the record
        if dtype is None or dtype.itemsize > room:
            break
        room -= dtype.itemsize
        if description.startswith(_FILLER) and extras and _FILLER in extras[-1].descriptor:
            last = extras.pop()
            joined = np.dtype(("u1", (last.dtype.itemsize + dtype.itemsize,)))
            extras.append(Extra(last.name, joined, last.descriptor + descriptor))
            continue
        stated = name.partition(b"\0")[0].decode(errors="replace")
        taken.add(own := free_name(stated or UNDESCRIBED, taken))
        extras.append(Extra(own, dtype, descriptor if own == stated else _named(descriptor, own)))
    if room:
        extras.append(Extra(free_name(UNDESCRIBED, taken), np.dtype(("u1", (room,))), b""))
    return extras


def _dtype(kind: int, options: int) -> np.dtype[Any] | None:
    """The dtype of a descriptor's type: 0 is plain bytes, and 1 to 30 are 1 to 3 of TYPES."""
    if kind == 0:
        return np.dtype(("u1", (options,)))
    more, base = divmod(kind - 1, len(TYPES))
    return np.dtype((TYPES[base], (1 + more,) if more else ())) if more < 3 else None


def _descriptors(header: LasHeader) -> list[bytes]:
    size, records = _DESCRIPTOR.size, (*header.vlrs, *header.evlrs)
    payloads = [bytes(record.payload) for record in records if record.key == EXTRA_BYTES]
    return [
        each[at : at + size] for each in payloads for at in range(0, len(each) - size + 1, size)
    ]


def _named(descriptor: bytes, name: str) -> bytes:
    """Rename a descriptor. A name over 32 bytes keeps its end, which holds its number."""
    stored = name.encode()[-32:].ljust(32, b"\0")
    return descriptor[: _NAME.start] + stored + descriptor[_NAME.stop :]


def with_extras(header: LasHeader, extras: Sequence[Extra]) -> LasHeader:
    """A header that describes these extra fields.

    If the descriptors change, they all go in one VLR, since most programs read only one.
    """
    size = standard_dtype(header.point_format).itemsize + sum(e.dtype.itemsize for e in extras)
    if size > 0xFFFF:
        raise ValueError(f"LAS cannot hold fields of {size:,} bytes a point")
    names, payload = {extra.name for extra in extras}, b""
    for extra in extras:
        payload += extra.descriptor or (b"" if extra is extras[-1] else _fillers(extra, names))
    header = header.with_values(record_size=size)
    if payload == b"".join(_descriptors(header)):
        return header
    old = [record for record in (*header.vlrs, *header.evlrs) if record.key == EXTRA_BYTES]
    first = old[0] if old else Record.new(EXTRA_BYTES, b"Extra bytes", b"")
    vlrs = header.vlrs if first in header.vlrs else (*header.vlrs, first)
    kept = [r for r in vlrs if r not in old[1:] and (payload or r is not first)]
    return dataclasses.replace(
        header,
        vlrs=tuple(dataclasses.replace(r, payload=payload) if r is first else r for r in kept),
        evlrs=tuple(record for record in header.evlrs if record not in old),
    )


def _fillers(extra: Extra, taken: Collection[str]) -> bytes:
    """Descriptors for undescribed bytes, which are needed before another field can follow them."""
    names, payload = {*taken} - {extra.name}, b""
    for first in range(0, extra.dtype.itemsize, _LONGEST_FILLER):
        names.add(name := free_name(extra.name, names))
        size = min(_LONGEST_FILLER, extra.dtype.itemsize - first)
        payload += _DESCRIPTOR.pack(0, size, name.encode(), *[0] * 6, _FILLER)
    return payload


def record_dtype(point_format: int, extras: Sequence[Extra]) -> np.dtype[Any]:
    return np.dtype([*standard_dtype(point_format).descr, *((e.name, e.dtype) for e in extras)])


def fields_of(records: NDArray[Any], header: LasHeader) -> dict[str, NDArray[Any]]:
    standard = standard_dimensions(header.point_format)
    fields = {name: each.take(records) for name, each in standard.items()}
    for extra in extras_of(header):
        values, name = records[extra.name], extra.name.removeprefix(STAND_IN)
        if extra.scaling:
            values = values * extra.scaling[0] + extra.scaling[1]
        stands_in = name in standard and not fields[name].any()
        fields[name if stands_in else extra.name] = values
    return fields
