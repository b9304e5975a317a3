"""Tells what a shape is and how it is turned, before its parts are labelled."""

from torch import Tensor, nn


class Recogniser(nn.Module):
    """A small PointNet that scores every pair of a category and a pose."""

    def __init__(self, categories: int, poses: int) -> None:
        super().__init__()
        self.pairs = (categories, poses)
        self.each = nn.Sequential(
            nn.Linear(3, 48), nn.ReLU(True), nn.Linear(48, 64), nn.ReLU(True), nn.Linear(64, 192)
        )
        self.whole = nn.Sequential(
            nn.LayerNorm(192),
            nn.Linear(192, 256),
            nn.ReLU(True),
            nn.Linear(256, 192),
            nn.ReLU(True),
        )
        self.head = nn.Linear(192, categories * poses)

    def forward(self, points: Tensor) -> Tensor:
        """(B, N, 3) in the unit sphere to logits (B, categories, poses)."""
        pooled = self.each(points * 3).amax(1)
        logits: Tensor = self.head(self.whole(pooled))
        return logits.view(-1, *self.pairs)
