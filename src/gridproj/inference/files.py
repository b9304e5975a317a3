"""Labels a file into another, keeping every point, in order, with all its fields."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj import las_codes, ranks
from gridproj.inference.model import Model
from gridproj.inference.scans import ScanModel
from gridproj.io import PointCloud, labelled, naming_file
from gridproj.io.columns import exactly
from gridproj.io.output import check_output, save_figure
from gridproj.io.units import has_unit
from gridproj.terrain import with_z_up

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ONLY_FOR = {"category": "parts", "units": "scans", "tile": "scans"}


class _Found(NamedTuple):
    """Labels as places in a table of codes, since for a large scan each byte of a point counts."""

    codes: NDArray[Any]
    places: NDArray[Any]
    confidence: NDArray[np.float16]
    facts: dict[str, Any]


class _OldClasses:
    """What is noted of a file's own classification while it is read."""

    def __init__(self, model: Model) -> None:
        self.model, self.is_taken, self._rows = model, False, 0
        self._kept: list[tuple[NDArray[np.int64], NDArray[Any]]] = []

    def note(self, cloud: PointCloud) -> None:
        old, is_scan = cloud.fields.get("classification"), self.model.task == "scans"
        if is_scan or hasattr(cloud.header, "point_format"):
            self.is_taken |= labelled.is_classified(cloud)
        else:  # among an object's parts, 0 and 1 may be true labels
            self.is_taken |= old is not None
        if is_scan and old is not None:
            kept = las_codes.is_left_out(cloud.fields, len(cloud), self.model.settings.las_codes)
            self._kept.append((self._rows + np.flatnonzero(kept), old[kept]))
        self._rows += len(cloud)

    def kept(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The rows that the model left out, and their codes."""
        rows, codes = zip(*self._kept, strict=True) if self._kept else ([[]], [[]])
        return np.concatenate(rows).astype(np.int64), np.concatenate(codes)


def label_file(
    model: Model,
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    field: str | None = None,
    confidence: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    on_progress: Callable[[float], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write `source` with a model's labels as `target`, which may also be a .png.

    From LAS or LAZ to either, a scan streams through, with temporary files beside `target`.

    Args:
        field: the field to put the labels in, replacing it. The default is `classification` if that
            holds no labels, else `prediction`.
        confidence: add the model's probability for each label.
        threads: the default is every core.
        options: as for the model's `predict`.

    Returns:
        `points`, `left_out` (NaN rows), `field`, and what else was worked out or assumed.
    """
    path, target, threads = Path(source), Path(target), ranks.threads(threads)
    check_output(target, overwrite)
    for name in options:
        if _ONLY_FOR.get(name, model.task) != model.task:
            raise ValueError(f"{name} is for models of {_ONLY_FOR[name]}")
    old = _OldClasses(model)
    with closing(labelled.open_source(path, target, model.task == "scans", threads)) as file:
        labelled.label_field(file, field, model.labels.codes, True)  # refuse before any work
        with naming_file(path):
            found = _label(model, file, old, target.parent, threads, on_progress, options)
        if isinstance(file, labelled.WholeFile) and target.suffix.lower() == ".png":
            from gridproj import plot

            upright = with_z_up(file.cloud.points, found.facts.get("up", options.get("up") or "z"))
            figure = plot.cloud(upright, found.codes[found.places], names=model.labels.names)
            save_figure(figure, target, overwrite)
        else:
            field = _write(file, found, old, field, confidence, overwrite)
        return {"points": file.size, "left_out": 0, "field": field} | found.facts


def _label(
    model: Model,
    file: labelled.Source,
    old: _OldClasses,
    folder: Path,
    threads: int,
    on_progress: Callable[[float], None] | None,
    options: dict[str, Any],
) -> _Found:
    if not file.size:
        raise ValueError("it has no points")
    facts: dict[str, Any] = {}
    if isinstance(model, ScanModel):
        options = options | {"on_progress": on_progress}

    def chunks() -> Iterator[PointCloud]:
        for cloud in file.chunks():
            old.note(cloud)
            yield cloud
            if model.task == "scans" and not facts:
                facts["took_metres"] = not options.get("units") and not has_unit(cloud)

    if isinstance(model, ScanModel) and not isinstance(file, labelled.WholeFile):
        found = model.label_chunks(chunks(), file.size, folder=folder, threads=threads, **options)
        return _Found(model.labels.codes, *found, facts)
    for cloud in chunks():
        result = model.segment(cloud, threads=threads, **options)
    facts["left_out"] = int((~cloud.valid).sum())
    if result.category:
        facts |= {"category": result.category, "up": result.up}
    codes = np.unique([*model.labels.codes, -1] if facts["left_out"] else model.labels.codes)
    return _Found(codes, codes.searchsorted(result.codes), result.confidence, facts)


def _write(
    file: labelled.Source,
    found: _Found,
    old: _OldClasses,
    field: str | None,
    confidence: bool,
    overwrite: bool,
) -> str:
    """Returns the labels' field. In `classification`, the points left out keep their old codes."""
    chosen = labelled.label_field(file, field, found.codes, old.is_taken)
    kept_rows, kept_codes = old.kept() if chosen == "classification" else (np.zeros(0, int),) * 2
    every = np.union1d(found.codes, kept_codes)
    narrow = exactly(every, [np.uint8, np.int16, np.int32, np.int64])
    types = {chosen: every.dtype if narrow is None else narrow.dtype}
    sureness = labelled.free_name("confidence", [*file.names, chosen])
    if confidence:
        types[sureness] = np.dtype(np.float32)

    def values(rows: slice) -> dict[str, NDArray[Any]]:
        codes = found.codes.astype(types[chosen]).take(found.places[rows])
        kept = slice(*kept_rows.searchsorted([rows.start, rows.stop]))
        codes[kept_rows[kept] - rows.start] = kept_codes[kept]
        return {chosen: codes} | ({sureness: found.confidence[rows]} if confidence else {})

    file.copy_with(types, values, overwrite)
    return chosen
