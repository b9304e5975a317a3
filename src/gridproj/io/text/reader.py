"""Reads a table, and keeps its text, so that what does not change is written back as it was."""

from __future__ import annotations

import codecs
import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridproj.io import crs
from gridproj.io.cloud import PointCloud
from gridproj.io.columns import AXES, cloud_from, distinct, standard_names, whole_if_exact
from gridproj.io.damage import warn_if_more
from gridproj.io.header import Header
from gridproj.io.rows import EMPTY, LONG_INTEGER, NUMBER, TEXT, Rows, parse_rows
from gridproj.io.text import layout as layouts
from gridproj.io.text.layout import Layout

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MISSING = ["na", "n/a", "#n/a", "null", "none"]


@dataclass(frozen=True, eq=False)
class TextHeader(Header):
    format: str = "text"
    data: bytes = b""
    layout: Layout = dataclasses.field(kw_only=True)
    is_csv: bool = False
    has_mark: bool = False
    """Whether the file began with a UTF-8 byte order mark, which spreadsheets rely on."""
    size: int = 0
    rows: NDArray[np.int64] | range | None = None
    """The file's points that the cloud has, or None if it has them all in order."""

    def of_rows(self, rows: Any) -> TextHeader:
        own = range(self.size) if self.rows is None else self.rows
        if not isinstance(rows, slice) and isinstance(own, range):
            own = np.arange(own.start, own.stop, own.step)
        try:
            return dataclasses.replace(self, rows=own[rows])
        except IndexError:  # the cloud's points are no longer the file's
            return dataclasses.replace(self, rows=own[:0])

    def particulars(self) -> list[str]:
        is_spoilt = not self.data.isascii() and "\ufffd" in self.data.decode(errors="replace")
        return ["letters that are not UTF-8"] if is_spoilt else []


def read(file: BinaryIO, path: Path) -> PointCloud:
    whole, suffix = file.read(), path.suffix.lower()
    data = whole.removeprefix(codecs.BOM_UTF8)
    layout = layouts.find(data, is_pts=suffix == ".pts")
    has_mark = len(data) < len(whole)
    data, layout = _with_ids_quoted(data, layout)
    rows = parse_rows(data, layout.start, delimiter=layout.delimiter)
    if min(rows.decimal_point, rows.decimal_comma) >= 0:
        raise ValueError(
            f"line {rows.line_at(rows.decimal_point - 1)} has a point in a number and line "
            f"{rows.line_at(rows.decimal_comma - 1)} a comma; save it with one decimal mark and "
            "no thousands separator"
        )
    worst = rows.kinds.max()
    if worst == TEXT or (worst > NUMBER and LONG_INTEGER in rows.kinds):
        rows = parse_rows(data, layout.start, delimiter=layout.delimiter, spans=True)
    kept, claimed = point_rows(rows, layout)
    count = len(rows.widths if kept is None else kept)
    if claimed is not None and claimed > count:
        raise ValueError(f"its count line claims {claimed:,} points, but it has {count:,}")
    warn_if_more(path, count if claimed is None else claimed, count)
    header = TextHeader(
        stated_crs=crs.read_sidecar(path),
        data=data,
        layout=layout,
        is_csv=suffix == ".csv",
        has_mark=has_mark,
        unread=("comments among the rows",) if _has_comments(data, layout) else (),
        size=count,
    )
    return cloud_from(distinct(columns_of(rows, kept, layout)), header)


def _has_comments(data: bytes, layout: Layout) -> bool:
    marks = [mark for mark in (b"#", b"%", b"//") if data.find(mark[:1], layout.start) >= 0]
    return any(data.find(b"\n" + mark, layout.start) >= 0 for mark in marks)


def _with_ids_quoted(data: bytes, layout: Layout) -> tuple[bytes, Layout]:
    """Quote ids such as #5 at the start of full rows, so that they are not read as comments.

    If the first column is a coordinate, such rows are comments and stay as they are.
    """
    if layout.delimiter == " " or not layout.names_line or standard_names(layout.names)[0] in AXES:
        return data, layout
    end, mark = layout.names_line[1], re.escape(layout.delimiter.encode())
    if not _has_comments(data, layout._replace(start=end)):
        return data, layout
    rest = rb"(?=(?:%s[^%s\r\n]*){%d}\r?$)" % (mark, mark, len(layout.names) - 1)
    row = re.compile(rb'^(?:[#%%]|//)[^ "%s\r\n]*' % mark + rest, re.MULTILINE)
    data = data[:end] + row.sub(rb'"\g<0>"', data[end:])
    return data, layouts.find(data, is_pts=False)


def columns_of(
    rows: Rows, kept: NDArray[np.intp] | None, layout: Layout
) -> list[tuple[str, NDArray[Any]]]:
    """The columns under the file's own names. One with neither a name nor a value is left out."""
    names = standard_names(layout.names)
    found: list[Any]
    if kept is None and rows.kinds.max() == NUMBER:
        found = list(rows.values.reshape(-1, len(names)).T)
    else:
        kept = np.arange(len(rows.widths)) if kept is None else kept
        found = [_column(rows, kept, i, name) for i, name in enumerate(names)]
    triples = zip(layout.names, names, found, strict=True)
    return [(own, _typed(name, values)) for own, name, values in triples if values is not None]


def point_rows(rows: Rows, layout: Layout) -> tuple[NDArray[np.intp] | None, int | None]:
    """The rows that hold points, or None if all do, and the total that any count lines claim."""
    widths, width, claimed = rows.widths, len(layout.names), layout.claimed
    if not (odd := widths != width).any():
        return None, claimed
    firsts = rows.values[rows.firsts[:-1]]
    counts = (widths == 1) & (abs(firsts) < 2**53) & (claimed is not None)
    if (odd & ~counts).any():
        row = (odd & ~counts).argmax()
        raise rows.error(row, f"has {widths[row]} columns where the others have {width}")
    return np.flatnonzero(~odd), (claimed or 0) + int(firsts[counts].sum())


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
    if LONG_INTEGER in kinds and (values % 1 == 0).all() and name not in AXES:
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
