"""Reads the meshes and clouds of trimesh and Open3D, without importing either library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Geometry(NamedTuple):
    points: NDArray[Any]
    faces: NDArray[np.int64] | None
    fields: dict[str, NDArray[Any]]


def is_geometry(thing: Any) -> bool:
    return not isinstance(thing, np.ndarray) and _library(thing) is not None


def geometry_of(thing: Any) -> Geometry | None:
    """The points, triangles and colour of a trimesh or Open3D object; None for anything else."""
    if not is_geometry(thing):
        return None
    try:
        return _from_trimesh(thing) if _library(thing) == "trimesh" else _from_open3d(thing)
    except (AttributeError, KeyError):
        raise ValueError(
            f"a {type(thing).__name__} has no points; give a mesh or a cloud"
        ) from None


def _library(thing: Any) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(thing).__mro__)
    return next((package for package in packages if package in ("trimesh", "open3d")), None)


def _geometry(points: Any, faces: Any, colours: Any) -> Geometry:
    points, faces, colours = np.array(points), np.array(faces, np.int64), np.array(colours)
    has_colour = colours.ndim == 2 and len(colours) == len(points)
    fields = dict(zip(("red", "green", "blue"), colours.T, strict=False)) if has_colour else {}
    return Geometry(points.reshape(-1, 3), faces if len(faces) else None, fields)


def _from_trimesh(thing: Any) -> Geometry:
    if hasattr(thing, "graph"):  # a scene
        placed = (thing.graph[node] for node in thing.graph.nodes_geometry)
        return _joined([(pose, _from_trimesh(thing.geometry[name])) for pose, name in placed])
    visual: Any = getattr(thing, "visual", None)
    colours = visual.vertex_colors if getattr(visual, "kind", None) == "vertex" else ()
    return _geometry(thing.vertices, getattr(thing, "faces", ()), colours)


def _joined(parts: list[tuple[NDArray[Any], Geometry]]) -> Geometry:
    """Merge the parts of a scene, each moved by its (4, 4) pose.

    If any part has colour, those without it become white, as in glTF.
    """
    points, faces, first = [np.zeros((0, 3))], [np.zeros((0, 3), np.int64)], 0
    for pose, part in parts:
        points.append(part.points @ pose[:3, :3].T + pose[:3, 3])
        faces += [] if part.faces is None else [first + part.faces]
        first += len(part.points)
    colours = [
        np.column_stack([*part.fields.values()] or [np.full((len(part.points), 3), 255, np.uint8)])
        for _, part in parts
    ]
    has_colour = any(part.fields for _, part in parts)
    return _geometry(np.vstack(points), np.vstack(faces), np.vstack(colours) if has_colour else ())


def _from_open3d(thing: Any) -> Geometry:
    thing = thing.to_legacy() if hasattr(thing, "to_legacy") else thing
    if hasattr(thing, "vertices"):
        return _geometry(thing.vertices, thing.triangles, thing.vertex_colors)
    return _geometry(thing.points, (), thing.colors)
