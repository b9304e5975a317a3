"""E57, on pye57: all scans in one cloud, each moved by its pose."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import AXES, check_count, cloud_from

try:
    import pye57
    from pye57 import libe57
    from pye57.utils import convert_spherical_to_cartesian
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "E57 files need pye57, which has no wheel for some systems; with a C++ compiler and "
        "Xerces-C, run: pip install pye57",
        name="pye57",
    ) from error

if TYPE_CHECKING:
    from gridproj.io.columns import Columns

_COORDINATES = {
    "cartesian": ("cartesianX", "cartesianY", "cartesianZ"),
    "spherical": ("sphericalRange", "sphericalAzimuth", "sphericalElevation"),
}


def read(file: BinaryIO, path: Path) -> PointCloud:
    if file.read(8) != b"ASTM-E57":
        raise ValueError("it does not begin with ASTM-E57")
    with pye57.E57(str(path)) as e57:
        scans = [_read_scan(e57, e57.get_header(i), path) for i in range(e57.scan_count)]
    if len(scans) <= 1:
        return cloud_from(scans[0]) if scans else PointCloud(np.empty((0, 3)))
    columns = {}
    for name in dict.fromkeys(name for scan in scans for name in scan):
        columns[name] = np.concatenate(
            [scan[name] if name in scan else np.full(len(scan["x"]), np.nan) for scan in scans]
        )
    columns["scan"] = np.repeat(
        np.arange(len(scans), dtype=np.int32), [len(scan["x"]) for scan in scans]
    )
    return cloud_from(columns)


def _read_scan(e57: Any, header: Any, path: Path) -> Columns:
    """pye57's own read_scan drops most fields and the rows without a point, and cuts colour."""
    count = header.point_count
    check_count(count, 8 * path.stat().st_size)
    prototype = libe57.StructureNode(header.points.prototype())
    columns, buffers = {}, libe57.VectorSourceDestBuffer()
    for name in header.point_fields:
        if dtype := _dtype(prototype[name]):
            columns[name] = np.empty(count, dtype)
            if count:
                buffers.append(
                    libe57.SourceDestBuffer(e57.image_file, name, columns[name], count, True, True)
                )
    if count:
        reader = header.points.reader(buffers)
        check_count(count, reader.read())
        reader.close()

    system = "cartesian" if "cartesianX" in columns else "spherical"
    xyz = np.array([columns.pop(name) for name in _COORDINATES[system]], np.float64)
    if system == "spherical":
        xyz = convert_spherical_to_cartesian(xyz.T).T
    if header.has_pose():
        xyz = e57.to_global(xyz.T, header.rotation, header.translation).T
    if (invalid := columns.pop(f"{system}InvalidState", None)) is not None:
        xyz[:, invalid != 0] = np.nan
    return dict(zip(AXES, xyz, strict=True)) | columns


def _dtype(node: Any) -> str | None:
    if isinstance(node, libe57.IntegerNode):
        low, high = node.minimum(), node.maximum()
        return next((code for code in "BH" if low >= 0 and high <= np.iinfo(code).max), "q")
    if isinstance(node, libe57.FloatNode):
        return "f" if node.precision() == libe57.E57_SINGLE else "d"
    return "d" if isinstance(node, libe57.ScaledIntegerNode) else None
