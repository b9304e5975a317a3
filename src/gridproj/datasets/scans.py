"""Labelled scans. They are read when needed, since a data set may not fit in memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gridproj import _checks
from gridproj.datasets import folder, s3dis, semantickitti, vkitti
from gridproj.datasets.shapes import EmptySplitError, checked_folder
from gridproj.io import PointCloud, read
from gridproj.io.units import Unit

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class ScanData:
    """Which files to take, and how to understand their labels."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    label_field: str = "classification"
    classes: dict[int, str] = field(default_factory=dict)
    """The codes to learn, with their names. The default is every code that is not ignored."""
    other: int | None = None
    """The class for codes that `classes` leaves out. Without it they are ignored."""
    ignore: tuple[int, ...] = ()
    ignore_in: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """More ignored codes for the files whose names match a pattern."""
    unscored: tuple[int, ...] = ()
    """Codes that are learned, but whose points count in no score."""
    train: tuple[str, ...] = ()
    """Patterns for the training files, in place of the train folder."""
    fold: int = 5
    """The area of S3DIS or the folder of vKITTI3D that is held out."""
    units: Unit | None = None

    def __post_init__(self) -> None:
        if self.other is not None and self.other not in self.classes:
            raise ValueError(f"other is {self.other}, which classes must name too")
        if any(Path(pattern).is_absolute() or not pattern for pattern in self.train):
            raise ValueError("train takes patterns within the data's folder, such as 'tiles/*.laz'")

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> ScanData:
        classes: Any = {int(code): name for code, name in saved.get("classes", {}).items()}
        return cls(**saved | {"classes": classes})


@dataclass(frozen=True)
class ScanSet:
    paths: list[Path]
    reader: Callable[[Path], PointCloud]
    data: ScanData
    names: dict[int, str]
    """Of the codes, if the layout or the recipe gives them."""
    ignored: tuple[int, ...]

    def read(self, path: Path) -> tuple[PointCloud, NDArray[Any], NDArray[np.bool_]]:
        """A scan with no NaN rows, its codes, and which of them are not ignored."""
        cloud = self.reader(path)
        if not (valid := cloud.valid).all():
            cloud = cloud[valid]
        try:
            _checks.coordinates(cloud.points)
            codes = _checks.codes(cloud.field(self.data.label_field), "its labels")
        except ValueError as error:
            advice = "; name the labels' field as label_field" * ("no field" in str(error))
            raise ValueError(f"{path}: {error}{advice}") from None
        if codes.ndim != 1:
            raise ValueError(f"{path}: its labels have shape {codes.shape}, not one for each point")
        more = [c for name, own in self.data.ignore_in.items() if path.match(name) for c in own]
        counted = ~np.isin(codes, [*self.ignored, *more])
        if self.names:
            known = np.isin(codes, list(self.names))
            if self.data.other is None:
                counted &= known
            else:
                codes = np.where(known, codes, np.int64(self.data.other))
        return cloud, codes, counted


def load_scans(
    root: str | os.PathLike[str], split: str = "train", data: ScanData | None = None
) -> ScanSet:
    """List a split of S3DIS, vKITTI3D, SemanticKITTI or any folder of labelled files; or one file.

    The folder's contents say which it is.
    """
    root, data = Path(root), data or ScanData()
    if root.is_file():
        return ScanSet([root], read, data, data.classes, data.ignore)
    checked_folder(root, split)
    for layout in s3dis, vkitti, semantickitti:
        if (paths := layout.find(root, split, data.fold)) is not None:
            names, ignored = data.classes or layout.NAMES, (*layout.IGNORED, *data.ignore)
            scans = ScanSet(paths, layout.read, data, names, ignored)
            break
    else:
        if data.train and split == "train":
            paths = [path for pattern in data.train for path in _matching(root, pattern)]
        else:
            paths = [path for own in folder.files_of(root, split, False).values() for path in own]
            if split == "val":
                taken = {path for pattern in data.train for path in root.glob(pattern)}
                paths = [path for path in paths if path not in taken]
        scans = ScanSet(paths, read, data, data.classes, data.ignore)
    if not scans.paths:
        raise EmptySplitError(f"{root}: it has no labelled scans in the {split} split")
    return scans


def _matching(root: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(path for path in root.glob(pattern) if path.is_file())):
        raise ValueError(f"{root}: no file matches {pattern!r} of data.train")
    return paths
