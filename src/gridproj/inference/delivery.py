"""Labels many files into a folder, with adjoining scans as one survey."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridproj import ranks
from gridproj._errors import cause_of
from gridproj.axes import with_z_up
from gridproj.inference.adjoining import Footprint, Group, groups_of
from gridproj.inference.files import OpenFile, Request, label_together
from gridproj.inference.model import Model
from gridproj.inference.receipts import Receipt
from gridproj.inference.scan_options import ScanOptions
from gridproj.inference.scans import ScanModel
from gridproj.io import COPC_SUFFIX, WRITABLE, PointCloud, files_in, labelled, naming_file
from gridproj.io.columns import free_name
from gridproj.io.units import map_units, projected_crs

Result = dict[str, Any]


class _Glance(NamedTuple):
    """What must be known of every file before any is written."""

    footprint: Footprint | None
    names: list[str]
    is_taken: bool


def label_files(
    model: Model,
    sources: Sequence[str | os.PathLike[str]],
    folder: str | os.PathLike[str],
    *,
    field: str | None = None,
    confidence: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    on_progress: Callable[[float], None] | None = None,
    on_result: Callable[[Result], None] | None = None,
    **options: Any,
) -> list[Result]:
    """Run `label_file` on files, or folders of them. Under torchrun, the ranks share the work.

    Adjoining scans are labelled together, so no border shows. All outputs get their labels in the
    same field. An output that was already made from this input, model and options is skipped,
    unless its input has a new neighbour.

    Args:
        on_result: called with each of this rank's results, as soon as it is known.

    Returns:
        A dict for each file, with `input`, `output`, and either `error` or what `label_file`
        returns. The latter adds the number of `neighbours` that it saw, and `skipped` if an earlier
        run made it.
    """
    request = Request(model, field, confidence, ranks.threads(threads), options)
    jobs = _jobs(files_in(sources), Path(folder))
    ranks.connect()
    Path(folder).mkdir(parents=True, exist_ok=True)
    own = [(n, _glance(*jobs[n], request, len(jobs))) for n in ranks.share(range(len(jobs)))]
    glances = [glance for _, glance in sorted(each for part in ranks.gather(own) for each in part)]
    if field is None and len(jobs) > 1:
        names = {name for glance in glances for name in glance.names}
        is_taken = any(glance.is_taken for glance in glances)
        field = free_name("prediction", names) if is_taken else "classification"
    run = _Run(jobs, request, field, overwrite, on_result)

    groups, done = ranks.share(_groups(glances, request)), 0
    total = sum(len(group.own) for group in groups)
    for group in groups:

        def show(share: float, before: int = done, count: int = len(group.own)) -> None:
            if on_progress:
                on_progress((before + share * count) / total)

        run.label(group, _neighbours(group, glances, request), show)
        done += len(group.own)
    # torchrun stops every rank once one has failed, so none may leave before all are through.
    results = {n: result for part in ranks.gather(run.results) for n, result in part.items()}
    return [results[number] for number in range(len(jobs))]


def _jobs(paths: list[Path], folder: Path) -> list[tuple[Path, Path]]:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder}: with several inputs, the output must be a folder")
    sources: dict[Path, Path] = {}
    inputs = {path.resolve() for path in paths}
    for path in paths:
        target = folder / _output_name(path)
        if target in sources:
            raise ValueError(f"{sources[target]} and {path} would both be written to {target}")
        is_itself = target.exists() and path.exists() and target.samefile(path)
        if is_itself or target.resolve() in inputs:
            raise ValueError(f"{target}: it is the input too; choose another output")
        sources[target] = path
    return [(path, target) for target, path in sources.items()]


def _output_name(path: Path) -> str:
    """The input's name, with .ply added if its format cannot be written. COPC becomes plain LAZ."""
    if path.name.lower().endswith(COPC_SUFFIX):
        return path.name[: -len(COPC_SUFFIX)] + path.suffix
    return path.name if path.suffix.lower() in WRITABLE else f"{path.name}.ply"


def _glance(path: Path, target: Path, request: Request, files: int) -> _Glance:
    """Inspect a file before labelling.

    An unreadable file gets no footprint, so it is labelled alone and reports its error then.
    """
    found = _Glance(None, [], False)
    if files == 1:
        return found
    with (
        suppress(Exception),
        closing(labelled.open_source(path, target, True, request.threads)) as source,
    ):
        is_las, is_taken = source.las_format is not None, False
        if request.field is None:
            codes = request.model.labels.codes
            is_taken = labelled.label_field(source, None, codes, False) != "classification"
            is_taken |= any(request.is_taken(each, is_las) for each in source.classes())
        found = _Glance(None, source.names, is_taken)
        found = found._replace(footprint=_footprint(source, request))
    return found


def _footprint(source: labelled.Source, request: Request) -> Footprint | None:
    if request.model.task != "scans" or not source.size:
        return None
    corners = source.corners()
    try:
        scale = map_units(corners, request.options.get("units"))
    except ValueError:
        return None
    crs, keep = projected_crs(corners), request.options.get("keep", ())
    if not np.isfinite(corners.points).all():
        return None
    box = np.array([*itertools.product(*(corners.points * scale).T)])
    xy = with_z_up(box, ScanOptions(**request.options).up or "z")[:, :2]
    # Indoors, a file with no CRS that lies beside its origin is probably in a frame of its own.
    is_beside_origin = (abs(xy.mean(axis=0)) < 1.5 * np.ptp(box, axis=0).max()).all()
    if is_beside_origin and not (crs or request.model.settings.flat):
        return None
    (west, south), (east, north) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
    # Files with and without kept classes must not be grouped: no point may join a kept class, so a
    # raw tile would get no ground.
    keeps = bool(len(keep)) and any(
        np.isin(each.fields.get("classification", -1), keep).any() for each in source.classes()
    )
    frame = crs and crs.name, *scale.tolist(), keeps
    return Footprint((west, south, east, north), frame, source.size)


def _groups(glances: list[_Glance], request: Request) -> list[Group]:
    placed = {n: glance.footprint for n, glance in enumerate(glances) if glance.footprint}
    groups, numbers = [Group([n], []) for n in range(len(glances)) if n not in placed], [*placed]
    if isinstance(request.model, ScanModel):
        for group in groups_of([*placed.values()], request.model.settings.inputs.sight):
            groups.append(Group(*([numbers[n] for n in part] for part in group)))
    return sorted(groups)


def _neighbours(group: Group, glances: list[_Glance], request: Request) -> dict[int, list[int]]:
    """Map each file of a group to the other files within the model's sight of it."""
    found: dict[int, list[int]] = {number: [] for number in group.own}
    places = {n: place for n in (*group.own, *group.around) if (place := glances[n].footprint)}
    for number in found.keys() & places.keys():
        own, reach = places[number], request.model.settings.inputs.sight
        found[number] = [n for n in places if n != number and own.is_near(places[n], reach)]
    return found


class _Run:
    def __init__(
        self,
        jobs: list[tuple[Path, Path]],
        request: Request,
        field: str | None,
        overwrite: bool,
        on_result: Callable[[Result], None] | None,
    ) -> None:
        self.jobs, self.overwrite, self.on_result = jobs, overwrite, on_result
        self.request = dataclasses.replace(request, field=field)
        self.results: dict[int, Result] = {}
        self._asked = {"model": request.model.fingerprint(), "field": request.field}
        self._asked |= {
            "choice of confidence": str(request.confidence),
            "set of options": _stated(request),
        }

    def label(
        self, group: Group, neighbours: dict[int, list[int]], show: Callable[[float], None]
    ) -> None:
        receipts = {}
        for number in group.own:
            beside = [self.jobs[other][0] for other in neighbours[number]]
            receipt = Receipt(*self.jobs[number], self._asked, beside)
            try:
                earlier = None if self.overwrite else receipt.result(self.request.field)
            except Exception as error:
                self._record(number, {"error": self._cause(number, error)})
                continue
            if earlier is None:
                receipts[number] = receipt
            else:
                self._record(number, earlier | {"skipped": True})
        if receipts:
            self._label(receipts, [*group.own, *group.around], show)

    def _label(
        self, receipts: dict[int, Receipt], seen: list[int], show: Callable[[float], None]
    ) -> None:
        """Label files together. On failure, retry each half until the bad file is found."""
        numbers, is_alone = [*receipts], len(receipts) == 1
        with ExitStack() as stack:
            try:
                files = [
                    stack.enter_context(closing(OpenFile(*self.jobs[n], self.request, is_alone)))
                    for n in numbers
                ]
                around = self._around([n for n in seen if n not in receipts])
                with naming_file(files[0].path):
                    found = label_together(files, around, show)
            except Exception as error:
                if is_alone:
                    self._record(numbers[0], {"error": self._cause(numbers[0], error)})
                    return
            else:
                for number, file, own in zip(numbers, files, found, strict=True):
                    self._record(number, self._written(number, file, own, receipts[number]))
                return
        for half in numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]:
            self._label({number: receipts[number] for number in half}, seen, show)

    def _written(self, number: int, file: OpenFile, found: Any, receipt: Receipt) -> Result:
        try:
            receipt.begin()
            result = file.write(found, overwrite=True) | {"neighbours": len(receipt.beside)}
            receipt.finish(result)
        except Exception as error:
            return {"error": self._cause(number, error)}
        return result

    def _around(self, numbers: list[int]) -> Iterator[PointCloud]:
        """Yield what can be read of the neighbouring files. A damaged one is reported elsewhere."""
        for number in numbers:
            try:
                for cloud in labelled.chunks_of(self.jobs[number][0], self.request.threads):
                    yield cloud.without_nan_rows()[0]
            except (ValueError, OSError):
                continue

    def _cause(self, number: int, error: Exception) -> str:
        path, target = self.jobs[number]
        cause = cause_of(error) or f"{type(error).__name__}: {error}".splitlines()[0]
        return cause if cause.startswith((f"{path}: ", f"{target}: ")) else f"{path}: {cause}"

    def _record(self, number: int, result: Result) -> None:
        path, target = self.jobs[number]
        self.results[number] = {"input": str(path), "output": str(target)} | result
        if self.on_result:
            self.on_result(self.results[number])


def _stated(request: Request) -> str:
    """The options that are set, as text for a receipt."""
    return repr(
        sorted(
            (k, np.ravel(v).tolist())
            for k, v in request.options.items()
            if any(np.ravel(v).tolist()) or k in ("keep", "bands")
        )
    )
