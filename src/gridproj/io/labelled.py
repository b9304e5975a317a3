"""Where labels go in a cloud's file, so that it loses none that it had."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.io.columns import AXES
from gridproj.las_codes import is_left_out

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.io import PointCloud


def is_classified(cloud: PointCloud) -> bool:
    """As in LAS, classes 0 and 1 say that a point has none."""
    codes = cloud.fields.get("classification")
    return codes is not None and bool(((codes != 0) & (codes != 1)).any())


def free_name(wanted: str, taken: Collection[str]) -> str:
    names = (wanted + f"_{i}" * (i > 1) for i in itertools.count(1))
    return next(name for name in names if name not in taken)


def holds(field: str, codes: NDArray[Any], las_format: Any) -> bool:
    """Whether the field of a LAS point format, or of any other file (None), can take the codes."""
    if field.lower() in ("", *AXES):
        return False
    if las_format is None or field not in las_format.standard_dimension_names:
        return True
    dimension = las_format.dimension_by_name(field)
    return bool(dimension.min <= codes.min() and codes.max() <= dimension.max)


def keeping_left_out(cloud: PointCloud, codes: NDArray[Any], las_codes: bool) -> NDArray[Any]:
    """The new classification, in which points that the model left out have their old codes."""
    if (old := cloud.fields.get("classification")) is None:
        return codes
    return np.where(is_left_out(cloud.fields, len(cloud), las_codes), old, codes)
