"""From a scan to what the point embedder sees. Training and prediction share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.io.columns import COLOUR
from gridproj.voxels import Voxels

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io import PointCloud

GEOMETRY = 14  # inputs of a voxel, before its fields
_NEIGHBOURS, _MEMBERS = 16, 8
_CELL, _COLUMNS = 8, (5, 15, 50)  # in voxel sides


@dataclass(frozen=True)
class ScanInputs:
    """What a model takes from a scan."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    voxel: float | None = None
    """The side, in metres. The default follows the spacing of the training scans."""
    fields: tuple[str, ...] | None = None
    """What a scan must have. The default is colour and intensity, if all in training do."""
    optional: tuple[str, ...] = ()
    """Fields that help where a scan has them. Training often hides them."""

    def __post_init__(self) -> None:
        if self.voxel is not None:
            _checks.positive(self.voxel, "voxel")

    @property
    def names(self) -> tuple[str, ...]:
        return (*(self.fields or ()), *self.optional)

    def raw_fields(self, cloud: PointCloud) -> NDArray[np.float32]:
        """(n, names), with zero for what is missing or not finite."""
        table = np.zeros((len(cloud), len(self.names)), np.float32)
        for column, name in zip(table.T, self.names, strict=True):
            if name in cloud.fields:
                values = _checks.numeric(cloud.fields[name], f"field {name!r}")
                if values.shape != column.shape:
                    raise ValueError(f"field {name!r} has shape {values.shape}, not {column.shape}")
                column[:] = np.where(abs(values.astype(np.float64)) < 1e30, values, 0)
            elif name not in self.optional:
                raise ValueError(
                    f"the model needs the field {name!r}; "
                    f"the scan has {', '.join(cloud.fields) or 'only coordinates'}"
                )
        return table

    def encode(self, raw: NDArray[np.float32]) -> NDArray[np.float32]:
        """Colour from 0 to 1, whatever its depth. Intensity relative to the rest of the scan's."""
        table = np.arcsinh(raw)
        brightest = raw[:, [name in COLOUR for name in self.names]].max(initial=0)
        for name, column, values in zip(self.names, table.T, raw.T, strict=True):
            if name in self.optional and values.min() == values.max():  # as LAS fills what it lacks
                column[:] = 0
            elif name in COLOUR:
                column[:] = values / (65535 if brightest > 255 else 255 if brightest > 1 else 1)
            elif name == "intensity":
                low, middle, high = np.percentile(
                    values[:: 1 + len(values) // 20_000], [10, 50, 90]
                )
                column[:] = np.arcsinh((values - middle) * 3.0 / np.float64(high - low or np.inf))
        return table


class Prepared:
    """A scan's voxels, the larger cells that hold them, and the embedder's arrays for both."""

    def __init__(
        self, points: NDArray[Any], fields: NDArray[np.float32], side: float, threads: int
    ) -> None:
        origin = np.sort(points[:: 1 + len(points) // 100], axis=0)
        self.voxels = voxels = Voxels(points - origin[len(origin) // 2], side, _NEIGHBOURS, threads)
        cells = Voxels(voxels.centres, _CELL * side, _NEIGHBOURS, threads)
        self.spacing = max(core.point_spacing(voxels.centres, 0, threads), side)
        heights = [np.arcsinh(voxels.heights(c * side, side))[:, None] / 2 for c in _COLUMNS]
        firsts = cells.sizes.cumsum() - cells.sizes
        places = firsts[:, None] + cells.sizes[:, None] * np.arange(_MEMBERS) // _MEMBERS
        self.arrays: dict[str, NDArray[Any]] = {
            "members": cells.of_point.argsort(kind="stable")[places].astype(np.int32),
            "cell": cells.of_point,
        }
        own: list[NDArray[Any]] = [*heights, voxels.mean(fields)]
        for name, level, more in ("voxel", voxels, own), ("cell", cells, own[:0]):
            at = (level.centres / level.side).clip(-1e6, 1e6).astype(np.float32)
            self.arrays |= {
                f"{name}_places": at,
                f"{name}_neighbours": level.neighbours,
                f"{name}_inputs": np.hstack([level.shapes, _surroundings(level, at), *more]),
            }


def _surroundings(level: Voxels, at: NDArray[np.float32]) -> NDArray[np.float32]:
    """(m, 7): how far the neighbours reach, and the nearest and all of them rise and fall."""
    z = at[:, 2:] * np.array([1, -1, 0, 0], np.float32)
    spans = [
        core.group_max(z, level.neighbours[:, :k], False, level.threads)[0][:, :2] - z[:, :2]
        for k in (5, _NEIGHBOURS)
    ]
    offsets = [at.take(level.neighbours[:, rank], axis=0) - at for rank in (2, -1)]
    radii = [np.sqrt(np.einsum("ij,ij->i", each, each))[:, None] for each in offsets]
    size = np.log(level.sizes, dtype=np.float32)[:, None] / 2
    return np.hstack([np.arcsinh(3 * np.hstack(spans)) / 2, np.log1p(np.hstack(radii)) - 1, size])


def joined(scans: Sequence[Prepared]) -> dict[str, NDArray[Any]]:
    """The arrays of several scans, as those of one scan in separate pieces."""
    if len(scans) == 1:
        return scans[0].arrays
    counts_in = {
        "members": "voxel",
        "voxel_neighbours": "voxel",
        "cell_neighbours": "cell",
        "cell": "cell",
    }
    batch = {}
    for name in scans[0].arrays:
        parts, first = [], 0
        for scan in scans:
            parts.append(scan.arrays[name] + first if first else scan.arrays[name])
            first += len(scan.arrays[f"{counts_in[name]}_places"]) if name in counts_in else 0
        batch[name] = np.concatenate(parts)
    return batch
