"""The Point Cloud Library's PCD, on pypcd4."""

from __future__ import annotations

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pypcd4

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

_PADDING = "#$%&~~"  # how pypcd4 begins the names of "_" fields
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
_MOST_LZF_RATIO = 100  # the format cannot shrink anything more than 88 times


def read(file: BinaryIO, path: Path) -> PointCloud:
    lines: list[str] = []
    while not lines or not lines[-1].upper().startswith("DATA"):
        lines.append(file.readline(1 << 16).decode(errors="replace"))
        if not lines[-1] or len(lines) > 1000:
            raise ValueError("it has no PCD header that ends in a DATA line")
    # pypcd4 refuses the versions before 0.7, whose data is laid out the same.
    header = pypcd4.MetaData.parse_header(
        [line for line in lines if not line.startswith("VERSION")]
    )
    body = np.fromfile(file, np.uint8)
    row_bytes = sum(size * count for size, count in zip(header.size, header.count, strict=True))
    if header.data == pypcd4.Encoding.ASCII:
        room = (len(body) + 1) // (2 * sum(header.count))
    elif header.data == pypcd4.Encoding.BINARY or not header.points:
        room = len(body) // row_bytes
    else:
        packed, unpacked = struct.unpack_from("<II", body.data)
        room = (
            min(unpacked, packed * _MOST_LZF_RATIO) // row_bytes if packed <= len(body) - 8 else 0
        )
    check_count(header.points, room)
    if sum(header.count) > 100_000:
        raise ValueError(f"its header claims {sum(header.count):,} values for each point")

    if header.data == pypcd4.Encoding.ASCII and header.points:  # pypcd4 trips over a spare blank
        table = np.loadtxt(body.tobytes().splitlines(), header.build_dtype(), ndmin=1)
    elif header.data == pypcd4.Encoding.BINARY:
        table = np.frombuffer(body, header.build_dtype(), header.points)
    else:
        whole = io.BytesIO(header.compose_header().encode() + body.tobytes())
        table = pypcd4.PointCloud.from_fileobj(whole).pc_data
    check_count(header.points, len(table))
    columns = {
        name: table[name] for name in table.dtype.names or () if not name.startswith(_PADDING)
    }
    for name in [name for name in columns if name.lower() in ("rgb", "rgba")]:
        if columns[name].itemsize == 4 and "red" not in columns:
            bits = columns.pop(name).copy().view(np.uint32)
            columns |= {
                channel: (bits >> _SHIFTS[channel]).astype(np.uint8)
                for channel in list(_SHIFTS)[: len(name)]
            }
    cloud = cloud_from(columns, header=header)
    cloud.fields = {
        name: np.require(values, requirements="W") for name, values in cloud.fields.items()
    }
    return cloud


def write(file: BinaryIO, cloud: PointCloud) -> None:
    columns = header_words(flat_columns(cloud))
    channels = {
        name: exactly(columns[name], ["u1"])
        for name in _SHIFTS
        if name in columns and columns[name].dtype.kind in "iu"
    }
    as_bytes = {name: values for name, values in channels.items() if values is not None}
    if as_bytes.keys() >= set(COLOUR) and not columns.keys() & {"rgb", "rgba"}:
        bits = np.bitwise_or.reduce(
            [values.astype(np.uint32) << _SHIFTS[name] for name, values in as_bytes.items()]
        )
        columns = {name: values for name, values in columns.items() if name not in as_bytes}
        columns |= {"rgba": bits} if "alpha" in as_bytes else {"rgb": bits.view(np.float32)}
    arrays = [
        stored_as(name, values, "u1 i1 u2 i2 i4 u4 i8 u8 f8 f4", "PCD")
        for name, values in columns.items()
    ]
    shape: dict[str, Any] = {"width": len(cloud), "height": 1}
    if isinstance(cloud.header, pypcd4.MetaData):
        shape["viewpoint"] = cloud.header.viewpoint
        if cloud.header.width * cloud.header.height == len(cloud):
            shape |= {"width": cloud.header.width, "height": cloud.header.height}
    header = pypcd4.MetaData(
        fields=tuple(columns),
        size=tuple(array.itemsize for array in arrays),
        type=tuple(array.dtype.kind.upper() for array in arrays),
        count=(1,) * len(arrays),
        points=len(cloud),
        **shape,
    )
    file.write(b"# .PCD v0.7 - Point Cloud Data file format\n")
    pypcd4.PointCloud(header, np.rec.fromarrays(arrays, dtype=header.build_dtype())).save(file)
