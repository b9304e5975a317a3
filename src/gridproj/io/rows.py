"""Parses lines of numbers with the C++ core."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj._core import core
from gridproj.io.damage import check_count

if TYPE_CHECKING:
    from numpy.typing import NDArray

NUMBER, LONG_INTEGER, EMPTY, TEXT = range(4)
ALL = 2**62


class Rows(NamedTuple):
    """Parsed lines of text. cpp/text/rows.hpp describes the fields."""

    data: bytes
    values: NDArray[np.float64]
    kinds: NDArray[np.uint8]
    spans: NDArray[np.int64]
    firsts: NDArray[np.int64]
    offsets: NDArray[np.int64]
    decimal_point: int
    decimal_comma: int

    @property
    def widths(self) -> NDArray[np.int64]:
        return self.firsts[1:] - self.firsts[:-1]

    @property
    def end(self) -> int:
        return int(self.offsets[-1])

    def line_at(self, offset: int) -> int:
        return len(self.data[: offset + 1].splitlines())

    def error(self, row: Any, problem: str) -> ValueError:
        start = int(self.offsets[row])
        line = self.data[start : start + 80].splitlines()[0].decode(errors="replace")
        return ValueError(f"line {self.line_at(start)} {problem}: {line!r}")

    def table(self, least_width: int) -> NDArray[np.float64]:
        """The values as (rows, width), which all rows must share."""
        widths = self.widths
        width = max(least_width, widths[0]) if len(widths) else least_width
        if (widths != width).any():
            raise self.error((widths != width).argmax(), f"does not have {width} values")
        return self.values.reshape(-1, width)


def parse_rows(
    data: bytes, start: int, count: int = ALL, delimiter: str = " ", spans: bool = False
) -> Rows:
    return Rows(data, *core.parse_rows(data, start, count, delimiter, spans))


def parse_numbers(data: bytes, start: int, count: int, what: str) -> Rows:
    """Parse exactly `count` rows, and raise a ValueError unless they hold only numbers."""
    rows = parse_rows(data, start, min(max(count, 0), ALL))
    check_count(count, len(rows.offsets) - 1, what)
    if rows.kinds.max(initial=NUMBER) >= EMPTY:
        row = rows.firsts.searchsorted((rows.kinds >= EMPTY).argmax(), "right") - 1
        raise rows.error(row, "has something that is not a number")
    return rows


def triangles(
    values: NDArray[Any], starts: NDArray[Any], sizes: NDArray[Any], vertices: int
) -> NDArray[np.int64] | None:
    """Splits the polygons values[start : start + size] into fans."""
    fans = np.maximum(sizes - 2, 0)
    if not fans.any():
        return None
    first = np.repeat(starts, fans)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(fans) - fans, fans)
    corners = values[np.stack([first, second, second + 1], axis=1)]
    return checked_faces(corners, vertices)


def checked_faces(corners: NDArray[Any], vertices: int) -> NDArray[np.int64]:
    if not 0 <= corners.min() <= corners.max() < vertices:
        raise ValueError(f"a face names a vertex that is not among its {vertices:,}")
    return np.asarray(corners, np.int64)
