"""Reads the training scans once, to find their classes, spacing and fields before training."""

from __future__ import annotations

import dataclasses
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gridproj import las_codes as las
from gridproj.datasets.scans import ScanSet
from gridproj.features.scan_inputs import ScanInputs
from gridproj.io.columns import COLOUR
from gridproj.labels import MOST_CODES, Labels
from gridproj.terrain import evident_up
from gridproj.voxels import point_spacing

_SURVEYED = 100  # the most scans that are read, if the classes are known beforehand
# a model accepts a spacing this many times finer, or coarser, than any training scan's
_DENSER, _SPARSER = 5, 2.5

_END = 16_384  # bytes


@dataclass
class Survey:
    scans: ScanSet
    sizes: dict[Path, int] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter)
    """The number of points that certainly have each code."""
    possible: set[int] = field(default_factory=set)
    """Every code that some point has, or that its label allows."""
    checksum: int = 0
    """A checksum of the labels and some points, and of the size and end of each unread scan."""
    spacings: list[float] = field(default_factory=list)
    common_fields: tuple[str, ...] = (*COLOUR, "intensity")
    las_votes: list[bool] = field(default_factory=list)
    flat_votes: list[bool] = field(default_factory=list)

    @classmethod
    def of(cls, scans: ScanSet) -> Survey:
        survey = cls(scans)
        check_patterns(scans.data.any_of_in, scans.paths, "data.any_of_in")
        for path in scans.paths[:: 1 + len(scans.paths) // _SURVEYED if scans.names else 1]:
            survey._add(path)
        for path in scans.paths:
            if path not in survey.sizes and path.is_file():
                survey.checksum = zlib.crc32(_size_and_end(path), survey.checksum)
        return survey

    def _add(self, path: Path) -> None:
        cloud, codes, counted = self.scans.read_in_metres(path)
        self.sizes[path] = len(cloud)
        self.checksum = zlib.crc32(np.ascontiguousarray(codes, np.int64).data, self.checksum)
        self.checksum = zlib.crc32(cloud.points[::97].tobytes(), self.checksum)
        is_seen, vague = ~self.scans.left_out(cloud, False), self.scans.data.vague_codes(path)
        if not is_seen.any():
            return
        own, numbers = np.unique(codes[counted & is_seen], return_counts=True)
        for code, count in zip(own.tolist(), numbers.tolist(), strict=True):
            self.possible.update(vague.get(code, [code]))
            if code in vague.get(code, [code]):
                self.counts[code] += count
        points = cloud.points[is_seen]
        self.spacings += filter(None, [point_spacing(points)])
        self.common_fields = tuple(n for n in self.common_fields if np.any(cloud.fields.get(n, 0)))
        stored = cloud.fields[self.scans.data.label_field][is_seen]
        self.las_votes.append(las.look_like_las(points, stored))
        self.flat_votes.append(evident_up(points) == "z")

    @property
    def las_codes(self) -> bool:
        """Whether the codes are LAS's: by the recipe, else by code 2's name, else by most scans."""
        data, names = self.scans.data, self.scans.names
        if data.las_codes is not None:
            return data.las_codes
        if names.get(las.GROUND, str(las.GROUND)) != str(las.GROUND):
            return las.names_ground(names)
        return bool(2 * sum(self.las_votes) >= max(len(self.las_votes), 1))

    @property
    def flat(self) -> bool:
        return self.las_codes or bool(sum(self.flat_votes) > 0.9 * len(self.flat_votes))

    @property
    def typical_size(self) -> float:
        return float(np.mean(list(self.sizes.values())))

    def check_val(self, val: ScanSet, inherited: Iterable[int], las_codes: bool) -> None:
        """Refuse validation data now that would later fail or give misleading scores."""
        if both := {*val.paths} & {*self.scans.paths}:
            raise ValueError(f"{min(both)}: it is in val, but data.train matches it too")
        known = {*self.possible, *inherited, *val.data.unscored}
        unread = (path for path in self.scans.paths if path not in self.sizes)
        for path in val.paths[:: 1 + len(val.paths) // _SURVEYED]:
            cloud, codes, counted = val.read_in_metres(path)
            own = np.unique(codes[counted & ~val.left_out(cloud, las_codes)]).tolist()
            if own and {*own} <= {0, las.OTHER} and (las_codes or not {*own} & known):
                raise ValueError(f"{path}: it is in val, but has no labels besides {own}")
            new = {*own} - known - val.data.vague_codes(path).keys()
            while new and (other := next(unread, None)):
                known.update(np.unique(self.scans.read_in_metres(other)[1]).tolist())
                new -= known
            if new:
                raise ValueError(
                    f"{path}: it has code {min(new)}, which no training scan has; "
                    "move a scan with it to train, or add it to data.ignore"
                )

    def labels(self) -> Labels:
        names = self.scans.names or {code: str(code) for code in sorted(self.possible)}
        if not self.possible or len(names) > MOST_CODES:
            raise ValueError(
                f"field {self.scans.data.label_field!r} has {len(self.possible):,} codes besides "
                f"the ignored ones in the training scans; it should have 1 to {MOST_CODES:,}"
            )
        return Labels(names, {"scan": list(names)}, list(self.scans.ignored))

    def completed(self, inputs: ScanInputs) -> ScanInputs:
        """Fill in the unset `voxel`, `fields` and `spacing` from the training scans."""
        spacings = self.spacings or [1.0]
        found = tuple(name for name in self.common_fields if name not in inputs.optional)
        taken = _rounded(min(spacings) / _DENSER), _rounded(max(spacings) * _SPARSER)
        inputs = dataclasses.replace(
            inputs,
            voxel=inputs.voxel or _rounded(0.4 * float(np.median(spacings))),
            fields=found if inputs.fields is None else inputs.fields,
            spacing=inputs.spacing or taken,
        )
        if self.scans.data.label_field in inputs.names:
            raise ValueError(f"{self.scans.data.label_field!r} holds the labels, so it is no input")
        return inputs


def check_patterns(patterns: Iterable[str], paths: list[Path], key: str) -> None:
    for pattern in patterns:
        if not any(path.absolute().match(pattern) for path in paths):
            raise ValueError(f"no training scan matches {pattern!r} of {key}")


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _size_and_end(path: Path) -> bytes:
    """Bytes that change with a file's labels. Unlike its time, they are the same in a copy."""
    with path.open("rb") as file:
        size = path.stat().st_size
        file.seek(max(size - _END, 0))
        return str(size).encode() + file.read()
