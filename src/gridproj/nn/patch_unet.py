"""The default network: a U-Net from pixels to quarter patches to patches, and back."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.features.blocks import BLOCK_FEATURES, HEADS, PIXEL_FEATURES
from gridproj.features.samples import SURFACE_FEATURES
from gridproj.nn.geometry import blocks_of
from gridproj.nn.layers import Head, group_max, silent

_THIN, _THICK = 32, 64  # few channels at the pixels, which would otherwise take nearly all the time
_FREQUENCIES = 24
_DROPPED = 0.1


class _EdgeConvolution(nn.Module):
    """A residual edge convolution: the maximum over neighbours' features and relative positions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.norm, self.ends = nn.LayerNorm(width), nn.Linear(width, width)
        self.place, self.out = nn.Linear(3, width // 2, bias=False), nn.Linear(width // 2, width)

    def forward(self, x: Tensor, blocks: Mapping[str, Tensor]) -> Tensor:
        ends, half = self.ends(self.norm(x)), self.width // 2
        with torch.autocast(x.device.type, enabled=False):  # differences need the precision
            place = self.place(blocks["centres"].reshape(-1, 3) * 8)
        best = group_max(ends[:, :half] + place, blocks["neighbours"]) + ends[:, half:] - place
        change: Tensor = self.out(best.relu_())
        return x + change


class _PointConvolution(nn.Module):
    """An edge convolution between points. It has no norm, which would be too slow for so many."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offer, self.own = nn.Linear(width, _THIN, bias=False), nn.Linear(width, _THIN)
        self.place, self.out = nn.Linear(3, _THIN, bias=False), silent(_THIN, width)

    def forward(self, x: Tensor, blocks: Mapping[str, Tensor]) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            place = self.place(blocks["points"].reshape(-1, 3) * 24)
        best = group_max(self.offer(x) + place, blocks["nearest"]) - place
        return torch.addmm(x, (best.to(x.dtype) + self.own(x)).relu_(), self.out.weight.T)


class _Attention(nn.Module):
    """A transformer layer in which a bias gives each head its own spatial range."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.out, last = nn.Linear(width, width), nn.Linear(2 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), last)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(last.weight)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """Update (B * T, width) features, with a (B, HEADS, T, T) bias on the attention logits."""
        # On a CPU this trains almost twice as fast as scaled_dot_product_attention.
        batch, size = bias.shape[0], self.width // HEADS
        q, k, v = (
            each.reshape(batch, -1, HEADS, size).transpose(1, 2)
            for each in self.qkv(x).split(self.width, 1)
        )
        heard = ((q * size**-0.5) @ k.transpose(2, 3) + bias).softmax(3) @ v
        x = self._add(x, self.out(heard.transpose(1, 2).reshape(-1, self.width)), batch)
        return self._add(x, self.mlp(x), batch)

    def _add(self, x: Tensor, change: Tensor, batch: int) -> Tensor:
        """Add a residual with stochastic depth: in training, some clouds skip it."""
        if not self.training:
            return x + change
        kept = F.dropout(x.new_ones(batch, 1, 1), _DROPPED)
        return x + (change.view(batch, -1, self.width) * kept).view_as(x)


class PatchUNet(nn.Module):
    """Labels the points of objects in the unit sphere, touching only occupied pixels.

    Each pixel reads the surface in its 3 x 3 window. Pixels are pooled into the four quarters of
    their patch, and those into patches. At both levels they attend to each other. On the way back
    up, each point takes from the quarters near it.

    Args:
        classes: the number of labels.
        categories: the number of kinds of shape.
        grid: the projection's sides, from the top down.
        width: the number of channels of the quarters and the patches.
        depth: the number of attention layers among the quarters. The patches have one more.
        fields: the number of input fields of each point, besides its coordinates.
        finer: whether each point also takes features from its nearest neighbours in 3D, at the
            start and at the end. With this or with fields, call `on_blocks` with what
            `PartSettings.network_arrays` gives.

    >>> import gridproj
    >>> points = torch.rand(500, 3)
    >>> idx = torch.from_numpy(gridproj.embed(points).idx)
    >>> PatchUNet(classes=4)(points[None], idx[None]).shape
    torch.Size([1, 500, 4])
    """

    def __init__(
        self,
        classes: int = 50,
        categories: int = 1,
        grid: Sequence[int] = (16, 16),
        width: int = 96,
        depth: int = 2,
        fields: int = 0,
        finer: bool = False,
    ) -> None:
        super().__init__()
        self.grid, self.width = tuple(grid), width
        self.encode = nn.Linear(PIXEL_FEATURES, _THIN)
        self.pool = nn.Linear(_THIN, _THICK)
        self.lift = nn.Sequential(nn.Linear(_THICK, width), nn.LayerNorm(width))
        self.fourier_frequencies: Tensor
        self.register_buffer(
            "fourier_frequencies",
            (torch.randn(3, _FREQUENCIES) * torch.linspace(1, 6, _FREQUENCIES)).half().float(),
        )
        self.place = nn.Linear(BLOCK_FEATURES + 2 * _FREQUENCIES, width)
        self.category = nn.Embedding(categories, width)
        nn.init.normal_(self.category.weight, std=0.3)
        self.edges_down, self.edges_up = _EdgeConvolution(width), _EdgeConvolution(width)
        self.quarters = nn.ModuleList(_Attention(width) for _ in range(depth))
        self.patches = nn.ModuleList(_Attention(width) for _ in range(depth + 1))
        self.lower = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _THICK))
        self.skip = nn.Linear(_THIN + PIXEL_FEATURES, _THICK, bias=False)
        self.decode = nn.Linear(_THICK, _THICK)
        self.head = Head(_THICK, classes)
        self.fields = silent(fields, _THIN + _THICK) if fields else None
        self.surfaces = silent(SURFACE_FEATURES, _THIN) if finer else None
        self.points_down = _PointConvolution(_THIN) if finer else None
        self.points_up = _PointConvolution(_THICK) if finer else None

    def forward(
        self,
        points: Tensor,
        idx: Tensor,
        category: Tensor | None = None,
        classes: Tensor | None = None,
    ) -> Tensor:
        """Return (B, N, classes) logits, or (B, N, P) if `classes` lists P for each cloud.

        Args:
            points: (B, N, 3) float32.
            idx: (B, N, 2), their pixels.
            category: (B,), each cloud's category, if the network has several.
        """
        return self.on_blocks(blocks_of(points, idx, self.grid), category, classes)

    def on_blocks(
        self, blocks: Mapping[str, Tensor], category: Tensor | None, classes: Tensor | None
    ) -> Tensor:
        """Like `forward`, given the `features.blocks.block_arrays` of the points and pixels."""
        return self.head.scores(self.features(blocks, category), classes)

    def features(self, blocks: Mapping[str, Tensor], category: Tensor | None) -> Tensor:
        """The (B, N, channels) features that the head turns into logits.

        Tensors are kept 2D where possible, since a runtime only then fuses a layer with its bias.
        """
        batch, width = blocks["down"].shape[0], self.width
        with torch.autocast(blocks["centres"].device.type, enabled=False):
            phases = blocks["centres"] @ self.fourier_frequencies
        pixels = self.encode(blocks["down"].reshape(-1, PIXEL_FEATURES))
        if self.surfaces is not None:
            pixels = pixels + self.surfaces(blocks["surfaces"].reshape(-1, SURFACE_FEATURES))
        if self.fields is not None:
            fields = self.fields(blocks["fields"].reshape(-1, self.fields.in_features))
            pixels = pixels + fields[:, :_THIN]
        pixels = pixels.relu_()
        if self.points_down is not None:
            pixels = self.points_down(pixels, blocks)
        x = self.lift(group_max(self.pool(pixels), blocks["members"])).reshape(batch, -1, width)
        x = x + self.place(torch.cat([blocks["features"], phases.sin(), phases.cos()], 2))
        x = x + (self.category.weight[0] if category is None else self.category(category)[:, None])
        x, bias = x.reshape(-1, width).to(pixels.dtype), blocks["attention"].to(pixels.dtype)
        x = self.quarters[0](self.edges_down(x, blocks), bias)

        quarters = x.reshape(-1, 4, width)
        before = after = (quarters * blocks["shares"].reshape(-1, 4, 1).to(x.dtype)).sum(1)
        for layer in self.patches:
            after = layer(after, blocks["patch_attention"].to(x.dtype))
        x = (quarters + (after - before)[:, None]).reshape(-1, width)
        x = self.edges_up(x, blocks)
        for layer in list(self.quarters)[1:]:
            x = layer(x, bias)

        up = blocks["up"].reshape(-1, PIXEL_FEATURES).to(pixels.dtype)
        mixed = blocks["mix"].to(pixels.dtype) @ self.lower(x).reshape(batch, -1, _THICK)
        x = torch.addmm(mixed.reshape(-1, _THICK), torch.cat([pixels, up], 1), self.skip.weight.T)
        if self.fields is not None:
            x = x + fields[:, _THIN:]
        x = x.relu_()
        if self.points_up is not None:
            x = self.points_up(x, blocks)
        decoded: Tensor = self.decode(x).relu_()
        return decoded.reshape(batch, -1, _THICK)
