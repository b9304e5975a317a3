"""The geometric inputs that PatchUNet takes from a projection. None of them is learned."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gridproj._core import core
from gridproj.features.windows import check_pixels

if TYPE_CHECKING:
    from numpy.typing import NDArray

PIXEL_FEATURES, BLOCK_FEATURES, HEADS = 16, 12, 4


def block_arrays(
    points: NDArray[Any], idx: NDArray[Any], grid: Sequence[int]
) -> dict[str, NDArray[Any]]:
    """The arrays for B shapes of N points, each with T blocks. A block is a quarter of a patch.

    Returns:
        `down` and `up` (B, N, PIXEL_FEATURES), for the encoder and the decoder;
        `members` (B * T, S), each block's points; `neighbours` (B * T, up to 8), its nearest;
        `centres` (B, T, 3) and `features` (B, T, BLOCK_FEATURES);
        `shares` (B, T / 4, 4) each block's share of its patch's points;
        `attention` (B, HEADS, T, T) and `patch_attention` (B, HEADS, T / 4, T / 4), as biases;
        `mix` (B, N, T), how much each point takes from each block on the way up.
    """
    if points.ndim != 3 or points.shape[2] != 3 or idx.shape != (*points.shape[:2], 2):
        raise ValueError(
            "points must have shape (batch, n, 3) and idx (batch, n, 2), not "
            f"{points.shape} and {idx.shape}"
        )
    check_pixels(idx, math.prod(grid))
    return core.describe_blocks(points, idx, math.prod(grid), grid[-1])
