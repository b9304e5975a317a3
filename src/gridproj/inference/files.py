"""Labels files into others, keeping every point, in order, with all its fields."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import las_codes, ranks
from gridproj.inference.model import Model
from gridproj.inference.scan_options import ScanOptions
from gridproj.inference.scans import ScanModel
from gridproj.inference.segmentation import Packed
from gridproj.io import PointCloud, labelled, naming_file
from gridproj.io.columns import exactly
from gridproj.io.output import check_output, save_figure
from gridproj.io.units import has_unit
from gridproj.terrain import with_z_up

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Progress = Callable[[float], None] | None

HEIGHT = "HeightAboveGround"
DOUBTFUL = 0.7  # a confidence below this
_ONLY_FOR = {"category": "parts"} | dict.fromkeys(
    ["units", "tile", "keep", "bands", "height"], "scans"
)


@dataclass(frozen=True)
class Request:
    """What `label_file` is asked, other than its files."""

    model: Model
    field: str | None
    confidence: bool
    threads: int
    options: dict[str, Any]

    def __post_init__(self) -> None:
        for name in self.options:
            if _ONLY_FOR.get(name, self.model.task) != self.model.task:
                raise ValueError(f"{name} is for models of {_ONLY_FOR[name]}")
        if self.model.task == "scans":
            ScanOptions(**self.options).checked(self.model.settings, self.model.classes)

    def is_taken(self, cloud: PointCloud, goes_to_las: bool) -> bool:
        """Whether a file's `classification` is no place for the model's labels."""
        is_las = goes_to_las or hasattr(cloud.header, "point_format")
        if self.model.task == "parts":  # among an object's parts, 0 and 1 are labels
            return is_las or "classification" in cloud.fields
        if not self.model.settings.las_codes:  # other programs would read them as LAS's
            return is_las or labelled.is_classified(cloud)
        return labelled.is_classified(cloud, (*las_codes.NOISE, *self.options.get("keep", ())))


class OpenFile:
    """A file on its way through: what is noted of it as it is read, and then its writing."""

    def __init__(self, path: Path, target: Path, request: Request, is_alone: bool = True) -> None:
        self.path, self.target, self.request = path, target, request
        may_stream, self.facts = request.model.task == "scans", dict[str, Any]()
        self.source = labelled.open_source(path, target, may_stream, request.threads, is_alone)
        self.is_taken, self.size, self._unseen = False, 0, 0
        self.valid: NDArray[np.bool_] | None = None
        self._old: list[tuple[NDArray[np.int64], NDArray[Any]]] = []

    def close(self) -> None:
        self.source.close()

    def chunks(self) -> Iterator[PointCloud]:
        """For a model of scans, without the NaN rows."""
        model, first = self.request.model, 0
        for cloud in self.source.chunks():
            self.is_taken |= self.request.is_taken(cloud, self.source.las_format is not None)
            if model.task == "scans":
                stays = las_codes.is_left_out(cloud.fields, len(cloud), model.settings.las_codes)
                self._unseen += int(stays.sum())
                if (old := cloud.fields.get("classification")) is not None:
                    rows = np.flatnonzero(stays)
                    rows = rows[np.isfinite(cloud.points[rows]).all(axis=1)]
                    self._old.append((first + rows, old[rows]))
                first += len(cloud)
                if isinstance(self.source, labelled.WholeFile):
                    cloud, self.valid = cloud.without_nan_rows()
            self.size += len(cloud)
            if len(cloud):
                yield cloud
            if model.task == "scans" and len(cloud) and not self.facts:
                is_stated = self.request.options.get("units") or has_unit(cloud)
                self.facts["took_metres"] = not is_stated

    def write(self, found: Packed, overwrite: bool) -> dict[str, Any]:
        """Returns what `label_file` does."""
        counts, doubtful = found.counts(DOUBTFUL)
        classes = Counter(dict(zip(found.codes.tolist(), counts.tolist(), strict=True)))
        result: dict[str, Any] = {
            "points": self.source.size,
            "left_out": self.source.size - len(found.places),
        }
        found, field = found.with_nan_rows(self.valid), None
        old_rows = np.concatenate([np.zeros(0, int), *(rows for rows, _ in self._old)])
        old_codes = np.concatenate([np.zeros(0, int), *(codes for _, codes in self._old)])
        doubtful -= int((found.confidence[old_rows] < DOUBTFUL).sum())
        if isinstance(self.source, labelled.WholeFile) and self.target.suffix.lower() == ".png":
            from gridproj import plot

            up = self.facts.get("up") or self.request.options.get("up") or "z"
            upright, names = (
                with_z_up(self.source.cloud.points, up),
                self.request.model.labels.names,
            )
            save_figure(plot.cloud(upright, found.unpacked(), names=names), self.target, overwrite)
        else:
            for_nan = [] if self.valid is None else [-1]
            codes = np.unique([*self.request.model.labels.codes, *+classes, *for_nan])
            field = labelled.label_field(self.source, self.request.field, codes, self.is_taken)
            if field != "classification":
                old_rows, old_codes = old_rows[:0], old_codes[:0]
            classes.subtract(found.codes[found.places[old_rows]].tolist())
            classes.update(old_codes.astype(int).tolist())
            result["added"] = self._write_fields(found, field, old_rows, old_codes, overwrite)
        result |= {"withheld_or_noise": self._unseen} if self.request.model.task == "scans" else {}
        named = {str(code): count for code, count in sorted((+classes).items())}
        return {**result, "field": field, "classes": named, "doubtful": doubtful, **self.facts}

    def _write_fields(
        self,
        found: Packed,
        field: str,
        old_rows: NDArray[Any],
        old_codes: NDArray[Any],
        overwrite: bool,
    ) -> list[str]:
        """The points in `old_rows` keep their old codes. Returns the other fields that it added."""
        source, every = self.source, np.union1d(found.codes, old_codes)
        narrow = exactly(every, [np.uint8, np.int16, np.int32, np.int64])
        types = {field: every.dtype if narrow is None else narrow.dtype}
        more: dict[str, NDArray[Any]] = {}
        if self.request.confidence:
            more[labelled.free_name("confidence", [*source.names, field])] = found.confidence
        if found.heights is not None:
            more[labelled.free_name(HEIGHT, [*source.names, field])] = found.heights

        def values(rows: slice) -> dict[str, NDArray[Any]]:
            codes = found.codes.astype(types[field]).take(found.places[rows])
            stay = slice(*old_rows.searchsorted([rows.start, rows.stop]))
            codes[old_rows[stay] - rows.start] = old_codes[stay]
            return {field: codes} | {name: column[rows] for name, column in more.items()}

        source.copy_with(types | dict.fromkeys(more, np.dtype(np.float32)), values, overwrite)
        return [*more]


def label_file(
    model: Model,
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    field: str | None = None,
    confidence: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    on_progress: Progress = None,
    **options: Any,
) -> dict[str, Any]:
    """Write `source` with a model's labels as `target`, which may also be a .png.

    From LAS or LAZ to either, a scan streams through, with temporary files beside `target`.

    Args:
        field: the field to put the labels in, replacing it. The default is `classification` if that
            holds no labels, else `prediction`.
        confidence: add the model's probability for each label.
        threads: the default is every core.
        options: as for the model's `segment`. `height` adds the field `HeightAboveGround`.

    Returns:
        `points`, `left_out` (NaN rows), `field`, other `added` fields, `classes` (the points that
        have each code), `doubtful` (those with a confidence under 0.7), and what else was worked
        out or assumed.
    """
    request = Request(model, field, confidence, ranks.threads(threads), options)
    check_output(Path(target), overwrite)
    with closing(OpenFile(Path(source), Path(target), request)) as file:
        with naming_file(file.path):
            [found] = label_together([file], [], on_progress)
        return file.write(found, overwrite)


def label_together(
    files: Sequence[OpenFile], around: Iterable[PointCloud], on_progress: Progress
) -> list[Packed]:
    """Each file's labels, for one object or for adjoining scans and some points around them."""
    request, model = files[0].request, files[0].request.model
    for file in files:  # refuse before any work
        labelled.label_field(file.source, request.field, model.labels.codes, True)
    if not isinstance(model, ScanModel):
        return [_label_object(file) for file in files]
    found = model.label_chunks(
        (cloud for file in files for cloud in file.chunks()),
        sum(file.source.size for file in files),
        ScanOptions(**request.options),
        around=around,
        folder=files[0].target.parent,
        threads=request.threads,
        on_progress=on_progress,
    )
    ends = np.cumsum([file.size for file in files]).tolist()
    return [found[end - file.size : end] for file, end in zip(files, ends, strict=True)]


def _label_object(file: OpenFile) -> Packed:
    request, clouds = file.request, list(file.chunks())
    if not clouds:
        raise ValueError("it has no points")
    [cloud] = clouds  # an object is read whole
    result = request.model.segment(cloud, threads=request.threads, **request.options)
    file.facts |= {"category": result.category, "up": result.up}
    valid, codes = cloud.valid, np.unique(request.model.labels.codes)
    file.valid = None if valid.all() else valid
    return Packed(codes, codes.searchsorted(result.codes[valid]), result.confidence[valid], None)
