"""Reads E57 with pye57. All scans go into one cloud, each moved by its pose."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.columns import AXES, cloud_from, joined_scans
from gridproj.io.damage import check_count, decoding
from gridproj.io.header import Header

try:
    from pye57 import libe57
    from pye57.utils import convert_spherical_to_cartesian
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "E57 files need pye57, which has no wheel for some systems; with a C++ compiler and "
        "Xerces-C, run: pip install pye57",
        name="pye57",
    ) from error

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io.columns import Columns

_COORDINATES = {
    "cartesian": ("cartesianX", "cartesianY", "cartesianZ"),
    "spherical": ("sphericalRange", "sphericalAzimuth", "sphericalElevation"),
}
_LIMITS = {"intensity": "intensityLimits"} | {
    f"color{channel}": "colorLimits" for channel in ("Red", "Green", "Blue")
}
Limits = dict[str, tuple[float, float]]


def read(file: BinaryIO, path: Path) -> PointCloud:
    if file.read(8) != b"ASTM-E57":
        raise ValueError("it does not begin with ASTM-E57")
    try:
        image = libe57.ImageFile(str(path), "r")
        try:
            return _read_image(image, path)
        finally:
            image.close()
    except libe57.E57Exception:
        with decoding("an E57 file"):
            raise


def _read_image(image: Any, path: Path) -> PointCloud:
    """Read every scan through libe57.

    pye57's own reader drops most fields, truncates colour, and reads a pose's parts by position.
    """
    root, scans = image.root(), []
    nodes = _child(root, "data3D")
    for i in range(0 if nodes is None else nodes.childCount()):
        scans.append(_read_scan(image, libe57.StructureNode(nodes.get(i)), path))
    stated, pictures = _child(root, "coordinateMetadata"), _child(root, "images2D")
    text = "" if stated is None else stated.value().strip()
    header = Header(
        stated_crs=text if re.match(r"\w+\[|EPSG:", text) else None,
        unread=("pictures",) if pictures is not None and pictures.childCount() else (),
    )
    if not scans:
        return PointCloud(np.empty((0, 3)), header=header)
    _put_on_one_scale(scans)
    return cloud_from(joined_scans([columns for columns, _ in scans]), header)


def _child(node: Any, *names: str) -> Any:
    for name in names:
        if not node.isDefined(name):
            return None
        node = node[name]
    return node


def _number(node: Any, *names: str, default: float) -> float:
    if (node := _child(node, *names)) is None:
        return default
    return float(node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value())


def _read_scan(image: Any, scan: Any, path: Path) -> tuple[Columns, Limits]:
    count = scan["points"].childCount()
    check_count(count, 8 * path.stat().st_size)
    prototype = libe57.StructureNode(scan["points"].prototype())
    columns, buffers = {}, libe57.VectorSourceDestBuffer()
    for name in (prototype.get(i).elementName() for i in range(prototype.childCount())):
        if dtype := _dtype(prototype[name]):
            columns[name] = np.empty(count, dtype)
            if count:
                buffers.append(
                    libe57.SourceDestBuffer(image, name, columns[name], count, True, True)
                )
    if count:
        reader = scan["points"].reader(buffers)
        found = reader.read()
        reader.close()
        check_count(count, found)

    system = "cartesian" if "cartesianX" in columns else "spherical"
    if not columns.keys() >= set(_COORDINATES[system]):
        raise ValueError(f"a scan has no coordinates among its fields: {', '.join(columns)}")
    xyz = np.array([columns.pop(name) for name in _COORDINATES[system]], np.float64)
    if system == "spherical":
        xyz = convert_spherical_to_cartesian(xyz.T).T
    xyz = _placed(xyz, scan["pose"]) if scan.isDefined("pose") else xyz
    if (invalid := columns.pop(f"{system}InvalidState", None)) is not None:
        xyz[:, invalid != 0] = np.nan
    limits = {name: _limits(scan, prototype[name], name) for name in _LIMITS if name in columns}
    return dict(zip(AXES, xyz, strict=True)) | columns, limits


def _placed(xyz: NDArray[np.float64], pose: Any) -> NDArray[np.float64]:
    """Apply a pose to (3, n) points. A missing or all-zero rotation or translation is skipped."""
    from scipy.spatial.transform import Rotation

    quaternion = [_number(pose, "rotation", part, default=0) for part in "xyzw"]
    shift = np.array([[_number(pose, "translation", axis, default=0)] for axis in AXES])
    turned = Rotation.from_quat(quaternion).as_matrix() @ xyz if any(quaternion[:3]) else xyz
    return np.asarray(turned + shift)


def _limits(scan: Any, field: Any, name: str) -> tuple[float, float]:
    """A field's range as the scan states it, or else as the field's type allows."""
    is_scaled = isinstance(field, libe57.ScaledIntegerNode)
    low, high = (
        (field.scaledMinimum(), field.scaledMaximum())
        if is_scaled
        else (field.minimum(), field.maximum())
    )
    return (
        _number(scan, _LIMITS[name], f"{name}Minimum", default=low),
        _number(scan, _LIMITS[name], f"{name}Maximum", default=high),
    )


def _put_on_one_scale(scans: list[tuple[Columns, Limits]]) -> None:
    """Rescale each scan's intensity and colour, in place, to the widest range among the scans.

    A float field with no stated range stays as it is.
    """
    for name in _LIMITS:
        own = [(columns, *limits[name]) for columns, limits in scans if name in limits]
        own = [(columns, low, high) for columns, low, high in own if 0 < high - low < 1e18]
        widest, least, most = max(own, key=lambda each: each[2] - each[1], default=({}, 0, 0))
        for columns, low, high in own:
            if (low, high) != (least, most):
                shares = (columns[name].astype(np.float64) - low) / (high - low)
                values, dtype = least + shares.clip(0, 1) * (most - least), widest[name].dtype
                columns[name] = (values if dtype.kind == "f" else values.round()).astype(dtype)


def _dtype(node: Any) -> str | None:
    if isinstance(node, libe57.IntegerNode):
        low, high = node.minimum(), node.maximum()
        return next((code for code in "BH" if low >= 0 and high <= np.iinfo(code).max), "q")
    if isinstance(node, libe57.FloatNode):
        return "f" if node.precision() == libe57.E57_SINGLE else "d"
    return "d" if isinstance(node, libe57.ScaledIntegerNode) else None
