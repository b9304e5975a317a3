"""Labels a file into another, keeping every point, in order, with all its fields."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.io import PointCloud, about, labelled, read, write
from gridproj.io.columns import exactly
from gridproj.io.output import check_output, save_figure
from gridproj.io.units import has_unit
from gridproj.terrain import with_z_up

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LAS = (".las", ".laz")


def label_file(
    model: Any,
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    field: str | None = None,
    confidence: bool = False,
    overwrite: bool = False,
    on_progress: Callable[[float], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write `source` with a model's labels as `target`, which may also be a .png.

    From LAS or LAZ to either, a scan streams through, with temporary files beside `target`.

    Args:
        field: the field to put the labels in, replacing it. The default is `classification` if that
            holds no labels, else `prediction`.
        confidence: add the model's probability for each label, for a scan.
        options: as for the model's `predict`.

    Returns:
        `points`, `left_out` (NaN rows), `field`, and what else was worked out or assumed.
    """
    source, target = Path(source), Path(target)
    check_output(target, overwrite)
    is_scan = model.task == "scans"
    foreign = {"category"} if is_scan else {"units", "tile", "confidence"}
    if wrong := foreign & ({*options, "confidence"} if confidence else {*options}):
        raise ValueError(f"{min(wrong)} is for models of {'parts' if is_scan else 'scans'}")
    if is_scan and source.suffix.lower() in _LAS and target.suffix.lower() in _LAS:
        return _stream(model, source, target, field, confidence, overwrite, on_progress, **options)

    cloud, found, more = read(source), dict[str, Any](), {}
    with about(source):
        if is_scan:
            codes, probabilities = model.segment(cloud, on_progress=on_progress, **options)
            found["took_metres"] = not options.get("units") and not has_unit(cloud)
            if confidence:
                more[labelled.free_name("confidence", [*cloud.fields, field or ""])] = (
                    probabilities.astype("f4")
                )
        else:
            codes, found["category"], found["up"] = model.segment(cloud, **options)
    if target.suffix.lower() == ".png":
        from gridproj import plot

        upright = with_z_up(cloud.points, found.get("up") or options.get("up") or "z")
        figure = plot.cloud(upright, codes, names=model.labels.names)
        save_figure(figure, target, overwrite)
    else:
        field = _write(target, cloud, codes, field, more, model, overwrite)
    return {"points": len(cloud), "left_out": int((~cloud.valid).sum()), "field": field, **found}


def _write(
    target: Path,
    cloud: PointCloud,
    codes: NDArray[Any],
    field: str | None,
    more: dict[str, NDArray[Any]],
    model: Any,
    overwrite: bool,
) -> str:
    """Among an object's parts, 0 and 1 may be true labels and 7 is no noise."""
    is_scan, las_format = model.task == "scans", getattr(cloud.header, "point_format", None)
    taken = (
        labelled.is_classified(cloud) if is_scan or las_format else "classification" in cloud.fields
    )
    if target.suffix.lower() not in _LAS:
        las_format = None
    elif las_format is None:
        import laspy

        las_format = laspy.PointFormat(6)
    field = _chosen(field, taken, codes, las_format, list(cloud.fields))
    if is_scan and field == "classification":
        codes = labelled.keeping_left_out(cloud, codes, model.settings.las_codes)
    fields = cloud.fields | {field: _narrow(codes)} | more
    write(
        target,
        PointCloud(cloud.points, fields, faces=cloud.faces, header=cloud.header),
        overwrite=overwrite,
    )
    return field


def _stream(
    model: Any,
    source: Path,
    target: Path,
    field: str | None,
    confidence: bool,
    overwrite: bool,
    on_progress: Callable[[float], None] | None,
    units: str | None = None,
    up: str | None = None,
    seed: int = 0,
    tile: int | None = None,
) -> dict[str, Any]:
    from gridproj.io import las_stream

    header, codes, taken = las_stream.header_of(source), _narrow(model.labels.codes), False
    names = list(header.point_format.dimension_names)
    _chosen(field, True, codes, header.point_format, names)

    def chunks() -> Iterator[PointCloud]:
        nonlocal taken
        for cloud in las_stream.chunks(source):
            taken |= labelled.is_classified(cloud)
            yield cloud

    with about(source):
        if not header.point_count:
            raise ValueError("it has no points")
        classes, probabilities = model.label_chunks(
            chunks(), header.point_count, units, up, seed, tile, target.parent, on_progress
        )
    chosen = _chosen(field, taken, codes, header.point_format, names)
    extra = [labelled.free_name("confidence", [*names, chosen])] if confidence else []

    def values(rows: slice, cloud: PointCloud) -> dict[str, NDArray[Any]]:
        own = codes[classes[rows]]
        if chosen == "classification":
            own = labelled.keeping_left_out(cloud, own, model.settings.las_codes)
        return {chosen: own} | dict.fromkeys(extra, probabilities[rows])

    types = {chosen: codes.dtype} | dict.fromkeys(extra, np.dtype("f4"))
    las_stream.copy_with(source, target, types, values, overwrite)
    took_metres = not units and not has_unit(PointCloud(np.empty((0, 3)), header=header))
    return {
        "points": header.point_count,
        "left_out": 0,
        "field": chosen,
        "took_metres": took_metres,
    }


def _chosen(field: str | None, taken: bool, codes: Any, las_format: Any, names: list[str]) -> str:
    if field is None:
        is_free = not taken and labelled.holds("classification", codes, las_format)
        return "classification" if is_free else labelled.free_name("prediction", names)
    if not labelled.holds(field, codes, las_format):
        raise ValueError(
            f"the field {field!r} cannot hold codes {codes.min()} to {codes.max()}; name another"
        )
    return field


def _narrow(codes: NDArray[Any]) -> NDArray[Any]:
    narrow = exactly(codes, [np.uint8, np.int16, np.int32])
    return codes if narrow is None else narrow
