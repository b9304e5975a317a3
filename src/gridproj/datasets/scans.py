"""Labelled scans. They are read when needed, since a data set may not fit in memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._settings import Settings, by_code
from gridproj.axes import direction, with_z_up
from gridproj.datasets import folder, s3dis, semantickitti, vkitti
from gridproj.datasets.shapes import EmptySplitError, checked_folder
from gridproj.io import PointCloud, naming_file, read
from gridproj.io.units import Unit, has_unit, metres_per_unit
from gridproj.las_codes import is_left_out

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class ScanData(Settings):
    """Which files to take, and how to understand their labels."""

    label_field: str = "classification"
    """The field that holds each point's true label."""
    classes: dict[int, str] = field(default_factory=dict)
    """The codes to learn, with their names. The default is every code that is not ignored."""
    other: int | None = None
    """The class that takes all codes which `classes` leaves out. If it is not set, they are
    ignored."""
    ignore: tuple[int, ...] = ()
    """Label codes that are left out of the loss and the scores."""
    ignore_in: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """More ignored codes, for the files whose names match a pattern."""
    map: dict[int, int] = field(default_factory=dict)
    """Codes in the files, each with the code that it is read as."""
    any_of: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """Codes that stand for any of several classes. With `{ 64 = [2, 3] }`, a point labelled 64
    teaches only that it is 2 or 3, and either guess is scored as right."""
    any_of_in: dict[str, dict[int, tuple[int, ...]]] = field(default_factory=dict)
    """More such codes, for the files whose paths match a pattern."""
    las_codes: bool | None = None
    """Whether the codes are those of LAS, in which 2 is ground and 7 and 18 are noise. By default
    they are if `classes` calls 2 ground or, with no names, if 2 lies lowest in most scans and any 7
    or 18 is rare or far from all else."""
    unscored: tuple[int, ...] = ()
    """Codes that are learned, but whose points count in no score."""
    train: tuple[str, ...] = ()
    """Patterns that select the training files, in place of the `train` folder."""
    val: tuple[str, ...] = ()
    """Patterns that select the validation files, in place of the `val` folder, if any file
    matches."""
    fold: int = 5
    """The area of S3DIS or the folder of vKITTI3D that is held out."""
    units: Unit | None = None
    """The unit of the files that have no CRS. The default is metres."""
    up: str | None = None
    """The axis or vector that points up in the files. The default is z."""

    def __post_init__(self) -> None:
        direction(self.up or "z")
        if self.other is not None and self.other not in self.classes:
            raise ValueError(f"other is {self.other}, which classes must name too")
        if any(Path(pattern).is_absolute() or not pattern for pattern in (*self.train, *self.val)):
            raise ValueError(
                "train and val take patterns within the data's folder, such as 'tiles/*.laz'"
            )
        for codes in self.code_sets():
            if not codes or (self.classes and not {*codes} <= {*self.classes}):
                raise ValueError(f"any_of has {list(codes)}; it takes one or more of the classes")

    def code_sets(self) -> list[tuple[int, ...]]:
        return [codes for own in (self.any_of, *self.any_of_in.values()) for codes in own.values()]

    def vague_codes(self, path: Path | None = None) -> dict[int, tuple[int, ...]]:
        """Each code that stands for several classes, with those classes, in one file or in any."""
        found = dict(self.any_of)
        for pattern, own in self.any_of_in.items():
            if path is None or path.absolute().match(pattern):
                found |= own
        return found

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> ScanData:
        numbered: dict[str, Any] = {
            "classes": by_code(saved.get("classes", {})),
            "map": by_code(saved.get("map", {})),
            "any_of": by_code(saved.get("any_of", {})),
            "any_of_in": {name: by_code(own) for name, own in saved.get("any_of_in", {}).items()},
        }
        return cls(**saved | numbered)


@dataclass(frozen=True)
class ScanSet:
    paths: list[Path]
    reader: Callable[[Path], PointCloud]
    data: ScanData
    names: dict[int, str]
    """The name of each code, if the data set or the recipe gives them."""
    ignored: tuple[int, ...]
    units: Unit | None = None
    """A unit that overrides every file's CRS. `data.units` applies only to files with no CRS."""

    def units_of(self, cloud: PointCloud) -> Unit | None:
        return self.units or (None if has_unit(cloud) else self.data.units)

    def read(self, path: Path) -> tuple[PointCloud, NDArray[Any], NDArray[np.bool_]]:
        """Return a scan without its NaN rows, its (n,) codes, and a mask of those not ignored."""
        cloud, _ = self.reader(path).without_nan_rows()
        if not len(cloud):
            cloud.fields.setdefault(self.data.label_field, np.zeros(0, np.int64))
        try:
            if len(cloud):
                _checks.coordinates(cloud.points)
            codes = _checks.codes(cloud.field(self.data.label_field), "its labels")
        except ValueError as error:
            advice = "; name the labels' field as label_field" if "no field" in str(error) else ""
            raise ValueError(f"{path}: {error}{advice}") from None
        if codes.ndim != 1:
            raise ValueError(f"{path}: its labels have shape {codes.shape}, not one for each point")
        stored, codes = codes, codes.astype(np.int64) if self.data.map else codes
        for old, new in self.data.map.items():
            codes[stored == old] = new
        more = [c for name, own in self.data.ignore_in.items() if path.match(name) for c in own]
        counted = ~np.isin(codes, [*self.ignored, *more])
        if self.names:
            known = np.isin(codes, [*self.names, *self.data.vague_codes(path)])
            if self.data.other is None:
                counted &= known
            else:
                codes = np.where(known, codes, np.int64(self.data.other))
        return cloud, codes, counted

    def left_out(self, cloud: PointCloud, las_codes: bool) -> NDArray[np.bool_]:
        """An (n,) mask of a scan's withheld points and, if `las_codes` is set, of its noise.

        A point is noise if either `classification` or the label field says so.
        """
        labels = {"classification": cloud.fields[self.data.label_field]}
        found = (is_left_out(fields, len(cloud), las_codes) for fields in (cloud.fields, labels))
        return np.asarray(np.logical_or(*found))

    def read_in_metres(self, path: Path) -> tuple[PointCloud, NDArray[Any], NDArray[np.bool_]]:
        """Like `read`, with the points in metres and z up."""
        cloud, codes, counted = self.read(path)
        with naming_file(path):
            scale = metres_per_unit(cloud, self.units_of(cloud), self.data.up)
        cloud.points = with_z_up(cloud.points * scale, self.data.up or "z")
        return cloud, codes, counted


def load_scans(
    root: str | os.PathLike[str], split: str | None = "train", data: ScanData | None = None
) -> ScanSet:
    """List a split of S3DIS, vKITTI3D, SemanticKITTI or any folder of labelled files; or one file.

    The data set is recognised by its folder structure. A `split` of None is val if there is one,
    and otherwise every file.
    """
    root, data = Path(root), data or ScanData()
    if root.is_file():
        return ScanSet([root], read, data, data.classes, data.ignore)
    checked_folder(root, split)
    for data_set in s3dis, vkitti, semantickitti:
        if (paths := data_set.find(root, split or "val", data.fold)) is not None:
            names, ignored = data.classes or data_set.NAMES, (*data_set.IGNORED, *data.ignore)
            scans = ScanSet(paths, data_set.read, data, names, ignored)
            break
    else:
        scans = ScanSet(_plain_files(root, split, data), read, data, data.classes, data.ignore)
    if not scans.paths:
        raise EmptySplitError(
            f"{root}: it has no labelled scans" + (f" in the {split} split" if split else "")
        )
    return scans


def _plain_files(root: Path, split: str | None, data: ScanData) -> list[Path]:
    if split == "train" and data.train:
        return [path for pattern in data.train for path in _matching(root, pattern)]
    held_out = {path for pattern in data.val for path in root.glob(pattern) if path.is_file()}
    if split in ("val", None) and held_out:
        return sorted(held_out)
    paths = [path for own in folder.files_of(root, split, False).values() for path in own]
    taken = {path for pattern in data.train for path in root.glob(pattern)}
    return [
        path for path in paths if path not in {"train": held_out, "val": taken}.get(split or "", ())
    ]


def _matching(root: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(path for path in root.glob(pattern) if path.is_file())):
        raise ValueError(f"{root}: no file matches {pattern!r} of data.train")
    return paths
