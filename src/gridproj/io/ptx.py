"""Leica's PTX: gridded scans, each moved by its pose."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import AXES, COLOUR, cloud_from, joined_scans, whole_if_exact
from gridproj.io.rows import parse_numbers, parse_rows

if TYPE_CHECKING:
    from gridproj.io.columns import Columns

# The values on each line of a scan's header: its columns, its rows, the scanner's position and
# three axes, and a 4 x 4 matrix for row vectors.
_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
_NAMES = (*AXES, "intensity", *COLOUR)


def read(file: BinaryIO, path: Path) -> PointCloud:
    data, at, scans = file.read().removeprefix(codecs.BOM_UTF8), 0, list["Columns"]()
    while not scans or len(parse_rows(data, at, 1).widths):
        columns, at = _read_scan(data, at)
        scans.append(columns)
    return cloud_from(joined_scans(scans))


def _read_scan(data: bytes, at: int) -> tuple[Columns, int]:
    header = parse_numbers(data, at, len(_HEADER_WIDTHS), "lines of a scan's header")
    if (is_odd := header.widths != _HEADER_WIDTHS).any():
        raise header.error(is_odd.argmax(), "is not what a PTX header has there")
    (across, down), pose = header.values[:2], header.values[-16:].reshape(4, 4)
    if not (min(across, down) >= 0 and across.is_integer() and down.is_integer()):
        raise header.error(0, "does not begin a grid's size")
    rows = parse_numbers(data, header.end, int(across) * int(down), "points")
    if (is_odd := ~np.isin(rows.widths, (3, 4, 7))).any():
        raise rows.error(is_odd.argmax(), "is not x, y, z, intensity and perhaps a colour")
    width = rows.widths.max(initial=3)
    table = np.zeros((len(rows.widths), width))  # a cell with no return may lack the colour
    table[np.arange(width) < rows.widths[:, None]] = rows.values
    table[~table[:, :3].any(axis=1), :3] = np.nan
    table[:, :3] = table[:, :3] @ pose[:3, :3] + pose[3, :3]
    columns = dict(zip(_NAMES, table.T, strict=False))
    return columns | {n: whole_if_exact(columns[n]) for n in COLOUR if n in columns}, rows.end
