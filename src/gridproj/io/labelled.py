"""Adds labels to a cloud's file without losing any that it had."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.io import PointCloud, write
from gridproj.io.columns import exactly

if TYPE_CHECKING:
    from numpy.typing import NDArray


def write_labelled(
    path: Path, cloud: PointCloud, codes: NDArray[Any], *, field: str | None, overwrite: bool
) -> str:
    """Write the cloud with `codes` in `field`, or else in a free one. Returns the field's name."""
    field = field or _free_field(cloud, codes, path.suffix.lower() in (".las", ".laz"))
    fields: dict[str, Any] = cloud.fields | {
        field: exactly(codes, [np.uint8, np.int16, np.int32, np.int64])
    }
    write(
        path,
        PointCloud(cloud.points, fields, faces=cloud.faces, header=cloud.header),
        overwrite=overwrite,
    )
    return field


def _free_field(cloud: PointCloud, codes: NDArray[Any], to_las: bool) -> str:
    """In LAS, classes 0 and 1 say that a point has none. Elsewhere they may be true labels."""
    point_format = getattr(cloud.header, "point_format", None)
    old = cloud.fields.get("classification")
    is_free = old is None or (point_format is not None and old.max(initial=0) <= 1)
    highest = 31 if point_format is not None and point_format.id < 6 else 255
    if is_free and not (to_las and (codes.min() < 0 or codes.max() > highest)):
        return "classification"
    names = ("prediction" + f"_{i}" * (i > 1) for i in itertools.count(1))
    return next(name for name in names if name not in cloud.fields)
