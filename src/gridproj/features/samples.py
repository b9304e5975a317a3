"""Samples the points of an object that a network sees, without outliers, in the unit sphere."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The columns of `core.describe_surfaces`: a point, and the surface that its 20 nearest make.
POINT, CENTRE, NORMAL, RADIUS, FORM = slice(0, 3), slice(3, 6), slice(6, 9), 9, slice(10, 12)
COLUMNS = FORM.stop
# the widths of `Sample.surface_features` and `Sample.placements`
SURFACE_FEATURES, PLACEMENT_FEATURES = 12, 24
_NEIGHBOURS = 8
_BULK = 0.96  # the share of the points, nearest the middle, that are taken to be the object's
_FAR = 1.7  # outliers begin where the sorted distance from the middle jumps by this factor
# A point is also an outlier if its third neighbour is farther than both of these: a multiple of the
# median such distance, and a share of the object's radius.
_LONELY, _LEAST_GAP = 5.0, 0.12
_FEW_COPIES = 16
_SLANT = np.array([1, 0.618034, 0.377122])  # a direction along which no two points of a lattice tie
_OUTERMOST = 4  # in radii; an outlier's coordinates are clipped to this when it is labelled
_PAIRS = [0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]


@dataclass(frozen=True)
class Frame:
    """An affine map from a cloud's own coordinates, of any scale and offset, to a network's."""

    origin: NDArray[np.float64]
    extent: float
    matrix: NDArray[np.float64]
    shift: NDArray[np.float64]

    @classmethod
    def around(cls, points: NDArray[Any]) -> Frame:
        """The frame that centres these points and scales them into the unit sphere."""
        axes = np.ascontiguousarray(points.T, np.float64) / 4  # so that no difference overflows
        axes -= (origin := axes[:, :1].copy())
        axes /= (extent := abs(axes).max() or 1)
        mean = axes.mean(axis=1, keepdims=True)
        scale = 1 / radius((axes - mean).T)
        return cls(origin[:, 0], extent, scale * np.eye(3), -scale * mean[:, 0])

    def then(self, matrix: NDArray[Any], shift: NDArray[Any]) -> Frame:
        return Frame(self.origin, self.extent, self.matrix @ matrix, self.shift @ matrix + shift)

    def points(self, points: NDArray[Any]) -> NDArray[np.float32]:
        axes = np.ascontiguousarray(points.T, np.float64) / 4 - self.origin[:, None]
        with np.errstate(over="ignore"):
            axes = (axes / self.extent).clip(-1e9, 1e9)
        axes = (self.matrix.T @ axes + self.shift[:, None]).clip(-_OUTERMOST, _OUTERMOST)
        return np.stack(list(axes), axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Sample:
    """Two samples of an object: a coarse one for the U-Net, and a fine one for the point head."""

    frame: Frame
    rows: NDArray[np.int64]
    """(count,): the coarse points' rows in the cloud, in random order, repeated only if too few."""
    coarse: NDArray[np.float32]
    """(count, 12): each coarse point and its local surface, from `core.describe_surfaces`."""
    neighbours: NDArray[np.int32]
    """(count, 8): each coarse point's nearest neighbours in the coarse sample."""
    fine_rows: NDArray[np.int64]
    fine: NDArray[np.float32]
    coarse_of_fine: NDArray[np.int32]
    """For each point of the fine sample, the index of the nearest coarse point."""

    @classmethod
    def of(cls, points: NDArray[Any], count: int, detail: int, rng: np.random.Generator) -> Sample:
        """Draw `count` coarse points, and up to `detail` fine ones if that is more."""
        drawn = _draw(points, max(count, detail), rng)
        frame = Frame.around(points[drawn[:count]])
        xyz = frame.points(points[drawn])
        neighbours, coarse, gaps = core.describe_surfaces(xyz[:count], _NEIGHBOURS, 1)
        kept = np.flatnonzero(~_is_lonely(xyz[:count], gaps))
        if len(kept) < len(coarse):
            place = np.full(len(coarse), -1, np.int32)
            place[kept] = np.arange(len(kept))
            neighbours, coarse = place[neighbours[kept]], coarse[kept]
            neighbours = np.where(neighbours < 0, place[kept, None], neighbours)
        fine_rows, fine, owners = drawn[kept], coarse, np.arange(len(kept), dtype=np.int32)
        if len(drawn) > count:
            fine_rows, fine = drawn, core.describe_surfaces(xyz, 1, 1)[1]
            owners = core.nearest(xyz[kept], xyz, 1)
        again = np.arange(count) % len(kept)
        coarse, neighbours = coarse.take(again, 0), neighbours.take(again, 0)
        sample = cls(frame, drawn[kept][again], coarse, neighbours, fine_rows, fine, owners)
        if len(kept) == count:
            return sample
        mean = sample.points.mean(axis=0, dtype=np.float64)
        scale = 1 / radius(sample.points - mean)
        return sample.moved(scale * np.eye(3), -scale * mean)

    @property
    def points(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.coarse[:, POINT])

    def moved(self, matrix: NDArray[Any], shift: NDArray[Any]) -> Sample:
        """A copy of the sample, transformed by `points @ matrix + shift`."""
        coarse = moved_surfaces(self.coarse, matrix, shift)
        is_same = len(self.fine) <= len(coarse)
        fine = coarse[: len(self.fine)] if is_same else moved_surfaces(self.fine, matrix, shift)
        frame = self.frame.then(matrix, shift)
        return dataclasses.replace(self, frame=frame, coarse=coarse, fine=fine)

    def nearest_fine(
        self, source: NDArray[Any], points: NDArray[Any], threads: int
    ) -> NDArray[np.int32]:
        """The index of the fine point nearest to each of `points`, which are from `source`."""
        if points is not source:
            return core.nearest(source[self.fine_rows], points, threads)
        found = np.full(len(points), -1, np.int32)
        found[self.fine_rows] = np.arange(len(self.fine_rows))
        if (unseen := found < 0).any():
            found[unseen] = core.nearest(source[self.fine_rows], points[unseen], threads)
        return found

    def surface_features(self) -> NDArray[np.float32]:
        """The (count, SURFACE_FEATURES) inputs for each local surface, each of about unit size."""
        table = np.ascontiguousarray(self.coarse.T)
        size = table[RADIUS].clip(min=1e-3)
        offsets = 2 * (table[CENTRE] - table[POINT]) / size
        spacing = np.log(size * math.sqrt(len(size) / 20))
        columns = [offsets, unsigned(table[NORMAL]), 3 * table[FORM], spacing[None]]
        return np.ascontiguousarray(np.concatenate(columns).T)

    def placements(
        self, points: NDArray[Any], coarse_rows: NDArray[Any], fine_rows: NDArray[Any]
    ) -> NDArray[np.float32]:
        """The (n, PLACEMENT_FEATURES) positions of points relative to their sampled surfaces.

        `coarse_rows` and `fine_rows` give each point's surface in the two samples.
        """
        own = self.frame.points(points)
        return core.describe_placements(own, self.coarse, coarse_rows, self.fine, fine_rows)


def unsigned(normals: NDArray[Any]) -> NDArray[Any]:
    """Encode (..., 3, n) normals as (..., 6, n) products that do not depend on their sign."""
    return np.asarray(2 * normals[..., _PAIRS[0], :] * normals[..., _PAIRS[1], :])


def moved_surfaces(
    table: NDArray[np.float32], matrix: NDArray[Any], shift: NDArray[Any]
) -> NDArray[np.float32]:
    whole, offset = np.eye(COLUMNS, dtype=np.float32), np.zeros(COLUMNS, np.float32)
    whole[POINT, POINT] = whole[CENTRE, CENTRE] = matrix
    offset[POINT] = offset[CENTRE] = shift
    whole[RADIUS, RADIUS] = abs(np.linalg.det(matrix)) ** (1 / 3)
    moved = table @ whole + offset
    moved[:, NORMAL] = moved_normals(table[:, NORMAL], matrix)
    return moved


def moved_normals(normals: NDArray[Any], matrix: NDArray[Any]) -> NDArray[np.float32]:
    """Transform (n, 3) normals for `points @ matrix`. They get length 1, or stay 0."""
    inverse = np.linalg.inv(matrix)
    axes = (inverse / abs(inverse).max()).astype(np.float32) @ normals.T
    return np.asarray((axes / np.sqrt((axes * axes).sum(axis=0)).clip(min=1e-20)).T, np.float32)


def sample_rows(points: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Draw `count` random rows without far outliers, repeating some only if there are too few."""
    return np.resize(_draw(points, count, rng), count)


def normalised(points: NDArray[Any]) -> NDArray[np.float32]:
    """Centre points on their mean and scale them into the unit sphere, like ShapeNetPart."""
    return Frame.around(points).points(points)


def radius(points: NDArray[Any]) -> float:
    return math.sqrt(np.einsum("ij,ij->i", points, points).max()) or 1


def _draw(points: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Draw up to `count` random rows, leaving out the few outliers that lie beyond a wide gap."""
    rows = rng.choice(len(points), min(len(points), 2 * count), replace=False)
    some = np.ascontiguousarray(points.take(rows, 0).T, np.float64) / 8
    if (is_copy := _is_filler(some)) is not None:
        rows, some = rows[~is_copy], some[:, ~is_copy]
    reach = abs(some - np.sort(some[:, :33])[:, min(len(rows), 33) // 2, None]).max(axis=0)
    outer = np.sort(np.partition(reach, first := int(_BULK * len(rows)))[first:])
    is_gap = (outer[1:] / _FAR > outer[:-1]) & (outer[:-1] > 0)
    return (rows[reach <= outer[is_gap.argmax()]] if is_gap.any() else rows)[:count]


def _is_filler(axes: NDArray[np.float64]) -> NDArray[np.bool_] | None:
    """A mask of the copies of one often-repeated point among (3, n) points, or None.

    A depth camera's empty pixels give such copies.
    """
    places, often = np.sort(keys := _SLANT @ axes), max(axes.shape[1] // 100, _FEW_COPIES)
    if not (is_run := places[often:] == places[:-often]).any():
        return None
    is_copy = keys == places[is_run.argmax()]
    is_copy[is_copy.argmax()] = False
    return is_copy if is_run.sum() <= is_copy.sum() else None  # not if others repeat as well


def _is_lonely(points: NDArray[np.float32], gaps: NDArray[np.float32]) -> NDArray[np.bool_]:
    usual = np.partition(gaps, middle := len(gaps) // 2)[middle]
    squares, bulk = np.einsum("ij,ij->i", points, points), int(_BULK * len(points))
    size = math.sqrt(np.partition(squares, bulk)[bulk])
    return np.asarray(gaps > max(_LONELY * usual, _LEAST_GAP * size))
