"""The networks of a model of scans. Each method is one pass, from tensors to tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.features.scan_settings import ScanSettings
from gridproj.features.superpoints import PLACE_INPUTS
from gridproj.labels import Labels
from gridproj.nn.embedder import PointEmbedder
from gridproj.nn.layers import rows_of
from gridproj.nn.mugnet import MuGNet
from gridproj.nn.point_head import PointHead

Tensors = dict[str, Tensor]
_EMBEDDING = 4  # the dimension of the unit embedding that the learned partition uses


class ScanNetwork(nn.Module):
    """An `embedder` and, if the settings ask for them, a `context`, `mugnet` and `point_head`."""

    def __init__(self, settings: ScanSettings, labels: Labels) -> None:
        super().__init__()
        self.settings, self.labels = settings, labels
        classes = len(settings.rules.learned(labels).names)
        inputs, graph = settings.inputs, settings.network
        self.has_superpoints = settings.has_superpoints

        own_inputs, context_inputs = inputs.input_counts()
        widths, context_widths = settings.widths()
        self.width = widths[0]
        self.embedder = PointEmbedder(
            own_inputs,
            widths,
            [level.blocks for level in inputs.levels],
            _EMBEDDING if self.has_superpoints else classes,
            context_widths[0] if inputs.context else 0,
            graph.dropout,
        )
        self.context, self.mugnet, self.point_head = None, None, None
        if inputs.context:
            blocks = [level.blocks for level in inputs.context]
            self.context = PointEmbedder(context_inputs, context_widths, blocks, classes)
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
        """Return the `features` and `logits` of the context's finest voxels."""
        assert self.context is not None
        features, logits = self.context(pyramid)
        return {"features": features, "logits": logits}

    def embed(self, pyramid: Mapping[str, Tensor]) -> Tensors:
        """Return the finest voxels' `features`, with an `embedding` for MuGNet or else `logits`.

        Args:
            pyramid: the arrays of a `Pyramid`. If the model has a context, `context` holds its
                features for each of the coarsest voxels.
        """
        features, outputs = self.embedder(pyramid, pyramid.get("context"))
        if self.has_superpoints:
            return {"features": features, "embedding": F.normalize(outputs, dim=1)}
        return {"features": features, "logits": outputs}

    def classify(self, graph: Mapping[str, Tensor]) -> Tensors:
        """Return voxel `logits` and `superpoint_logits`, from `graph_arrays` and `features`."""
        assert self.mugnet is not None
        features, ids, edges = (
            graph["features"].float(),
            graph["ids"],
            graph["edges"].transpose(0, 1),
        )
        points = torch.cat([rows_of(features, graph["samples"]), graph["places"]], 2)
        # Avoid bfloat16 on a CPU, which would compile and keep kernels for every size of graph.
        with torch.autocast("cpu", enabled=False):
            superpoints = self.mugnet.features(points, edges, graph["borders"])
            coarse = self.mugnet.head(superpoints).float()
            logits = rows_of(coarse, ids)
            if self.point_head is not None:
                logits = logits + self.point_head(features, superpoints, ids)
        return {"logits": logits, "superpoint_logits": coarse}
