"""A labelled scan in memory, from which pieces of any density are cut quickly."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridproj._core import core
from gridproj.datasets.scans import ScanSet
from gridproj.features.fields import encoded_fields
from gridproj.features.scan_inputs import ScanInputs
from gridproj.io import PointCloud, naming_file
from gridproj.labels import IGNORED
from gridproj.training.augment.piece import Piece
from gridproj.training.targets import Targets

_CENTRES = 1000  # the most candidate centres kept for each target
_CELL = 0.6  # a cell's side, as a share of the context's finest voxel side


class Stock:
    """One scan, with its points grouped into cells, lowest first, and the cells sorted by x.

    Attributes:
        origin: the position of the file's origin, in the coordinates of `points`.
        density: the points per square metre of occupied area.
        centres: for each single-class target, some rows that a piece can be centred on.
    """

    def __init__(
        self,
        scans: ScanSet,
        path: Path,
        scan: tuple[PointCloud, NDArray[Any], NDArray[np.bool_]],
        inputs: ScanInputs,
        targets: Targets,
        las_codes: bool,
    ) -> None:
        self.inputs, self.targets = inputs, targets
        cloud, codes, counted = scan
        own, which = np.unique(codes, return_inverse=True)
        vague = scans.data.vague_codes(path)
        truth = np.array([targets.any_of(vague.get(c, [c])) for c in own.tolist()], np.int16)[which]
        truth[~counted] = IGNORED
        left_out = scans.left_out(cloud, las_codes)
        if not left_out.all():
            cloud, truth = cloud[~left_out], truth[~left_out]
        else:
            truth[:] = IGNORED
        with naming_file(path):
            fields = encoded_fields(cloud, inputs)

        self.origin = -np.median(cloud.points[:: 1 + len(cloud) // 1000], axis=0)
        points = cloud.points + self.origin
        side = _CELL * inputs.metres(inputs.context[0].side if inputs.context else 10)
        cell, centres, sizes = core.voxelize(points, [side] * 3, 1)
        by_x = centres[:, 0].argsort()
        order = np.lexsort((points[:, 2], by_x.argsort()[cell]))
        self.points, self.fields = points[order], fields[order]
        self.truth, self.sizes = truth[order], sizes[by_x]
        self.x, self.y = np.ascontiguousarray(centres[by_x, :2].T)
        self.firsts, self.side = self.sizes.cumsum() - self.sizes, side
        columns = len(core.voxelize(centres, (4 * side, 4 * side, np.inf), 1)[2])
        self.density = len(points) / (columns * (4 * side) ** 2)
        sure = np.unique(self.truth[(self.truth >= 0) & (self.truth < targets.allowed.shape[1])])
        rows = (np.flatnonzero(self.truth == target) for target in sure)
        self.centres = [each[:: 1 + len(each) // _CENTRES].copy() for each in rows]

    def cut(
        self, centre: int, kept: float, points: int, radius: float, rng: np.random.Generator
    ) -> Piece:
        """Cut a piece around the row `centre`, keeping the share `kept` of the points.

        Its middle has about `points` points. From there out to `radius`, it has only the lowest
        kept point of each cell.
        """
        origin = self.points[centre]
        reach = max(radius, 2 * math.sqrt(points / (kept * self.density)), 2 * self.side)
        first, last = self.x.searchsorted([origin[0] - reach, origin[0] + reach])
        squares = (self.x[first:last] - origin[0]) ** 2 + (self.y[first:last] - origin[1]) ** 2
        cells = np.flatnonzero(squares < reach**2)
        squares = squares[cells]
        cells += first
        ring = np.sqrt(squares) // (self.side / 2)
        within = np.bincount(ring.astype(int), self.sizes[cells]).cumsum() * kept
        is_middle = ring <= max(within.searchsorted(points), 2)

        middle, outer = cells[is_middle], cells[~is_middle & (squares < radius**2)]
        sizes = self.sizes[middle]
        rows = (self.firsts[middle] - sizes.cumsum() + sizes).repeat(sizes) + np.arange(sizes.sum())
        rows = rows[(rng.random(len(rows)) < kept) | (rows == centre)]
        lowest_kept = rng.geometric(kept, len(outer)) - 1
        rows = np.append(rows, (self.firsts[outer] + lowest_kept)[lowest_kept < self.sizes[outer]])
        return Piece(
            self.points.take(rows, 0) - origin,
            self.fields.take(rows, 0),
            self.truth[rows],
            self.inputs.names,
            self.targets,
            self.inputs.metres(1),
            kept * self.density,
        )
