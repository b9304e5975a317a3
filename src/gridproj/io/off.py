"""OFF meshes, with their normals, colours and texture coordinates."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import AXES, COLOUR, cloud_from, numbered, whole_if_exact
from gridproj.io.header import Header
from gridproj.io.rows import parse_numbers, triangles

# ModelNet has no space between the keyword and the counts.
_KEYWORD = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*\n)*(ST)?(C)?(N)?OFF", re.IGNORECASE)


def read(file: BinaryIO, path: Path) -> PointCloud:
    data = file.read()
    keyword = _KEYWORD.match(data)
    if not keyword:
        raise ValueError("it does not begin with OFF")
    counts = parse_numbers(data, keyword.end(), 1, "lines of counts")
    if not np.isfinite(counts.values).all():
        raise counts.error(0, "is not a count of vertices and faces")
    vertex_count, face_count = map(int, counts.table(2)[0, :2])
    vertices = parse_numbers(data, counts.end, vertex_count, "vertices")
    faces = parse_numbers(data, vertices.end, face_count, "faces")

    table = vertices.table(3)
    has_texture, has_colour, has_normal = keyword.groups()
    before, after = AXES + ("nx", "ny", "nz") * bool(has_normal), ("s", "t") * bool(has_texture)
    channels = max(table.shape[1] - len(before) - len(after), 0) if has_colour else 0
    names = before + (*COLOUR, "alpha")[:channels] + after
    columns = (
        dict(zip(names, table.T, strict=True)) if len(names) == table.shape[1] else numbered(table)
    )
    columns |= {name: whole_if_exact(columns[name]) for name in COLOUR if name in columns}

    sizes = faces.values[faces.firsts[:-1]]
    if not (fits := (sizes >= 0) & (sizes < faces.widths)).all():
        raise faces.error(fits.argmin(), "has fewer corners than it claims")
    mesh = triangles(faces.values, faces.firsts[:-1] + 1, sizes.astype(np.int64), len(table))
    unread = ("the faces' colours",) if (faces.widths > sizes + 1).any() else ()
    return cloud_from(columns, Header(unread=unread), mesh)
