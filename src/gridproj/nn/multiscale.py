"""The multi-scale U-Net of Lyu, Huang and Zhang (2020), dense and sparse."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.nn.geometry import windows_of
from gridproj.nn.layers import Head, group_max, is_traced, rows_of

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
            total = total + torch.cat(
                [F.conv2d(image, w, padding=int(w.shape[2]) // 2) for w in weights], 1
            )
        return total

    def at(self, source: int, table: Tensor, windows: Tensor, steady: bool = False) -> Tensor:
        """One source's contribution at m pixels, whose (m, 9) `windows` index the rows of `table`.

        Args:
            steady: whether m is the same from call to call. oneDNN then beats the BLAS on some
                CPUs, and torch uses it for any convolution that is dilated.
        """
        shares = []
        for weight in self.kernels(source):
            read = windows if weight.shape[1] == 3 else windows[:, 4]
            x, weight = rows_of(table, read).flatten(1), weight.flatten(1)
            if steady and x.is_cpu and not is_traced():
                column = x[None, :, None].permute(0, 3, 1, 2)
                shares.append(F.conv2d(column, weight[..., None, None], dilation=2)[0, ..., 0].T)
            else:
                shares.append(F.linear(x, weight))
        return torch.cat(shares, 1)


class MultiScaleUNet(nn.Module):
    """The paper's network: an Inception module down and up at each level of the projection.

    Args:
        classes: the number of labels.
        channels: the image's channels: 3, plus any features.
        grid: the projection's sides, from the top down, for any number of levels.
        kernels: (1, 3) is the Inception module; (1,) and (3,) are the single scales of Table 2.
        skips: False gives the plain encoder-decoders of Table 3.

    >>> import gridproj, numpy as np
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
        self.grid, self.side, self.skips = tuple(grid), math.prod(grid), skips
        self.pools = self.grid[::-1]
        widths = [_PIXEL_WIDTH] + [_WIDTH] * (len(grid) - 1)  # from the pixels up
        self.down = nn.ModuleList(
            Inception([below], width, kernels)
            for below, width in zip([channels, *widths], widths, strict=False)
        )
        self.fc = nn.Linear(widths[-1], _WIDTH)
        self.up = nn.ModuleList(
            Inception([_WIDTH, w] if skips else [_WIDTH], w, kernels) for w in widths
        )
        self.head = Head(_PIXEL_WIDTH, classes)

    def forward(self, img: Tensor) -> Tensor:
        """Map a (B, channels, H, W) image to (B, classes, H, W) logits."""
        if img.ndim != 4 or img.shape[2:] != (self.side, self.side):
            raise ValueError(
                f"img must have shape (batch, channels, {self.side}, {self.side}), not "
                f"{tuple(img.shape)}; for one from project, use img.permute(2, 0, 1)[None]"
            )
        encoded, x = self._encode(img, 0)
        for up, skip, pool in reversed(list(zip(self.up, encoded, self.pools, strict=True))):
            x = F.interpolate(x, scale_factor=pool)
            x = (up(x, skip) if self.skips else up(x)).relu()
        return self.head.scores(x.permute(0, 2, 3, 1), None).permute(0, 3, 1, 2)

    def forward_sparse(self, values: Tensor, idx: Tensor, classes: Tensor | None = None) -> Tensor:
        """Compute the logits of `forward` at the occupied pixels only.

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
        return self.on_windows(values, windows_of(idx, self.grid, values.device), classes)

    def on_windows(
        self, values: Tensor, windows: Mapping[str, Tensor], classes: Tensor | None = None
    ) -> Tensor:
        """Like `forward_sparse`, given the `features.windows.window_arrays` of the pixels."""
        down, side = self.down[0], self.side // self.pools[0]
        assert isinstance(down, Inception)
        # The first layer at the pixels near a point, then one row for all others, then zeros.
        first = down.at(0, _padded(values.flatten(0, 1)), windows["first"])
        features = _padded((first + down.bias).relu_())
        pooled = rows_of(group_max(features, windows["members"]), windows["patch_rows"])
        image = pooled.view(-1, side, side, _PIXEL_WIDTH).permute(0, 3, 1, 2)
        encoded, top = self._encode(image, 1)
        skips = [features, *(_padded(each.permute(0, 2, 3, 1).flatten(0, 2)) for each in encoded)]

        x = top.flatten(1)
        for level, up in reversed(list(enumerate(self.up))):
            assert isinstance(up, Inception)
            x = up.at(0, _padded(x), windows[f"coarse{level}"]) + up.bias
            x = rows_of(x, windows[f"pattern{level}"])
            if self.skips:
                x = x + up.at(1, skips[level], windows[f"skip{level}"], steady=level == 0)
            x = x.relu_()
        return self.head.scores(x.view(values.shape[0], -1, _PIXEL_WIDTH), classes)

    def _encode(self, x: Tensor, first_level: int) -> tuple[list[Tensor], Tensor]:
        encoded = []
        for level in range(first_level, len(self.pools)):
            encoded.append(self.down[level](x).relu())
            x = F.max_pool2d(encoded[-1], self.pools[level])
        return encoded, self.fc(x.flatten(1)).relu()[..., None, None]


def _padded(table: Tensor) -> Tensor:
    return torch.cat([table, torch.zeros_like(table[:1])])
