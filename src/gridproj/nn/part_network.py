"""The networks of a model of parts. Each method is one pass, from tensors to tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from gridproj.features.objects import HINTS, PartSettings
from gridproj.labels import Labels
from gridproj.nn.multiscale import MultiScaleUNet
from gridproj.nn.patch_unet import PatchUNet
from gridproj.nn.recogniser import PoseNet, Recogniser
from gridproj.nn.refiner import Refiner


class PartNetwork(nn.Module):
    """The networks of a model of parts: a `unet`, and a `refiner` if it has a point head.

    With categories or poses to tell apart, it also has a `recogniser` or a `pose_net`.
    """

    def __init__(self, settings: PartSettings, labels: Labels) -> None:
        super().__init__()
        self.settings, self.labels = settings, labels
        options, grid = dict(settings.network), settings.projection.pools
        kind, classes, categories = options.pop("kind"), len(labels.names), len(labels.categories)
        options.pop("point_head", None)
        fields, poses = len(settings.inputs.names), len(settings.poses)
        self.unet: MultiScaleUNet | PatchUNet
        if kind == "multiscale":
            self.unet = MultiScaleUNet(classes, channels=3 + fields, grid=grid, **options)
        elif kind == "patch":
            self.unet = PatchUNet(classes, categories, grid, fields=fields, **options)
        else:
            raise ValueError(f"unknown network {kind!r}")
        self.recogniser, self.pose_net, self.refiner = None, None, None
        if settings.recogniser.any_pose:
            self.pose_net = PoseNet(categories, poses, settings.recogniser.others)
        elif settings.has_recogniser(labels):
            self.recogniser = Recogniser(categories, poses)
        if settings.has_point_head:
            self.refiner = Refiner(classes, self.unet.head.in_features, fields)

    def listen_to_fields(self) -> None:
        """Give the layers that read the fields random weights.

        They start at zero to suit fine-tuning, but a new network would learn slowly from that.
        """
        for part in self.unet, self.refiner:
            if layer := getattr(part, "fields", None):
                nn.init.normal_(layer.weight, std=layer.in_features**-0.5)

    def class_layers(self) -> list[nn.Module]:
        """The layers that have a row for each class or category."""
        parts = self.unet, self.recogniser, self.pose_net, self.refiner
        return [part.head for part in parts if part is not None]

    def outer_layers(self) -> list[nn.Module]:
        """The output heads and embedding tables, which Muon does not suit."""
        tables = [self.unet.category] if isinstance(self.unet, PatchUNet) else []
        corrections = [self.pose_net.corrections] if self.pose_net else []
        return [*self.class_layers(), *tables, *corrections]

    def recognise(self, shapes: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Predict (B, categories, poses) `logits` from a few `points` of each shape."""
        if self.pose_net is not None:
            return dict(self.pose_net(shapes["points"]))
        assert self.recogniser is not None
        return {"logits": self.recogniser(shapes["points"]).float()}

    def classify(self, shapes: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Predict (B, N, most parts) `logits` over each shape's parts, in `labels.parts` order.

        With a point head, it also returns `hints`: features for that head, followed by the logits.

        Args:
            shapes: what `PartSettings.network_arrays` gives.
        """
        classes = shapes["classes"]
        if isinstance(self.unet, PatchUNet):
            features = self.unet.features(shapes, shapes["category"])
            logits = self.unet.head.scores(features, classes)
        else:
            logits = self.unet.on_windows(shapes["points"], shapes, classes)
        found = {"logits": logits.float() - 1e4 * (classes < 0).float()[:, None]}
        if self.refiner is not None:
            hints = self.refiner.hints(features.reshape(-1, self.refiner.hints.in_features))
            hints = hints.reshape(features.shape[0], -1, HINTS).float()
            found["hints"] = torch.cat([hints, found["logits"]], 2)
        return found

    def refine(self, points: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Predict (B, M, most parts) `logits` for any M points of each shape, with the point head.

        Args:
            points: the `hints` of the nearest points that the U-Net saw, their own `placements`
                and any `fields`, and each shape's `classes`.
        """
        assert self.refiner is not None
        return {"logits": self.refiner(points).float()}
