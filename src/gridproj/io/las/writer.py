"""Writes point records under a header, of which only the counts, bounds and pointers change."""

from __future__ import annotations

import dataclasses
import shutil
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridproj.io.las.dimensions import standard_dimensions
from gridproj.io.las.header import COMPRESSED, EXTERNAL_WAVEFORMS, LEAST_MINOR, LasHeader
from gridproj.io.las.laz import Encoder
from gridproj.io.las.vlrs import COMPRESSION, COPC, EVLR, VLR
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_LEGACY = 2**32 - 1  # points


class _Tally:
    def __init__(self, header: LasHeader) -> None:
        self._return_number = standard_dimensions(header.point_format)["return_number"]
        self.returns, self.low, self.high = (
            np.zeros(16, int),
            np.full(3, np.inf),
            np.full(3, -np.inf),
        )

    def add(self, records: NDArray[Any]) -> None:
        if len(records):
            self.returns += np.bincount(self._return_number.take(records), minlength=16)
            axes = [records[axis].copy() for axis in "XYZ"]
            self.low = np.minimum(self.low, [axis.min() for axis in axes])
            self.high = np.maximum(self.high, [axis.max() for axis in axes])

    def entered(self, header: LasHeader) -> LasHeader:
        count, returns = int(self.returns.sum()), self.returns[1:].tolist()
        header = header.with_values(count=count, returns=returns)
        if header["minor"] < 4 and count > _MOST_LEGACY:
            raise ValueError(f"LAS 1.{header['minor']} cannot hold {count:,} points")
        if header["minor"] < 4 or (header["legacy_count"] and count <= _MOST_LEGACY):
            header = header.with_values(legacy_count=count, legacy_returns=returns[:5])
        else:
            header = header.with_values(legacy_count=0, legacy_returns=[0] * 5)
        if not count:
            return header.with_values(bounds=[0] * 6)
        scales, stated = np.array(header["scales"]), np.reshape(header["bounds"], (3, 2))
        true = np.sort(np.array([self.low, self.high]) * scales + header["offsets"], 0)[::-1].T
        is_right = (abs(stated - true) <= abs(scales[:, None])).all() and stated.any()
        return header if is_right else header.with_values(bounds=true.ravel())


def write_records(
    path: Path,
    header: LasHeader,
    parts: Iterable[NDArray[Any]],
    overwrite: bool,
    threads: int | None = None,
) -> None:
    # Drop COPC's index, which describes the chunks of the old file.
    header = header.without(COMPRESSION[0], COPC).in_version(LEAST_MINOR[header.point_format])
    encoder = Encoder(header, threads) if path.suffix.lower() == ".laz" else None
    if encoder:
        header = dataclasses.replace(header, vlrs=(*header.vlrs, encoder.record))
    with atomic_output(path, overwrite) as file:
        header, tally = _write_front(file, header, encoder is not None), _Tally(header)
        if encoder:
            encoder.start(file)
        for records in parts:
            tally.add(records)
            (encoder or file).write(records.view(np.uint8).data)
        if encoder:
            encoder.finish()
        header = _write_back(file, tally.entered(header))
        file.seek(0)
        file.write(header.block)
        if header["encoding"] & EXTERNAL_WAVEFORMS and header.path:
            _copy_waveforms(header.path, path, overwrite)


def _write_front(file: BinaryIO, header: LasHeader, is_compressed: bool) -> LasHeader:
    file.write(header.block)
    for record in header.vlrs:
        record.write(file, VLR)
    file.write(header.gap)
    return header.with_values(
        block_size=len(header.block),
        vlr_count=len(header.vlrs),
        points_start=file.tell(),
        format_byte=header.point_format | (COMPRESSED if is_compressed else 0),
    )


def _write_back(file: BinaryIO, header: LasHeader) -> LasHeader:
    first = file.seek(0, 2) if header.evlrs else 0
    for record in header.evlrs:
        if record.is_waveforms:
            header = header.with_values(waveforms_start=file.tell())
        record.write(file, EVLR)
    return header.with_values(evlrs_start=first, evlr_count=len(header.evlrs))


def _copy_waveforms(source: Path, target: Path, overwrite: bool) -> None:
    """Copy external waveforms to a .wdp named like the target, where programs look for them."""
    found = [each for each in map(source.with_suffix, (".wdp", ".WDP")) if each.is_file()]
    copy = target.with_suffix(".wdp")
    if not found:
        warnings.warn(
            f"{target}: its waveforms belong in {copy.name}, but there is no "
            f"{source.with_suffix('.wdp')} to copy",
            stacklevel=1,
        )
    elif not (copy.exists() and copy.samefile(found[0])):
        with found[0].open("rb") as old, atomic_output(copy, overwrite) as new:
            shutil.copyfileobj(old, new)
