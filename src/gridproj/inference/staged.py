"""Stages a scan: reads it once into records that tiles can be cut from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import las_codes as las
from gridproj._prefetch import prefetch
from gridproj.axes import direction, with_z_up
from gridproj.features.fields import FieldScales, raw_fields
from gridproj.features.pyramid import context_sample
from gridproj.features.scan_inputs import WIDEST_MARGIN
from gridproj.features.scan_settings import ScanSettings
from gridproj.inference.scan_options import ScanOptions
from gridproj.inference.spill import SpillFile
from gridproj.io import PointCloud
from gridproj.io.units import metres_per_unit
from gridproj.voxels import scan_points

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.inference.spill import Records

_CHUNK = 400_000
IS_INPUT, WITHHELD = 0, 1  # values of a record's "flag"; noise has its LAS code there


class StagedScan:
    """A scan as records with `xyz` in metres and z up, raw `fields`, a `row` and a `flag`.

    `kept` is the index, from 1, of a point's code in `options.keep`, or 0. Points from neighbouring
    files have row -1.

    Attributes:
        points: all its records.
        context: those that the context needs.
        inputs: how many of its points the networks see.
    """

    def __init__(
        self,
        settings: ScanSettings,
        options: ScanOptions,
        size: int,
        folder: Path | None,
        threads: int,
    ) -> None:
        self.settings, self.size, self.threads, self.inputs = settings, size, threads, 0
        self.options, self.kept_codes, self._scale = options, frozenset[int](), np.ones(3)
        fields = "fields", "f4", (len(settings.inputs.names),)
        self.dtype = np.dtype(
            [("xyz", "f8", 3), ("row", "i8"), fields, ("flag", "u1"), ("kept", "u1")], align=True
        )
        self.points, self.context = SpillFile(self.dtype, folder), SpillFile(self.dtype, folder)
        self.scales = FieldScales(settings.inputs, size)
        self._spread: list[NDArray[np.float64]] = []

    def close(self) -> None:
        self.points.close()
        self.context.close()

    def read(self, chunks: Iterable[PointCloud]) -> None:
        with closing(prefetch(self._numbered(chunks), self.threads)) as parts:
            for records in parts:
                self.points.add(records, self.threads)

    def _numbered(self, chunks: Iterable[PointCloud]) -> Iterator[Records]:
        count = 0
        for whole in chunks:
            if not count:
                self._scale = metres_per_unit(whole, self.options.units, self.options.up)
            for first in range(0, len(whole), _CHUNK):
                cloud = whole[first : first + _CHUNK]
                records = self._records(cloud, self._placed(cloud))
                records["row"] = np.arange(count, count := count + len(records))
                seen = self._see(records)
                self.scales.add(seen["fields"])
                step = 1 + self.size // 100
                self._spread.append(seen["xyz"][-self.inputs % step :: step].copy())
                self.inputs += len(seen)
                yield records

    def read_around(self, chunks: Iterable[PointCloud]) -> None:
        """Add the points of neighbouring files that are within the model's sight of this scan."""
        if not self.points.size:
            return
        inputs, bounds = self.settings.inputs, self.points.bounds()
        near = bounds.grown(inputs.metres(WIDEST_MARGIN * inputs.margin))
        for cloud in chunks:
            xyz = self._placed(cloud) if len(cloud) else cloud.points
            is_seen = bounds.grown(inputs.sight).holds(xyz)
            if is_seen.any() and set(inputs.fields or ()) <= set(cloud.fields):
                records = self._records(cloud[is_seen], xyz[is_seen])
                records["row"] = -1
                seen = self._see(records)
                self.points.add(seen.compress(near.holds(seen["xyz"])), self.threads)

    def _placed(self, cloud: PointCloud) -> NDArray[np.float64]:
        return scan_points(with_z_up(cloud.points * self._scale, self.options.up or "z"))

    def _records(self, cloud: PointCloud, xyz: NDArray[np.float64]) -> Records:
        count, las_codes = len(cloud), self.settings.las_codes
        records = np.zeros(count, self.dtype)
        records["xyz"], records["fields"] = xyz, raw_fields(cloud, self.settings.inputs)
        records["flag"][las.is_left_out(cloud.fields, count, las_codes)] = WITHHELD
        old = np.asarray(cloud.fields.get("classification", np.nan))
        if las_codes and (is_noise := las.is_noise(cloud.fields, count)).any():
            records["flag"][is_noise] = old[is_noise]
        for place, code in enumerate(self.options.keep, 1):
            if (is_kept := old == code).any():
                records["kept"][is_kept] = place
                self.kept_codes |= {code}
        return records

    def _see(self, records: Records) -> Records:
        """Store the context's sample of the records, and return those that the networks see."""
        is_input = records["flag"] == IS_INPUT
        seen = records if is_input.all() else records.compress(is_input)
        if self.settings.inputs.context and len(seen):
            self.context.add(
                seen.take(context_sample(seen["xyz"], self.settings.inputs)), self.threads
            )
        return seen

    @property
    def vertical_unit(self) -> float:
        """The length in metres of the cloud's unit along its up axis."""
        return abs(float(self._scale[abs(direction(self.options.up or "z")).argmax()]))

    @property
    def origin(self) -> NDArray[Any]:
        """The (3,) origin of the voxel grids, in metres."""
        if self.settings.inputs.grid == "fixed" or not self.inputs:
            return np.zeros(3)
        spread = np.sort(np.concatenate(self._spread), axis=0)
        return np.asarray(spread[len(spread) // 2])
