"""The contrastive loss of Landrieu and Boussaha (2019), with cross-partition weights."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gridproj.nn.layers import rows_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DELTA = 0.3


def cross_partition_weights(
    links: NDArray[Any], classes: NDArray[Any], ids: NDArray[Any]
) -> NDArray[np.float32]:
    """A weight for each of (2, e) links: 0 within a class, else the cost of missing that border.

    Cut at both the true and the present borders, the graph falls into pieces. The m links between
    pieces U and V of different classes share a weight of min(|U|, |V|).
    """
    a, b = links
    border = classes[a] != classes[b]
    whole = links[:, ~border & (ids[a] == ids[b])]
    graph = sparse.coo_array((np.ones(whole.shape[1], bool), whole), (len(classes),) * 2)
    count, piece = sparse.csgraph.connected_components(graph, directed=False)
    low, high = np.sort(piece[links[:, border]].astype(np.int64), axis=0)
    _, pair, shared = np.unique(low * count + high, return_inverse=True, return_counts=True)
    sizes, weights = np.bincount(piece), np.zeros(len(a), np.float32)
    weights[border] = np.minimum(sizes[low], sizes[high]) / shared[pair]
    return weights


def contrastive_loss(embedding: Tensor, links: Tensor, weights: Tensor) -> Tensor:
    """The mean loss over links, which pulls a class together and pushes apart across a border."""
    squares = (rows_of(embedding, links[0]) - rows_of(embedding, links[1])).square().sum(1)
    pull = _DELTA * ((1 + squares / _DELTA**2).sqrt() - 1)
    push = weights * (1 - (squares + 1e-8).sqrt()).relu()
    return torch.where(weights > 0, push, pull).sum() / max(len(weights), 1)
