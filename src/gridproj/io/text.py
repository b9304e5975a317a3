"""XYZ, PTS, CSV and other tables of text."""

from __future__ import annotations

import codecs
import csv
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridproj.io import text_header
from gridproj.io.cloud import PointCloud
from gridproj.io.columns import AXES, cloud_from, distinct, exactly, flat_columns, whole_if_exact
from gridproj.io.rows import EMPTY, LONG_INTEGER, NUMBER, TEXT, Rows, parse_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MISSING = ["na", "n/a", "#n/a", "null", "none"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_A_TIME = 65536


def read(file: BinaryIO, path: Path) -> PointCloud:
    data = file.read().removeprefix(codecs.BOM_UTF8)
    header = text_header.find(data, is_pts=path.suffix.lower() == ".pts")
    rows = parse_rows(data, header.start, delimiter=header.delimiter)
    if min(rows.decimal_point, rows.decimal_comma) >= 0:
        raise ValueError(
            f"line {rows.line_at(rows.decimal_point - 1)} has a point in a number and line "
            f"{rows.line_at(rows.decimal_comma - 1)} a comma; save it with one decimal mark and "
            "no thousands separator"
        )
    worst = rows.kinds.max()
    if worst == TEXT or (worst > NUMBER and LONG_INTEGER in rows.kinds):
        rows = parse_rows(data, header.start, delimiter=header.delimiter, spans=True)
    kept = _point_rows(rows, len(header.names), header.claimed)

    if worst == NUMBER and kept is None:
        table = rows.values.reshape(-1, len(header.names))
        if header.names == AXES:
            return PointCloud(table)
        columns = list(zip(header.names, table.T, strict=True))
    else:
        kept = np.arange(len(rows.widths)) if kept is None else kept
        found = ((name, _column(rows, kept, i, name)) for i, name in enumerate(header.names))
        columns = [(name, values) for name, values in found if values is not None]
    return cloud_from(distinct([(name, _typed(name, values)) for name, values in columns]))


def _point_rows(rows: Rows, width: int, claimed: int | None) -> NDArray[np.intp] | None:
    """The rows that hold points, or None if all do. A PTS file has a count before each scan."""
    widths = rows.widths
    odd = widths != width
    found, kept = len(widths), None
    if odd.any():
        counts = (widths == 1) & (rows.kinds[rows.firsts[:-1]] == NUMBER) & (claimed is not None)
        if (odd & ~counts).any():
            row = (odd & ~counts).argmax()
            raise rows.error(row, f"has {widths[row]} columns where the others have {width}")
        claimed = (claimed or 0) + int(rows.values[rows.firsts[:-1][counts]].sum())
        kept = np.flatnonzero(~odd)
        found = len(kept)
    if claimed not in (None, found):
        raise ValueError(f"its count line claims {claimed:,} points, but it has {found:,}")
    return kept


def _column(rows: Rows, kept: NDArray[np.intp], i: int, name: str) -> NDArray[Any] | None:
    cells = rows.firsts[kept] + i
    kinds, values = rows.kinds[cells], rows.values[cells]
    if name.startswith("column_") and (kinds == EMPTY).all():
        return None

    def texts(which: Any) -> NDArray[np.str_]:
        spans = rows.spans.reshape(-1, 2)[cells[which]].tolist()
        return np.array(
            [rows.data[a:b].decode(errors="replace").replace('""', '"') for a, b in spans]
        )

    if (is_text := kinds == TEXT).any():
        is_text[is_text] = ~np.isin(np.char.lower(texts(is_text)), _MISSING)
    if is_text.any():
        if name in AXES:
            raise rows.error(kept[is_text.argmax()], f"has no number for {name}")
        return texts(slice(None))
    if LONG_INTEGER in kinds and (values == np.trunc(values)).all() and name not in AXES:
        whole = np.array(
            [
                int(t) if t.lstrip("+-").isdigit() else int(v)
                for t, v in zip(texts(slice(None)), values, strict=True)
            ],
            object,
        )
        for dtype in np.int64, np.uint64:
            if np.iinfo(dtype).min <= whole.min() and whole.max() <= np.iinfo(dtype).max:
                return whole.astype(dtype)
        return texts(slice(None))
    return values


def _typed(name: str, values: NDArray[Any]) -> NDArray[Any]:
    return values if name in AXES or values.dtype.kind != "f" else whole_if_exact(values)


def write(file: BinaryIO, cloud: PointCloud) -> None:
    columns = flat_columns(cloud)
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    for start in range(0, len(cloud), _ROWS_AT_A_TIME):
        block = (
            _cells(name, values[start : start + _ROWS_AT_A_TIME])
            for name, values in columns.items()
        )
        writer.writerows(zip(*block, strict=True))
    text.detach()


def _cells(name: str, values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind == "U":
        return list(map(_inert, values.tolist()))
    plain = (
        values
        if values.dtype.kind in "iu"
        else exactly(values, ["f8" if values.dtype.kind == "f" else "u1"])
    )
    if plain is None:
        raise ValueError(f"CSV cannot hold the {values.dtype} values of {name!r}; write .npz")
    cells: list[Any] = plain.tolist()
    return cells


def _inert(text: str) -> str:
    """Text on one line, that a spreadsheet will not run as a formula."""
    return " ".join((f"'{text}" if text.startswith(_FORMULA_STARTS) else text).splitlines())
