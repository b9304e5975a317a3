"""Builds the voxel pyramid that the embedder takes, for both training and prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.features.scan_inputs import LOCAL_COLUMNS, Level, ScanInputs
from gridproj.voxels import Voxels, scan_points

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Arrays = dict[str, NDArray[Any]]

_NEIGHBOURS, _MEMBERS = 16, 8
_HEIGHT_UNIT = 0.1  # in voxel sides
_FAINT_TEXTURE = 0.02  # the unit of texture: a faint variation in a colour that runs from 0 to 1
_WIDEST_GAP = 2000  # in voxel sides; wider gaps are narrowed, or float32 would lose precision


class _Grid(Voxels):
    """One level's voxels, which need not be cubes, with all their neighbourhood features."""

    def __init__(self, points: NDArray[Any], side: float, height: float, threads: int) -> None:
        self.side, self.threads = side, threads
        sides = side, side, side * height
        self.of_point, self.centres, self.sizes = core.voxelize(points, sides, threads)
        self.neighbours, self.local = core.describe_level(self.centres, side, _NEIGHBOURS, threads)
        self.shapes = self.local[:, LOCAL_COLUMNS["shape"]]


@dataclass(frozen=True)
class Pyramid:
    """Grids of voxels, each coarser than the one before.

    Attributes:
        voxels: the finest level.
        arrays: for each level i, `inputs{i}`, `places{i}` and `neighbours{i}`. Every level but the
            first also has `members{i}`, some of each voxel's children in level i - 1, and
            `parents{i}`, the parent of each voxel of level i - 1.
        context_rows: for each voxel of the coarsest level, the nearest point of the context.
    """

    voxels: Voxels
    arrays: Arrays
    context_rows: NDArray[np.int32] | None


def context_sample(points: NDArray[Any], inputs: ScanInputs) -> NDArray[np.int32]:
    """The rows that the context sees: the lowest point in each of its finest voxels.

    It can be applied to each chunk and then to the chunks' results together.
    """
    return core.lowest_points(scan_points(points), inputs.metres(inputs.context[0].side))


def context_pyramid(
    points: NDArray[Any], fields: NDArray[np.float32], inputs: ScanInputs, threads: int
) -> tuple[Pyramid, NDArray[np.int32]]:
    """Build the context's pyramid. Also returns the row of the point in each finest voxel."""
    rows = context_sample(points, inputs)
    grids, arrays = _levels(points.take(rows, 0), fields[rows], inputs.context, inputs, threads)
    in_order = np.empty(len(grids[0]), np.int32)
    in_order[grids[0].of_point] = rows
    return Pyramid(grids[0], arrays, None), in_order


def point_pyramid(
    points: NDArray[Any],
    fields: NDArray[np.float32],
    context: NDArray[np.float64] | None,
    inputs: ScanInputs,
    threads: int,
) -> Pyramid:
    """Build the pyramid of the fine levels, which see every point.

    Args:
        context: the centres of the context's finest voxels, if the model has a context.
    """
    grids, arrays = _levels(points, fields, inputs.levels, inputs, threads)
    if context is None:
        return Pyramid(grids[0], arrays, None)
    top, name = grids[-1], f"inputs{len(grids) - 1}"
    rows = core.k_nearest(context, top.centres, 1, threads)[:, 0]
    offsets = ((top.centres - context.take(rows, 0)) / top.side).clip(-20, 20).astype(np.float32)
    offsets[:, 2] = np.arcsinh(offsets[:, 2] / _HEIGHT_UNIT)
    arrays[name] = core.side_by_side([arrays[name], offsets / 3])
    return Pyramid(grids[0], arrays, rows)


def _levels(
    points: NDArray[Any],
    fields: NDArray[np.float32],
    levels: Sequence[Level],
    inputs: ScanInputs,
    threads: int,
) -> tuple[list[_Grid], Arrays]:
    grids: list[_Grid] = []
    arrays: Arrays = {}
    points, by_height = scan_points(points), inputs.grid == "fixed"
    for i, level in enumerate(levels):
        grid = _Grid(points, inputs.metres(level.side), level.height, threads)
        finer, fields = fields, grid.mean(fields)
        arrays[f"inputs{i}"] = _inputs(grid, fields, finer, level)
        arrays[f"places{i}"] = _places(grid)
        arrays[f"neighbours{i}"] = grid.neighbours
        if grids:
            members = core.voxel_members(points, grid.of_point, _MEMBERS, by_height, threads)
            arrays[f"members{i}"], arrays[f"parents{i}"] = members, grid.of_point
        grids.append(grid)
        points = grid.centres
    return grids, arrays


def _inputs(
    grid: _Grid, fields: NDArray[np.float32], finer: NDArray[np.float32], level: Level
) -> NDArray[np.float32]:
    """One level's (m, c) input table.

    `fields` are the voxels' means, and `finer` the fields of the points or voxels within them.
    """
    side = grid.side
    spans = [span for name, span in LOCAL_COLUMNS.items() if name in level.features]
    has_all = len(spans) == len(LOCAL_COLUMNS)
    tables: list[NDArray[Any]] = [grid.local] if has_all else [grid.local[:, s] for s in spans]
    if "count" in level.features:
        tables.append(np.log(grid.sizes, dtype=np.float32)[:, None] / 2)
    for width in level.grounds:
        tables.append(np.arcsinh(grid.heights(width * side, side))[:, None] / 2)
    for width in level.columns:
        unit = _HEIGHT_UNIT * side
        tables.append(core.column_heights(grid.centres, width * side, unit, grid.threads))
    if "fields" in level.features:
        tables.append(fields)
    if "texture" in level.features:
        deviations = grid.mean(abs(finer - fields.take(grid.of_point, 0)))
        tables.append(np.arcsinh(deviations / _FAINT_TEXTURE) / 2)
    return core.side_by_side([np.empty((len(grid), 0), np.float32), *tables])


def _places(grid: _Grid) -> NDArray[np.float32]:
    """The (m, 3) voxel centres in voxel sides, from a central origin, with huge gaps narrowed."""
    places = np.empty((len(grid), 3), np.float32)
    for out, axis in zip(places.T, grid.centres.T, strict=True):
        at = axis / grid.side
        if np.ptp(at) > 10 * _WIDEST_GAP:
            order = at.argsort()
            at[order] = np.diff(at[order], prepend=at[order[0]]).clip(max=_WIDEST_GAP).cumsum()
        out[:] = at - at[len(at) // 2]
    return places


def joined(pyramids: Sequence[Pyramid]) -> Arrays:
    """Concatenate the arrays of several pyramids into one batch, offsetting their row indices."""
    if len(pyramids) == 1:
        return pyramids[0].arrays
    batch = {}
    for name in pyramids[0].arrays:
        kind = name.rstrip("0123456789")
        level = int(name.removeprefix(kind))
        tables = [pyramid.arrays[name] for pyramid in pyramids]
        if kind in ("inputs", "places"):
            batch[name] = np.concatenate(tables)
        else:
            target = f"places{level - 1 if kind == 'members' else level}"
            batch[name] = joined_rows(tables, [len(each.arrays[target]) for each in pyramids])
    return batch


def joined_rows(rows: Sequence[NDArray[Any]], sizes: Sequence[int]) -> NDArray[Any]:
    """Concatenate row indices into tables of these sizes, so that they index the joined table."""
    firsts = np.cumsum([0, *sizes[:-1]]).tolist()
    return np.concatenate([own + first for own, first in zip(rows, firsts, strict=True)])
