"""Moves per-point values to an image and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks, _loops

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_CHUNK = 1 << 18  # values moved at a time: bounds the copies that casting needs, and lets Ctrl-C in
_MOST_MATRIX_SIDE = 6  # trailing square axes up to this size are a per-pixel matrix, not an image
_WORDS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


def rasterize(
    values: ArrayLike, idx: ArrayLike, shape: Sequence[int], fill: complex = 0
) -> NDArray[Any]:
    """Put each point's value at its pixel.

    Args:
        values: (n, ...) of any numeric dtype.
        idx: (n, 2) rows and columns, as `project` gives them.
        shape: the image's (H, W). The shape of an image with channels will do.
        fill: the value of empty pixels. It must fit the dtype of `values`.

    Returns:
        (H, W, ...) with the dtype of `values`.

    >>> rasterize([7, 8], [[0, 1], [1, 0]], (2, 2), fill=-1).tolist()
    [[-1, 7], [8, -1]]
    """
    values = _checks.numeric(values, "values", "biufc")
    pixels = _pixels(idx)
    if values.shape[:1] != pixels.shape[:1]:
        raise ValueError(f"values has shape {values.shape}, but idx has {len(pixels)} rows")
    if np.ndim(shape) != 1 or len(shape) not in (2, 3):
        raise ValueError(f"shape must be (height, width), not {shape!r}")
    height, width = (_checks.integer(side, "each side of shape") for side in shape[:2])
    empty = _fill_value(fill, values.dtype)
    img = np.zeros((height, width, *values.shape[1:]), values.dtype)
    if empty != 0:
        img[...] = empty
    scatter(values, pixels, img)
    return img


def unproject(img: ArrayLike, idx: ArrayLike) -> NDArray[Any]:
    """Read each point's value from its pixel.

    Args:
        img: (H, W, ...) of any numeric dtype.
        idx: (n, 2) rows and columns, as `project` gives them.

    Returns:
        (n, ...) with the dtype of `img`.

    >>> unproject([[0, 7], [8, 0]], [[0, 1], [1, 0]]).tolist()
    [7, 8]
    """
    img = _checks.numeric(img, "img", "biufc")
    pixels = _pixels(idx)
    if img.ndim < 2:
        raise ValueError(f"img must have shape (H, W, ...), not {img.shape}")
    _check_channels_last(img.shape, pixels)
    values = np.empty((len(pixels), *img.shape[2:]), img.dtype)
    source = _words(img if img.itemsize in _WORDS else np.ascontiguousarray(img))
    for rows in _chunks(values):
        outside = _loops.move_pixels(source, _words(values[rows, None]), pixels[rows], False)
        _check_inside(outside, rows, pixels, img)
    return values


def _check_channels_last(shape: tuple[int, ...], idx: NDArray[np.int32]) -> None:
    """Refuse an array that looks like (C, H, W) or (B, C, H, W), given that images are square."""
    is_square_last = len(shape) > 2 and shape[-2] == shape[-1] and shape[0] != shape[1]
    if is_square_last and len(idx) and shape[-1] > max(idx.max(), _MOST_MATRIX_SIDE):
        raise ValueError(
            f"img has shape {shape}, so its channels seem to come first, but channels go last; "
            "pass np.moveaxis(img, 0, -1), or use gridproj.nn.unproject"
        )


def scatter(values: NDArray[Any], idx: NDArray[np.int32], img: NDArray[Any]) -> None:
    """Write (n, ...) values into an (H, W, ...) image, cast to its dtype."""
    target = _words(img)
    for rows in _chunks(values):
        source = _words(np.ascontiguousarray(values[rows, None], img.dtype))
        _check_inside(_loops.move_pixels(source, target, idx[rows], True), rows, idx, img)


def _words(array: NDArray[Any]) -> NDArray[Any]:
    flat = array.reshape(*array.shape[:2], math.prod(array.shape[2:]))
    return flat.view(_WORDS.get(array.itemsize, np.uint64))


def _chunks(values: NDArray[Any]) -> list[slice]:
    step = 1 + _CHUNK // (1 + math.prod(values.shape[1:]))
    return [slice(start, start + step) for start in range(0, len(values), step)]


def _pixels(idx: ArrayLike) -> NDArray[np.int32]:
    array = _checks.numeric(idx, "idx")
    if array.dtype.kind not in "iu" or array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"idx must be (n, 2) integers, not {array.shape} of {array.dtype}")
    pixels = np.ascontiguousarray(array, np.int32)
    if array.dtype != np.int32 and (pixels != array).any():
        row = int((pixels != array).argmax()) // 2
        raise ValueError(f"idx row {row} is {array[row].tolist()}, outside any image")
    return pixels


def _check_inside(outside: int, rows: slice, idx: NDArray[np.int32], img: NDArray[Any]) -> None:
    if outside >= 0:
        row = rows.start + outside
        raise ValueError(
            f"idx row {row} is {idx[row].tolist()}, outside an image of "
            f"{img.shape[0]} x {img.shape[1]} (channels go last)"
        )


def _fill_value(fill: complex, dtype: np.dtype[Any]) -> NDArray[Any]:
    wanted = _checks.numeric(fill, "fill", "biufc" if dtype.kind == "c" else "biuf")
    with np.errstate(all="ignore"):
        value = wanted.astype(dtype)
    fits = np.isfinite(value) == np.isfinite(wanted) if dtype.kind in "fc" else value == wanted
    if wanted.ndim or not fits:
        raise ValueError(f"fill={fill!r} does not fit values of dtype {dtype}; cast them first")
    return value
