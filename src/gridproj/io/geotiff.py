"""One-band GeoTIFFs, on tifffile."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

if TYPE_CHECKING:
    from numpy.typing import NDArray

NO_DATA, BLOCK = -9999.0, 512
_PIXEL_SCALE, _TIE_POINT, _KEYS, _KEY_TEXT, _GDAL_NO_DATA = 33550, 33922, 34735, 34737, 42113
_MODEL_TYPE, _RASTER_TYPE, _PROJECTED_CRS, _CITATION, _VERTICAL_CRS = 1024, 1025, 3072, 3073, 4096
_PROJECTED, _PIXEL_IS_AREA, _USER_DEFINED = 1, 1, 32767


class Grid(NamedTuple):
    """Square cells, in rows from the north."""

    west: float
    north: float
    cell: float
    rows: int
    columns: int


def write(file: BinaryIO, grid: Grid, crs: Any, blocks: Iterable[NDArray[Any] | None]) -> None:
    """From (BLOCK, BLOCK) blocks, row by row. NaN is no data, and so is a block that is None."""
    keys, text = _crs_keys(crs)
    tags: list[Any] = [
        (_PIXEL_SCALE, "d", 3, (grid.cell, grid.cell, 0.0), True),
        (_TIE_POINT, "d", 6, (0.0, 0.0, 0.0, grid.west, grid.north, 0.0), True),
        (_GDAL_NO_DATA, "s", 0, f"{NO_DATA:.0f}", True),
    ]
    if keys:
        directory = [1, 1, 1, len(keys), *(number for key in sorted(keys) for number in key)]
        tags.append((_KEYS, "H", len(directory), directory, True))
    if text:
        tags.append((_KEY_TEXT, "s", 0, text, True))
    tiles = (
        each if each is None else np.nan_to_num(each, nan=NO_DATA).astype("f4") for each in blocks
    )
    handle = tifffile.FileHandle(file, name="raster.tif", mode="r+b")
    with tifffile.TiffWriter(handle, bigtiff=grid.rows * grid.columns > 2**29) as writer:
        writer.write(
            tiles,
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


def _crs_keys(crs: Any) -> tuple[list[tuple[int, int, int, int]], bytes]:
    """By EPSG codes. A CRS with none goes into a citation, in the form that GDAL reads."""
    if crs is None:
        return [], b""
    flat, *others = [
        each.source_crs if each.is_bound else each for each in crs.sub_crs_list or [crs]
    ]
    keys = [(_RASTER_TYPE, 0, 1, _PIXEL_IS_AREA)]
    if flat.is_projected and (code := flat.to_epsg()) and code < _USER_DEFINED:
        keys += [(_MODEL_TYPE, 0, 1, _PROJECTED), (_PROJECTED_CRS, 0, 1, code)]
        codes = [code for each in others if (code := each.to_epsg()) and code < _USER_DEFINED]
        return keys + [(_VERTICAL_CRS, 0, 1, code) for code in codes[:1]], b""
    text = f"ESRI PE String = {flat.to_wkt('WKT1_ESRI')}|".encode()
    return [*keys, (_MODEL_TYPE, 0, 1, _USER_DEFINED), (_CITATION, _KEY_TEXT, len(text), 0)], text
