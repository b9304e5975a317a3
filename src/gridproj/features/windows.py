"""Which pixels a 3 x 3 convolution reads, in a batch of square images.

A pixel's number is (image * side + row) * side + column, and -1 lies outside every image. Used as
an index, -1 picks a table's last row, which callers keep at zero: the convolution's padding.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.int64]

_DOWN, _RIGHT = np.indices((3, 3)).reshape(2, 9) - 1


def window_names(grid: Sequence[int]) -> list[str]:
    kinds = "coarse", "pattern", "skip"
    return ["first", "members", "patch_rows", *(f"{k}{i}" for i in range(len(grid)) for k in kinds)]


def window_arrays(idx: NDArray[Any], grid: Sequence[int]) -> dict[str, NDArray[np.int32]]:
    """The row indices that `MultiScaleUNet.on_windows` gathers, for (B, N, 2) distinct pixels.

    Returns:
        `first` (near + 1, 9), the points in the window of each pixel near a point, and then one
        row for all other pixels;
        `members` (patches + 1, S), each patch's rows of `first`, and `patch_rows`, each pooled
        pixel's row of `members`;
        for each level i from the pixels up, the distinct windows `coarse{i}` on the level above,
        each pixel's `pattern{i}` among those, and its window `skip{i}` on the encoder's output.
    """
    batch, side, pools = len(idx), math.prod(grid), grid[::-1]
    pixels, area = pixel_numbers(idx, side), batch * side**2
    around = windows(pixels, side)
    near = distinct(around, area)
    wanted = np.concatenate([windows(near, side), np.full((1, 9), -1)])
    arrays = {"first": places_among(pixels, wanted, area, len(pixels))} | _pools(
        near, side, pools[0], batch
    )
    for level, pool in enumerate(pools):
        if level == 0:
            skip: NDArray[Any] = places_among(near, around, area, len(near) + 1)
        else:
            skip = windows(pixels, side) % (area + 1)
        patterns, pattern = upsampling_patterns(pixels, side, pool)
        side, area = side // pool, area // pool**2
        pixels = distinct(patterns, area)
        arrays[f"coarse{level}"] = places_among(pixels, patterns, area, len(pixels))
        arrays |= {
            f"pattern{level}": pattern.astype(np.int32),
            f"skip{level}": skip.astype(np.int32),
        }
    return arrays


def _pools(near: Pixels, side: int, pool: int, batch: int) -> dict[str, NDArray[np.int32]]:
    """The `members` and `patch_rows` arrays of the first max pooling.

    The background's row follows those of `near`, and joins every patch that `near` does not fill.
    """
    area, patch = batch * (side // pool) ** 2, pooled(near, side, pool)
    patches = distinct(patch, area)
    group = places_among(patches, patch, area, 0)
    group = np.concatenate([group, np.flatnonzero(np.bincount(group) < pool**2), [len(patches)]])
    sizes = np.bincount(group)
    places = (sizes.cumsum() - sizes)[:, None] + np.minimum(
        np.arange(sizes.max()), sizes[:, None] - 1
    )
    members = group.argsort(kind="stable")[places].clip(max=len(near)).astype(np.int32)
    return {
        "members": members,
        "patch_rows": places_among(patches, np.arange(area), area, len(patches)),
    }


def check_pixels(idx: NDArray[Any], side: int) -> None:
    if idx.min() < 0 or idx.max() >= side:
        raise ValueError(
            f"idx must lie within the network's {side} x {side} image, but spans {idx.min()} to "
            f"{idx.max()}; give project and the network the same grid"
        )


def pixel_numbers(idx: NDArray[Any], side: int) -> Pixels:
    """Convert (B, N, 2) rows and columns to (B * N,) pixel numbers."""
    check_pixels(idx, side)
    images = np.arange(len(idx))[:, None]
    pixels: Pixels = ((images * side + idx[..., 0]) * side + idx[..., 1]).ravel()
    return pixels


def windows(pixels: Pixels, side: int) -> Pixels:
    """The (m, 9) pixel numbers of each pixel's 3 x 3 window, row by row."""
    around: Pixels = pixels[:, None] + (_DOWN * side + _RIGHT)
    rows, columns = pixels // side % side, pixels % side
    edge = np.flatnonzero(
        (np.minimum(rows, columns) == 0) | (np.maximum(rows, columns) == side - 1)
    )
    if len(edge):
        r, c = rows[edge, None] + _DOWN, columns[edge, None] + _RIGHT
        around[edge] = np.where(
            (np.minimum(r, c) < 0) | (np.maximum(r, c) >= side), -1, around[edge]
        )
    return around


def places_among(among: Pixels, wanted: Pixels, area: int, missing: int) -> NDArray[np.int32]:
    """The index of each wanted pixel in `among`, or `missing`. The batch has `area` pixels."""
    table = np.full(area + 1, missing, np.int32)
    table[among] = np.arange(len(among))
    return table.take(wanted)


def distinct(pixels: Pixels, area: int) -> Pixels:
    """The distinct pixel numbers, sorted and without -1."""
    present = np.zeros(area + 1, bool)
    present[pixels] = True
    return np.flatnonzero(present[:-1])


def pooled(pixels: Pixels, side: int, by: int) -> Pixels:
    """The pixels that these fall into when the image shrinks `by` times."""
    rows, columns = np.divmod(pixels, side)
    return np.where(pixels < 0, -1, rows // by * (side // by) + columns // by)


def upsampling_patterns(pixels: Pixels, side: int, by: int) -> tuple[Pixels, Pixels]:
    """The distinct windows that these pixels have on an image upsampled `by` times.

    Returns them as (p, 9) pixels of the small image, and each pixel's window among the p. All
    pixels of a patch share one, unless they are on its border.
    """
    rows, columns = pixels // side % by, pixels % by
    border = (rows == 0) * 8 + (rows == by - 1) * 4 + (columns == 0) * 2 + (columns == by - 1)
    keys = pooled(pixels, side, by) * 16 + border
    _, examples, pattern = np.unique(keys, return_index=True, return_inverse=True)
    return pooled(windows(pixels[examples], side), side, by), pattern
