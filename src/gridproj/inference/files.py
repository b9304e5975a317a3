"""Labels files into others, keeping every point, in order, with all its fields."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import las_codes, ranks
from gridproj.axes import with_z_up
from gridproj.features.fields import with_usual_names
from gridproj.inference.label_store import LabelStore
from gridproj.inference.model import Model
from gridproj.inference.scan_options import ScanOptions
from gridproj.inference.scans import ScanModel
from gridproj.inference.segmentation import Packed
from gridproj.io import PointCloud, format_of, labelled, naming_file
from gridproj.io.columns import exactly, free_name
from gridproj.io.output import check_output, save_figure
from gridproj.io.units import has_unit
from gridproj.labels import NO_LABEL

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Progress = Callable[[float], None] | None

HEIGHT = "HeightAboveGround"
DOUBTFUL = 0.7  # a label with a lower confidence counts as doubtful
_STRETCH = 1 << 20  # rows
_ONLY_FOR = {"category": "parts"} | dict.fromkeys(
    ["units", "tile", "keep", "bands", "height"], "scans"
)


@dataclass(frozen=True)
class Request:
    """The arguments of `label_file`, apart from its files."""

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
        """Whether the labels must go to a field other than the file's `classification`."""
        is_las = goes_to_las or cloud.header.format == "las"
        if self.model.task == "parts":  # among parts, 0 and 1 are labels, and -1 is none
            return is_las or bool(np.any(cloud.fields.get("classification", -1) != -1))
        if not self.model.settings.las_codes:  # other programs would read them as LAS's
            return is_las or labelled.is_classified(cloud)
        marks = (*las_codes.NOISE, *self.marks(cloud.header.format), *self.options.get("keep", ()))
        return labelled.is_classified(cloud, marks)

    def marks(self, file_format: str) -> list[int]:
        """The codes that labels never replace: LAS's overlap code, which is not a true class."""
        is_las = (
            file_format == "las" and self.model.task == "scans" and self.model.settings.las_codes
        )
        return (
            [las_codes.OVERLAP]
            if is_las and las_codes.OVERLAP not in self.model.labels.codes
            else []
        )


class OpenFile:
    """A file being labelled. It gathers facts as it is read, and then writes the output."""

    def __init__(self, path: Path, target: Path, request: Request, is_alone: bool = True) -> None:
        self.path, self.target, self.request = path, target, request
        may_stream, self.facts = request.model.task == "scans", dict[str, Any]()
        self.source = labelled.open_source(path, target, may_stream, request.threads, is_alone)
        self.closing = ExitStack()
        self.closing.callback(self.source.close)
        self.is_taken, self.size, self._unseen = False, 0, 0
        self._classes, self._doubtful = Counter[int](), 0
        self.valid: NDArray[np.bool_] | None = None

    def close(self) -> None:
        self.closing.close()

    def chunks(self) -> Iterator[PointCloud]:
        """Yield the file's chunks. For a model of scans, they have no NaN rows."""
        model = self.request.model
        for cloud in self.source.chunks():
            self.is_taken |= self.request.is_taken(cloud, self.source.las_format is not None)
            if model.task == "scans":
                stays = las_codes.is_left_out(cloud.fields, len(cloud), model.settings.las_codes)
                self._unseen += int(stays.sum())
                if isinstance(self.source, labelled.WholeFile):
                    cloud, self.valid = cloud.without_nan_rows()
            self.size += len(cloud)
            if len(cloud):
                yield cloud
            if model.task == "scans" and len(cloud) and not self.facts:
                self.facts["took_metres"] = not (
                    self.request.options.get("units") or has_unit(cloud)
                )

    def write(self, found: Packed | LabelStore, overwrite: bool) -> dict[str, Any]:
        """Write the output, and return the summary that `label_file` returns."""
        for first in range(0, len(found), _STRETCH):
            part = found[first : first + _STRETCH]
            counts = np.bincount(part.places, minlength=len(part.codes))
            self._classes.update(dict(zip(part.codes.tolist(), counts.tolist(), strict=True)))
            self._doubtful += int((part.confidence < DOUBTFUL).sum())
        source, model, field = self.source, self.request.model, None
        result: dict[str, Any] = {"points": source.size, "left_out": source.size - len(found)}
        found = found if self.valid is None else found[:].with_nan_rows(self.valid)
        if isinstance(source, labelled.WholeFile) and self.target.suffix.lower() == ".png":
            self._draw(source.cloud, found[:].unpacked(), overwrite)
        else:
            for_nan = [] if self.valid is None else [-1]
            codes = np.unique([*model.labels.codes, *+self._classes, *for_nan])
            field = labelled.label_field(source, self.request.field, codes, self.is_taken)
            result["added"] = self._write_fields(found, field, overwrite)
            field = source.written_name(field) if isinstance(source, labelled.WholeFile) else field
        result |= {"withheld_or_noise": self._unseen} if model.task == "scans" else {}
        named = {str(code): count for code, count in sorted((+self._classes).items())}
        return {
            **result,
            "field": field,
            "classes": named,
            "doubtful": self._doubtful,
            **self.facts,
        }

    def _draw(self, cloud: PointCloud, codes: NDArray[Any], overwrite: bool) -> None:
        """Save a picture of the upright cloud. A mesh is drawn by sampling its surface."""
        from gridproj import plot

        model, up = self.request.model, self.request.options.get("up", "z")
        shown = PointCloud(cloud.points, {"codes": codes}, faces=cloud.faces).on_surface()
        points, names = shown.points, NO_LABEL | model.labels.names
        if "rotation" in self.facts:
            points, up = points @ np.transpose(self.facts["rotation"]), model.settings.up
        points, las_codes = with_z_up(points, up), getattr(model.settings, "las_codes", False)
        codes = shown.fields["codes"]
        if model.task == "scans" and model.settings.inputs.square:
            is_shown = plot.cutaway(points, codes, names)
            points, codes = points[is_shown], codes[is_shown]
        figure = plot.cloud(points, codes, names=names, las_codes=las_codes)
        save_figure(figure, self.target, overwrite)

    def _write_fields(self, found: Packed | LabelStore, field: str, overwrite: bool) -> list[str]:
        """Write the copy with its labels, and return the names of any other fields added."""
        source, every = self.source, found.codes
        is_replaced = field == "classification" and field in source.names
        if is_replaced and isinstance(source, labelled.WholeFile):
            old = source.cloud.fields
            every = np.union1d(every, old[field][self._stays(old, source.size)])
        narrow = exactly(every, [np.uint8, np.int16, np.int32, np.int64])
        types = {field: every.dtype if narrow is None else narrow.dtype}
        asked = {"confidence": self.request.confidence, HEIGHT: self.request.options.get("height")}
        more = {name: free_name(name, [*source.names, field]) for name in asked if asked[name]}

        def values(rows: slice, old: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
            part = found[rows]
            codes, stays = part.unpacked().astype(types[field]), self._stays(old, len(part))
            self._doubtful -= int((part.confidence[stays] < DOUBTFUL).sum())
            if is_replaced:
                self._classes.subtract(_counted(codes[stays]))
                codes[stays] = old[field][stays]
                self._classes.update(_counted(codes[stays]))
            columns: dict[str, Any] = {"confidence": part.confidence, HEIGHT: part.heights}
            return {field: codes} | {own: columns[name] for name, own in more.items()}

        source.copy_with(
            types | dict.fromkeys(more.values(), np.dtype(np.float32)), values, overwrite
        )
        return [*more.values()]

    def _stays(self, old: dict[str, NDArray[Any]], count: int) -> NDArray[np.bool_]:
        """A mask of the points that keep their old class when labels replace `classification`."""
        model = self.request.model
        if model.task != "scans":
            return np.zeros(count, bool)
        stays = las_codes.is_left_out(old, count, model.settings.las_codes)
        if marks := self.request.marks(format_of(self.path)):
            stays |= np.isin(old["classification"], marks)
        return stays if self.valid is None else stays & self.valid


def _counted(codes: NDArray[Any]) -> dict[int, int]:
    found, counts = np.unique(codes.astype(np.int64), return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))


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
    """Label `source` with a model, and write it as `target`, which may also be a .png.

    If both are LAS or LAZ, a scan is streamed, with temporary files beside `target`.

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
) -> Sequence[Packed | LabelStore]:
    """Return each file's labels. Adjoining scans are labelled as one, with `around` as a margin."""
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
    files[0].closing.callback(found.close)
    if len(files) == 1:  # one file may be too large for memory, but a group never is
        return [found]
    ends = np.cumsum([file.size for file in files]).tolist()
    return [found[end - file.size : end] for file, end in zip(files, ends, strict=True)]


def _label_object(file: OpenFile) -> Packed:
    request, clouds = file.request, list(file.chunks())
    if not clouds:
        raise ValueError("it has no points")
    [cloud] = clouds  # an object is read whole
    result = request.model.segment(cloud, threads=request.threads, **request.options)
    names = "category", "nearest_category", "category_probability", "up"
    file.facts |= {name: getattr(result, name) for name in names}
    for name in "rotation", "up_vector":
        file.facts[name] = getattr(result, name).round(6).tolist()
    inputs, fields = request.model.settings.inputs, with_usual_names(cloud.fields)
    file.facts["missing_fields"] = [name for name in inputs.optional if name not in fields]
    valid, codes = cloud.valid, np.unique(request.model.labels.codes if result.parts else [-1])
    file.valid = None if valid.all() else valid
    return Packed(codes, codes.searchsorted(result.codes[valid]), result.confidence[valid], None)
