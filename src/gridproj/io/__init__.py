"""Point cloud files. Each format's module, and the library behind it, loads when first needed."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, BinaryIO

from gridproj import _checks
from gridproj.io.cloud import PointCloud, checked
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["READABLE", "WRITABLE", "PointCloud", "read", "write"]

_MODULES = {
    **dict.fromkeys([".las", ".laz"], "las"),
    **dict.fromkeys([".xyz", ".pts", ".csv", ".tsv", ".txt", ".asc"], "text"),
    **dict.fromkeys([".npy", ".npz"], "arrays"),
    **{f".{name}": name for name in ("ply", "pcd", "e57", "obj", "off")},
    ".bin": "kitti",
}
READABLE = tuple(_MODULES)
WRITABLE = (".las", ".laz", ".ply", ".pcd", ".npz", ".csv")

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
}


def read(path: str | os.PathLike[str], *, sample: int | None = None, seed: int = 0) -> PointCloud:
    """Read a point cloud, with every per-point field. The extension, in any case, gives the format.

    Args:
        path: a LAS, LAZ, PLY, PCD, E57, OBJ, OFF, XYZ, PTS, CSV, TXT, NPY, NPZ or KITTI or
            nuScenes BIN file.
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
    """Opens a cloud's file. Whatever goes wrong within becomes a ValueError that names it."""
    with path.open("rb") as file:
        head = file.read(8)
        file.seek(0)
        try:
            _module(path, READABLE)
            _check_signature(head, path.suffix.lower())
            yield file
        except (ImportError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # the formats' libraries raise all sorts, even Rust panics
            raise ValueError(f"{path}: {_cause(error, path)}") from error


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Names the file in errors about its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error


def write(
    path: str | os.PathLike[str],
    cloud: PointCloud | ArrayLike,
    *,
    overwrite: bool = False,
    las_format: int | None = None,
) -> None:
    """Write a cloud, or (n, 3) points, as LAS, LAZ, PLY, PCD, NPZ or CSV: whole or not at all.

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
        options: dict[str, Any] = {}
        if _MODULES[path.suffix.lower()] == "las":
            if las_format is not None:
                las_format = _checks.integer(las_format, "las_format", 0, 10)
            options = {"compress": path.suffix.lower() == ".laz", "point_format": las_format}
        cloud = checked(cloud)
        with atomic_output(path, overwrite) as file:
            module.write(file, cloud, **options)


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
    """Beside LAS or LAZ, .txt and .csv files are a delivery's notes and indexes."""
    with_las = {path.parent for path in paths if _MODULES[path.suffix.lower()] == "las"}
    return [
        p for p in paths if p.parent not in with_las or p.suffix.lower() not in (".txt", ".csv")
    ]


def is_cloud(path: Path) -> bool:
    """By its name."""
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


def _cause(error: BaseException, path: Path) -> str:
    text = next(iter(str(error).strip().splitlines()), type(error).__name__)
    if type(error) is ValueError:
        return text
    if isinstance(error, MemoryError):
        return "it claims more points than fit in memory"
    return f"damaged, cut short or not a {path.suffix.lower()} file ({text})"
