"""The Point Cloud Library's PCD. It is parsed here, since pypcd4 scrambles compressed arrays."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import lzf
import numpy as np

from gridproj.io import crs
from gridproj.io.cloud import PointCloud
from gridproj.io.columns import (
    COLOUR,
    as_bytes,
    cloud_from,
    distinct,
    exactly,
    header_word,
    own_columns,
    own_name,
    split,
    stored_as,
)
from gridproj.io.damage import check_count, decoding, warn_if_more
from gridproj.io.header import Header
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.columns import Columns

_TYPES = "u1 i1 u2 i2 i4 u4 i8 u8 f8 f4"
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
_MOST_LZF_RATIO = 100  # the format cannot shrink anything more than 88 times
# the most values for each point, and the most lines in a header
_MOST_VALUES, _MOST_LINES = 100_000, 1000
_PADDING, _USUAL_VIEWPOINT = "_", "0 0 0 1 0 0 0"
_ELEMENT = re.compile(r"(.+)__(\d{4,})")  # the column name of one element of an array field


class _Field(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    values: int


@dataclass(frozen=True, eq=False)
class PcdHeader(Header):
    format: str = "pcd"
    comments: tuple[str, ...] = ()
    grid: tuple[int, int] = (0, 0)
    viewpoint: str = _USUAL_VIEWPOINT
    packed: _Field | None = None
    """The rgb or rgba field that the colour was packed in."""
    spare_bits: int = 0
    """The top byte of the packed colour, if that has no alpha."""

    def particulars(self) -> list[str]:
        is_moved = re.sub(r"\.0*\b", "", self.viewpoint) != _USUAL_VIEWPOINT
        found = {"the viewpoint": is_moved, "the size of its grid": self.grid[1] > 1}
        found["comments"] = bool(self.comments)
        return [name for name, is_there in found.items() if is_there]


def read(file: BinaryIO, path: Path) -> PointCloud:
    entries, comments = _read_entries(file)
    fields, grid = _fields(entries), _grid(entries)
    count = _numbers(entries, "POINTS", [grid[0] * grid[1]])[0]
    readers = {"ascii": _read_ascii, "binary": _read_binary, "binary_compressed": _read_compressed}
    if (encoding := " ".join(entries["DATA"]).lower()) not in readers:
        raise ValueError(f"its DATA is {encoding!r}, not one of {', '.join(readers)}")
    reader = readers[encoding]
    stated, comments = crs.from_comments(comments)
    viewpoint = " ".join(entries.get("VIEWPOINT", [_USUAL_VIEWPOINT]))
    header = PcdHeader(stated_crs=stated, comments=comments, grid=grid, viewpoint=viewpoint)

    pairs = list[tuple[str, "NDArray[Any]"]]()
    body = np.fromfile(file, np.uint8)
    if not count and (encoding == "binary_compressed" or not body.tobytes().strip(b"\0 \r\n")):
        reader, body = _read_binary, body[:0]
    for field, table in zip(fields, reader(body, fields, count), strict=True):
        is_colour = field.name.lower() in ("rgb", "rgba") and field.dtype.itemsize == 4
        if field.name == _PADDING:
            continue
        if field.values > 1:
            pairs += [(f"{field.name}__{i:04}", column) for i, column in enumerate(table.T)]
        elif is_colour and not header.packed and all(each.name != "red" for each in fields):
            bits = table[:, 0].copy().view(np.uint32)
            channels = list(_SHIFTS)[: len(field.name)]
            pairs += [(name, (bits >> _SHIFTS[name]).astype(np.uint8)) for name in channels]
            spare = int(bits[0]) & 0xFF000000 if len(bits) and "alpha" not in channels else 0
            header = dataclasses.replace(header, packed=field, spare_bits=spare)
        else:
            pairs.append((field.name, table[:, 0]))
    cloud = cloud_from(distinct(pairs), header)
    warn_if_more(path, count, len(cloud))
    return cloud


def _read_entries(file: BinaryIO) -> tuple[dict[str, list[str]], tuple[str, ...]]:
    entries, comments = dict[str, list[str]](), []
    for _ in range(_MOST_LINES):
        line = file.readline(1 << 16).decode(errors="replace").strip("\ufeff \t\r\n")
        if line.startswith("#"):
            comments += [] if ".PCD" in line else [line[1:].strip()]
        elif words := line.split():
            entries[words[0].upper()] = words[1:]
        if "DATA" in entries:
            return entries, tuple(comments)
    raise ValueError("it has no PCD header that ends in a DATA line")


def _numbers(entries: dict[str, list[str]], key: str, default: list[int]) -> list[int]:
    if key not in entries:
        return default
    words = entries[key]
    if len(words) != len(default) or not all(re.fullmatch(r"[0-9]{1,18}", word) for word in words):
        raise ValueError(
            f"its {key} line is not {len(default)} whole number(s): {' '.join(words)!r}"
        )
    return [*map(int, words)]


def _grid(entries: dict[str, list[str]]) -> tuple[int, int]:
    if not entries.keys() & {"WIDTH", "POINTS"}:
        raise ValueError("its header has neither WIDTH nor POINTS")
    return _numbers(entries, "WIDTH", [0])[0], _numbers(entries, "HEIGHT", [1])[0]


def _fields(entries: dict[str, list[str]]) -> list[_Field]:
    """Parse the header's fields. The oldest files have no SIZE, TYPE or COUNT."""
    names = entries.get("FIELDS") or entries.get("COLUMNS") or []
    sizes, counts = (
        _numbers(entries, "SIZE", [4] * len(names)),
        _numbers(entries, "COUNT", [1] * len(names)),
    )
    kinds = entries.get("TYPE", ["F"] * len(names))
    codes = [f"{kind.lower()}{size}" for kind, size in zip(kinds, sizes, strict=False)]
    if not sum(counts) or len(kinds) != len(names) or not set(codes) <= set(_TYPES.split()):
        raise ValueError("its header does not give a known TYPE and SIZE for each of its FIELDS")
    if sum(counts) > _MOST_VALUES:
        raise ValueError(f"its header claims {sum(counts):,} values for each point")
    fields = map(_Field, names, (np.dtype(f"<{code}") for code in codes), counts)
    return [field for field in fields if field.values]


def _row_dtype(fields: list[_Field]) -> np.dtype[Any]:
    return np.dtype([("", field.dtype, (field.values,)) for field in fields])


def _tables(rows: NDArray[Any]) -> list[NDArray[Any]]:
    return [rows[name] for name in rows.dtype.names or ()]


def _read_binary(body: NDArray[Any], fields: list[_Field], count: int) -> list[NDArray[Any]]:
    dtype = _row_dtype(fields)
    check_count(count, room := len(body) // dtype.itemsize)
    more = body[count * dtype.itemsize : room * dtype.itemsize].tobytes()
    count += -(-len(more.rstrip(b"\0")) // dtype.itemsize)  # PCL pads a file with zeros
    return _tables(body[: count * dtype.itemsize].view(dtype))


def _read_ascii(body: NDArray[Any], fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """Read ASCII rows. PCL omits padding there, and writes a float colour as its bits' integer."""
    lines = body.tobytes().strip().splitlines() or [b""]
    words, every = lines[0].split(), fields
    if len(words) < sum(field.values for field in fields):
        fields = [field for field in fields if field.name != _PADDING]
    check_count(count, len(lines) if words and fields else 0)
    stored = [f._replace(dtype=np.dtype("f8")) if _is_float_colour(f) else f for f in fields]
    with decoding("a PCD file"):
        rows = np.loadtxt(lines, _row_dtype(stored), ndmin=1)
    check_count(count, len(rows))
    tables = (
        _bits(t) if _is_float_colour(f) else t for f, t in zip(fields, _tables(rows), strict=True)
    )
    return [next(tables) if field in fields else rows for field in every]


def _is_float_colour(field: _Field) -> bool:
    return field.name.lower() in ("rgb", "rgba") and field.dtype == np.float32 and field.values == 1


def _bits(colours: NDArray[np.float64]) -> NDArray[Any]:
    whole = exactly(colours, [np.uint32])
    with np.errstate(over="ignore"):
        return colours.astype(np.float32) if whole is None else whole


def _read_compressed(body: NDArray[Any], fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """Read LZF data, which is stored field by field, and then point by point."""
    check_count(8, len(body), "bytes of sizes")
    packed, size = map(int, body[:8].view("<u4"))
    check_count(packed, len(body) - 8, "compressed bytes")
    check_count(size, packed * _MOST_LZF_RATIO, "bytes of points")
    has_padding = size >= count * _row_dtype(fields).itemsize  # PCL leaves the padding out
    sizes = [f.dtype.itemsize * f.values * (has_padding or f.name != _PADDING) for f in fields]
    check_count(count, room := size // max(sum(sizes), 1))
    count = room if size == room * sum(sizes) else count
    data = body[8 : 8 + packed]
    if packed != size:  # pypcd4 stores data uncompressed if LZF cannot shrink it
        with decoding("a PCD file"):
            data = np.frombuffer(bytearray(lzf.decompress(data.tobytes(), size)), np.uint8)
    check_count(size, len(data), "bytes of points")
    parts = np.split(data, count * np.cumsum(sizes))
    return [part.view(f.dtype).reshape(count, -1) for f, part in zip(fields, parts, strict=False)]


def write(path: Path, cloud: PointCloud, overwrite: bool) -> None:
    header = cloud.header if isinstance(cloud.header, PcdHeader) else PcdHeader()
    columns = _with_packed_colour(own_columns(cloud, "pcd"), header)
    named = [
        (header_word(own_name(cloud, name, "pcd")), values) for name, values in columns.items()
    ]
    flat = distinct([pair for name, values in named for pair in split(name, values)])
    tables = _arrays(
        {name: stored_as(name, values, _TYPES, "PCD") for name, values in flat.items()}
    )
    fields = [_Field(name, table.dtype, table.shape[1]) for name, table in tables.items()]
    width, height = (
        header.grid if np.prod(header.grid, dtype=float) == len(cloud) else (len(cloud), 1)
    )
    comments = [*header.comments, *crs.as_comments(cloud.header.crs_as_text())]
    entries: dict[str, list[Any]] = {
        "VERSION": ["0.7"],
        "FIELDS": [field.name for field in fields],
        "SIZE": [field.dtype.itemsize for field in fields],
        "TYPE": [field.dtype.kind.upper() for field in fields],
        "COUNT": [field.values for field in fields],
        "WIDTH": [width],
        "HEIGHT": [height or 1],
        "VIEWPOINT": [header.viewpoint],
        "POINTS": [len(cloud)],
        "DATA": ["binary"],
    }
    lines = [f"# {text}" for text in (".PCD v0.7 - Point Cloud Data file format", *comments)]
    lines += [" ".join(map(str, [key, *values])) for key, values in entries.items()]
    rows = np.empty(len(cloud), _row_dtype(fields))
    for place, table in zip(_tables(rows), tables.values(), strict=True):
        place[:] = table
    with atomic_output(path, overwrite) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
        file.write(rows.view(np.uint8).data)


def _with_packed_colour(columns: Columns, header: PcdHeader) -> Columns:
    """Pack the colour columns into one rgb or rgba field, at the position of `red`."""
    channels = as_bytes(columns, _SHIFTS)
    if not channels.keys() >= set(COLOUR) or columns.keys() & {"rgb", "rgba"}:
        return columns
    # the original file had separate channels
    if header.columns.keys() >= set(COLOUR) and not header.packed:
        return columns
    name, dtype = ("rgba", np.dtype("u4")) if "alpha" in channels else ("rgb", np.dtype("f4"))
    bits = np.zeros(len(channels["red"]), np.uint32)
    if header.packed and header.packed.name.lower() == name:
        name, dtype, _ = header.packed
        bits |= header.spare_bits
    for channel, values in channels.items():
        bits |= values.astype(np.uint32) << _SHIFTS[channel]
    pairs = ((name, bits.view(dtype)) if n == "red" else (n, c) for n, c in columns.items())
    return {n: values for n, values in pairs if n not in channels}


def _arrays(columns: Columns) -> Columns:
    """Group the columns name__0000, name__0001 and so on into (n, count) tables."""
    groups, last = dict[str, list[Any]](), ""
    for name, values in columns.items():
        match = _ELEMENT.fullmatch(name)
        array, index = (match[1], int(match[2])) if match else (name, -1)
        if last == array and index == len(groups[last]) and values.dtype == groups[last][0].dtype:
            groups[last].append(values)
        else:
            is_first = index == 0 and array not in columns and f"{array}__0001" in columns
            groups[last := array if is_first else name] = [values]
    return {
        name: own[0][:, None] if len(own) == 1 else np.column_stack(own)
        for name, own in groups.items()
    }
