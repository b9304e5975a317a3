"""The types that the loaders of shapes return, and the helpers that they share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gridproj import _checks
from gridproj._extras import require_nn
from gridproj.features.fields import NORMALS, with_usual_names
from gridproj.io import PointCloud, naming_file
from gridproj.io.columns import COLOUR
from gridproj.labels import Labels

if TYPE_CHECKING:
    from numpy.typing import NDArray

SPLITS = ("train", "val", "test")


class EmptySplitError(ValueError):
    pass


class Shape(NamedTuple):
    points: NDArray[Any]  # (n, 3), finite
    codes: NDArray[Any]  # (n,) integers
    category: int  # an index into Labels.categories
    fields: Mapping[str, NDArray[Any]] | None = None  # every field but the labels

    @property
    def cloud(self) -> PointCloud:
        return PointCloud(self.points, dict(self.fields or {}))


@dataclass(frozen=True)
class ShapeSet:
    shapes: list[Shape]
    labels: Labels
    scoring: Literal["shapenet", "partnet"] = "shapenet"
    aligned: bool = False
    """Whether its shapes are known to share one pose, as a public data set's do."""

    def usual_fields(self) -> tuple[str, ...]:
        """The colour, normal and intensity fields that every shape has, unless all zero."""
        every = [with_usual_names(shape.fields or {}) for shape in self.shapes]
        found = list[str]()
        for names in COLOUR, NORMALS, ("intensity",):
            if all(own.keys() >= {*names} and any(own[n].any() for n in names) for own in every):
                found += names
        return tuple(found)


def checked_folder(root: Path, split: str | None) -> Path:
    if split not in (*SPLITS, None):
        raise ValueError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
    if not root.is_dir():
        raise ValueError(f"{root}: there is no such folder")
    return root


def checked_shape(points: Any, codes: Any, category: int, source: Path) -> Shape:
    with naming_file(source):
        points, codes = _checks.coordinates(points), _checks.codes(codes, "its labels")
    if codes.shape != (len(points),):
        raise ValueError(f"{source}: it has {codes.size:,} labels for {len(points):,} points")
    return Shape(points, codes, category)


def listed_hdf5(listing: Path, *keys: str) -> Iterator[tuple[Path, list[NDArray[Any]]]]:
    """Yield the path and the `keys` arrays of each HDF5 file that `listing` names.

    The files are looked for beside the listing.
    """
    require_nn("h5py")
    import h5py

    for line in listing.read_text("utf-8-sig").split() if listing.exists() else []:
        path = listing.with_name(Path(line).name)
        try:
            with h5py.File(path, "r") as file:
                arrays = [file[key][:] for key in keys]
        except (OSError, KeyError) as error:
            raise ValueError(f"{path}: cannot read {', '.join(keys)} from it ({error})") from None
        yield path, arrays
