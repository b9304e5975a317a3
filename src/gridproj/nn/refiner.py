"""The point head for objects, which labels any point from the nearest that the U-Net saw."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from gridproj.features.objects import HINTS
from gridproj.features.samples import PLACEMENT_FEATURES
from gridproj.nn.layers import Head, silent


class Refiner(nn.Module):
    """Corrects the nearest sampled point's logits, from a point's own position and fields."""

    def __init__(self, classes: int, width: int, fields: int) -> None:
        super().__init__()
        self.hints = nn.Linear(width, HINTS)
        self.place = nn.Linear(PLACEMENT_FEATURES, HINTS, bias=False)
        self.fields = silent(fields, HINTS) if fields else None
        self.hidden, self.head = nn.Linear(HINTS, HINTS), Head(HINTS, classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, points: Mapping[str, Tensor]) -> Tensor:
        hints, logits = points["hints"][:, :, :HINTS], points["hints"][:, :, HINTS:]
        placements = points["placements"].reshape(-1, PLACEMENT_FEATURES)
        x = torch.addmm(hints.reshape(-1, HINTS), placements, self.place.weight.T)
        if self.fields is not None:
            x = x + self.fields(points["fields"].reshape(-1, self.fields.in_features))
        x = self.hidden(x.relu_()).relu_().reshape(hints.shape[0], -1, HINTS)
        return logits + self.head.scores(x, points["classes"])
