"""Reads STL, glTF and GLB with trimesh."""

from __future__ import annotations

import io
import json
import logging
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import trimesh

from gridproj.io.cloud import PointCloud, as_cloud
from gridproj.io.damage import check_count, decoding, warn_of_rest
from gridproj.io.header import Header
from gridproj.io.rows import checked_faces

_STL_HEADER, _STL_TRIANGLE = 84, 50  # bytes
_GLB_JSON = 20  # the offset of a GLB's JSON, which follows its length and type
_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")
logging.getLogger("trimesh").addHandler(logging.NullHandler())


def read(file: BinaryIO, path: Path) -> PointCloud:
    kind = path.suffix.lower()[1:]
    unread = () if kind == "stl" else _check_gltf(file, path, kind)
    file.seek(0)
    file = _whole_stl(file.read(), path) if kind == "stl" else file
    with decoding(f"a .{kind} file"):
        resolver = trimesh.resolvers.FilePathResolver(str(path))
        loaded = trimesh.load(file, kind, resolver, process=False, skip_materials=True)
    cloud = as_cloud(loaded)
    if not len(cloud):
        raise ValueError("it has no triangles or points; it is empty, cut short or damaged")
    if cloud.faces is not None:
        checked_faces(cloud.faces, len(cloud))
    cloud = _with_shared_corners(cloud) if kind == "stl" else cloud
    cloud.header = Header(unread=unread)
    return cloud


def _whole_stl(data: bytes, path: Path) -> BinaryIO:
    """Check that an STL is complete, and strip any padding.

    A binary STL may begin with "solid" too, but is told from text by its NUL bytes.
    """
    if data[:1024].lstrip().lower().startswith(b"solid") and b"\0" not in data[:1024]:
        if not re.search(rb"(?i)endsolid[^\r\n]*[\s\0]*\Z", data[-1024:]):
            raise ValueError("its last line is not endsolid; it is cut short")
        return io.BytesIO(data)
    claimed = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
    check_count(claimed, (len(data) - _STL_HEADER) // _STL_TRIANGLE, "triangles")
    if (rest := len(data) - _STL_HEADER - claimed * _STL_TRIANGLE) >= _STL_TRIANGLE:
        warn_of_rest(path, rest)
    return io.BytesIO(data[: len(data) - rest])


def _check_gltf(file: BinaryIO, path: Path, kind: str) -> tuple[str, ...]:
    """Refuse compression and buffers outside the folder. Returns the contents that are not read."""
    size = int.from_bytes(file.read(_GLB_JSON)[12:16], "little") if kind == "glb" else -1
    check_count(max(size, 0), path.stat().st_size, "bytes of JSON")
    with decoding(f"a .{kind} file"):
        content: dict[str, Any] = dict(json.loads(file.read(size)))
        required = [str(name) for name in content.get("extensionsRequired", ())]
        places = [str(each.get("uri", "data:")) for each in content.get("buffers", ())]
    if needed := [name for name in required if name in _COMPRESSIONS]:
        raise ValueError(f"it is compressed with {needed[0]}; export it without that")
    for place in (place for place in places if not place.startswith("data:")):
        if (
            ":" in place
            or place.startswith(("/", "\\"))
            or ".." in place.replace("\\", "/").split("/")
        ):
            raise ValueError(f"its buffer {place!r} is not a file in its own folder")
    return tuple(name for name in ("materials", "textures", "animations") if content.get(name))


def _with_shared_corners(cloud: PointCloud) -> PointCloud:
    """Merge the vertices that STL repeats for each triangle, keeping their order of first use."""
    assert cloud.faces is not None
    rows = np.ascontiguousarray(cloud.points + 0.0).view("V24").ravel()
    _, firsts, inverse = np.unique(rows, return_index=True, return_inverse=True)
    order = firsts.argsort()
    return PointCloud(cloud.points[firsts[order]], faces=order.argsort()[inverse][cloud.faces])
