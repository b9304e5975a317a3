"""From a scan's voxels to superpoints, and to the arrays that MuGNet takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj._settings import Settings
from gridproj.features.pyramid import joined_rows
from gridproj.partition import geometric_tables

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.features.pyramid import Arrays
    from gridproj.voxels import Voxels

PLACE_INPUTS = 7  # for each sampled voxel: its offset, and its superpoint's three spreads and size
_SPATIAL_WEIGHT = 0.01  # the weight of position, in point spacings, relative to the unit embedding
_EDGE_LENGTHS = 9  # an edge's first features are lengths; the rest are log ratios


@dataclass(frozen=True)
class Partition(Settings):
    """How voxels are grouped into superpoints."""

    learned: bool = True
    """Whether superpoints follow a learned embedding, or else geometric features."""
    size: int = 30
    """The mean number of voxels in a superpoint."""
    width: int = 32
    """The number of learned features of each finest voxel."""
    share: float = 0.15
    """The share of the run during which only the embedder is trained. With 1, the model makes
    superpoints and no labels."""

    def __post_init__(self) -> None:
        _checks.integer(self.size, "size")
        if not 0 <= self.share <= 1 or self.width < 4 or self.width % 4:
            raise ValueError("share must be from 0 to 1, and width a multiple of 4")

    def cut(
        self, voxels: Voxels, embedding: NDArray[np.float32], count: int | None = None
    ) -> NDArray[np.int32]:
        """Partition the voxels, and return each one's superpoint as (m,)."""
        spacing = max(core.point_spacing(voxels.centres, 0, voxels.threads), voxels.side)
        tables, spatial = [embedding], _SPATIAL_WEIGHT / spacing
        if not self.learned:
            tables, spatial = geometric_tables(voxels, spacing)
        return voxels.merge(tables, spatial, count or 1 + len(voxels) // self.size)


def graph_arrays(voxels: Voxels, ids: NDArray[np.int32], samples: int, seed: int) -> Arrays:
    """MuGNet's input arrays for the superpoints that `ids` gives the voxels.

    Returns:
        `ids` (m,); `samples` (K, samples), voxels of each superpoint, and their `places`
        (K, samples, PLACE_INPUTS); `edges` (e, 2), from and to, and their `borders` (e, 13).
    """
    graph, scale = voxels.graph(ids, samples, seed), 0.5 / voxels.side
    places = np.empty((*graph.samples.shape, PLACE_INPUTS), np.float32)
    places[..., :3] = voxels.centres.take(graph.samples, 0) - graph.centroids[:, None]
    places[..., 3:6] = graph.spreads[:, None]
    places[..., 6] = np.bincount(ids)[:, None] * (voxels.side / 2)
    lengths, ratios = np.split(graph.edge_features, [_EDGE_LENGTHS], axis=1)
    return {
        "ids": ids,
        "samples": graph.samples,
        "places": _signed_log(places * scale),
        # Messages come from an edge's second end, as its features describe that one.
        "edges": graph.edges[:, ::-1].astype(np.int64, order="C"),
        "borders": np.hstack([_signed_log(lengths * scale), ratios / 3]),
    }


def joined_graphs(graphs: Sequence[Arrays]) -> Arrays:
    """Concatenate the arrays of several graphs into one batch, offsetting their indices."""
    tables = {name: [graph[name] for graph in graphs] for name in graphs[0]}
    voxels, nodes = ([len(each) for each in tables[name]] for name in ("ids", "places"))
    return {
        "ids": joined_rows(tables["ids"], nodes),
        "samples": joined_rows(tables["samples"], voxels),
        "places": np.concatenate(tables["places"]),
        "edges": joined_rows(tables["edges"], nodes),
        "borders": np.concatenate(tables["borders"]),
    }


def _signed_log(values: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(np.copysign(np.log1p(abs(values)), values), np.float32)
