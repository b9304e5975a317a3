"""Cuts a staged scan into tiles that can each be labelled alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.features.pyramid import context_pyramid, joined
from gridproj.inference.model import Runtime
from gridproj.inference.spill import Box
from gridproj.inference.staged import IS_INPUT, StagedScan

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.inference.spill import Records

_CONTEXT_POINTS = 180_000  # in one region with its margin
_SPARSE_MARGIN, _DENSE_MARGIN = 16, 250  # the least and the most, in gaps between points
_SMALLEST_ISLAND = 4  # points of the context
_WIDEST_MARGIN = 6  # times the model's


@dataclass(frozen=True)
class Context:
    """What the context's network made of an area."""

    places: NDArray[np.float64]
    features: NDArray[np.float32]


@dataclass(frozen=True)
class Tile:
    """Some of a scan's points, with those in a margin around them. Places are from the origin."""

    points: NDArray[np.float64]
    """(n, 3): those that the networks see."""
    fields: NDArray[np.float32]
    rows: NDArray[np.int64]
    """(n,), in the scan."""
    is_own: NDArray[np.bool_]
    left_out: Records
    """Its own withheld points and noise."""
    context: Context | None
    threads: int
    """How many its work may use, of those that other tiles leave idle."""


def map_tiles(scan: StagedScan, most: int, runtime: Runtime, visit: Callable[[Tile], None]) -> None:
    """Visit each tile, on the scan's threads.

    Each point is the own of exactly one tile, and a tile has about `most` or fewer.
    """
    inputs, step = scan.settings.inputs, scan.points.step
    reach, usual = inputs.metres(inputs.reach), inputs.metres(inputs.margin)
    for region in _regions(Box(), scan.context.sample, _CONTEXT_POINTS / scan.context.step, reach):
        sample = scan.points.sample[region.holds(scan.points.sample)]
        plan = [
            (box, _margin(own, step, usual)) for box, own in _split(region, sample, most / step)
        ]
        _map_region(scan, plan, context_of(scan, region, runtime), visit)


def _map_region(
    scan: StagedScan,
    plan: list[tuple[Box, float]],
    context: Context | None,
    visit: Callable[[Tile], None],
) -> None:
    core.parallel_for(len(plan), lambda i: visit(cut_tile(scan, *plan[i], context)), scan.threads)


def _regions(box: Box, sample: NDArray[Any], most: float, reach: float) -> Iterator[Box]:
    """Boxes that see at most `most` of the sample, unless they are already smaller than `reach`."""
    sample = sample[box.grown(reach).holds(sample)]
    own = sample[box.holds(sample)]
    if len(sample) <= most or len(own) < 2 or np.ptp(own[:, :2], axis=0).max() < reach:
        yield box
        return
    for half, _ in _halves(box, own, 0.5):
        yield from _regions(half, sample, most, reach)


def _split(box: Box, sample: NDArray[Any], most: float) -> Iterator[tuple[Box, NDArray[Any]]]:
    """Boxes that fill a box, each with at most `most` of the sample unless those coincide."""
    parts = math.ceil(len(sample) / most)
    if parts <= 1 or not np.ptp(sample[:, :2], axis=0).any():
        yield box, sample
        return
    for half, own in _halves(box, sample, parts // 2 / parts):
        yield from _split(half, own, most)


def _halves(box: Box, sample: NDArray[Any], share: float) -> list[tuple[Box, NDArray[Any]]]:
    """Cut across the sample's longer side, with about that share of it in the first."""
    axis = int(np.ptp(sample[:, :2], axis=0).argmax())
    along = np.sort(sample[:, axis])
    cut = along[max(int(len(along) * share), int(along.searchsorted(along[0], "right")))]
    low, high = ("east", "west") if axis == 0 else ("north", "south")
    is_low = sample[:, axis] < cut
    return [
        (box._replace(**{low: cut}), sample[is_low]),
        (box._replace(**{high: cut}), sample[~is_low]),
    ]


def _margin(sample: NDArray[Any], step: int, usual: float) -> float:
    """Neighbours are farther apart in a sparse tile, and a very dense one has no room for many."""
    if len(sample) < 2:
        return _WIDEST_MARGIN * usual
    gap = math.sqrt(np.ptp(sample[:, :2], axis=0).prod() / (len(sample) * step)) or usual
    return min(max(usual, _SPARSE_MARGIN * gap), _DENSE_MARGIN * gap, _WIDEST_MARGIN * usual)


def context_of(scan: StagedScan, region: Box, runtime: Runtime) -> Context | None:
    inputs = scan.settings.inputs
    records = scan.context.within(region.grown(inputs.metres(inputs.reach)))
    if not len(records):
        return None
    points, fields = records["xyz"] - scan.origin, scan.scales.encode(records["fields"])
    pyramids = [
        context_pyramid(points[rows], fields[rows], inputs, scan.threads)[0]
        for rows in _islands(points, inputs.metres(inputs.reach))
    ]
    [features] = runtime.run("see_context", joined(pyramids), ["features"], scan.threads)
    return Context(np.concatenate([each.voxels.centres for each in pyramids]), features)


def _islands(points: NDArray[Any], gap: float) -> list[NDArray[np.int64]]:
    """The rows of each part that lies farther than `gap` from the rest, along x or y.

    Seen together, a small island would pass for a clump of noise. A few lone points should.
    """
    pending, found = [np.arange(len(points))], []
    while pending:
        rows = pending.pop()
        for along in points[rows, :2].T:
            ordered = np.sort(along)
            if len(starts := ordered[1:][np.diff(ordered) > gap]):
                pending += np.split(rows[along.argsort()], ordered.searchsorted(starts))
                break
        else:
            found.append(rows)
    largest, *others = sorted(found, key=len, reverse=True)
    strays = [rows for rows in others if len(rows) < _SMALLEST_ISLAND]
    return [np.concatenate([largest, *strays]), *others[: len(others) - len(strays)]]


def cut_tile(scan: StagedScan, box: Box, margin: float, context: Context | None) -> Tile:
    records, inputs = scan.points.within(box.grown(margin)), scan.settings.inputs
    if inputs.grid == "centred":  # its voxels are pooled in the order of their points
        records = records.take(records["row"].argsort())
    is_own, is_input = box.holds(records["xyz"]), records["flag"] == IS_INPUT
    left_out = records.compress(is_own & ~is_input)
    left_out["xyz"] -= scan.origin
    if not is_input.all():
        records, is_own = records.compress(is_input), is_own[is_input]
    if context is not None:
        near = box.grown(margin + 3 * inputs.metres(inputs.context[0].side))
        if not (is_near := near.holds(context.places + scan.origin)).all() and is_near.any():
            context = Context(context.places[is_near], context.features[is_near])
    points, fields = records["xyz"] - scan.origin, scan.scales.encode(records["fields"])
    return Tile(points, fields, records["row"], is_own, left_out, context, scan.threads)
