"""Reads and writes the elements of a PLY file, such as its vertices and faces."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from gridproj.io.columns import exactly, stored_as
from gridproj.io.damage import check_count, warn_if_more, warn_of_rest
from gridproj.io.rows import parse_numbers, parse_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NAMES = {
    "u1": "uchar",
    "i1": "char",
    "u2": "ushort",
    "i2": "short",
    "i4": "int",
    "u4": "uint",
    "f8": "double",
    "f4": "float",
}
_TYPES = {name: code for code, name in _NAMES.items()} | {
    np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")
}
_PADDING = b"\0\x1a \t\r\n"
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class Lists(NamedTuple):
    """A list property: all its items, end to end, and how many each row has."""

    items: NDArray[Any]
    sizes: NDArray[Any]

    @property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes, dtype=np.int64) - self.sizes.astype(np.int64)


Properties = dict[str, Any]  # each an array or Lists


class _Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    size_dtype: np.dtype[Any] | None  # the dtype of a list's length, or None for a scalar


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read_elements(data: Any, path: Path) -> tuple[dict[str, Properties], list[str]]:
    """Parse a PLY file into its elements, and its header's comment and obj_info lines."""
    is_ascii, elements, remarks, at = _header(data)
    data, found = bytes(data) if is_ascii else data, {}
    for element in elements:
        names = [each.name for each in element.properties]
        if element.name in found or len(set(names)) < len(names):
            raise ValueError(f"its header has a name twice, in the element {element.name!r}")
        if names:
            if element is elements[-1] and element.name == "vertex":
                element = _with_all_rows(data, at, element, is_ascii)
                warn_if_more(path, elements[-1].rows, element.rows)
            found[element.name], at = (_read_ascii if is_ascii else _read_binary)(data, at, element)
    if bytes(data[at : at + 4096]).strip(_PADDING):
        warn_of_rest(path, len(data) - at)
    return found, remarks


def _with_all_rows(data: Any, at: int, element: _Element, is_ascii: bool) -> _Element:
    """Raise the last element's row count if more rows than it claims clearly fill the file."""
    if any(each.size_dtype for each in element.properties):
        return element
    if is_ascii:
        if data.count(b"\n", at) <= element.rows and data[-1:] == b"\n":
            return element
        widths = parse_rows(data, at).widths
        rows, is_filled = len(widths), bool((widths == len(element.properties)).all())
    else:
        size = sum(each.dtype.itemsize for each in element.properties)
        rows, rest = divmod(len(data) - at, size)
        is_filled = not rest and bool(
            bytes(data[at + element.rows * size :][:4096]).strip(_PADDING)
        )
    return element._replace(rows=rows) if is_filled and rows > element.rows else element


def _header(data: bytes) -> tuple[bool, list[_Element], list[str], int]:
    if not bytes(data[:6]).lstrip(b"\xef\xbb\xbf").lower().startswith(b"ply"):
        raise ValueError("it does not begin with 'ply'")
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|$)", data)
    if not end:
        raise ValueError("its header has no end_header line; it is cut short or damaged")
    order, elements, remarks = "", list[_Element](), []
    for raw in bytes(data[: end.start()]).splitlines()[1:]:
        line = raw.decode(errors="surrogateescape")  # so that it is written back as it was
        match line.split():
            case ["format", encoding, _] if encoding in _ORDERS:
                order = _ORDERS[encoding]
            case ["element", name, rows] if re.fullmatch("[0-9]{1,18}", rows) and order:
                elements.append(_Element(name, int(rows), []))
            case ["property", "list", size, item, name] if (
                elements and {size, item} <= _TYPES.keys() and _TYPES[size][0] != "f"
            ):
                dtypes = np.dtype(order + _TYPES[item]), np.dtype(order + _TYPES[size])
                elements[-1].properties.append(_Property(name, *dtypes))
            case ["property", kind, *words] if elements and words and kind in _TYPES:
                elements[-1].properties.append(
                    _Property(" ".join(words), np.dtype(order + _TYPES[kind]), None)
                )
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has a line that is not PLY: {line!r}")
            case ["comment" | "obj_info", *_]:
                remarks.append(line.strip())
    return order == "=", elements, remarks, end.end()


def _read_ascii(data: bytes, at: int, element: _Element) -> tuple[Properties, int]:
    rows = parse_numbers(data, at, element.rows, f"{element.name} rows")
    cursor, ends = rows.firsts[:-1], rows.firsts[1:]
    properties: Properties = {}
    for name, dtype, size_dtype in element.properties:
        if (cursor >= ends).any():
            raise rows.error((cursor >= ends).argmax(), f"has no value for {name}")
        values, cursor = rows.values[cursor], cursor + 1
        if size_dtype:
            sizes = np.nan_to_num(values).clip(0, len(rows.values)).astype(np.int64)
            if (cursor + sizes > ends).any():
                raise rows.error((cursor + sizes > ends).argmax(), f"has too few values for {name}")
            items = _as_declared(rows.values[_spread(cursor, sizes)], dtype)
            properties[name], cursor = Lists(items, _as_declared(sizes, size_dtype)), cursor + sizes
        else:
            properties[name] = _as_declared(values, dtype)
    if (cursor != ends).any():
        raise rows.error((cursor != ends).argmax(), "does not match the header")
    return properties, rows.end


def _spread(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    """Concatenate `arange(start, start + size)` for each start and size."""
    return np.asarray(
        np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    )


def _as_declared(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Cast values to the declared type, unless that would lose digits."""
    if dtype == np.float32 and abs(np.nan_to_num(values)).max(initial=0) < 1024:
        return values.astype(dtype)
    declared = exactly(values, [dtype])
    return values if declared is None else declared


def _read_binary(data: bytes, at: int, element: _Element) -> tuple[Properties, int]:
    what = f"{element.name} rows"
    least = sum((size_dtype or dtype).itemsize for _, dtype, size_dtype in element.properties)
    check_count(element.rows, (len(data) - at) // least, what)

    # Most files have lists of one length, and read as one array.
    layout = (
        _row_layout(data, at, element) if element.rows else _row_layout(bytes(least), 0, element)
    )
    runs = []
    if element.rows * layout.itemsize <= len(data) - at:
        table = np.frombuffer(data, layout, element.rows, at)
        if all(
            (table[f" {p.name}"] == layout[p.name].shape[0]).all()
            for p in element.properties
            if p.size_dtype
        ):
            runs, at = [table], at + table.nbytes
    if not runs:
        for row in range(element.rows):
            layout = _row_layout(data, at, element)
            check_count(
                element.rows, row if at + layout.itemsize > len(data) else element.rows, what
            )
            runs.append(np.frombuffer(data, layout, 1, at))
            at += layout.itemsize

    def joined(name: str) -> NDArray[Any]:
        parts = [run[name].reshape(-1) for run in runs]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    properties: Properties = {}
    for name, _, size_dtype in element.properties:
        properties[name] = Lists(joined(name), joined(f" {name}")) if size_dtype else joined(name)
    return properties, at


def _row_layout(data: bytes, at: int, element: _Element) -> np.dtype[Any]:
    """The dtype of the row at `at`, with its lists as long as they are there."""
    layout: list[Any] = []
    for name, dtype, size_dtype in element.properties:
        if size_dtype:
            check_count(1, (len(data) - at) // size_dtype.itemsize, f"more {element.name} row")
            size = int(np.frombuffer(data, size_dtype, 1, at)[0])
            check_count(size, min(len(data) - at, 2**30) // dtype.itemsize, "items in a list")
            layout += [(f" {name}", size_dtype), (name, dtype, (size,))]
            at += size_dtype.itemsize + size * dtype.itemsize
        else:
            layout.append((name, dtype))
            at += dtype.itemsize
    return np.dtype(layout)


def write_elements(file: BinaryIO, elements: dict[str, Properties], remarks: list[str]) -> None:
    lines, bodies = ["ply", "format binary_little_endian 1.0", *remarks], []
    for element, properties in elements.items():
        declared, parts = [], list[Any]()
        for name, values in properties.items():
            arrays = values[::-1] if isinstance(values, Lists) else [values]  # sizes, then items
            stored = [stored_as(name, each, " ".join(_NAMES), "PLY") for each in arrays]
            types = " ".join(_NAMES[each.dtype.str[1:]] for each in stored)
            declared.append(f"property {'list ' if stored[1:] else ''}{types} {name}")
            parts += [stored[0], Lists(stored[1], stored[0])] if stored[1:] else stored
        lines += [f"element {element} {len(parts[0])}", *declared]
        bodies.append(parts)
    file.write("\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape"))
    for parts in bodies:
        file.write(_row_bytes(parts).data)


def _row_bytes(parts: list[Any]) -> NDArray[np.uint8]:
    """Interleave per-row arrays and the items of `Lists` into the bytes of binary rows."""
    count = len(parts[0])
    if all((part.sizes == part.sizes[:1]).all() for part in parts if isinstance(part, Lists)):
        tables = [
            part.items.reshape(count, len(part.items) // max(count, 1))
            if isinstance(part, Lists)
            else part
            for part in parts
        ]
        rows = np.empty(count, [("", table.dtype, table.shape[1:]) for table in tables])
        for name, table in zip(rows.dtype.names or (), tables, strict=True):
            rows[name] = table
        return rows.view(np.uint8)
    lists = [part if isinstance(part, Lists) else Lists(part, np.ones(count)) for part in parts]
    lengths = np.column_stack([each.sizes.astype(np.int64) * each.items.itemsize for each in lists])
    starts = np.cumsum(lengths).reshape(lengths.shape) - lengths
    data = np.empty(lengths.sum(), np.uint8)
    for each, first, length in zip(lists, starts.T, lengths.T, strict=True):
        data[_spread(first, length)] = np.ascontiguousarray(each.items).view(np.uint8)
    return data
