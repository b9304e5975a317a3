"""Computes a survey's terrain and surface heights, one block of a raster at a time.

It avoids SciPy, which takes longer to import than a million points take to grid.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import las_codes
from gridproj._core import core
from gridproj.inference.spill import Box, SpillFile
from gridproj.io import PointCloud
from gridproj.terrain import fitted_planes, stand_over
from gridproj.voxels import scan_points

if TYPE_CHECKING:
    from numpy.typing import NDArray

_RECORD = np.dtype([("xyz", "f8", 3)])
# in metres: the coarse grid's cell, and the widest gap that is filled
_COARSE, _WIDEST_GAP = 4.0, 250.0
_SURE = 0.97  # the confidence from which a ground point is trusted


class Surfaces:
    """Keeps a few ground and top points for each cell, in memory or in temporary files.

    Args:
        cell: the side of the grid's cells, in the unit of the points.
        metre: the length of a metre in that unit.
    """

    def __init__(self, cell: float, metre: float, folder: Path, threads: int) -> None:
        self.cell, self.metre, self.threads = cell, metre, threads
        self.coarse, self.reach = max(_COARSE * metre, 2 * cell), max(_WIDEST_GAP * metre, 8 * cell)
        self._files = [SpillFile(_RECORD, folder) for _ in range(4)]
        self.ground, self.tops, self._coarse_ground, self._coarse_tops = self._files

    def close(self) -> None:
        for file in self._files:
            file.close()

    def add(self, cloud: PointCloud, codes: NDArray[Any], confidence: NDArray[Any] | None) -> None:
        """Add a chunk. With `confidence`, doubtful ground above sure ground is dropped."""
        fields = cloud.fields | {"classification": codes}
        is_seen = cloud.valid & ~las_codes.is_left_out(fields, len(cloud), las_codes=True)
        if not is_seen.any():
            return
        points = scan_points(cloud.points.compress(is_seen, 0)).astype(np.float64, copy=False)
        self._keep(self.tops, tops := _highest(points, self.cell))
        self._keep(self._coarse_tops, _highest(tops, self.coarse))
        if (is_ground := codes[is_seen] == las_codes.GROUND).any():
            ground = points.compress(is_ground, 0)
            if confidence is not None:
                ground = self._without_bumps(ground, confidence[is_seen][is_ground] >= _SURE)
            ground = core.voxelize(ground, (self.cell / 2, self.cell / 2, np.inf), self.threads)[1]
            self._keep(self.ground, ground)
            # On a bank, the lowest point is at the water's edge, where a mean would lift the lake.
            self._keep(self._coarse_ground, _lowest(ground, self.coarse))

    def _without_bumps(self, ground: NDArray[Any], is_sure: NDArray[np.bool_]) -> NDArray[Any]:
        if is_sure.all() or not is_sure.any():
            return ground
        sure, doubtful = ground[is_sure], ground[~is_sure]
        is_bump = stand_over(_lowest(sure, self.metre), doubtful, self.metre, self.threads)
        return np.vstack([sure, doubtful[~is_bump]])

    def _keep(self, file: SpillFile, points: NDArray[np.float64]) -> None:
        file.add(np.ascontiguousarray(points).view(_RECORD)[:, 0], self.threads)

    def has_points(self, box: Box) -> bool:
        """Whether any point is within `reach` of the box."""
        return bool(len(self._coarse_tops.within(box.grown(self.reach))))

    def is_surveyed(self, box: Box, places: NDArray[np.float64]) -> NDArray[np.bool_]:
        """A mask of the (n, 3) places that lie in the surveyed area, including holes like lakes."""
        tops = _points(self._coarse_tops, box.grown(self.reach))
        covered, cell_of = self._occupied(tops, box)
        covered, at = core.fill_holes(_eroded(_dilated(covered, 2), 2)), cell_of(places)
        is_inside = _eroded(covered)[at]
        edge = np.flatnonzero(_dilated(covered)[at] & ~is_inside)
        if len(edge) and len(near := _points(self.tops, box.grown(3 * self.coarse))):
            rows, gaps = self._nearest(near, places[edge], 16)
            x, y, _ = (near.take(rows, 0) - places[edge, None]).T
            bearings = np.sort(np.arctan2(y, x), axis=0)
            is_ringed = (
                np.diff(bearings, axis=0, append=bearings[:1] + 2 * np.pi).max(axis=0) < np.pi
            )
            is_inside[edge] = is_ringed | (gaps[:, 0] < 0.75 * self.cell)
        return np.asarray(is_inside)

    def top(self, box: Box, places: NDArray[np.float64]) -> NDArray[np.float64]:
        """The height of the highest point in each place's cell, or in the nearest occupied cell."""
        near = _points(self.tops, box.grown(3 * self.coarse))
        tops = (
            _highest(near, self.cell)
            if len(near)
            else _points(self._coarse_tops, box.grown(self.reach))
        )
        middles = (np.floor(tops / self.cell) + 0.5) * self.cell
        return np.asarray(tops[self._nearest(middles, places, 1)[0][:, 0], 2])

    def terrain(self, box: Box, places: NDArray[np.float64]) -> NDArray[np.float64]:
        """The (n,) ground heights at some places, or NaN if no ground is within reach.

        They come from planes fitted to the nearest ground, or from a triangulation across a gap.
        """
        coarse, near = (
            _points(self._coarse_ground, box.grown(self.reach)),
            _points(self.ground, box.grown(3 * self.coarse)),
        )
        if not len(coarse):
            return np.full(len(places), np.nan)
        coarse = _lowest(coarse, self.coarse)
        near = near if len(near) else coarse
        rows, gaps = self._nearest(near, places, 8)
        heights = fitted_planes(near.take(rows.T, 0) - places, self.cell)[0]
        is_gap = (gaps[:, 0] > self.coarse / 4) & (gaps[:, 0] > 0.55 * gaps[:, -1])
        if is_gap.any():
            occupied, cell_of = self._occupied(coarse, box)
            rim = coarse[~_eroded(occupied)[cell_of(coarse)]]
            across = _triangulated(
                np.vstack([rim, near[np.unique(rows[is_gap, 0])]]), places[is_gap]
            )
            heights[is_gap] = np.where(np.isnan(across), heights[is_gap], across)
        return heights

    def _nearest(self, points: NDArray[Any], places: NDArray[Any], k: int) -> tuple[Any, Any]:
        """Each place's k nearest points in x and y, and the first and last distance."""
        flat = points * [1, 1, 0]
        rows = core.k_nearest(flat, places, min(k, len(points)), self.threads)
        ends = flat.take(rows[:, [0, -1]], 0) - places[:, None]
        return rows, np.hypot(ends[..., 0], ends[..., 1])

    def _occupied(self, points: NDArray[Any], box: Box) -> tuple[NDArray[np.bool_], Any]:
        """A coarse occupancy raster out to `reach` around a box, and a function to index it."""
        first = np.floor((np.array(box[:2]) - self.reach) / self.coarse) - 4

        def cell_of(places: NDArray[Any]) -> tuple[NDArray[Any], ...]:
            return tuple((np.floor(places[:, :2] / self.coarse) - first).astype(int).T)

        occupied = np.zeros(np.ravel(cell_of(np.array([box[2:]]) + self.reach)) + 5, bool)
        occupied[cell_of(points)] = True
        return occupied, cell_of


def _points(file: SpillFile, box: Box) -> NDArray[np.float64]:
    return np.ascontiguousarray(file.within(box)["xyz"])


def _lowest(points: NDArray[np.float64], side: float, up: int = 1) -> NDArray[np.float64]:
    """The lowest point of each vertical column, found by squashing all into one layer of voxels."""
    pressed, heights = points.copy(), up * points[:, 2]
    pressed[:, 2] = (heights - heights.min()) * (side / 2 / (np.ptp(heights) or 1))
    return points.take(core.lowest_points(pressed, side), 0)


def _highest(points: NDArray[np.float64], side: float) -> NDArray[np.float64]:
    return _lowest(points, side, up=-1)


def _triangulated(corners: NDArray[Any], places: NDArray[Any]) -> NDArray[np.float64]:
    """Interpolate heights at `places` on the Delaunay triangles of `corners`; NaN outside them."""
    distinct = np.unique(corners[:, 0] + 1j * corners[:, 1], return_index=True)[1]
    return core.triangle_heights(corners[distinct], places)


def _dilated(mask: NDArray[np.bool_], cells: int = 1) -> NDArray[np.bool_]:
    """Dilate a mask by that many cells in every direction, diagonals included."""
    grown = mask.copy()
    for side in [grown, grown.T] * cells:
        side[1:] |= side[:-1]
        side[:-1] |= side[1:]
    return grown


def _eroded(mask: NDArray[np.bool_], cells: int = 1) -> NDArray[np.bool_]:
    """Erode a mask. Cells beyond its border count as set, so it needs an empty rim."""
    return ~_dilated(~mask, cells)
