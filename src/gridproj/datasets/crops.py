"""Augmented pieces of labelled scans, for training."""

from __future__ import annotations

import dataclasses
from collections import Counter, OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from gridproj.datasets.sampling import turn
from gridproj.datasets.scan_inputs import ScanInputs
from gridproj.datasets.scans import ScanSet
from gridproj.io import PointCloud, about
from gridproj.io.columns import COLOUR
from gridproj.io.units import metres_per_unit
from gridproj.labels import IGNORED, MOST_CODES, Labels
from gridproj.voxels import point_spacing

if TYPE_CHECKING:
    from numpy.typing import NDArray

_KEPT_POINTS = 50_000_000  # in memory; other scans are read again
_SURVEYED = 100  # scans, where the classes are known beforehand
_SEARCHED = 2_000_000  # rows around a crop's centre
_CENTRES = 1000  # remembered for each class of a scan
_HIDDEN = 0.2  # how often an optional field is


@dataclass(frozen=True)
class Cropping:
    """How pieces are drawn and changed. x and y are each also reversed half the time."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    points: int = 12_000
    by_size: float = 1.0
    """A scan is drawn in proportion to its size to this power."""
    rotate: float = 180.0
    """The most degrees either way about z."""
    stretch: float = 0.1
    """The most that x and y grow or shrink, as a share."""
    stretch_up: float = 0.0
    slope: float = 0.03
    """The steepest hill that a piece is put on."""
    thin: float = 0.5
    """The least share of the points that is kept. Half of the pieces keep all."""
    jitter: float = 0.0
    """The greatest standard deviation of noise on each point, in metres."""

    def __post_init__(self) -> None:
        shares = self.stretch, self.stretch_up, 1 - self.thin
        if (
            self.points < 1
            or not all(0 <= x < 1 for x in shares)
            or min(self.slope, self.jitter) < 0
        ):
            raise ValueError("points and thin must be above 0, stretch below 1, and none negative")


class _Scan(NamedTuple):
    points: NDArray[np.float32]  # in metres from its middle, sorted by x
    fields: NDArray[np.float32]
    classes: NDArray[np.int16]
    centres: list[NDArray[np.int64]]  # some rows of each class


class Crops:
    """Surveys the scans once, for their classes, fields and spacing.

    Attributes:
        labels, inputs: what a model for them needs, with the defaults worked out.
        counts: the points of each class.
        spacings: each surveyed scan's.
    """

    def __init__(self, scans: ScanSet, inputs: ScanInputs, cropping: Cropping) -> None:
        self.scans, self.cropping = scans, cropping
        self._kept: OrderedDict[Path, _Scan] = OrderedDict()
        step = 1 + len(scans.paths) // _SURVEYED if scans.names else 1
        counts, sizes, self.spacings = Counter[int](), {}, list[float]()
        usable = [*COLOUR, "intensity"]
        for path in scans.paths[::step]:
            cloud, codes, counted = self._read(path)
            own, numbers = np.unique(codes[counted], return_counts=True)
            counts.update(dict(zip(own.tolist(), numbers.tolist(), strict=True)))
            sizes[path] = len(cloud)
            self.spacings += filter(None, [point_spacing(cloud.points)])
            usable = [name for name in usable if np.any(cloud.fields.get(name, 0))]
        names = scans.names or {code: str(code) for code in sorted(counts)}
        if not counts or len(names) > MOST_CODES:
            raise ValueError(
                f"field {scans.data.label_field!r} has {len(counts):,} codes besides the ignored "
                f"ones in the training scans; it should have 1 to {MOST_CODES:,}"
            )
        self.labels = Labels(names, {"scan": list(names)}, list(scans.ignored))
        self.counts = np.array([counts[code] for code in names])
        self.spacings = self.spacings or [1.0]
        found = tuple(name for name in usable if name not in inputs.optional)
        self.inputs = dataclasses.replace(
            inputs,
            voxel=inputs.voxel or float(f"{0.4 * np.median(self.spacings):.2g}"),
            fields=found if inputs.fields is None else inputs.fields,
        )
        if scans.data.label_field in self.inputs.names:
            raise ValueError(f"{scans.data.label_field!r} holds the labels, so it is no input")
        typical = np.mean(list(sizes.values()))
        self.points: int = round(typical * len(scans.paths))
        chances = np.array([sizes.get(path, typical) for path in scans.paths]) ** cropping.by_size
        self._chances = chances / chances.sum()

    def draw(
        self, rng: np.random.Generator
    ) -> tuple[NDArray[Any], NDArray[np.float32], NDArray[np.int16]]:
        """Points, encoded fields and classes. Half the time, a class is drawn for the middle."""
        scan, how = (
            self._scan(self.scans.paths[rng.choice(len(self._chances), p=self._chances)]),
            self.cropping,
        )
        centre = int(rng.integers(len(scan.points)))
        if scan.centres and rng.random() < 0.5:
            centre = int(rng.choice(scan.centres[rng.integers(len(scan.centres))]))
        kept = how.thin ** max(0.0, rng.uniform(-1, 1))
        first = max(0, centre - _SEARCHED // 2)
        x, y, _ = (scan.points[first : first + _SEARCHED] - scan.points[centre]).T
        count = min(round(how.points / kept), len(x))
        rows = first + np.sort((x * x + y * y).argpartition(count - 1)[:count])
        rows = rows[(rng.random(count) < kept) | (np.arange(count) == 0)]

        scales = 1 + rng.uniform(-1, 1, 3) * [how.stretch, how.stretch, how.stretch_up]
        scales[:2] *= rng.choice([-1, 1], 2)
        matrix = scales[:, None] * turn("z", how.rotate * rng.uniform(-1, 1))
        matrix[:2, 2] = (
            how.slope * rng.random() * rng.random() * turn("z", rng.uniform(0, 360))[0, :2]
        )
        points = (scan.points[rows] - scan.points[centre]) @ matrix
        points += rng.normal(0, how.jitter * rng.random() ** 2, points.shape)
        return points, self._changed(scan.fields[rows], rng), scan.classes[rows]

    def _changed(
        self, fields: NDArray[np.float32], rng: np.random.Generator
    ) -> NDArray[np.float32]:
        hide_intensity, hide_others = rng.random(2) < _HIDDEN
        brightness = rng.uniform(0.8, 1.2)
        for name, column in zip(self.inputs.names, fields.T, strict=True):
            if name in self.inputs.optional and (
                hide_intensity if name == "intensity" else hide_others
            ):
                column[:] = 0
            elif name == "intensity":
                column[:] = column * rng.uniform(0.7, 1.3) + rng.normal(0, 0.2)
            elif name in COLOUR:
                column *= brightness
        return fields

    def _read(self, path: Path) -> tuple[PointCloud, NDArray[Any], NDArray[np.bool_]]:
        cloud, codes, counted = self.scans.read(path)
        with about(path):
            cloud.points = cloud.points * metres_per_unit(cloud, self.scans.data.units)
        return cloud, codes, counted

    def _scan(self, path: Path) -> _Scan:
        if path not in self._kept:
            cloud, codes, counted = self._read(path)
            with about(path):
                fields = self.inputs.encode(self.inputs.raw_fields(cloud))
            order = cloud.points[:, 0].argsort()
            points = (cloud.points[order] - np.median(cloud.points, axis=0)).astype(np.float32)
            classes = np.where(counted, self.labels.classes_of(codes), IGNORED)[order].astype(
                np.int16
            )
            rows = (np.flatnonzero(classes == c) for c in np.unique(classes[classes >= 0]))
            centres = [own[:: 1 + len(own) // _CENTRES].copy() for own in rows]
            while self._kept and sum(len(s.points) for s in self._kept.values()) > _KEPT_POINTS:
                self._kept.popitem(last=False)
            self._kept[path] = _Scan(points, fields[order], classes, centres)
        return self._kept[path]
