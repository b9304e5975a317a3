"""One look at the training scans, for all that a model of them needs to know beforehand."""

from __future__ import annotations

import dataclasses
from collections import Counter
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

_SURVEYED = 100  # scans, where the classes are known beforehand
_DENSER, _SPARSER = 5, 2.5  # than any training scan, that a model still takes


@dataclass
class Survey:
    scans: ScanSet
    sizes: dict[Path, int] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter)
    """The points that have each code."""
    spacings: list[float] = field(default_factory=list)
    common_fields: tuple[str, ...] = (*COLOUR, "intensity")
    las_votes: list[bool] = field(default_factory=list)
    flat_votes: list[bool] = field(default_factory=list)

    @classmethod
    def of(cls, scans: ScanSet) -> Survey:
        survey = cls(scans)
        for path in scans.paths[:: 1 + len(scans.paths) // _SURVEYED if scans.names else 1]:
            survey._add(path)
        return survey

    def _add(self, path: Path) -> None:
        cloud, codes, counted = self.scans.read_in_metres(path)
        self.sizes[path] = len(cloud)
        counted &= ~las.is_left_out(cloud.fields, len(cloud), las_codes=False)
        own, numbers = np.unique(codes[counted], return_counts=True)
        self.counts.update(dict(zip(own.tolist(), numbers.tolist(), strict=True)))
        self.spacings += filter(None, [point_spacing(cloud.points)])
        self.common_fields = tuple(n for n in self.common_fields if np.any(cloud.fields.get(n, 0)))
        self.las_votes.append(las.look_like_las(cloud.points, codes))
        self.flat_votes.append(evident_up(cloud.points) == "z")

    @property
    def las_codes(self) -> bool:
        """As the recipe says; or as the name of code 2 does; or else as most scans suggest."""
        data, names = self.scans.data, self.scans.names
        if data.las_codes is not None:
            return data.las_codes
        if names and "ground" not in names.get(las.GROUND, "").lower():
            return False
        return bool(np.mean(self.las_votes) >= 0.5)

    @property
    def flat(self) -> bool:
        return self.las_codes or bool(np.mean(self.flat_votes) > 0.9)

    @property
    def typical_size(self) -> float:
        return float(np.mean(list(self.sizes.values())))

    def labels(self) -> Labels:
        vague = self.scans.data.vague_codes()
        found = {*self.counts} - {*vague} | {code for own in vague.values() for code in own}
        names = self.scans.names or {code: str(code) for code in sorted(found)}
        if not self.counts or len(names) > MOST_CODES:
            raise ValueError(
                f"field {self.scans.data.label_field!r} has {len(self.counts):,} codes besides the "
                f"ignored ones in the training scans; it should have 1 to {MOST_CODES:,}"
            )
        return Labels(names, {"scan": list(names)}, list(self.scans.ignored))

    def completed(self, inputs: ScanInputs) -> ScanInputs:
        """With the defaults worked out."""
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


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
