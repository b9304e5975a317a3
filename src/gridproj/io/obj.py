"""Reads Wavefront OBJ, keeping the vertices as stored. Mesh libraries split and reorder them."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import AXES, COLOUR, cloud_from, numbered
from gridproj.io.header import Header
from gridproj.io.rows import TEXT, parse_rows, triangles

_STATEMENT = re.compile(rb"^[ \t]*([vf])[ \t]+([^\n]*)", re.MULTILINE)
_UNREAD = {b"vt ": "texture coordinates", b"vn ": "normals", b"usemtl ": "materials"}


def read(file: BinaryIO, path: Path) -> PointCloud:
    data = file.read().removeprefix(codecs.BOM_UTF8)
    data = b"\n".join(data.splitlines()).replace(b"\\\n", b" ")
    statements = _STATEMENT.findall(data)
    vertices = parse_rows(b"\n".join(rest for kind, rest in statements if kind == b"v"), 0)
    corners = b"\n".join(rest for kind, rest in statements if kind == b"f")
    faces = parse_rows(re.sub(rb"/\S*", b"", corners), 0)  # without texture and normal numbers
    is_vertex = np.array([kind == b"v" for kind, _ in statements], bool)
    widths, sizes = vertices.widths, faces.widths
    if not len(widths):
        raise ValueError("it has no vertices (lines that begin with v)")
    if len(widths) + len(sizes) != len(statements) or widths.min() < 3 or sizes.min(initial=3) < 3:
        raise ValueError(
            "a vertex or face has fewer than three numbers; it is cut short or damaged"
        )
    if TEXT in vertices.kinds or TEXT in faces.kinds:
        raise ValueError("a vertex or face has something that is not a number")

    table = np.full((len(widths), widths.max()), np.nan)  # only some vertices may have a colour
    table[np.arange(widths.max()) < widths[:, None]] = vertices.values
    columns = numbered(table)
    if len(columns) in (6, 7):
        columns = dict(zip((*AXES, *COLOUR, "alpha"), columns.values(), strict=False))
    # Numbers count from 1, or back from the last vertex so far.
    so_far = np.repeat(np.cumsum(is_vertex)[~is_vertex], sizes)
    rows = np.where(faces.values < 0, faces.values + so_far, faces.values - 1)
    header = Header(unread=tuple(name for word, name in _UNREAD.items() if b"\n" + word in data))
    return cloud_from(columns, header, triangles(rows, faces.firsts[:-1], sizes, len(table)))
