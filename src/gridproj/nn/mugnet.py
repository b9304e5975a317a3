"""MuGNet (Xie et al. 2020), sections 3.2 to 3.4: labels for the nodes of a superpoint graph."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.nn.layers import by_rows, rows_of

_LEVELS = 4  # how many of the backbone's last blocks feed the fusion
_EDGE_WIDTH = 16
_NOTHING = -6e4  # less than any message, and within half precision
_EPSILON = 1e-4


class ClusterEmbedding(nn.Module):
    """Embeds a superpoint from its points at three resolutions, made by learned downsampling."""

    def __init__(self, inputs: int, samples: int, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Linear(samples // k, samples // k // 2) for k in (1, 2))
        self.channels = nn.ModuleList(
            nn.Sequential(nn.Linear(inputs, width), nn.ReLU(True), nn.Linear(width, width // 2))
            for _ in range(3)
        )

    def forward(self, points: Tensor) -> Tensor:
        """Map (K, samples, inputs) points to (K, 3 * width / 2) features."""
        resolutions = [points]
        for layer in self.down:
            resolutions.append(layer(resolutions[-1].transpose(1, 2)).transpose(1, 2).contiguous())
        pairs = zip(self.channels, resolutions, strict=True)
        return torch.cat([channel(each).amax(1) for channel, each in pairs], 1)


class GraphBlock(nn.Module):
    """Activation(BatchNorm(GraphConv)), in which an edge's features gate what it carries.

    A maximum, unlike a sum, does not depend on the order in which a GPU takes the edges.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.send, self.gate = nn.Linear(width, width // 2), nn.Linear(_EDGE_WIDTH, width // 2)
        self.mix, self.norm = nn.Linear(width + width // 2, width, False), nn.BatchNorm1d(width)

    def forward(self, x: Tensor, edge_index: Tensor, edges: Tensor) -> Tensor:
        sent = self.send(x)
        messages = rows_of(sent, edge_index[0]) * self.gate(edges)
        receivers = edge_index[1, :, None].expand_as(messages)
        around = torch.full_like(sent, _NOTHING).scatter_reduce(0, receivers, messages, "amax")
        around = torch.where(around > _NOTHING / 2, around, 0)
        x, norm = self.mix(torch.cat([x, around], 1)), self.norm
        learn = self.training and len(x) > 1  # one row has no variance
        return F.batch_norm(
            x, norm.running_mean, norm.running_var, norm.weight, norm.bias, learn
        ).relu()


class Blend(nn.Module):
    """sum(w x) / (sum(w) + epsilon), with learned weights that are never negative."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(count))

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = self.weights.relu()
        pairs = zip(weights / (weights.sum() + _EPSILON), inputs, strict=True)
        first, *rest = (weight * x for weight, x in pairs)
        total: Tensor = sum(rest, first)
        return total


class Fusion(nn.Module):
    """Bidirectional fusion of four levels: from deepest to shallowest and back, with skips."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.blends = nn.ModuleList(Blend(count) for count in (2, 2, 2, 3, 3, 2))
        self.blocks = nn.ModuleList(GraphBlock(width) for _ in self.blends)

    def forward(self, levels: list[Tensor], *graph: Tensor) -> list[Tensor]:
        steps = zip(self.blends, self.blocks, strict=True)

        def fuse(*inputs: Tensor) -> Tensor:
            blend, block = next(steps)
            fused: Tensor = block(blend(*inputs), *graph)
            return fused

        in1, in2, in3, in4 = levels
        mid3 = fuse(in3, in4)
        mid2 = fuse(in2, mid3)
        out1 = fuse(in1, mid2)
        out2 = fuse(in2, mid2, out1)
        out3 = fuse(in3, mid3, out2)
        return [out1, out2, out3, fuse(in4, out3)]


class MuGNet(nn.Module):
    """A graph network that classifies superpoints. A batch of scans is one disconnected graph.

    Args:
        classes: the number of logits.
        inputs: the number of features of each sampled point.
        samples: the number of points sampled from each superpoint; a multiple of 4.
        depth: the number of blocks in the backbone; at least 4 if there is any fusion.
        fusions: how many bidirectional networks are stacked; with 0, there is only the backbone.

    >>> net, edge_index = MuGNet(5, inputs=3), torch.tensor([[0, 1], [1, 0]])
    >>> net(torch.rand(2, 16, 3), edge_index, torch.rand(2, 13)).shape
    torch.Size([2, 5])
    """

    __call__: Callable[..., Tensor]

    def __init__(
        self,
        classes: int = 13,
        inputs: int = 11,
        edge_inputs: int = 13,
        *,
        samples: int = 16,
        width: int = 64,
        depth: int = 4,
        fusions: int = 1,
    ) -> None:
        super().__init__()
        if samples < 4 or samples % 4:
            raise ValueError(f"samples must be a multiple of 4, not {samples}")
        if depth < (_LEVELS if fusions else 1):
            raise ValueError(f"depth must be at least {_LEVELS} with fusion, or else 1")
        self.embedding = nn.Sequential(
            ClusterEmbedding(inputs, samples, width),
            nn.Linear(width // 2 * 3, width),
            nn.LayerNorm(width),
        )
        self.edges = nn.Sequential(
            nn.Linear(edge_inputs, 32), nn.ReLU(True), nn.Linear(32, _EDGE_WIDTH)
        )
        self.backbone = nn.ModuleList(GraphBlock(width) for _ in range(depth))
        self.fusions = nn.ModuleList(Fusion(width) for _ in range(fusions))
        self.blend = Blend(_LEVELS) if fusions else None
        self.neck = nn.Sequential(nn.Linear((depth + bool(fusions)) * width, width), nn.ReLU(True))
        self.head = nn.Linear(width, classes)

    def features(self, points: Tensor, edge_index: Tensor, edge_features: Tensor) -> Tensor:
        """The (K, width) features of the superpoints, before the last layer."""
        graph = edge_index, self.edges(edge_features)
        x, levels = by_rows(self.embedding, points, rows=512), []
        for block in self.backbone:
            levels.append(x := x + block(x, *graph))
        fused = levels[-_LEVELS:]
        for fusion in self.fusions:
            fused = fusion(fused, *graph)
        levels += [self.blend(*fused)] if self.blend else []
        features: Tensor = self.neck(torch.cat(levels, 1))
        return features

    def forward(self, points: Tensor, edge_index: Tensor, edge_features: Tensor) -> Tensor:
        """Return the (K, classes) logits of K superpoints.

        `points` is (K, samples, inputs), `edge_index` is (2, m) with the sources first, and
        `edge_features` is (m, edge_inputs).
        """
        logits: Tensor = self.head(self.features(points, edge_index, edge_features))
        return logits
