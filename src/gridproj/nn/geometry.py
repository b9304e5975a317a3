"""A projection's geometry as custom torch operators, which tracing and torch.export can record.

Both operators read the pixels on the CPU before the network starts. gridproj's own training and
prediction compute these arrays beforehand, and do not use them.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridproj.features.blocks import BLOCK_FEATURES, HEADS, PIXEL_FEATURES, block_arrays
from gridproj.features.windows import window_arrays, window_names

_BLOCK_NAMES = (
    *("down", "up", "centres", "features", "shares", "attention", "patch_attention", "mix"),
    *("members", "neighbours"),
)
_LIBRARY: Any = torch.library.Library("gridproj", "FRAGMENT")  # type: ignore[no-untyped-call]
_LIBRARY.define(f"blocks(Tensor points, Tensor idx, int[] grid) -> ({', '.join(['Tensor'] * 10)})")
_LIBRARY.define("windows(Tensor idx, int[] grid) -> Tensor[]")


def blocks_of(points: Tensor, idx: Tensor, grid: Sequence[int]) -> dict[str, Tensor]:
    """`features.blocks.block_arrays`, on the device of the points."""
    found = torch.ops.gridproj.blocks(points.detach().float(), idx, list(grid))
    found = [each.to(points.dtype) if each.is_floating_point() else each for each in found]
    return dict(zip(_BLOCK_NAMES, found, strict=True))


def windows_of(idx: Tensor, grid: Sequence[int], device: torch.device) -> dict[str, Tensor]:
    """`features.windows.window_arrays`, on a device."""
    found = torch.ops.gridproj.windows(idx, list(grid))
    return {name: each.to(device) for name, each in zip(window_names(grid), found, strict=True)}


def _blocks(points: Tensor, idx: Tensor, grid: list[int]) -> tuple[Tensor, ...]:
    arrays = block_arrays(points.cpu().numpy(), idx.cpu().numpy(), grid)
    return tuple(torch.from_numpy(arrays[name]).to(points.device) for name in _BLOCK_NAMES)


def _windows(idx: Tensor, grid: list[int]) -> list[Tensor]:
    arrays = window_arrays(idx.cpu().numpy(), grid)
    return [torch.from_numpy(arrays[name]) for name in window_names(grid)]


def _blocks_shapes(points: Tensor, idx: Tensor, grid: list[int]) -> tuple[Tensor, ...]:
    (batch, n, _), context = points.shape, torch.library.get_ctx()
    patches, members, neighbours = (context.new_dynamic_size(min=2) for _ in range(3))
    blocks = 4 * patches
    floats: list[tuple[Any, ...]] = [
        *[(n, PIXEL_FEATURES)] * 2,
        *[(blocks, 3), (blocks, BLOCK_FEATURES), (patches, 4)],
        *[(HEADS, blocks, blocks), (HEADS, patches, patches), (n, blocks)],
    ]
    rows = [points.new_empty((batch * blocks, k), dtype=torch.int32) for k in (members, neighbours)]
    return (*(points.new_empty((batch, *shape)) for shape in floats), *rows)


def _windows_shapes(idx: Tensor, grid: list[int]) -> list[Tensor]:
    size, (batch, n, _) = torch.library.get_ctx().new_dynamic_size, idx.shape
    shapes: list[tuple[Any, ...]] = [(size(min=2), 9), (size(min=2), size(min=2))]
    shapes.append((batch * math.prod(grid[:-1]) ** 2,))
    for level in range(len(grid)):
        pixels = size(min=1) if level else batch * n
        shapes += [(size(min=1), 9), (pixels,), (pixels, 9)]
    return [idx.new_empty(shape, dtype=torch.int32, device="cpu") for shape in shapes]


_LIBRARY.impl("blocks", _blocks, "CompositeExplicitAutograd")
_LIBRARY.impl("windows", _windows, "CompositeExplicitAutograd")
torch.library.register_fake("gridproj::blocks", _blocks_shapes, lib=_LIBRARY)
torch.library.register_fake("gridproj::windows", _windows_shapes, lib=_LIBRARY)
