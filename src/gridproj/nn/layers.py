"""What the networks share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj._core import core


class _GroupMax(torch.autograd.Function):
    """The core's kernels, for float32 on a CPU."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, groups: Tensor) -> Tensor:
        arrays, threads = (rows.detach().numpy(), groups.numpy()), torch.get_num_threads()
        maxima, ctx.winners = core.group_max(*arrays, ctx.needs_input_grad[0], threads)
        ctx.rows = len(rows)
        return torch.from_numpy(maxima)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        spread = core.group_max_backward(gradient.detach().numpy(), ctx.winners, ctx.rows)
        return torch.from_numpy(spread), None


def group_max(rows: Tensor, groups: Tensor) -> Tensor:
    """(G, C): the maxima of (R, C) rows over each of (G, S) groups of row numbers."""
    if rows.is_cpu and rows.dtype == torch.float32 and rows.shape[1] % 4 == 0:
        maxima: Tensor = _GroupMax.apply(rows, groups)  # type: ignore[no-untyped-call]
        return maxima
    members = rows.detach().index_select(0, groups.flatten()).view(*groups.shape, -1)
    if not rows.requires_grad:
        return members.amax(1)
    # Pooling finds the winners several times faster than argmax, and only they need a gradient.
    picture = members[None].permute(0, 3, 1, 2)
    winners = F.max_pool2d(picture, (1, groups.shape[1]), return_indices=True)[1]
    return rows.gather(0, groups.flatten()[winners[0, :, :, 0].T].long())


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows], several times faster on a CPU, forward and backward."""
    return table.index_select(0, rows.flatten().long()).view(*rows.shape, *table.shape[1:])


def by_rows(function: Callable[..., Tensor], *tables: Tensor, rows: int = 4096) -> Tensor:
    """function(*tables), for one that treats each row alone. A CPU keeps each stretch in cache."""
    if torch.is_grad_enabled() or not tables[0].is_cpu or len(tables[0]) <= rows:
        return function(*tables)
    for first in range(0, len(tables[0]), rows):
        part = function(*(table[first : first + rows] for table in tables))
        if first == 0:
            whole = part.new_empty(len(tables[0]), *part.shape[1:])
        whole[first : first + rows] = part
    return whole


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
