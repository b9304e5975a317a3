"""The networks of a model of parts. Each method is one pass, from tensors to tensors."""

from collections.abc import Mapping

from torch import Tensor, nn

from gridproj.features.objects import PartSettings
from gridproj.labels import Labels
from gridproj.nn.multiscale import MultiScaleUNet
from gridproj.nn.patch_unet import PatchUNet
from gridproj.nn.recogniser import Recogniser


class PartNetwork(nn.Module):
    """Its parts are `unet` and, if there are categories or poses to tell apart, `recogniser`."""

    def __init__(self, settings: PartSettings, labels: Labels) -> None:
        super().__init__()
        self.settings, self.labels = settings, labels
        options, grid = dict(settings.network), settings.projection.pools
        kind, classes, categories = options.pop("kind"), len(labels.names), len(labels.categories)
        self.unet: MultiScaleUNet | PatchUNet
        if kind == "multiscale":
            self.unet = MultiScaleUNet(classes, grid=grid, **options)
        elif kind == "patch":
            self.unet = PatchUNet(classes, categories, grid, **options)
        else:
            raise ValueError(f"unknown network {kind!r}")
        self.recogniser = None
        if settings.has_recogniser(labels):
            self.recogniser = Recogniser(categories, len(settings.poses))

    def class_layers(self) -> list[nn.Module]:
        """The layers that have a row for each class or category."""
        return [part.head for part in (self.unet, self.recogniser) if part is not None]

    def outer_layers(self) -> list[nn.Module]:
        """The heads and the tables of embeddings."""
        tables = [self.unet.category] if isinstance(self.unet, PatchUNet) else []
        return [*self.class_layers(), *tables]

    def recognise(self, shapes: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`logits` (B, categories, poses), from a few `points` (B, N, 3) of each shape."""
        assert self.recogniser is not None
        return {"logits": self.recogniser(shapes["points"]).float()}

    def classify(self, shapes: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`logits` (B, N, most parts) among each shape's own parts, as `labels.parts` lists them.

        Args:
            shapes: what `PartSettings.network_arrays` gives.
        """
        classes = shapes["classes"]
        if isinstance(self.unet, PatchUNet):
            logits = self.unet.on_blocks(shapes, shapes["category"], classes)
        else:
            logits = self.unet.on_windows(shapes["points"], shapes, classes)
        return {"logits": logits.float() - 1e4 * (classes < 0).float()[:, None]}
