"""Writes CSV. A cloud read from a table keeps its column names and its unchanged cells' text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj.io import crs
from gridproj.io.cloud import PointCloud
from gridproj.io.columns import crs_in_names, distinct, exactly, own_columns, own_name, split
from gridproj.io.output import atomic_output
from gridproj.io.rows import TEXT, parse_rows
from gridproj.io.text.reader import TextHeader, columns_of, point_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Cells = Callable[[slice], list[bytes]]

_FORMULA = re.compile(rb"[=@\t\r]|[+-].")
_CODE = re.compile(rb"[+-][\w .]*")  # such as a surveyor's -EP, which computes nothing
_ROWS_AT_A_TIME = 65536


class _Dialect(NamedTuple):
    delimiter: bytes = b","
    decimal: bytes = b"."
    newline: bytes = b"\n"
    above: bytes = b""
    """The text above the line of column names."""

    def text(self, text: bytes, is_copied: bool = False) -> bytes:
        """Escape a cell so that it is neither run as a formula nor read as a comment."""
        text = (
            b"'" + text
            if _FORMULA.match(text) and not (is_copied and _CODE.fullmatch(text))
            else text
        )
        needs_quotes = re.search(rb'["\r\n]|^[#% ]|^//| $', text) or self.delimiter in text
        return b'"' + text.replace(b'"', b'""') + b'"' if needs_quotes else text


class _Original:
    """The table that a cloud was read from, limited to the rows that the cloud still has."""

    def __init__(self, header: TextHeader) -> None:
        layout, self._data = header.layout, header.data
        rows = parse_rows(header.data, layout.start, delimiter=layout.delimiter, spans=True)
        kept, _ = point_rows(rows, layout)
        own = slice(None) if header.rows is None else np.asarray(header.rows, np.int64)
        self._values = {name: values[own] for name, values in columns_of(rows, kept, layout)}
        self._firsts = (rows.firsts[:-1] if kept is None else rows.firsts[kept])[own]
        self._rows, self._names, self.dialect = rows, layout.names, _Dialect()
        self._names_line = b""
        self._decimal = b"," if rows.decimal_comma >= 0 else b"."
        if header.is_csv:
            first, end = layout.names_line or (0, 0)
            above, self._names_line = (
                header.data[:first] if layout.claimed is None else b"",
                header.data[first:end],
            )
            self.dialect = _Dialect(
                layout.delimiter.encode()
                if layout.delimiter != " " or self._decimal == b","
                else b",",
                self._decimal,
                b"\r\n" if b"\r\n" in header.data[: rows.offsets[1]] else b"\n",
                (codecs.BOM_UTF8 if header.has_mark else b"") + above,
            )

    def names(self, names: list[str]) -> list[bytes] | None:
        """The original line of names plus any new ones, or None if the names changed."""
        line, count = self._names_line, len(self._names)
        is_same = (
            tuple(names[:count]) == self._names and line.count(self.dialect.delimiter) == count - 1
        )
        if not is_same or any(_FORMULA.match(name.encode()) for name in self._names):
            return None
        return [line, *(self.dialect.text(name.encode(errors="replace")) for name in names[count:])]

    def cells(self, name: str, values: NDArray[Any]) -> Cells | None:
        """A function that gives a column's original cells, or None if its values have changed."""
        old = self._values.get(name)
        if old is None or (old.dtype.kind == "U") != (values.dtype.kind == "U"):
            return None
        if not np.array_equal(old, values, equal_nan=old.dtype.kind == values.dtype.kind == "f"):
            return None
        return lambda rows: self._copied(self._firsts[rows] + self._names.index(name))

    def _copied(self, cells: NDArray[np.int64]) -> list[bytes]:
        data, spans = self._data, self._rows.spans.reshape(-1, 2)[cells]
        texts = [data[first:end] for first, end in spans.tolist()]
        is_text, dialect = self._rows.kinds[cells] == TEXT, self.dialect
        is_quoted = np.frombuffer(data, np.uint8)[spans[:, 0] - 1] == ord('"')
        for row in np.flatnonzero(
            is_text | is_quoted | (self._decimal != dialect.decimal)
        ).tolist():
            if is_text[row]:
                text = dialect.text(
                    texts[row].replace(b'""', b'"') if is_quoted[row] else texts[row], True
                )
            else:
                text = texts[row].replace(self._decimal, dialect.decimal)
            texts[row] = b'"' + text + b'"' if is_quoted[row] and text[:1] != b'"' else text
        return texts


def write(path: Path, cloud: PointCloud, overwrite: bool) -> None:
    header = cloud.header
    original = _Original(header) if isinstance(header, TextHeader) else None
    dialect = original.dialect if original else _Dialect()
    named = [(own_name(cloud, n, "text"), c) for n, c in own_columns(cloud, "text").items()]
    columns = distinct([pair for name, values in named for pair in split(name, values)])
    cells = [
        (original and original.cells(name, values)) or _formatter(name, values, dialect)
        for name, values in columns.items()
    ]
    names = original.names([*columns]) if original else None
    names = names or [dialect.text(name.encode(errors="replace")) for name in columns]
    stated = header.crs_as_text()
    is_in_names = original is not None and stated == crs_in_names(header.columns)
    with atomic_output(path, overwrite) as file:
        file.write(dialect.above + dialect.delimiter.join(names) + dialect.newline)
        for first in range(0, len(cloud), _ROWS_AT_A_TIME):
            block = zip(
                *(each(slice(first, first + _ROWS_AT_A_TIME)) for each in cells), strict=True
            )
            file.write(dialect.newline.join(map(dialect.delimiter.join, block)) + dialect.newline)
        crs.write_sidecar(path, None if is_in_names else stated, overwrite)


def _formatter(name: str, values: NDArray[Any], dialect: _Dialect) -> Cells:
    if values.dtype.kind == "U":
        return lambda rows: [
            dialect.text(t.encode(errors="replace")) for t in values[rows].tolist()
        ]
    is_whole = values.dtype.kind in "iu"
    plain = values if is_whole else None
    if values.dtype.kind in "bf":
        plain = exactly(values, ["f8" if values.dtype.kind == "f" else "u1"])
    if plain is None:
        raise ValueError(f"CSV cannot hold the {values.dtype} values of {name!r}; write .npz")

    def numbers(rows: slice) -> list[bytes]:
        text = "\n".join(map(str, plain[rows].tolist())).encode().replace(b".", dialect.decimal)
        cells = text.split(b"\n")
        return [b'"%s"' % cell for cell in cells] if dialect.decimal == dialect.delimiter else cells

    return numbers
