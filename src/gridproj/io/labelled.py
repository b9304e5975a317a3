"""Copies a file with labels added, in a field where they overwrite no existing labels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from gridproj.io import PointCloud, check_name, format_of, read, write
from gridproj.io.columns import AXES, free_name, own_name

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Fields = dict[str, NDArray[Any]]
    # Gives the new fields for a slice of rows, given their old `classification` and `withheld`.
    Values = Callable[[slice, Fields], Fields]


class Source(Protocol):
    """A file that is read once, and then copied with more fields."""

    size: int
    names: list[str]
    las_format: int | None
    """The LAS point format that the copy will have, or None."""

    def chunks(self) -> Iterator[PointCloud]: ...

    def classes(self) -> Iterator[PointCloud]:
        """Like `chunks`, but only `classification` need be valid, which can be faster."""

    def corners(self) -> PointCloud:
        """The two corners of the bounding box, as a cloud with the file's header."""

    def copy_with(self, types: dict[str, np.dtype[Any]], values: Values, overwrite: bool) -> None:
        """Write the copy, adding or replacing the fields in `types` with what `values` gives."""

    def close(self) -> None: ...


class WholeFile:
    """A `Source` for a file of any format, read whole into memory."""

    def __init__(self, path: Path, target: Path) -> None:
        self.cloud, self.target = read(path), target
        self.size, self.las_format = len(self.cloud), None
        self.names = [*self.cloud.fields, *(own.name for own in self.cloud.header.columns.values())]
        if format_of(target) == "las":
            self.las_format = getattr(self.cloud.header, "point_format", 6)

    def chunks(self) -> Iterator[PointCloud]:
        yield self.cloud

    classes = chunks

    def corners(self) -> PointCloud:
        points = self.cloud.without_nan_rows()[0].points
        least, greatest = points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)
        return PointCloud([least, greatest], header=self.cloud.header)

    def copy_with(self, types: dict[str, np.dtype[Any]], values: Values, overwrite: bool) -> None:
        old, new = self.cloud, values(slice(0, self.size), self.cloud.fields)
        fields = old.fields | {name: np.asarray(new[name], types[name]) for name in types}
        copy = PointCloud(old.points, fields, faces=old.faces, header=old.header)
        write(self.target, copy, overwrite=overwrite)

    def written_name(self, field: str) -> str:
        return own_name(self.cloud, field, format_of(self.target))

    def close(self) -> None:
        pass


def open_source(
    path: Path, target: Path, may_stream: bool, threads: int, is_alone: bool = True
) -> Source:
    """Open a file for labelling. `is_alone` says that no other is open, so it may cache more."""
    check_name(target)
    if may_stream and format_of(path) == format_of(target) == "las":
        from gridproj.io.las.stream import LasStream

        return LasStream(path, target, threads, is_alone)
    return WholeFile(path, target)


def chunks_of(path: Path, threads: int) -> Iterator[PointCloud]:
    """A file's points, a part at a time if its format allows."""
    if format_of(path) == "las":
        from gridproj.io.las import stream

        return stream.chunks(path, threads)
    return iter([read(path)])


def is_classified(cloud: PointCloud, besides: Collection[int] = ()) -> bool:
    """Whether a cloud's `classification` holds labels, not counting the codes in `besides`.

    In LAS, 0 and 1 mean unclassified. In other formats they count as labels, unless the column
    clearly comes from a raw LAS file: it is named classification, and has only one of the two.
    """
    codes = cloud.fields.get("classification")
    if codes is None:
        return False
    if codes.dtype.kind not in "biuf" or not np.isin(codes, [0, 1, *besides]).all():
        return True
    own = cloud.header.columns.get("classification")
    is_renamed = own is not None and "classification" not in own.name.lower()
    return cloud.header.format != "las" and (is_renamed or (0 in codes and 1 in codes))


def label_field(source: Source, field: str | None, codes: NDArray[Any], is_taken: bool) -> str:
    """Choose the field for the labels: `field`, else `classification` if free, else a new one."""
    if field is None:
        is_free = not is_taken and _holds("classification", codes, source.las_format)
        return "classification" if is_free else free_name("prediction", source.names)
    if isinstance(source, WholeFile):
        field = source.cloud.name_of(field)
    if not _holds(field, codes, source.las_format):
        raise ValueError(
            f"the field {field!r} cannot hold codes {codes.min()} to {codes.max()}; name another"
            + (" (-1 is for an unknown object, and for NaN rows)" if codes.min() == -1 else "")
        )
    return field


def _holds(field: str, codes: NDArray[Any], las_format: int | None) -> bool:
    if field.lower() in ("", *AXES):
        return False
    if las_format is None:
        return True
    from gridproj.io.las.dimensions import reserved_names, standard_dimensions

    if dimension := standard_dimensions(las_format).get(field):
        return dimension.holds(codes.min(), codes.max())
    return field not in reserved_names(las_format)
