"""The geometry that PatchUNet reads off a projection. None of it is learned."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gridproj.nn.layers import members_of

PIXEL_FEATURES, BLOCK_FEATURES = 16, 12
_NEIGHBOURS = 8
_LOCALITY = (40.0, 10.0, 2.0, 0.01)  # each attention head's penalty on squared distance
_SHARPNESS = 100.0  # the same, in a point's mix of blocks
_FAR = 1e5  # the squared distance to a block with no points
HEADS = len(_LOCALITY)


class Blocks(NamedTuple):
    """A block is a quarter of a patch. A batch has B clouds, of N points and T blocks each."""

    down: Tensor  # (B * N, PIXEL_FEATURES) for the encoder
    up: Tensor  # (B * N, PIXEL_FEATURES) for the decoder
    members: Tensor  # (B * T, S) points of each block
    centres: Tensor  # (B, T, 3)
    shapes: Tensor  # (B, T, BLOCK_FEATURES)
    neighbours: Tensor  # (B * T, 8) nearest blocks
    attention: Tensor  # (B * HEADS, T, T) bias
    shares: Tensor  # (B, T / 4, 4, 1) of its patch's points, that each block has
    patch_attention: Tensor  # (B * HEADS, T / 4, T / 4) bias
    mix: Tensor  # (B, T, N): how much each point takes from each block on the way up


@torch.no_grad()
def blocks_of(points: Tensor, idx: Tensor, grid: Sequence[int]) -> Blocks:
    """The factors bring each feature of a shape in the unit sphere to about unit size."""
    batch, count = points.shape[:2]
    cloud = torch.arange(batch, device=points.device)[:, None]
    row, column = idx.long().unbind(-1)
    side, patch = math.prod(grid), grid[-1]

    down, across = row * 2 // patch, column * 2 // patch
    cell = (down >> 1) * (side // patch) + (across >> 1)
    rank = row.new_zeros(batch, (side // patch) ** 2).scatter_(1, cell, 1).cumsum(1)
    per_cloud = 4 * int(rank[:, -1].max())
    block = (
        (rank.gather(1, cell) - 1) * 4 + (down & 1) * 2 + (across & 1) + cloud * per_cloud
    ).view(-1)
    sizes = torch.bincount(block, minlength=batch * per_cloud)

    # Means of each point's first and second powers give a centre and a covariance in one pass.
    xyz = points.flatten(0, 1)
    powers = torch.cat([xyz, _products(xyz)], 1)
    sums = powers.new_zeros(len(sizes), 9)
    if sums.is_cpu:  # each of the two adds in a fixed order only on its own kind of device
        sums.index_add_(0, block, powers)
    else:
        sums.index_put_((block,), powers, accumulate=True)
    centres, spreads = _moments(sums / sizes.clamp(min=1)[:, None])
    offsets = xyz - centres.index_select(0, block)
    shapes = torch.cat([centres * 2, centres.abs() * 2, spreads * 100], 1)
    centres = centres.view(batch, -1, 3)

    middle, spread = _moments(
        _window_means(powers, (cloud * (side + 2) + row + 1) * (side + 2) + column + 1, side + 2)
    )
    size = spread[:, :3].sum(1, keepdim=True).clamp_(min=0).add_(1e-5)
    radius = size.sqrt()
    surface = [(middle - xyz) / radius, spread * (2 / size), radius * math.sqrt(count / 20)]

    quarters = sizes.view(batch, -1, 4, 1)
    shares = quarters / quarters.sum(2, keepdim=True).clamp(min=1)
    between = _squared_distances(centres, sizes)
    between_patches = _squared_distances(
        (centres.view(batch, -1, 4, 3) * shares).sum(2), quarters.sum(2)
    )
    nearest = between.topk(min(_NEIGHBOURS, per_cloud), largest=False, sorted=False)
    itself = torch.arange(per_cloud, device=points.device)[:, None]
    neighbours = torch.where(nearest.values < _FAR / 2, nearest.indices, itself)
    # The squared distance, less the part that is the same for all blocks, as one product.
    squares = centres.square().sum(2, keepdim=True) + _FAR * (sizes == 0).view(batch, -1, 1)
    mix = (torch.cat([2 * centres, -squares], 2) * _SHARPNESS) @ F.pad(points, (0, 1), value=1).mT
    mix = mix.sub_(mix.amax(1, keepdim=True)).clamp_(min=-30).exp_()
    mix = mix.div_(mix.sum(1, keepdim=True))
    between_blocks = (points - (centres.mT @ mix).mT).flatten(0, 1)
    return Blocks(
        down=torch.cat([xyz * 2, offsets * 10, *surface], 1),
        up=torch.cat([xyz * 2, between_blocks * 10, *surface], 1),
        members=members_of(block, sizes),
        centres=centres,
        shapes=shapes.view(batch, per_cloud, -1),
        neighbours=(neighbours + cloud[..., None] * per_cloud).flatten(0, 1),
        attention=_attention_bias(between),
        shares=shares,
        patch_attention=_attention_bias(between_patches / 4),
        mix=mix,
    )


def _squared_distances(centres: Tensor, sizes: Tensor) -> Tensor:
    squares = centres.square().sum(2, keepdim=True)
    to = squares.mT + _FAR * (sizes == 0).view(len(centres), 1, -1)
    return torch.baddbmm(squares + to, centres, centres.mT, alpha=-2)


def _attention_bias(squares: Tensor) -> Tensor:
    """Kept clear of where the softmax would underflow, which is several times slower."""
    penalties = squares[:, None] * -squares.new_tensor(_LOCALITY)[:, None, None]
    return penalties.clamp_(min=-20).flatten(0, 1)


def _products(xyz: Tensor) -> Tensor:
    return torch.cat([xyz * xyz, xyz * xyz.roll(1, 1)], 1)


def _moments(means: Tensor) -> tuple[Tensor, Tensor]:
    centre = means[:, :3].contiguous()
    return centre, means[:, 3:] - _products(centre)


def _window_means(values: Tensor, pixels: Tensor, side: int) -> Tensor:
    """Over each point's 3 x 3 window. `pixels` (B, N) number a batch of images with a margin."""
    count, device = len(values), values.device
    occupant = torch.full((len(pixels) * side * side,), count, dtype=torch.int32, device=device)
    occupant[pixels.view(-1)] = torch.arange(count, dtype=torch.int32, device=device)
    steps = pixels.new_tensor([down * side + right for down in (-1, 0, 1) for right in (-1, 0, 1)])
    window = occupant.take(pixels.view(-1, 1) + steps)
    counted = F.pad(F.pad(values, (0, 1), value=1), (0, 0, 0, 1))
    sums = F.embedding_bag(window, counted, mode="sum")
    return sums[:, :-1] / sums[:, -1:]
