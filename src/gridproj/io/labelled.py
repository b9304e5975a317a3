"""The one writer of labels. They go where the file loses none that it had."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from gridproj.io import PointCloud, read, write
from gridproj.io.columns import AXES

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Values = Callable[[slice], dict[str, NDArray[Any]]]

_LAS = (".las", ".laz")


class Source(Protocol):
    """A file that is read once, and then copied with more fields."""

    size: int
    names: list[str]
    las_format: Any
    """The LAS point format that the copy will have, or None."""

    def chunks(self) -> Iterator[PointCloud]: ...

    def classes(self) -> Iterator[PointCloud]:
        """Chunks of which only the classification need be right, where that is quicker."""

    def corners(self) -> PointCloud:
        """Two points, the least and the greatest, with the file's header."""

    def copy_with(self, types: dict[str, np.dtype[Any]], values: Values, overwrite: bool) -> None:
        """Add or replace the fields that `types` names, with the `values` of each stretch."""

    def close(self) -> None: ...


class WholeFile:
    """Any file, all in memory."""

    def __init__(self, path: Path, target: Path) -> None:
        self.cloud, self.target, self.las_format = read(path), target, None
        self.size, self.names = len(self.cloud), list(self.cloud.fields)
        if target.suffix.lower() in _LAS:
            import laspy

            self.las_format = getattr(self.cloud.header, "point_format", laspy.PointFormat(6))

    def chunks(self) -> Iterator[PointCloud]:
        yield self.cloud

    classes = chunks

    def corners(self) -> PointCloud:
        points = self.cloud.without_nan_rows()[0].points
        least, greatest = points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)
        return PointCloud([least, greatest], header=self.cloud.header)

    def copy_with(self, types: dict[str, np.dtype[Any]], values: Values, overwrite: bool) -> None:
        old, new = self.cloud, values(slice(0, self.size))
        fields = old.fields | {name: np.asarray(new[name], types[name]) for name in types}
        copy = PointCloud(old.points, fields, faces=old.faces, header=old.header)
        write(self.target, copy, overwrite=overwrite)

    def close(self) -> None:
        pass


def open_source(
    path: Path, target: Path, may_stream: bool, threads: int, is_alone: bool = True
) -> Source:
    """If it `is_alone`, with no others open, it keeps more in memory."""
    if may_stream and path.suffix.lower() in _LAS and target.suffix.lower() in _LAS:
        from gridproj.io.las_stream import LasStream

        return LasStream(path, target, threads, is_alone)
    return WholeFile(path, target)


def chunks_of(path: Path, threads: int) -> Iterator[PointCloud]:
    """A file's points, a part at a time if its format allows."""
    if path.suffix.lower() in _LAS:
        from gridproj.io import las_stream

        return las_stream.chunks(path, threads)
    return iter([read(path)])


def is_classified(cloud: PointCloud, besides: Collection[int] = ()) -> bool:
    """As in LAS, classes 0 and 1 say that a point has none."""
    codes = cloud.fields.get("classification")
    return codes is not None and not np.isin(codes, [0, 1, *besides]).all()


def free_name(wanted: str, taken: Collection[str]) -> str:
    names = (wanted if i == 1 else f"{wanted}_{i}" for i in itertools.count(1))
    return next(name for name in names if name not in taken)


def label_field(source: Source, field: str | None, codes: NDArray[Any], is_taken: bool) -> str:
    """The field that was asked for; or else `classification` if it is free; or else a new one."""
    if field is None:
        is_free = not is_taken and _holds("classification", codes, source.las_format)
        return "classification" if is_free else free_name("prediction", source.names)
    if not _holds(field, codes, source.las_format):
        raise ValueError(
            f"the field {field!r} cannot hold codes {codes.min()} to {codes.max()}; name another"
        )
    return field


def _holds(field: str, codes: NDArray[Any], las_format: Any) -> bool:
    if field.lower() in ("", *AXES):
        return False
    if las_format is None or field not in las_format.standard_dimension_names:
        return True
    dimension = las_format.dimension_by_name(field)
    return bool(dimension.min <= codes.min() and codes.max() <= dimension.max)
