"""Detects the structure of a text table: its delimiter, its first point and its columns."""

from __future__ import annotations

import csv
import re
from typing import NamedTuple

import numpy as np

from gridproj.io.columns import AXES, COLOUR, standard_names
from gridproj.io.damage import decoding
from gridproj.io.rows import EMPTY, LONG_INTEGER, TEXT, Rows, parse_rows

_SAMPLE = 400  # the number of rows to inspect, not counting comments
_DELIMITERS = ";\t|, "
# A name in quotes may hold the end of a line.
_LINE = re.compile(rb'(?:(?<![^,;\t|\r\n])"[^"]{0,200}"(?=[,;\t|\r\n])|[^\r\n])*(?:\r\n?|\n)')
_PTS_COLUMNS = {4: ("intensity",), 6: COLOUR, 7: ("intensity", *COLOUR)}


class Layout(NamedTuple):
    delimiter: str
    start: int  # the offset of the first point's line
    names: tuple[str, ...]
    claimed: int | None  # the number of points, if a line of its own states it
    names_line: tuple[int, int] | None  # where the line of names starts and ends, if there is one


class _Reading(NamedTuple):
    """The first rows, as one delimiter splits them."""

    score: int  # how many numbers its rows of points hold
    delimiter: str
    rows: Rows
    first: int  # the first row that is a point
    width: int


def find(data: bytes, is_pts: bool) -> Layout:
    if b"\0" in data[:1024]:
        raise ValueError("it is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    head = data[: parse_rows(data, 0, _SAMPLE).end] if len(data) > 4096 else data
    readings = [_read(head, each) for each in _DELIMITERS if each.encode() in head] or [
        _read(head, " ")
    ]
    best = max(readings, key=lambda reading: reading.score)
    if best.score == 0:
        raise ValueError(
            "it has no lines of three or more numbers, split by commas, semicolons, tabs or spaces "
            "and with no thousands separators"
        )
    start = int(best.rows.offsets[best.first])
    count = _count_above(best)
    raw = _LINE.findall(data[:start])
    names, line = _names_in([each.decode(errors="replace").rstrip("\r\n") for each in raw], best)
    first = sum(map(len, raw[:line]))
    at = (first, first + len(raw[line].rstrip(b"\r\n"))) if names else None
    return Layout(best.delimiter, start, names or _unnamed(best, is_pts), count, at)


def _read(head: bytes, delimiter: str) -> _Reading:
    rows = parse_rows(head, 0, delimiter=delimiter)
    widths = rows.widths
    if len(widths):
        numbers = np.add.reduceat(rows.kinds <= LONG_INTEGER, rows.firsts[:-1], dtype=np.intp)
        has_text = np.logical_or.reduceat(rows.kinds == TEXT, rows.firsts[:-1])
        numbers[(numbers < 3) & (has_text | (numbers < 2) | (widths < 3))] = 0  # gaps may be NaN
        scores = np.bincount(widths, numbers)
        width = int(scores.argmax())
        first = int(((widths == width) & (numbers > 0)).argmax())
        return _Reading(int(scores[width]), delimiter, rows, first, width)
    return _Reading(0, delimiter, rows, 0, 0)


def _count_above(reading: _Reading) -> int | None:
    """The point count that a line above the points states, or None.

    A damaged point up there is an error, rather than being skipped as a title.
    """
    rows, count = reading.rows, None
    for row in range(reading.first):
        cells = slice(rows.firsts[row], rows.firsts[row + 1])
        kinds, values = rows.kinds[cells], rows.values[cells]
        numbers = values[kinds <= LONG_INTEGER]
        if (
            len(numbers) == 1
            and TEXT not in kinds
            and kinds[0] != EMPTY
            and numbers[0].is_integer()
        ):
            count = int(numbers[0])
        elif len(numbers) and (
            TEXT not in kinds or (len(numbers) >= 2 and len(kinds) == reading.width)
        ):
            raise rows.error(
                row, f"looks like a point, but not one of {reading.width} columns like the rest"
            )
    return count


def _split(line: str, delimiter: str) -> list[str]:
    line = line.strip(" ").lstrip("#/% ")
    if delimiter not in line or (delimiter == " " and re.search("[,;\t]", line)):
        delimiter = next((each for each in _DELIMITERS if each in line), " ")
    if delimiter == " ":  # a unit belongs to the name before it
        line = re.sub(r" +(?=[(\[])", "", line.rstrip())
    with decoding("a table"):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _names_in(lines: list[str], reading: _Reading) -> tuple[tuple[str, ...], int]:
    """The column names in the last line above the points that has x, y and z, and its number."""
    width, unplaced = reading.width, None
    for number, line in reversed([*enumerate(lines)]):
        cells = _split(line, reading.delimiter)
        while cells and not cells[-1]:
            cells.pop()
        names = standard_names(tuple(cells))
        is_remark = reading.delimiter == " " or line.lstrip().startswith(("#", "/", "%"))
        if all(axis in names for axis in AXES):
            if len(names) <= width and _empty_from(reading, len(names)):
                cells += [""] * (width - len(cells))
                return tuple(cell or f"column_{i + 1}" for i, cell in enumerate(cells)), number
            order = [name for name in names if name in AXES]
            if (
                not is_remark
                or tuple(order) != AXES
                or (names[:3] != AXES and len(names) < width + 2 and width > 3)
            ):
                raise ValueError(f"its header has {len(names)} names for {width} columns: {line!r}")
        elif len(cells) == width and (
            ("x" in names and "y" in names) or (width > 3 and not is_remark)
        ):
            unplaced = line
    if unplaced:
        raise ValueError(f"its header does not say which columns are x, y and z: {unplaced!r}")
    return (), 0


def _empty_from(reading: _Reading, column: int) -> bool:
    first = reading.rows.firsts[reading.first]
    return bool((reading.rows.kinds[first + column : first + reading.width] == EMPTY).all())


def _unnamed(reading: _Reading, is_pts: bool) -> tuple[str, ...]:
    """Name the columns of a table with no header: x, y and z, then PTS's fields or column_i."""
    first = reading.rows.firsts[reading.first]
    numeric = (reading.rows.kinds[first : first + reading.width] <= LONG_INTEGER).nonzero()[0]
    known = AXES + (_PTS_COLUMNS.get(len(numeric), ()) if is_pts else ())
    names = dict(zip(numeric.tolist(), known, strict=False))
    return tuple(names.get(i, f"column_{i + 1}") for i in range(reading.width))
