"""Converts users' arguments to what the C++ core takes, or raises a ValueError that says why."""

from __future__ import annotations

import math
import numbers
import operator
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._geometry import geometry_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

MAX_POINTS = 1_000_000_000


def numeric(value: ArrayLike, name: str, kinds: str = "biuf") -> NDArray[Any]:
    try:
        if hasattr(value, "detach"):  # a torch tensor, on any device; NumPy has no bfloat16
            tensor = value.detach().cpu()
            value = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor
        array = np.asarray(value)
        if array.dtype == object:  # as from a table with mixed columns
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in kinds:
        raise ValueError(f"{name} has dtype {array.dtype}; convert it to real numbers")
    return array


def points(value: Any, name: str = "points") -> NDArray[Any]:
    """Return numbers as an array, or the points of a trimesh or Open3D mesh or cloud."""
    geometry = geometry_of(value)
    return numeric(geometry.points if geometry else value, name)


def coordinates(
    value: ArrayLike, name: str = "points", columns: int = 3, limit: int = MAX_POINTS
) -> NDArray[Any]:
    """Finite (n, columns) coordinates, as contiguous float32 or float64."""
    array = points(value, name)
    if array.size == 0:
        raise ValueError(f"{name} is empty, with shape {array.shape}; give at least one point")
    if array.ndim != 2 or array.shape[1] != columns:
        advice = ""
        if array.ndim == 2 and array.shape[0] == columns:
            advice = f"; pass {name}.T"
        elif array.ndim == 2 and array.shape[1] > columns:
            advice = f"; pass {name}[:, :{columns}]"
        elif array.ndim == 3 and array.shape[2] == columns:
            advice = "; pass one cloud, or use project_batch for several"
        raise ValueError(f"{name} must have shape (n, {columns}), not {array.shape}{advice}")
    if len(array) > limit:
        raise ValueError(f"{name} has {len(array):,} rows; give at most {limit:,} at a time")
    array = np.require(array, np.float32 if array.dtype == np.float32 else np.float64, ["C", "A"])
    finite = np.isfinite(array)
    if not finite.all():
        row = int(finite.argmin()) // columns
        raise ValueError(
            f"{name} has NaN or infinity, first in row {row}: {array[row].tolist()}; "
            f"keep only {name}[np.isfinite({name}).all(axis=1)]"
        )
    return array


def codes(value: ArrayLike, name: str) -> NDArray[Any]:
    """Return labels as an integer array. Some files store them as floats."""
    array = numeric(value, name)
    if array.dtype.kind == "f" and not ((abs(array) < 2**53) & (array == np.floor(array))).all():
        raise ValueError(f"{name} are not all whole numbers")
    return array if array.dtype.kind in "iu" else array.astype(np.int64)


def integer(value: Any, name: str, low: int = 1, high: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be a whole number, not {value!r}") from None
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low} to {high:,}, not {number}")
    return number


def alpha(value: Any) -> float:
    if not isinstance(value, float | numbers.Real) or not 1 <= float(value) < math.inf:
        raise ValueError(f"alpha must be a finite number of at least 1, not {value!r}")
    return float(value)


def positive(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def seed(value: Any) -> int:
    return integer(value, "seed", 0, 2**64 - 1)


def threads(value: Any) -> int:
    """Check a number of threads. None means every core that this process may use."""
    if value is not None:
        return integer(value, "threads")
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
