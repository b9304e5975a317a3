"""One-band GeoTIFFs, on tifffile."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

if TYPE_CHECKING:
    from numpy.typing import NDArray

    _Keys = tuple[list[tuple[int, ...]], list[float], bytes]  # with their numbers and their text

NO_DATA, BLOCK = -9999.0, 512
_PIXEL_SCALE, _TIE_POINT, _GDAL_NO_DATA = 33550, 33922, 42113
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_MODEL_TYPE, _RASTER_TYPE, _PROJECTED_CRS, _CITATION, _VERTICAL_CRS = 1024, 1025, 3072, 3073, 4096
_PROJECTED, _PIXEL_IS_AREA, _USER_DEFINED = 1, 1, 32767


class Grid(NamedTuple):
    """Square cells, in rows from the north."""

    west: float
    north: float
    cell: float
    rows: int
    columns: int


def write(
    file: BinaryIO, grid: Grid, crs: Any, header: Any, blocks: Iterable[NDArray[Any] | None]
) -> None:
    """From (BLOCK, BLOCK) blocks, row by row. NaN is no data, and so is a block that is None.

    With no `crs`, it takes any GeoTIFF keys that a LAS `header` has.
    """
    tags: list[Any] = [
        (_PIXEL_SCALE, "d", 3, (grid.cell, grid.cell, 0.0), True),
        (_TIE_POINT, "d", 6, (0.0, 0.0, 0.0, grid.west, grid.north, 0.0), True),
        (_GDAL_NO_DATA, "s", 0, f"{NO_DATA:.0f}", True),
    ]
    keys, numbers, text = _crs_keys(crs) if crs else _copied_keys(header)
    if keys:
        keys = sorted([(_RASTER_TYPE, 0, 1, _PIXEL_IS_AREA), *keys])
        directory = [1, 1, 1, len(keys), *(number for key in keys for number in key)]
        tags.append((_KEYS, "H", len(directory), directory, True))
    if numbers:
        tags.append((_KEY_NUMBERS, "d", len(numbers), numbers, True))
    if text:
        tags.append((_KEY_TEXT, "s", 0, text, True))
    handle = tifffile.FileHandle(file, name="raster.tif", mode="r+b")
    with tifffile.TiffWriter(handle, bigtiff=grid.rows * grid.columns > 2**29) as writer:
        writer.write(
            _tiles(blocks),
            shape=(grid.rows, grid.columns),
            dtype=np.float32,
            tile=(BLOCK, BLOCK),
            compression="zlib",
            compressionargs={"level": 1},
            maxworkers=1,
            extratags=tags,
            metadata=None,
            software="gridproj",
        )


def _tiles(blocks: Iterable[NDArray[Any] | None]) -> Iterator[Any]:
    """The first is never left out, since tifffile learns from it what the others are."""
    for number, block in enumerate(blocks):
        if block is not None:
            yield np.nan_to_num(block, nan=NO_DATA).astype(np.float32)
        else:
            yield None if number else np.full((BLOCK, BLOCK), NO_DATA, np.float32)


def _copied_keys(header: Any) -> _Keys:
    """LAS keeps them in records that are numbered and laid out as the TIFF's tags are."""
    records = {
        record.record_id: bytes(record.record_data_bytes())
        for record in getattr(header, "vlrs", ())
        if record.user_id == "LASF_Projection"
    }
    rows = np.frombuffer(records.get(_KEYS, b""), "<u2").reshape(-1, 4)[1:].tolist()
    numbers = np.frombuffer(records.get(_KEY_NUMBERS, b""), "<f8").tolist()
    keys = [tuple(row) for row in rows if row[0] not in (0, _RASTER_TYPE)]
    return keys, numbers, records.get(_KEY_TEXT, b"")


def _crs_keys(crs: Any) -> _Keys:
    """By EPSG codes. A CRS with none goes into a citation, in the form that GDAL reads."""
    flat, *others = [
        each.source_crs if each.is_bound else each for each in crs.sub_crs_list or [crs]
    ]
    if flat.is_projected and (code := flat.to_epsg()) and code < _USER_DEFINED:
        keys = [(_MODEL_TYPE, 0, 1, _PROJECTED), (_PROJECTED_CRS, 0, 1, code)]
        codes = [code for each in others if (code := each.to_epsg()) and code < _USER_DEFINED]
        return [*keys, *((_VERTICAL_CRS, 0, 1, code) for code in codes[:1])], [], b""
    text = f"ESRI PE String = {flat.to_wkt('WKT1_ESRI')}|".encode()
    return [(_MODEL_TYPE, 0, 1, _USER_DEFINED), (_CITATION, _KEY_TEXT, len(text), 0)], [], text
