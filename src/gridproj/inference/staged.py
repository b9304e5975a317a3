"""A whole scan, read once into the form that tiles are cut from."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import las_codes as las
from gridproj.features.fields import FieldScales, raw_fields
from gridproj.features.pyramid import context_sample
from gridproj.features.scan_settings import ScanSettings
from gridproj.inference.spill import SpillFile
from gridproj.io import PointCloud
from gridproj.io.units import metres_per_unit
from gridproj.terrain import with_z_up
from gridproj.voxels import scan_points

if TYPE_CHECKING:
    from numpy.typing import NDArray

IS_INPUT, WITHHELD = 0, 1  # a record's "flag"; that of noise is its LAS code


class StagedScan:
    """Its records have `xyz` in metres with z up, raw `fields`, their `row` and a `flag`.

    Attributes:
        points: all its records.
        context: those that the context needs.
        inputs: how many of its points the networks see.
    """

    def __init__(
        self, settings: ScanSettings, size: int, folder: Path | None, threads: int
    ) -> None:
        self.settings, self.size, self.threads, self.inputs = settings, size, threads, 0
        fields = "fields", "f4", (len(settings.inputs.names),)
        self.dtype = np.dtype([("xyz", "f8", 3), ("row", "i8"), fields, ("flag", "u1")], align=True)
        self.points, self.context = SpillFile(self.dtype, folder), SpillFile(self.dtype, folder)
        self.scales = FieldScales(settings.inputs, size)
        self._spread: list[NDArray[np.float64]] = []

    def close(self) -> None:
        self.points.close()
        self.context.close()

    def read(self, chunks: Iterable[PointCloud], units: str | None, up: str | None) -> None:
        scale = None
        for cloud in chunks:
            scale = metres_per_unit(cloud, units) if scale is None else scale
            self._add(scan_points(with_z_up(cloud.points * scale, up or "z")), cloud)

    def _add(self, xyz: NDArray[np.float64], cloud: PointCloud) -> None:
        count, inputs, threads = len(xyz), self.settings.inputs, self.threads
        records = np.zeros(count, self.dtype)
        records["xyz"], records["fields"] = xyz, raw_fields(cloud, inputs)
        records["row"] = np.arange(self.points.size, self.points.size + count)
        seen = records
        if (left_out := las.is_left_out(cloud.fields, count, self.settings.las_codes)).any():
            records["flag"][left_out] = WITHHELD
            if self.settings.las_codes and (noise := las.is_noise(cloud.fields, count)).any():
                records["flag"][noise] = np.asarray(cloud.fields["classification"])[noise]
            seen, xyz = records.compress(~left_out), xyz[~left_out]
        self.points.add(records, threads)
        self.scales.add(seen["fields"])
        step = 1 + self.size // 100
        self._spread.append(xyz[-self.inputs % step :: step].copy())
        self.inputs += len(seen)
        if inputs.context and len(seen):
            self.context.add(seen.take(context_sample(xyz, inputs)), threads)

    @property
    def origin(self) -> NDArray[Any]:
        """Where the grids of voxels start."""
        if self.settings.inputs.grid == "fixed" or not self.inputs:
            return np.zeros(3)
        spread = np.sort(np.concatenate(self._spread), axis=0)
        return np.asarray(spread[len(spread) // 2])
