"""The point embedder: a U-Net over a pyramid of voxels."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.nn.layers import by_rows, group_max, rows_of

MOST_PIECES = 256  # the most pieces in a batch that stochastic depth treats independently


class Neighbourhood(nn.Module):
    """A PointNet over each point's neighbours, whose shared layer is linear before the maximum.

    max_j W (x_j - x_i) is max_j W x_j - W x_i, so that layer runs once for each point, not for
    each of its neighbours.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.features, self.places = nn.Linear(width, width, False), nn.Linear(3, width, False)
        self.own, self.around = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width, False)
        self.out = nn.Linear(2 * width, width)
        # neighbours are one voxel apart in a dense scan, and many in a sparse one
        with torch.no_grad():
            self.places.weight[:, :2] *= torch.logspace(-1.5, 0, width)[:, None]

    def forward(self, x: Tensor, places: Tensor, neighbours: Tensor) -> Tensor:
        def share(x: Tensor, places: Tensor) -> Tensor:
            features = self.features(x).float()
            # positions are too large beside their gaps for half precision
            with torch.autocast(x.device.type, enabled=False):
                return torch.addmm(features, places, self.places.weight.T, alpha=0.5)

        def update(x: Tensor, normal: Tensor, own: Tensor, neighbours: Tensor) -> Tensor:
            around = group_max(shared, neighbours) - own
            hidden = torch.addmm(self.own(normal), around, self.around.weight.T).relu_()
            changed: Tensor = x + self.out(hidden)
            return changed

        normal = self.norm(x)
        shared = by_rows(share, normal, places)
        return by_rows(update, x, normal, shared, neighbours)


class _Level(nn.Module):
    def __init__(self, inputs: int, width: int, blocks: Sequence[int], finer: int | None) -> None:
        super().__init__()
        if finer is None:
            layers = nn.Linear(inputs, 2 * width), nn.ReLU(True), nn.Linear(2 * width, width)
            self.stem: nn.Module = nn.Sequential(*layers)
        else:
            self.stem = nn.Linear(finer + inputs, width)
        self.before, self.after = (
            nn.ModuleList(Neighbourhood(width) for _ in range(count)) for count in blocks
        )
        if finer is not None:
            self.up = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, finer))


class PointEmbedder(nn.Module):
    """A U-Net over a voxel pyramid, which gives features and outputs for the finest voxels.

    Args:
        inputs: the number of input columns of each level, finest first.
        widths: the number of features of each level; multiples of 4.
        blocks: the numbers of neighbourhood layers in each level's encoder and decoder.
        outputs: the width of the head.
        context: the width of extra features that the coarsest level takes from another network.
        dropout: the chance that a piece of scan in a batch skips a layer (stochastic depth). The
            pyramid then needs `pieces{i}`, the number of each voxel's piece, below `MOST_PIECES`.
    """

    def __init__(
        self,
        inputs: Sequence[int],
        widths: Sequence[int],
        blocks: Sequence[Sequence[int]],
        outputs: int = 4,
        context: int = 0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        inputs = [*inputs[:-1], inputs[-1] + context]
        self.levels = nn.ModuleList(
            _Level(*each) for each in zip(inputs, widths, blocks, [None, *widths[:-1]], strict=True)
        )
        self.norm, self.head = nn.LayerNorm(widths[0]), nn.Linear(widths[0], outputs)

    def forward(
        self, pyramid: Mapping[str, Tensor], context: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the (m, width) features and (m, outputs) outputs of the m finest voxels.

        `pyramid` holds the `arrays` of a `features.pyramid.Pyramid`, as tensors.
        """
        levels: list[_Level] = list(self.levels)  # type: ignore[arg-type]
        skips: list[Tensor] = []
        for i, level in enumerate(levels):
            parts = [pyramid[f"inputs{i}"]]
            if skips:
                parts.insert(0, group_max(skips[-1].float(), pyramid[f"members{i}"]))
            if context is not None and level is levels[-1]:
                parts.append(context)
            x = by_rows(level.stem, torch.cat(parts, 1) if len(parts) > 1 else parts[0])
            skips.append(x := self._through(level.before, x, pyramid, i))
        for i, level in reversed(list(enumerate(levels))):
            if level is not levels[-1]:
                x = skips[i] + rows_of(levels[i + 1].up(x), pyramid[f"parents{i + 1}"])
            x = self._through(level.after, x, pyramid, i)
        x = self.norm(x)
        return x, self.head(x).float()

    def _through(
        self, blocks: nn.ModuleList, x: Tensor, pyramid: Mapping[str, Tensor], level: int
    ) -> Tensor:
        for block in blocks:
            changed = block(x, pyramid[f"places{level}"], pyramid[f"neighbours{level}"])
            if self.training and self.dropout:
                kept = F.dropout(x.new_ones(MOST_PIECES, 1), self.dropout)
                changed = x.lerp(changed, rows_of(kept, pyramid[f"pieces{level}"]))
            x = changed
        return x
