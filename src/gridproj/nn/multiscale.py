"""The multi-scale U-Net of Lyu, Huang and Zhang (2020), dense and sparse."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.nn import windows as index
from gridproj.nn.layers import Head, group_max, members_of

_PIXEL_WIDTH, _WIDTH = 128, 256  # channels out of Inception(64), and of Inception(128) or the FC


class Inception(nn.Module):
    """Convolutions of each kernel size side by side, before their ReLU.

    A convolution of joined inputs is the sum of one on each, so each source has weights of its own.
    """

    def __init__(self, sources: Sequence[int], width: int, kernels: Sequence[int]) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(width))
        # As (out, row, column, in), the order in which gathered windows come.
        self.weights = nn.ParameterList(
            torch.randn(width // len(kernels), k, k, channels) * math.sqrt(2 / sum(sources)) / k
            for channels in sources
            for k in kernels
        )
        self.branches = len(kernels)

    def kernels(self, source: int) -> list[Tensor]:
        return [self.weights[source * self.branches + i] for i in range(self.branches)]

    def forward(self, *sources: Tensor) -> Tensor:
        total = self.bias[:, None, None]
        for i, image in enumerate(sources):
            weights = (w.permute(0, 3, 1, 2) for w in self.kernels(i))
            total = total + torch.cat([F.conv2d(image, w, padding="same") for w in weights], 1)
        return total

    def at(self, source: int, table: Tensor, windows: NDArray[Any], steady: bool = False) -> Tensor:
        """One source's share at m pixels, whose (m, 9) windows are rows of `table`.

        Args:
            steady: whether m is the same from call to call. oneDNN then beats the BLAS on some
                CPUs, and torch uses it for any convolution that is dilated.
        """
        rows = torch.as_tensor(windows, dtype=torch.long, device=table.device)
        shares = []
        for weight in self.kernels(source):
            read = rows.flatten() if weight.shape[1] == 3 else rows[:, 4]
            x, weight = table.index_select(0, read).view(len(rows), -1), weight.flatten(1)
            if steady and x.is_cpu:
                column = x[None, :, None].permute(0, 3, 1, 2)
                shares.append(F.conv2d(column, weight[..., None, None], dilation=2)[0, ..., 0].T)
            else:
                shares.append(F.linear(x, weight))
        return torch.cat(shares, 1)


class MultiScaleUNet(nn.Module):
    """The paper's network: an Inception module down and up at each level of the projection.

    Args:
        classes: the number of labels.
        channels: of the image: 3, plus any features.
        grid: the projection's sides, from the top down, for any number of levels.
        kernels: (1, 3) is the Inception module; (1,) and (3,) are the single scales of Table 2.
        skips: False gives the plain encoder-decoders of Table 3.

    >>> import gridproj
    >>> points = np.random.default_rng(0).random((300, 3), np.float32)
    >>> img, idx = gridproj.project(points, grid=(3, 10))
    >>> net = MultiScaleUNet(classes=4, grid=(3, 10))
    >>> net(torch.from_numpy(img).permute(2, 0, 1)[None]).shape
    torch.Size([1, 4, 30, 30])
    >>> net.forward_sparse(torch.from_numpy(points)[None], torch.from_numpy(idx)[None]).shape
    torch.Size([1, 300, 4])
    """

    def __init__(
        self,
        classes: int = 50,
        channels: int = 3,
        grid: Sequence[int] = (16, 16),
        kernels: Sequence[int] = (1, 3),
        skips: bool = True,
    ) -> None:
        super().__init__()
        if sorted(kernels) not in ([1], [3], [1, 3]):
            raise ValueError(f"kernels must be (1, 3), (1,) or (3,), not {kernels}")
        if not grid or min(*grid, classes, channels) < 1:
            raise ValueError("classes, channels and each side of grid must be at least 1")
        self.pools, self.side, self.skips = tuple(reversed(grid)), math.prod(grid), skips
        widths = [_PIXEL_WIDTH] + [_WIDTH] * (len(grid) - 1)  # from the pixels up
        self.down = nn.ModuleList(
            Inception([below], width, kernels)
            for below, width in zip([channels, *widths], widths, strict=False)
        )
        self.fc = nn.Linear(widths[-1], _WIDTH)
        self.up = nn.ModuleList(Inception([_WIDTH] + [w] * skips, w, kernels) for w in widths)
        self.head = Head(_PIXEL_WIDTH, classes)

    def forward(self, img: Tensor) -> Tensor:
        """(B, channels, H, W) to logits (B, classes, H, W)."""
        if img.ndim != 4 or img.shape[2:] != (self.side, self.side):
            raise ValueError(
                f"img must have shape (batch, channels, {self.side}, {self.side}), not "
                f"{tuple(img.shape)}; for one from project, use img.permute(2, 0, 1)[None]"
            )
        encoded, x = self._encode(img, 0)
        for up, skip, pool in reversed(list(zip(self.up, encoded, self.pools, strict=True))):
            x = up(F.interpolate(x, scale_factor=pool), *[skip] * self.skips).relu()
        return self.head.scores(x.permute(0, 2, 3, 1), None).permute(0, 3, 1, 2)

    def forward_sparse(self, values: Tensor, idx: Tensor, classes: Tensor | None = None) -> Tensor:
        """What `forward` gives at the occupied pixels, computed only there.

        Args:
            values: (B, N, channels), the points and their features.
            idx: (B, N, 2), their distinct pixels. It is read on the CPU.
            classes: (B, P), to score only these classes for each cloud.

        Returns:
            Logits (B, N, classes), or (B, N, P).
        """
        if values.ndim != 3 or idx.shape != (*values.shape[:2], 2):
            raise ValueError(
                "values must have shape (batch, n, channels) and idx (batch, n, 2), not "
                f"{tuple(values.shape)} and {tuple(idx.shape)}"
            )
        batch, side = len(values), self.side
        pixels, area = index.pixel_numbers(idx.cpu().numpy(), side), batch * side**2
        around = index.windows(pixels, side)
        near = index.distinct(around, area)
        features = self._encode_pixels(values.flatten(0, 1), pixels, near, area)
        encoded, top = self._encode(self._pool_pixels(features, near, batch), 1)

        def decode(level: int, pixels: index.Pixels, side: int) -> Tensor:
            if level == len(self.pools):
                return top.flatten(1)
            up, pool = self.up[level], self.pools[level]
            assert isinstance(up, Inception)
            patterns, pattern = index.upsampling_patterns(pixels, side, pool)
            above_area = batch * (side // pool) ** 2
            above = index.distinct(patterns, above_area)
            coarse = _padded(decode(level + 1, above, side // pool))
            x = up.at(0, coarse, index.ranks(above, patterns, above_area, len(above))) + up.bias
            x = x.index_select(0, torch.as_tensor(pattern, device=x.device))
            if self.skips and level == 0:
                read = index.ranks(near, around, area, len(near) + 1)
                x = x.add_(up.at(1, features, read, steady=True))
            elif self.skips:
                skip = _padded(encoded[level - 1].permute(0, 2, 3, 1).flatten(0, 2))
                x = x.add_(up.at(1, skip, index.windows(pixels, side) % len(skip)))
            return x.relu_()

        return self.head.scores(decode(0, pixels, side).view(batch, -1, _PIXEL_WIDTH), classes)

    def _encode(self, x: Tensor, first_level: int) -> tuple[list[Tensor], Tensor]:
        encoded = []
        for level in range(first_level, len(self.pools)):
            encoded.append(self.down[level](x).relu())
            x = F.max_pool2d(encoded[-1], self.pools[level])
        return encoded, self.fc(x.flatten(1)).relu()[..., None, None]

    def _encode_pixels(
        self, values: Tensor, pixels: index.Pixels, near: index.Pixels, area: int
    ) -> Tensor:
        """The first layer at the pixels near a point, then one row for all others, then zeros."""
        down = self.down[0]
        assert isinstance(down, Inception)
        wanted = np.concatenate([index.windows(near, self.side), np.full((2, 9), -1)])
        x = down.at(0, _padded(values), index.ranks(pixels, wanted, area, len(pixels)))
        x[:-1] += down.bias
        return x.relu_()

    def _pool_pixels(self, features: Tensor, near: index.Pixels, batch: int) -> Tensor:
        pool, side, background = self.pools[0], self.side // self.pools[0], len(near)
        patch = index.pooled(near, self.side, pool)
        patches = index.distinct(patch, batch * side**2)
        # The background joins each patch that has a pixel to spare.
        group = index.ranks(patches, patch, batch * side**2, 0)
        group = np.concatenate([group, np.flatnonzero(np.bincount(group) < pool**2)])
        members = members_of(torch.from_numpy(group), torch.from_numpy(np.bincount(group)))
        members = F.pad(members.clamp_(max=background), (0, 0, 0, 1), value=background)
        maxima = group_max(features, members.to(features.device))
        every = np.arange(batch * side**2)
        rows = index.ranks(patches, every, len(every), len(patches))
        image = maxima.index_select(0, torch.as_tensor(rows, device=features.device))
        return image.view(batch, side, side, -1).permute(0, 3, 1, 2)


def _padded(table: Tensor) -> Tensor:
    return F.pad(table, (0, 0, 0, 1))
