"""Writes one-band GeoTIFFs with tifffile."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

from gridproj.io import PointCloud, geokeys
from gridproj.io.geokeys import MODEL_TYPE, PROJECTED, RASTER_TYPE, USER_DEFINED
from gridproj.io.header import Header
from gridproj.io.las.header import LasHeader
from gridproj.io.units import readable_crs

if TYPE_CHECKING:
    from numpy.typing import NDArray

    # the key entries, their numbers and their text
    _Keys = tuple[list[tuple[int, ...]], list[float], bytes]

NO_DATA, BLOCK = -9999.0, 512
_PIXEL_SCALE, _TIE_POINT, _GDAL_NO_DATA = 33550, 33922, 42113
_PIXEL_IS_AREA = 1


class Grid(NamedTuple):
    """A raster of square cells, with rows from north to south."""

    west: float
    north: float
    cell: float
    rows: int
    columns: int


def write(
    file: BinaryIO, grid: Grid, header: Header, blocks: Iterable[NDArray[Any] | None]
) -> None:
    """Write a raster from (BLOCK, BLOCK) blocks in row order. NaN or a None block is no data.

    The CRS comes from a cloud's `header`. If that has GeoTIFF keys, they are copied.
    """
    tags: list[Any] = [
        (_PIXEL_SCALE, "d", 3, (grid.cell, grid.cell, 0.0), True),
        (_TIE_POINT, "d", 6, (0.0, 0.0, 0.0, grid.west, grid.north, 0.0), True),
        (_GDAL_NO_DATA, "s", 0, f"{NO_DATA:.0f}", True),
    ]
    keys, numbers, text = _keys_of(header)
    if keys:
        keys = sorted([(RASTER_TYPE, 0, 1, _PIXEL_IS_AREA), *keys])
        directory = [1, 1, 1, len(keys), *(number for key in keys for number in key)]
        tags.append((geokeys.DIRECTORY, "H", len(directory), directory, True))
    if numbers:
        tags.append((geokeys.NUMBERS, "d", len(numbers), numbers, True))
    if text:
        tags.append((geokeys.TEXT, "s", 0, text, True))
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
    """Yield tiles for tifffile. The first is never None, since tifffile takes it as the pattern."""
    for number, block in enumerate(blocks):
        if block is not None:
            yield np.nan_to_num(block, nan=NO_DATA).astype(np.float32)
        else:
            yield None if number else np.full((BLOCK, BLOCK), NO_DATA, np.float32)


def _keys_of(header: Header) -> _Keys:
    if isinstance(header, LasHeader) and not header.wkt:
        entries = [row for row in header.keys.entries() if row[0] != RASTER_TYPE]
        return entries, [*header.keys.doubles()], header.keys.text
    crs = readable_crs(PointCloud([], header=header))
    return _crs_keys(crs) if crs and crs.is_projected else ([], [], b"")


def _crs_keys(crs: Any) -> _Keys:
    """The GeoTIFF keys for a CRS: its EPSG codes, or else a citation that GDAL reads."""
    flat, *others = [
        each.source_crs if each.is_bound else each for each in crs.sub_crs_list or [crs]
    ]
    if flat.is_projected and (code := flat.to_epsg()) and code < USER_DEFINED:
        keys = [(MODEL_TYPE, 0, 1, PROJECTED), (geokeys.PROJECTED_CRS, 0, 1, code)]
        codes = [code for each in others if (code := each.to_epsg()) and code < USER_DEFINED]
        return [*keys, *((geokeys.VERTICAL_CRS, 0, 1, code) for code in codes[:1])], [], b""
    text = f"{geokeys.ESRI_CITATION}{flat.to_wkt('WKT1_ESRI')}|".encode()
    citation = geokeys.CITATION, geokeys.TEXT, len(text), 0
    return [(MODEL_TYPE, 0, 1, USER_DEFINED), citation], [], text
