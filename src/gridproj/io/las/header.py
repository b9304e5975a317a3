"""Everything in a LAS file but its points, kept as the original bytes."""

from __future__ import annotations

import dataclasses
import datetime
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gridproj.io import crs as crs_text
from gridproj.io import geokeys
from gridproj.io.header import Header
from gridproj.io.las.vlrs import (
    COMPRESSION,
    COPC,
    EXTRA_BYTES,
    PROJECTION,
    WAVEFORMS,
    WKT,
    Record,
)

# The offset and struct code of each value that we use in the public header block.
_VALUES = {
    "encoding": (6, "H"),
    "major": (24, "B"),
    "minor": (25, "B"),
    "software": (58, "32s"),
    "day_and_year": (90, "2H"),
    "block_size": (94, "H"),
    "points_start": (96, "I"),
    "vlr_count": (100, "I"),
    "format_byte": (104, "B"),
    "record_size": (105, "H"),
    "legacy_count": (107, "I"),
    "legacy_returns": (111, "5I"),
    "scales": (131, "3d"),
    "offsets": (155, "3d"),
    "bounds": (179, "6d"),  # the greatest x, the least, and so on
    "waveforms_start": (227, "Q"),
    "evlrs_start": (235, "Q"),
    "evlr_count": (243, "I"),
    "count": (247, "Q"),
    "returns": (255, "15Q"),
}
BLOCK_SIZES = 227, 227, 227, 235, 375, 393  # by minor version
LEAST_MINOR = 0, 0, 2, 2, 3, 3, 4, 4, 4, 4, 4  # by point format
STANDARD_TIME, EXTERNAL_WAVEFORMS, WKT_BIT = 1, 4, 16  # bits of the global encoding
COMPRESSED = 0x80  # a bit of the point format's byte


@dataclass(frozen=True, eq=False)
class LasHeader(Header):
    """A LAS header. `header["scales"]` reads a value of the block, or 0 if its version lacks it."""

    format: str = "las"
    block: bytes = b""
    vlrs: tuple[Record, ...] = ()
    gap: bytes = b""
    """The bytes between the VLRs and the points."""
    evlrs: tuple[Record, ...] = ()
    path: Path | None = None
    ranges: Mapping[str, Any] = field(default_factory=dict)
    """The least and greatest stored value of each extra field whose descriptor states a range."""

    @classmethod
    def blank(cls, point_format: int) -> LasHeader:
        today = datetime.date.today().timetuple()
        return cls(block=b"LASF".ljust(BLOCK_SIZES[4], b"\0")).with_values(
            major=1,
            minor=4,
            software=b"gridproj",
            day_and_year=(today.tm_yday, today.tm_year),
            format_byte=point_format,
            encoding=WKT_BIT if point_format >= 6 else 0,
        )

    def __getitem__(self, name: str) -> Any:
        at, code = _VALUES[name]
        values = struct.unpack_from(f"<{code}", self._standard.ljust(BLOCK_SIZES[-1], b"\0"), at)
        return values if len(values) > 1 else values[0]

    @property
    def _standard(self) -> bytes:
        """The header block without any bytes that a producer appended."""
        return self.block[: BLOCK_SIZES[self.block[_VALUES["minor"][0]]]]

    def with_values(self, **values: Any) -> LasHeader:
        """A copy with these values set. Those that its version lacks are skipped."""
        block = bytearray(self.block)
        for name, value in values.items():
            at, code = _VALUES[name]
            if at < len(self._standard):
                struct.pack_into(f"<{code}", block, at, *(value if np.ndim(value) else [value]))
        return dataclasses.replace(self, block=bytes(block))

    def in_version(self, minor: int) -> LasHeader:
        """Upgrade the header to that minor version, unless it is already as recent."""
        if minor <= self["minor"]:
            return self
        block = self._standard.ljust(BLOCK_SIZES[minor], b"\0") + self.block[len(self._standard) :]
        return dataclasses.replace(self, block=block).with_values(minor=minor)

    @property
    def point_format(self) -> int:
        return int(self["format_byte"] & 0x3F)

    @property
    def is_compressed(self) -> bool:
        return bool(self["format_byte"] & COMPRESSED)

    def payload(self, key: tuple[bytes, int]) -> bytes:
        """The payload of the last record with this key, since an EVLR supersedes a VLR."""
        found = [record for record in (*self.vlrs, *self.evlrs) if record.key == key]
        return bytes(found[-1].payload) if found else b""

    def without(self, *users: bytes) -> LasHeader:
        vlrs, evlrs = (
            tuple(record for record in records if record.key[0] not in users)
            for records in (self.vlrs, self.evlrs)
        )
        return dataclasses.replace(self, vlrs=vlrs, evlrs=evlrs)

    @property
    def keys(self) -> geokeys.GeoKeys:
        numbers = geokeys.DIRECTORY, geokeys.NUMBERS, geokeys.TEXT
        return geokeys.GeoKeys(*(self.payload((PROJECTION, number)) for number in numbers))

    @property
    def wkt(self) -> str:
        text = self.payload(WKT) or self.payload((b"liblas", WKT[1]))
        return text.partition(b"\0")[0].decode(errors="replace").strip(" \n\r\t'\"")

    @cached_property
    def crs(self) -> Any:
        text = self.crs_as_text()
        return crs_text.parse(text) if text else None

    def crs_as_text(self) -> str | None:
        if not self.keys.entries() or (self.wkt and self["encoding"] & WKT_BIT):
            return self.wkt or None
        try:
            from_keys = self.keys.wkt()
        except crs_text.UnreadableCrsError:
            return self.wkt or crs_text.UNREADABLE
        return self.wkt if self.wkt and _says_no_less(self.wkt, from_keys) else from_keys

    def with_crs(self, text: str | None) -> LasHeader:
        header = self.without(PROJECTION, b"liblas")
        if text is None:
            return header
        text = crs_text.as_wkt(crs_text.parse(text)) if text.upper().startswith("EPSG:") else text
        record = Record.new(WKT, b"OGC WKT", text.encode() + b"\0")
        header = dataclasses.replace(header, vlrs=(*header.vlrs, record))
        return header.in_version(4).with_values(encoding=self["encoding"] | WKT_BIT)

    def particulars(self) -> list[str]:
        keys = [record.key for record in (*self.vlrs, *self.evlrs)]
        found = ["waveforms"] if WAVEFORMS in keys or self["encoding"] & EXTERNAL_WAVEFORMS else []
        carried = PROJECTION, b"liblas", COMPRESSION[0], COPC
        others = [k for k in keys if k[0] not in carried and k not in (EXTRA_BYTES, WAVEFORMS)]
        if users := dict.fromkeys(user.decode(errors="replace") for user, _ in others):
            found.append(f"variable-length records ({', '.join(users)})")
        return found


def _says_no_less(wkt: str, from_keys: str | None) -> bool:
    """Whether the WKT has at least the axes of the GeoTIFF keys' CRS, in the same units.

    Without the WKT bit the keys take precedence, but a WKT that agrees with them has more detail.
    """
    if from_keys is None:
        return True
    try:
        own, other = (crs_text.parse(text).axis_info for text in (wkt, from_keys))
    except crs_text.UnreadableCrsError:
        return False
    units = [[axis.unit_conversion_factor for axis in axes] for axes in (own, other)]
    return len(own) >= len(other) and np.allclose(units[0][: len(other)], units[1])
