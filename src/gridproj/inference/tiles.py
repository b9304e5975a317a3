"""Cuts a staged scan into tiles that can each be labelled alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.features.scan_inputs import WIDEST_MARGIN
from gridproj.features.walls import squaring
from gridproj.inference.context import Context, context_near, context_of
from gridproj.inference.model import Runtime
from gridproj.inference.spill import Box
from gridproj.inference.staged import IS_INPUT, StagedScan

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.inference.spill import Records

_CONTEXT_POINTS = 150_000  # the most context points in one region, with its margin
_SPARSE_MARGIN = 16  # the narrowest margin, in mean gaps between points
_FULLEST_MARGIN = 1_000_000  # the most points in a tile's margin


@dataclass(frozen=True)
class Tile:
    """Some of a scan's points, with those in a margin around them.

    Coordinates are in metres from the scan's origin, and rotated about z with `inputs.square`.
    """

    points: NDArray[np.float64]
    """(n, 3): the points that the networks see."""
    fields: NDArray[np.float32]
    rows: NDArray[np.int64]
    """(n,): each point's row in the scan."""
    is_own: NDArray[np.bool_]
    kept: NDArray[np.uint8]
    """(n,): the index, from 1, of each point's code in `options.keep`, or 0."""
    left_out: Records
    """The withheld and noise points inside the tile, which the networks do not see."""
    context: Context | None
    threads: int
    """The most threads that work on this tile may use, if other tiles leave them idle."""


def map_tiles(
    scan: StagedScan, most: int, runtime: Runtime, classes: list[int], visit: Callable[[Tile], None]
) -> None:
    """Call `visit` on each tile, in parallel on the scan's threads.

    Each point belongs to exactly one tile, which has at most about `most` besides its margin.
    """
    inputs, step = scan.settings.inputs, scan.points.step
    reach, usual = inputs.metres(inputs.reach), inputs.metres(inputs.margin)
    for region in _regions(Box(), scan.context.sample, _CONTEXT_POINTS / scan.context.step, reach):
        near = scan.points.sample[region.grown(WIDEST_MARGIN * usual).holds(scan.points.sample)]
        plan = [
            (box, _margin(box, own, near, step, usual))
            for box, own in _split(region, near[region.holds(near)], most / step)
        ]
        _map_region(scan, plan, context_of(scan, region, runtime, classes), visit)


def _map_region(
    scan: StagedScan,
    plan: list[tuple[Box, float]],
    context: Context | None,
    visit: Callable[[Tile], None],
) -> None:
    def take(number: int) -> None:
        tile = cut_tile(scan, *plan[number], context)
        if tile.is_own.any() or len(tile.left_out):
            visit(tile)

    core.parallel_for(len(plan), take, scan.threads)


def _regions(box: Box, sample: NDArray[Any], most: float, reach: float) -> Iterator[Box]:
    """Halve a box until each part, grown by `reach`, holds at most `most` of the sample.

    A part that is already smaller than `reach` is not split.
    """
    sample = sample[box.grown(reach).holds(sample)]
    own = sample[box.holds(sample)]
    if len(sample) <= most or len(own) < 2 or np.ptp(own[:, :2], axis=0).max() < reach:
        yield box
        return
    for half, _ in _halves(box, own, 0.5):
        yield from _regions(half, sample, most, reach)


def _split(box: Box, sample: NDArray[Any], most: float) -> Iterator[tuple[Box, NDArray[Any]]]:
    """Split a box into parts with at most `most` of the sample each, unless the points coincide."""
    parts = math.ceil(len(sample) / most)
    if parts <= 1 or not np.ptp(sample[:, :2], axis=0).any():
        yield box, sample
        return
    for half, own in _halves(box, sample, parts // 2 / parts):
        yield from _split(half, own, most)


def _halves(box: Box, sample: NDArray[Any], share: float) -> list[tuple[Box, NDArray[Any]]]:
    """Cut a box in two across the sample's longer side, with about `share` in the first part."""
    axis = int(np.ptp(sample[:, :2], axis=0).argmax())
    along = np.sort(sample[:, axis])
    cut = along[max(int(len(along) * share), int(along.searchsorted(along[0], "right")))]
    low, high = ("east", "west") if axis == 0 else ("north", "south")
    is_low = sample[:, axis] < cut
    return [
        (box._replace(**{low: cut}), sample[is_low]),
        (box._replace(**{high: cut}), sample[~is_low]),
    ]


def _margin(box: Box, own: NDArray[Any], near: NDArray[Any], step: int, usual: float) -> float:
    """A tile's margin in metres: wider for sparse points, narrower if it would hold too many."""
    margin = WIDEST_MARGIN * usual
    if len(own) > 1:
        gap = math.sqrt(np.ptp(own[:, :2], axis=0).prod() / (len(own) * step))
        margin = min(max(usual, _SPARSE_MARGIN * gap), margin)
    near = near[box.grown(margin).holds(near)]
    while (len(near) - len(own)) * step > _FULLEST_MARGIN and margin > usual / 100:
        margin /= 1.5
        near = near[box.grown(margin).holds(near)]
    return margin


def cut_tile(scan: StagedScan, box: Box, margin: float, context: Context | None) -> Tile:
    records, inputs = scan.points.within(box.grown(margin)), scan.settings.inputs
    if inputs.grid == "centred":  # its voxels are pooled in the order of their points
        records = records.take(records["row"].argsort())
    is_own = box.holds(records["xyz"]) & (records["row"] >= 0)
    is_input = records["flag"] == IS_INPUT
    left_out = records.compress(is_own & ~is_input)
    left_out["xyz"] -= scan.origin
    if not is_input.all():
        records, is_own = records.compress(is_input), is_own[is_input]
    if context is not None:
        context = context_near(context, box.grown(margin), scan)
    points, fields = records["xyz"] - scan.origin, scan.scales.encode(records["fields"])
    if inputs.square and len(points):
        matrix = squaring(points, inputs.metres(1), scan.threads)
        points, left_out["xyz"] = points @ matrix, left_out["xyz"] @ matrix
    return Tile(
        points, fields, records["row"], is_own, records["kept"], left_out, context, scan.threads
    )
