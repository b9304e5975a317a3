"""PLY, with vertices exactly as stored, and its other elements kept to be written back."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridproj.io import crs
from gridproj.io.cloud import PointCloud
from gridproj.io.columns import (
    COLOUR,
    as_bytes,
    cloud_from,
    distinct,
    header_word,
    own_columns,
    own_name,
    split,
)
from gridproj.io.header import Header
from gridproj.io.output import atomic_output
from gridproj.io.ply.elements import Lists, Properties, read_elements, write_elements
from gridproj.io.rows import triangles

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CORNERS = "vertex_indices", "vertex_index"
_COMMENT = "comment "


@dataclass(frozen=True, eq=False)
class PlyHeader(Header):
    format: str = "ply"
    remarks: tuple[str, ...] = ()
    """Its comment and obj_info lines."""
    elements: Mapping[str, Properties] = field(default_factory=dict)
    """The file's elements in order. The vertex element is an empty placeholder."""
    vertices: int | None = None
    """The number of vertices that the other elements refer to."""

    def of_rows(self, rows: Any) -> PlyHeader:
        """Drop the elements that refer to vertices by index, such as faces and edges."""
        kept = {
            name: properties
            for name, properties in self.elements.items()
            if not any("vertex" in n or isinstance(own, Lists) for n, own in properties.items())
        }
        return dataclasses.replace(self, elements=kept, vertices=None)

    def particulars(self) -> list[str]:
        found = [f"the element {name}" for name in self.elements if name not in ("vertex", "face")]
        found += [f"the faces' {n}" for n in self.elements.get("face", ()) if n not in _CORNERS]
        return found + (["comments"] if self.remarks else [])


def read(file: BinaryIO, path: Path) -> PointCloud:
    # Everything that is kept is copied, so that no view of the mapped file remains.
    elements, remarks = read_elements(np.memmap(file, np.uint8, "r").data, path)
    if "vertex" not in elements:
        raise ValueError("it has no vertex element")
    columns = {name: _column(name, values) for name, values in elements["vertex"].items()}
    count = len(next(iter(columns.values())))
    stated, others = crs.from_comments(remarks, _COMMENT)
    header = PlyHeader(
        stated_crs=stated,
        remarks=others,
        elements=copy.deepcopy(elements | {"vertex": {}}),
        vertices=count,
    )
    cloud = cloud_from(columns, header, _triangles(header))
    cloud.fields = {name: values.copy() for name, values in cloud.fields.items()}
    return cloud


def _column(name: str, values: NDArray[Any] | Lists) -> NDArray[Any]:
    if not isinstance(values, Lists):
        return values
    if (values.sizes != values.sizes[:1]).any():
        raise ValueError(f"its vertex property {name!r} is a list of varying length")
    return values.items.reshape(len(values.sizes), int(values.sizes.max(initial=0)))


def _triangles(header: PlyHeader) -> NDArray[np.int64] | None:
    for name, corners in header.elements.get("face", {}).items():
        if name in _CORNERS and isinstance(corners, Lists):
            sizes = corners.sizes.astype(np.int64)
            return triangles(corners.items, corners.starts, sizes, header.vertices or 0)
    return None


def write(path: Path, cloud: PointCloud, overwrite: bool) -> None:
    header = cloud.header if isinstance(cloud.header, PlyHeader) else PlyHeader()
    elements = dict((header if header.vertices == len(cloud) else header.of_rows(None)).elements)
    elements["vertex"] = _vertices(cloud, header)
    if "face" not in elements or not np.array_equal(_triangles(header), cloud.faces):  # type: ignore[arg-type]
        elements.pop("face", None)
        if cloud.faces is not None:
            corners = np.asarray(cloud.faces, np.int32)
            elements["face"] = {_CORNERS[0]: Lists(corners.ravel(), np.full(len(corners), 3, "u1"))}
    comments = [_COMMENT + line for line in crs.as_comments(cloud.header.crs_as_text())]
    with atomic_output(path, overwrite) as file:
        write_elements(file, elements, [*header.remarks, *comments])


def _vertices(cloud: PointCloud, header: PlyHeader) -> Properties:
    columns, pairs = own_columns(cloud, "ply"), list[Any]()
    channels = as_bytes(columns, COLOUR)
    if len(channels) == len(COLOUR) and "red" not in header.columns:  # viewers know only bytes
        columns |= channels
    for name, values in columns.items():
        if name not in header.columns:
            pairs += split(header_word(name), values)
        elif values.ndim == 1:
            pairs.append((own_name(cloud, name, "ply"), values))
        else:
            sizes = np.full(len(values), values.shape[1], np.min_scalar_type(values.shape[1]))
            pairs.append((own_name(cloud, name, "ply"), Lists(values.ravel(), sizes)))
    return distinct(pairs)
