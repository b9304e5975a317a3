"""Moves per-point values to a batch of images and back, with gradients, on any device."""

from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor

from gridproj.nn.layers import is_traced


def rasterize(values: Tensor, idx: Tensor, shape: int | Sequence[int], fill: float = 0) -> Tensor:
    """Put each point's values at its pixel, with channels first.

    Args:
        values: (B, N, C), or (B, N) for a mask. If `idx` has no batch axis, nor does this.
        idx: (B, N, 2) rows and columns, as `project` gives them. A row of -1 is padding, which
            lets clouds of several sizes share a batch.
        shape: the image's side, or its (H, W).
        fill: the value of empty pixels.

    Returns:
        (B, C, H, W), or (B, H, W) for a mask, with the dtype and device of `values`.

    >>> rasterize(torch.tensor([[7, 8]]), torch.tensor([[[0, 1], [1, 0]]]), 2, fill=-1).tolist()
    [[[-1, 7], [8, -1]]]
    """
    values = torch.as_tensor(values)
    sides = tuple(shape) if isinstance(shape, Sequence) else (shape, shape)
    if len(sides) != 2 or not all(isinstance(side, Integral | torch.SymInt) for side in sides):
        raise ValueError(f"shape must be a whole side or (height, width), not {shape!r}")
    if not (values.is_floating_point() or values.is_complex() or values.dtype == torch.bool):
        limits = torch.iinfo(values.dtype)
        if not (limits.min <= fill <= limits.max and fill % 1 == 0):
            raise ValueError(
                f"fill={fill!r} does not fit values of {values.dtype}; cast them first"
            )
    pixels = _pixels(idx, sides[0], sides[1], values.device)
    if values.shape[: pixels.ndim] != pixels.shape or values.ndim > pixels.ndim + 1:
        raise ValueError(
            f"values has shape {tuple(values.shape)}, but for that idx it must be "
            f"{tuple(pixels.shape)}, with any channels after that"
        )
    area = sides[0] * sides[1]
    may_have_padding = not _is_readable(pixels) or bool((pixels == area).any())
    if values.ndim > pixels.ndim:
        values = values.mT
        pixels = pixels.unsqueeze(-2).expand_as(values)
    image = values.new_full((*values.shape[:-1], area + int(may_have_padding)), fill)
    image.scatter_(-1, pixels, values)
    return image[..., :area].contiguous().view(*values.shape[:-1], *sides)


def unproject(images: Tensor, idx: Tensor) -> Tensor:
    """Read each point's values from its pixel. Padding gets 0.

    Args:
        images: (B, C, H, W), or (B, H, W) for masks. If `idx` has no batch axis, nor does this.
        idx: (B, N, 2), as for `rasterize`.

    Returns:
        (B, N, C), or (B, N) for masks.

    >>> unproject(torch.tensor([[[0, 7], [8, 0]]]), torch.tensor([[[0, 1], [1, 0]]])).tolist()
    [[7, 8]]
    """
    if (
        images.ndim not in (idx.ndim, idx.ndim + 1)
        or images.shape[: idx.ndim - 2] != idx.shape[:-2]
    ):
        raise ValueError(
            f"images has shape {tuple(images.shape)} and idx {tuple(idx.shape)}; give (B, C, H, W) "
            "and (B, N, 2)"
        )
    flat = images.flatten(-2)
    pixels = _pixels(idx, images.shape[-2], images.shape[-1], images.device)
    has_channels = flat.ndim > pixels.ndim
    if has_channels:
        pixels = pixels.unsqueeze(-2).expand(*flat.shape[:-1], -1)
    is_padding = pixels == flat.shape[-1]
    values = flat.gather(-1, pixels.masked_fill(is_padding, 0)).masked_fill(is_padding, 0)
    return values.mT if has_channels else values


def _pixels(idx: Tensor, height: int, width: int, device: torch.device) -> Tensor:
    """Flat pixel indices. Padding gets height * width, and a pixel outside the image one more."""
    idx = torch.as_tensor(idx)
    if idx.ndim not in (2, 3) or idx.shape[-1] != 2 or idx.is_floating_point():
        raise ValueError(f"idx must be (B, N, 2) integers, not {tuple(idx.shape)} of {idx.dtype}")
    rows, columns = idx.long().unbind(-1)
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    is_padding = (rows == -1) & (columns == -1)
    # otherwise torch's own bounds check catches it
    if _is_readable(idx) and not (is_inside | is_padding).all():
        outside = idx[~(is_inside | is_padding)][0].tolist()
        raise ValueError(
            f"idx has {outside}, outside an image of {height} x {width} (channels go first)"
        )
    beyond = height * width + 1 - is_padding.long()
    return torch.where(is_inside, rows * width + columns, beyond).to(device)


def _is_readable(tensor: Tensor) -> bool:
    """Whether its values can be looked at without stalling a GPU or fixing them in a graph."""
    return tensor.device.type == "cpu" and not is_traced()
