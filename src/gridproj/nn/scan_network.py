"""The networks of a model of scans. Each method is one pass, from tensors to tensors."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.features.scan_inputs import Level
from gridproj.features.scan_settings import ScanSettings
from gridproj.features.superpoints import PLACE_INPUTS
from gridproj.nn.embedder import PointEmbedder
from gridproj.nn.layers import rows_of
from gridproj.nn.mugnet import MuGNet
from gridproj.nn.point_head import PointHead

Tensors = dict[str, Tensor]
_EMBEDDING = 4  # the dimensions of the unit vectors that superpoints follow


class ScanNetwork(nn.Module):
    """Its parts are `embedder` and, where the settings ask, `context`, `mugnet`, `point_head`."""

    def __init__(self, settings: ScanSettings, classes: int) -> None:
        super().__init__()
        inputs, graph = settings.inputs, settings.network
        self.has_superpoints = settings.has_superpoints

        def widths(levels: Sequence[Level]) -> list[int]:
            usual = settings.partition.width
            return [
                each.width or (usual if each is inputs.levels[0] else 2 * usual) for each in levels
            ]

        own_inputs, context_inputs = inputs.input_counts()
        self.width = widths(inputs.levels)[0]
        self.embedder = PointEmbedder(
            own_inputs,
            widths(inputs.levels),
            [level.blocks for level in inputs.levels],
            _EMBEDDING if self.has_superpoints else classes,
            widths(inputs.context)[0] if inputs.context else 0,
        )
        self.context, self.mugnet, self.point_head = None, None, None
        if inputs.context:
            blocks = [level.blocks for level in inputs.context]
            self.context = PointEmbedder(context_inputs, widths(inputs.context), blocks, classes)
        if self.has_superpoints and not settings.only_partitions:
            self.mugnet = MuGNet(
                classes,
                self.width + PLACE_INPUTS,
                samples=graph.samples,
                width=graph.width,
                depth=graph.depth,
                fusions=graph.fusions,
            )
            if graph.point_head:
                self.point_head = PointHead(classes, self.width, graph.width)

    def class_layers(self) -> list[nn.Module]:
        """The layers that have a row for each class."""
        parts = [self.context, self.mugnet, self.point_head]
        if not self.has_superpoints:
            parts.append(self.embedder)
        return [part.head for part in parts if part is not None]

    def see_context(self, pyramid: Mapping[str, Tensor]) -> Tensors:
        """`features` and `logits` of the context's finest voxels."""
        assert self.context is not None
        features, logits = self.context(pyramid)
        return {"features": features, "logits": logits}

    def embed(self, pyramid: Mapping[str, Tensor]) -> Tensors:
        """`features` of the finest voxels, and an `embedding` for superpoints or else `logits`.

        Args:
            pyramid: with `context`, that network's features for each of the coarsest voxels.
        """
        features, outputs = self.embedder(pyramid, pyramid.get("context"))
        if self.has_superpoints:
            return {"features": features, "embedding": F.normalize(outputs, dim=1)}
        return {"features": features, "logits": outputs}

    def classify(self, graph: Mapping[str, Tensor]) -> Tensors:
        """`logits` of the voxels and `superpoint_logits`, from `graph_arrays` and `features`."""
        assert self.mugnet is not None
        features, ids = graph["features"], graph["ids"]
        points = torch.cat([rows_of(features, graph["samples"]), graph["places"]], 2)
        superpoints = self.mugnet.features(points, graph["edges"].T, graph["borders"])
        coarse = self.mugnet.head(superpoints).float()
        logits = rows_of(coarse, ids)
        if self.point_head is not None:
            logits = logits + self.point_head(features, superpoints, ids)
        return {"logits": logits, "superpoint_logits": coarse}
