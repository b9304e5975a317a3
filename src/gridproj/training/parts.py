"""The task of labelling objects' parts."""

import dataclasses
import functools
import json
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gridproj.datasets import ShapeSet, load_shapes
from gridproj.datasets.shapes import EmptySplitError
from gridproj.evaluation.parts import evaluate
from gridproj.features.fields import raw_fields
from gridproj.features.objects import PartInputs, PartSettings
from gridproj.features.poses import Recognition
from gridproj.inference.parts import PartModel
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.io import naming_file
from gridproj.nn.layers import rows_of
from gridproj.nn.part_network import PartNetwork
from gridproj.training.inheritance import known_kinds, stood_up, with_names
from gridproj.training.loop import Batch
from gridproj.training.losses import part_loss, pose_loss
from gridproj.training.part_batches import PartBatches
from gridproj.training.recipe import PartRecipe

_RECOGNISER_WEIGHT = 0.3
_MOST_DETAIL = 16  # the largest default `inputs.detail`, as a multiple of `projection.points`


class PartTask:
    """The `Task` for a model of parts.

    If a `base` model knows all the data's categories, its recogniser is kept and poses the shapes.
    """

    def __init__(
        self,
        recipe: PartRecipe,
        root: Path,
        base: PartModel | None = None,
        new_classes: bool = False,
    ) -> None:
        load = functools.partial(
            load_shapes, root, label_field=recipe.data.label_field, ignore=recipe.data.ignore
        )
        shapes = load("train")
        try:
            self.val: ShapeSet | None = load("val")
        except EmptySplitError:
            self.val = None
        for name in self.val.labels.categories if self.val else ():
            if name not in shapes.labels.categories:
                raise ValueError(f"{root}: category {name!r} is in val but not in train")
        self.size = len(shapes.shapes)
        self.fingerprint = json.dumps([self.size, shapes.labels.to_json()])
        self.checksum, self._counts = 0, Counter[int]()
        for shape in shapes.shapes:
            self.checksum = zlib.crc32(
                shape.codes.tobytes() + shape.points[::97].tobytes(), self.checksum
            )
            codes, counts = np.unique(shape.codes, return_counts=True)
            self._counts.update(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
        settings = PartSettings(
            dataclasses.asdict(recipe.network),
            recipe.projection,
            recipe.data.up,
            recipe.data.aligned,
            base.settings.network_up if base else recipe.data.up,
            _completed(recipe, shapes),
            recipe.recogniser,
        )
        with naming_file(root):
            for shape in shapes.shapes:
                fields = raw_fields(shape.cloud, settings.inputs)
                self.checksum = zlib.crc32(fields[::97].tobytes(), self.checksum)
            for shape in self.val.shapes if self.val else ():
                raw_fields(shape.cloud, settings.inputs)
        self.kinds = known_kinds(base, shapes) if base and not new_classes else {}
        if base and self.kinds:
            shapes = with_names(base, shapes, self.kinds)
        up: str = recipe.data.up
        self._is_posed_by_base = False
        is_known = len(self.kinds) == len(shapes.labels.categories)
        if base and base.settings.aligned and is_known and not recipe.recogniser.any_pose:
            shapes, own_up, least = stood_up(base, shapes, self.kinds, recipe.data.aligned)
            old = base.settings.recogniser
            threshold = recipe.recogniser.unknown_below or min(old.unknown_below, least)
            others = old.others + len(base.labels.categories.keys() - {*self.kinds.values()})
            fixed = Recognition(
                any_pose=old.any_pose,
                unknown_below=threshold,
                views=0,
                others=others * old.any_pose,
            )
            settings = dataclasses.replace(settings, up=own_up, aligned=True, recogniser=fixed)
            # The recipe's axes are those of the files, and no longer apply to the rotated shapes.
            still = dataclasses.replace(recipe.augmentation, rotate=0, mirror="")
            recipe, up = dataclasses.replace(recipe, augmentation=still), settings.network_up
            self._is_posed_by_base = True
        self.recipe, self.batches = recipe, PartBatches(shapes, up, settings, recipe)
        torch.manual_seed(recipe.training.seed)
        self.network = self.trained = network = PartNetwork(settings, shapes.labels)
        if base is None:
            network.listen_to_fields()
        for parts, learns in (
            ((network.recogniser, network.pose_net), settings.recogniser.views),
            ((network.unet, network.refiner), recipe.loss.parts),
        ):
            for part in filter(None, parts):
                part.requires_grad_(bool(learns))
        if not any(weight.requires_grad for weight in network.parameters()):
            raise ValueError("with loss.parts = 0, there is nothing here to train")
        self.model = PartModel(shapes.labels, settings, TorchRuntime(network))

    def __len__(self) -> int:
        return self.size

    def summary(self) -> list[str]:
        counts = [
            f"  {name}: {self._counts[code]:,} points"
            for code, name in self.model.labels.names.items()
        ]
        val = len(self.val.shapes) if self.val else 0
        lines = [f"{self.size:,} shapes to train on, and {val:,} in val", *counts]
        if names := self.model.settings.inputs.names:
            lines.append(f"it learns from the fields {', '.join(names)}")
        if self._is_posed_by_base:
            lines.append(
                f"the model to start from knows these as {', '.join(self.kinds.values())}, and "
                f"finds their poses; most have {self.model.settings.up} up, and none is rotated or "
                "mirrored"
            )
        return lines

    def outer_layers(self) -> list[nn.Module]:
        return self.network.outer_layers()

    def loss(self, batch: Batch) -> Tensor:
        losses = []
        if "shapes" in batch:
            losses.append(self.recipe.loss.parts * self._part_loss(batch))
        if "views" in batch:
            found = self.network.recognise(batch["views"])
            losses.append(_RECOGNISER_WEIGHT * pose_loss(found, batch["views"]))
        return torch.stack(losses).sum()

    def _part_loss(self, batch: Batch) -> Tensor:
        found, classes = self.network.classify(batch["shapes"]), batch["shapes"]["classes"]
        if "points" in batch:
            hints = rows_of(found["hints"].flatten(0, 1), batch["points"]["rows"])
            found = self.network.refine(batch["points"] | {"hints": hints, "classes": classes})
        return part_loss(found["logits"], batch["labels"], classes, self.recipe.loss.iou)

    def validate(self) -> dict[str, Any] | None:
        if self.val is None:
            return None
        up = None if self._is_posed_by_base else self.recipe.data.up
        return evaluate(self.model, self.val, shared=True, up=up, threads=torch.get_num_threads())


def _completed(recipe: PartRecipe, shapes: ShapeSet) -> PartInputs:
    """The recipe's inputs, with unset `fields` and `detail` filled in from the data."""
    inputs = recipe.inputs
    if inputs.fields is None:
        optional = dict.fromkeys([*inputs.optional, *shapes.usual_fields()])
        inputs = dataclasses.replace(inputs, fields=(), optional=tuple(optional))
    if inputs.detail is None:
        usual = int(np.median([len(shape.points) for shape in shapes.shapes]))
        most = _MOST_DETAIL * recipe.projection.points
        inputs = dataclasses.replace(inputs, detail=min(usual, most))
    return inputs
