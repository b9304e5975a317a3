"""Networks that predict a shape's category and pose, before its parts are labelled."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.features.poses import VIEW_FEATURES
from gridproj.nn.layers import is_traced, silent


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
        """Map (B, N, 3) points in the unit sphere to (B, categories, poses) logits."""
        pooled = self.each(points * 3).amax(1)
        logits: Tensor = self.head(self.whole(pooled))
        return logits.view(-1, *self.pairs)


class PoseNet(nn.Module):
    """Like `Recogniser`, from points with normals. It also predicts a correction to each pose.

    Args:
        others: the number of extra categories that it recognises but reports as unknown.
    """

    def __init__(self, categories: int, poses: int, others: int = 0) -> None:
        super().__init__()
        self.pairs = (categories, poses)
        self.first = nn.Sequential(nn.Linear(VIEW_FEATURES, 48), nn.ReLU(True), nn.Linear(48, 64))
        self.own = nn.Linear(64, 96, bias=False)
        self.shared = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 96))
        self.last = nn.Linear(96, 192, bias=False)
        self.whole = nn.Sequential(
            nn.LayerNorm(192 + 96),
            nn.Linear(192 + 96, 384),
            nn.ReLU(True),
            nn.Linear(384, 256),
            nn.ReLU(True),
        )
        self.head = nn.Linear(256, categories * poses)
        self.unknown, self.corrections = nn.Linear(256, 1 + others * poses), silent(256, 9 * poses)

    def forward(self, views: Tensor) -> dict[str, Tensor]:
        """Predict the category and pose from (B, N, VIEW_FEATURES) views.

        Returns:
            `logits` (B, categories, poses); `unknown` (B, 1), one more logit for all other things;
            and `corrections` (B, poses, 3, 3), to add to each pose's matrix.
        """
        x = self.first(views)
        x = (self.own(x.relu()) + self.shared(_greatest(x))[:, None]).relu_()
        x = self.whole(torch.cat([_greatest(self.last(x)), 3 * x.mean(1)], 1))
        return {
            "logits": self.head(x).float().view(-1, *self.pairs),
            "unknown": self.unknown(x).float().logsumexp(1, keepdim=True),
            "corrections": self.corrections(x).float().view(-1, self.pairs[1], 3, 3) / 8,
        }


def _greatest(x: Tensor) -> Tensor:
    """The maximum of (B, N, C) over N. Pooling trains several times faster than amax."""
    if is_traced():
        return x.amax(1)
    return F.adaptive_max_pool2d(x[:, None].permute(0, 3, 1, 2), 1).flatten(1)
