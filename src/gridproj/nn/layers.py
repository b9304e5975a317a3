"""What the networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def group_max(rows: Tensor, groups: Tensor) -> Tensor:
    """(G, C): the maxima of (R, C) rows over each of (G, S) groups of row numbers."""
    members = rows.detach().index_select(0, groups.flatten()).view(*groups.shape, -1)
    if not rows.requires_grad:
        return members.amax(1)
    # Pooling finds the winners several times faster than argmax, and only they need a gradient.
    picture = members[None].permute(0, 3, 1, 2)
    winners = F.max_pool2d(picture, (1, groups.shape[1]), return_indices=True)[1]
    return rows.gather(0, groups.flatten()[winners[0, :, :, 0].T])


def members_of(group: Tensor, sizes: Tensor) -> Tensor:
    """(G, S): the rows in each group, filled up with its last. An empty group gets any row."""
    places = torch.minimum(torch.arange(int(sizes.max()), device=group.device), sizes[:, None] - 1)
    return group.argsort(stable=True)[((sizes.cumsum(0) - sizes)[:, None] + places).clamp_(min=0)]


class Head(nn.Linear):
    """The last 1 x 1 convolution, which can leave out the classes that a shape cannot have."""

    def scores(self, features: Tensor, classes: Tensor | None) -> Tensor:
        """(B, N, C) to (B, N, classes), or to (B, N, P) for each shape's own (B, P) classes."""
        if classes is None:
            return F.linear(features, self.weight, self.bias)
        return torch.baddbmm(self.bias[classes][..., None], self.weight[classes], features.mT).mT
