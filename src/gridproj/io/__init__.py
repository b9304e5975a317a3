"""Point cloud files. Each format's module, and the library behind it, loads when first needed."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from gridproj import _checks
from gridproj.io.cloud import PointCloud, checked
from gridproj.io.damage import naming_file

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["READABLE", "WRITABLE", "PointCloud", "naming_file", "read", "write"]

_MODULES = {
    **dict.fromkeys([".las", ".laz"], "las"),
    **dict.fromkeys([".xyz", ".pts", ".csv", ".tsv", ".txt", ".asc"], "text"),
    **dict.fromkeys([".npy", ".npz"], "arrays"),
    **dict.fromkeys([".stl", ".gltf", ".glb"], "meshes"),
    **{f".{name}": name for name in ("ply", "pcd", "e57", "ptx", "obj", "off")},
    ".bin": "kitti",
}
READABLE = tuple(_MODULES)
WRITABLE = (".las", ".laz", ".ply", ".pcd", ".npz", ".csv")
COPC_SUFFIX = ".copc.laz"

_SIGNATURES = {
    b"LASF": (".las", ".laz"),
    b"ply\n": (".ply",),
    b"ply\r": (".ply",),
    b"# .PCD": (".pcd",),
    b"ASTM-E57": (".e57",),
    b"\x93NUMPY": (".npy",),
    b"PK\x03\x04": (".npz", ".zip"),
    b"OFF\n": (".off",),
    b"OFF\r": (".off",),
    b"glTF": (".glb",),
}


def read(path: str | os.PathLike[str], *, sample: int | None = None, seed: int = 0) -> PointCloud:
    """Read a point cloud, with every per-point field. The extension, in any case, gives the format.

    Args:
        path: a LAS, LAZ, PLY, PCD, E57, PTX, OBJ, OFF, STL, glTF, GLB, XYZ, PTS, CSV, TXT, NPY, NPZ
            or KITTI or nuScenes BIN file.
        sample: for a mesh, the number of points to spread over its surface, in place of its
            vertices.
        seed: for that sampling.

    Raises:
        ValueError: naming the file and what is wrong with it.
    """
    path = Path(path)
    with reading(path) as file:
        cloud: PointCloud = _module(path, READABLE).read(file, path)
        return cloud if sample is None else cloud.sample_surface(sample, seed)


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Opens a cloud's file, and names it in errors about its contents."""
    with path.open("rb") as file, naming_file(path):
        _module(path, READABLE)
        # Read unbuffered: once the buffer holds anything, reading the whole file makes a second
        # copy.
        _check_signature(file.raw.read(8), path.suffix.lower())
        file.raw.seek(0, os.SEEK_SET)
        yield file


def write(
    path: str | os.PathLike[str],
    cloud: PointCloud | ArrayLike,
    *,
    overwrite: bool = False,
    las_format: int | None = None,
) -> None:
    """Write a cloud, or (n, 3) points, as LAS, LAZ, PLY, PCD, NPZ or CSV. The write is atomic.

    In the format that it was read from, a cloud keeps its file's own names and other contents. A
    warning lists whatever another format has no place for.

    Args:
        overwrite: whether an existing file may be replaced.
        las_format: the LAS point format, 0 to 10. By default a cloud read from LAS keeps its own,
            and any other gets 6, or 7 with colour.

    Raises:
        FileExistsError: unless `overwrite` is set.
        ValueError: if the format cannot hold some value.
    """
    path = Path(path)
    with naming_file(path):
        module = _module(path, WRITABLE)
        check_name(path)
        cloud, options = checked(cloud), []
        if las_format is not None and format_of(path) == "las":
            options = [_checks.integer(las_format, "las_format", 0, 10)]
        module.write(path, cloud, overwrite, *options)
    lost = [*cloud.header.unread]
    if cloud.header.format != format_of(path):
        lost += cloud.header.particulars()
    if cloud.faces is not None and format_of(path) != "ply":
        lost.insert(0, "faces")
    if lost:
        warnings.warn(f"{path}: left out, for lack of a place: {'; '.join(lost)}", stacklevel=2)


def format_of(path: Path) -> str:
    """The format of a path's extension, named as in `Header.format`, or "" if it is unknown."""
    return _MODULES.get(path.suffix.lower(), "")


def check_name(target: Path) -> None:
    if target.name.lower().endswith(COPC_SUFFIX):
        raise ValueError(
            f"{target}: gridproj does not write COPC; name it .laz, and convert that with PDAL"
        )


def files_in(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The paths, with each folder replaced by the clouds directly in it."""
    found = []
    for path in map(Path, paths):
        if not path.is_dir():
            found.append(path)
            continue
        clouds = sorted(each for each in path.iterdir() if is_cloud(each) and each.is_file())
        if not clouds:
            raise ValueError(f"{path}: it has no file that ends in one of {' '.join(READABLE)}")
        found += without_notes(clouds)
    return found


def without_notes(paths: list[Path]) -> list[Path]:
    """Drop the .txt and .csv files beside LAS or LAZ files, since those are notes and indexes."""
    with_las = {path.parent for path in paths if format_of(path) == "las"}
    return [
        p for p in paths if p.parent not in with_las or p.suffix.lower() not in (".txt", ".csv")
    ]


def is_cloud(path: Path) -> bool:
    """Whether a path's name suggests a readable cloud, and not a hidden file, README or licence."""
    is_note = path.name.startswith(".") or path.stem.lower() in ("readme", "license", "licence")
    return path.suffix.lower() in READABLE and not is_note


def _module(path: Path, known: tuple[str, ...]) -> ModuleType:
    if path.suffix.lower() not in known:
        raise ValueError(f"the extension must be one of {' '.join(known)}")
    return importlib.import_module(f"gridproj.io.{_MODULES[path.suffix.lower()]}")


def _check_signature(head: bytes, suffix: str) -> None:
    if not head:
        raise ValueError("the file is empty")
    for signature, suffixes in _SIGNATURES.items():
        if head.startswith(signature) and suffix not in suffixes:
            raise ValueError(
                f"it begins like a {' or '.join(suffixes)} file, not {suffix}; rename it"
            )
