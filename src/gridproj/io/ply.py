"""PLY, with vertices exactly as stored."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import (
    COLOUR,
    check_count,
    cloud_from,
    exactly,
    flat_columns,
    header_words,
    stored_as,
)
from gridproj.io.rows import parse_numbers, triangles

if TYPE_CHECKING:
    from numpy.typing import NDArray

    # A list property comes as its items, and each row's start and size among them.
    Properties = dict[str, Any]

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
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    size_dtype: np.dtype[Any] | None  # of a list


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read(file: BinaryIO, path: Path) -> PointCloud:
    data: Any = np.fromfile(file, np.uint8).data  # NumPy's large pages fill faster than bytes
    is_ascii, elements, at = _header(data)
    data = bytes(data) if is_ascii else data
    found = {}
    for element in elements:
        if element.properties:
            found[element.name], at = (_read_ascii if is_ascii else _read_binary)(data, at, element)
    if "vertex" not in found:
        raise ValueError("it has no vertex element")
    columns = {}
    for name, values in found["vertex"].items():
        if isinstance(values, tuple):
            items, starts, sizes = values
            if (sizes != sizes[:1]).any():
                raise ValueError(f"its vertex property {name!r} is a list of varying length")
            values = items[starts[:, None] + np.arange(sizes.max(initial=0))]
        columns[name] = values.astype(values.dtype.newbyteorder("="), copy=False)
    cloud = cloud_from(columns)
    cloud.fields = {name: values.copy() for name, values in cloud.fields.items()}
    for name, corners in found.get("face", {}).items():
        if name in ("vertex_indices", "vertex_index") and isinstance(corners, tuple):
            cloud.faces = triangles(corners[0], corners[1], corners[2], len(cloud))
    return cloud


def _header(data: bytes) -> tuple[bool, list[_Element], int]:
    if not bytes(data[:6]).lstrip(b"\xef\xbb\xbf").lower().startswith(b"ply"):
        raise ValueError("it does not begin with 'ply'")
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|$)", data)
    if not end:
        raise ValueError("its header has no end_header line; it is cut short or damaged")
    order, elements = "", list[_Element]()
    for line in bytes(data[: end.start()]).decode(errors="replace").splitlines()[1:]:
        match line.split():
            case ["format", encoding, _] if encoding in _ORDERS:
                order = _ORDERS[encoding]
            case ["element", name, rows] if rows.isdecimal() and order:
                elements.append(_Element(name, int(rows), []))
            case ["property", "list", size, item, name] if (
                elements and {size, item} <= _TYPES.keys()
            ):
                dtypes = np.dtype(order + _TYPES[item]), np.dtype(order + _TYPES[size])
                elements[-1].properties.append(_Property(name, *dtypes))
            case ["property", kind, *words] if elements and words and kind in _TYPES:
                elements[-1].properties.append(
                    _Property(" ".join(words), np.dtype(order + _TYPES[kind]), None)
                )
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has a line that is not PLY: {line!r}")
    return order == "=", elements, end.end()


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
            properties[name], cursor = (rows.values, cursor, sizes), cursor + sizes
        else:
            properties[name] = _as_declared(values, dtype)
    if (cursor != ends).any():
        raise rows.error((cursor != ends).argmax(), "does not match the header")
    return properties, rows.end


def _as_declared(values: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    """In the header's type, unless the text holds more, as map coordinates called float do."""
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
            (table[f"#{p.name}"] == layout[p.name].shape[0]).all()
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
        return (
            runs[0][name].reshape(-1)
            if len(runs) == 1
            else np.concatenate([run[name].ravel() for run in runs])
        )

    properties: Properties = {}
    for name, _, size_dtype in element.properties:
        properties[name] = joined(name)
        if size_dtype:
            sizes = joined(f"#{name}").astype(np.int64)
            properties[name] = (properties[name], np.cumsum(sizes) - sizes, sizes)
    return properties, at


def _row_layout(data: bytes, at: int, element: _Element) -> np.dtype[Any]:
    """The dtype of the row at `at`, with its lists as long as they are there."""
    layout: list[Any] = []
    for name, dtype, size_dtype in element.properties:
        if size_dtype:
            size = int(np.frombuffer(data, size_dtype, 1, at)[0])
            layout += [(f"#{name}", size_dtype), (name, dtype, (size,))]
            at += size_dtype.itemsize + size * dtype.itemsize
        else:
            layout.append((name, dtype))
            at += dtype.itemsize
    return np.dtype(layout)


def write(file: BinaryIO, cloud: PointCloud) -> None:
    columns = header_words(flat_columns(cloud))
    if all(name in columns for name in COLOUR):  # viewers know colour only as bytes
        channels = {
            name: exactly(columns[name], ["u1"])
            for name in COLOUR
            if columns[name].dtype.kind in "iu"
        }
        columns |= {
            name: c
            for name, c in channels.items()
            if c is not None and all(c is not None for c in channels.values())
        }
    columns = {
        name: stored_as(name, values, " ".join(_NAMES), "PLY") for name, values in columns.items()
    }
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    lines += [f"property {_NAMES[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    tables = [
        np.rec.fromarrays(list(columns.values()), dtype=[(n, c.dtype) for n, c in columns.items()])
    ]
    if cloud.faces is not None:
        lines += [f"element face {len(cloud.faces)}", "property list uchar int vertex_indices"]
        tables.append(
            np.rec.fromarrays([np.full(len(cloud.faces), 3), *cloud.faces.T], formats="u1,i4,i4,i4")
        )
    file.write("\n".join([*lines, "end_header\n"]).encode())
    for table in tables:
        file.write(table.view(np.uint8).data)
