"""The headerless float32 sweeps of KITTI (4 values a point) and nuScenes (5)."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud

_FIELDS = ("intensity", "ring")
_SAMPLE = 1000  # the number of values to inspect; it is a multiple of both widths


def read(file: BinaryIO, path: Path) -> PointCloud:
    raw = np.fromfile(file, np.uint8)
    values = raw[: len(raw) // 4 * 4].view("<f4")
    rings = values[4:_SAMPLE:5]
    has_rings = len(rings) > 3 and 0 < rings.max() < 256 and (rings == abs(rings.round())).all()
    width = 5 if path.name.lower().endswith(".pcd.bin") or has_rings else 4
    if len(raw) % (4 * width):
        raise ValueError(
            f"its {len(raw):,} bytes are not whole points of {width} float32; "
            "it is cut short, or not a KITTI or nuScenes sweep"
        )
    table = values.reshape(-1, width)
    sample = table[: _SAMPLE // width]
    largest = np.fmax.reduce(abs(sample), axis=None)
    if not (largest == 0 or 1e-2 < largest < 1e7) or sample[:, 3].min() < 0:
        raise ValueError(
            "its values are not the float32 x, y, z and intensity of a KITTI or nuScenes sweep"
        )
    return PointCloud(table[:, :3], dict(zip(_FIELDS, table.T[3:], strict=False)))
