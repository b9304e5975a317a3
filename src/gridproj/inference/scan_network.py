"""From prepared scans to logits: the embedder, the partition, MuGNet and the per-point head."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gridproj import _checks, nn
from gridproj.datasets.scan_inputs import GEOMETRY, Prepared, ScanInputs
from gridproj.inference.model import Model
from gridproj.labels import Labels
from gridproj.nn.layers import rows_of
from gridproj.partition import geometric_tables

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SPATIAL_WEIGHT = 0.01  # for each point spacing, beside unit vectors
_PLACE = 7  # inputs of a sampled point that say where it is, and in what


@dataclass(frozen=True)
class Partition:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    learned: bool = True
    """Whether superpoints follow the embedder, or else geometry alone."""
    size: int = 30
    """The mean number of voxels in a superpoint."""
    width: int = 32
    """Of the embedder's features."""
    share: float = 0.15
    """Of the training, in which the embedder learns alone. At 1 the model only partitions."""

    def __post_init__(self) -> None:
        _checks.integer(self.size, "size")
        if not 0 <= self.share <= 1 or self.width < 4 or self.width % 4:
            raise ValueError("share must be from 0 to 1, and width a multiple of 4")


class Logits(NamedTuple):
    owner: Tensor  # (m,): each voxel's superpoint
    superpoints: Tensor  # (K, classes)
    voxels: Tensor  # (m, classes)


class ScanNetwork(Model):
    """Its networks are `embedder`, `mugnet` and `point_head`; the last two may be None."""

    def __init__(
        self, labels: Labels, inputs: ScanInputs, partition: Partition, network: dict[str, Any]
    ) -> None:
        super().__init__(labels)
        self.inputs, self.partition, self.network = inputs, partition, network
        self.side, classes = _checks.positive(inputs.voxel, "voxel"), len(labels.names)
        self.embedder = nn.PointEmbedder(GEOMETRY + len(inputs.names), partition.width)
        self.mugnet, self.point_head = None, None
        if partition.share < 1:
            options = {key: network[key] for key in ("samples", "width", "depth", "fusions")}
            self.mugnet = nn.MuGNet(classes, partition.width + _PLACE, **options)
            if network["point_head"]:
                self.point_head = nn.PointHead(classes, partition.width, network["width"])

    def owners(
        self, scans: Sequence[Prepared], embedding: Tensor, count: int | None = None
    ) -> list[NDArray[np.int32]]:
        """For each scan, the superpoint of each voxel."""
        ends = np.cumsum([len(scan.voxels) for scan in scans])
        vectors = np.split(embedding.detach().cpu().numpy(), ends[:-1])
        found = []
        for scan, own in zip(scans, vectors, strict=True):
            tables, spatial = [own], _SPATIAL_WEIGHT / scan.spacing
            if not self.partition.learned:
                tables, spatial = geometric_tables(scan.voxels, scan.spacing)
            found.append(
                scan.voxels.merge(tables, spatial, count or 1 + len(own) // self.partition.size)
            )
        return found

    def classify(
        self,
        scans: Sequence[Prepared],
        features: Tensor,
        owners: Sequence[NDArray[np.int32]],
        seed: int = 0,
    ) -> Logits:
        if self.mugnet is None:
            raise ValueError("this model only partitions; use it with gridproj superpoints")
        parts, voxels, nodes = [], 0, 0
        for scan, own in zip(scans, owners, strict=True):
            graph = scan.voxels.graph(own, self.network["samples"], seed)
            places = np.empty((*graph.samples.shape, _PLACE), np.float32)
            places[..., :3] = scan.voxels.centres.take(graph.samples, 0) - graph.centroids[:, None]
            places[..., 3:6] = graph.spreads[:, None]
            places[..., 6] = np.bincount(own)[:, None] * (self.side / 2)
            # Messages come from an edge's second end, as its features describe that one.
            edges = graph.edges[:, ::-1].astype(np.int64) + nodes
            parts.append((own + nodes, graph.samples + voxels, places, edges, graph.edge_features))
            voxels, nodes = voxels + len(own), nodes + len(places)
        owner, samples, at, links, borders = (
            self._sent(np.concatenate(p)) for p in zip(*parts, strict=True)
        )
        scale = 0.5 / self.side
        points = torch.cat([rows_of(features, samples), _squashed(at * scale)], 2)
        borders = torch.cat([_squashed(borders[:, :9] * scale), borders[:, 9:] / 3], 1)
        context = self.mugnet.features(points, links.T.contiguous(), borders)
        logits = self.mugnet.head(context).float()
        each = rows_of(logits, owner)
        if self.point_head:
            each += self.point_head(features, context, owner)
        return Logits(owner, logits, each)

    def forward(
        self, scans: Sequence[Prepared], arrays: Mapping[str, Tensor], seed: int = 0
    ) -> Logits:
        features, embedding = self.embedder(arrays)
        return self.classify(scans, features, self.owners(scans, embedding), seed)


def _squashed(values: Tensor) -> Tensor:
    """Like asinh, and far faster."""
    return values.abs().log1p_().copysign_(values)
