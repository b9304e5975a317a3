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
from torch.nn import functional as F

from gridproj.datasets import ShapeSet, load_shapes
from gridproj.datasets.shapes import EmptySplitError
from gridproj.evaluation.parts import evaluate
from gridproj.features.objects import PartSettings
from gridproj.inference.parts import PartModel
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.nn.part_network import PartNetwork
from gridproj.training.loop import Batch
from gridproj.training.losses import part_loss
from gridproj.training.part_batches import PartBatches
from gridproj.training.recipe import PartRecipe

_RECOGNISER_WEIGHT = 0.3


class PartTask:
    def __init__(self, recipe: PartRecipe, root: Path) -> None:
        self.recipe = recipe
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
        )
        self.batches = PartBatches(shapes, settings, recipe)
        torch.manual_seed(recipe.training.seed)
        self.network = self.trained = PartNetwork(settings, shapes.labels)
        self.model = PartModel(shapes.labels, settings, TorchRuntime(self.network))

    def __len__(self) -> int:
        return self.size

    def summary(self) -> list[str]:
        counts = [
            f"  {name}: {self._counts[code]:,} points"
            for code, name in self.model.labels.names.items()
        ]
        val = len(self.val.shapes) if self.val else 0
        return [f"{self.size:,} shapes to train on, and {val:,} in val", *counts]

    def outer_layers(self) -> list[nn.Module]:
        return self.network.outer_layers()

    def loss(self, batch: Batch) -> Tensor:
        network, category = self.network, batch["category"]
        logits = network.classify(batch)["logits"]
        total = part_loss(logits, batch["labels"], batch["classes"], self.recipe.loss.iou)
        if network.recogniser is not None:
            pairs = network.recogniser(batch["posed"])
            truth = category * pairs.shape[2] + batch["pose"]
            total = total + _RECOGNISER_WEIGHT * F.cross_entropy(pairs.flatten(1), truth)
        return total

    def validate(self) -> dict[str, Any] | None:
        if self.val is None:
            return None
        return evaluate(self.model, self.val, shared=True, threads=torch.get_num_threads())
