"""Layers and operations that the networks share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj._core import core

# the most values gathered at a time, when the core's kernel cannot be used
_MOST_GATHERED = 1 << 25


class _GroupMax(torch.autograd.Function):
    """`group_max` on the C++ core's kernels, for float32 on a CPU."""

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


def is_traced() -> bool:
    """Whether torch is tracing or compiling, so that only standard operators may be used."""
    return bool(torch.jit.is_tracing() or torch.compiler.is_compiling())  # type: ignore[attr-defined, no-untyped-call]


def group_max(rows: Tensor, groups: Tensor) -> Tensor:
    """The (G, C) maxima of (R, C) `rows` over (G, S) `groups` of row indices."""
    if is_traced():
        return rows_of(rows, groups).amax(1)
    if rows.is_cpu and rows.dtype == torch.float32 and rows.shape[1] % 4 == 0:
        maxima: Tensor = _GroupMax.apply(rows, groups)  # type: ignore[no-untyped-call]
        return maxima
    parts = groups.split(max(_MOST_GATHERED // (groups.shape[1] * rows.shape[1]), 1))  # type: ignore[no-untyped-call]
    if not rows.requires_grad:
        return torch.cat([rows_of(rows, part).amax(1) for part in parts])
    return rows.gather(0, torch.cat([_winners(rows.detach(), part) for part in parts]))


def _winners(rows: Tensor, groups: Tensor) -> Tensor:
    """The (G, C) row indices of the maxima. Max pooling finds them faster than argmax."""
    picture = rows_of(rows, groups)[None].permute(0, 3, 1, 2)
    places = F.max_pool2d(picture, (1, groups.shape[1]), return_indices=True)[1]
    winners: Tensor = groups.flatten()[places[0, :, :, 0].T].long()
    return winners


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows] of an (R, C) table, several times faster on a CPU, forward and backward."""
    if is_traced():
        return F.embedding(rows, table)
    return table.index_select(0, rows.flatten().long()).view(*rows.shape, table.shape[1])


def by_rows(function: Callable[..., Tensor], *tables: Tensor, rows: int = 4096) -> Tensor:
    """Compute `function(*tables)` for a row-wise function, in cache-sized blocks on a CPU."""
    if torch.is_grad_enabled() or is_traced() or not tables[0].is_cpu or len(tables[0]) <= rows:
        return function(*tables)
    for first in range(0, len(tables[0]), rows):
        part = function(*(table[first : first + rows] for table in tables))
        if first == 0:
            whole = part.new_empty(len(tables[0]), *part.shape[1:])
        whole[first : first + rows] = part
    return whole


def silent(inputs: int, outputs: int) -> nn.Linear:
    """A linear layer that starts at zero, so adding it changes no trained network."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class Head(nn.Linear):
    """The last 1 x 1 convolution, which can leave out the classes that a shape cannot have."""

    def scores(self, features: Tensor, classes: Tensor | None) -> Tensor:
        """Map (B, N, C) features to (B, N, classes) logits; (B, P) `classes` selects P."""
        if classes is None:
            return F.linear(features, self.weight, self.bias)
        return features @ self.weight[classes].transpose(1, 2) + self.bias[classes][:, None]
