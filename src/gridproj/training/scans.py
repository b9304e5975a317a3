"""The task of labelling scans."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gridproj.datasets.scans import ScanSet, load_scans
from gridproj.datasets.shapes import EmptySplitError
from gridproj.evaluation import NothingToScoreError
from gridproj.evaluation.scans import evaluate_scans
from gridproj.features.scan_settings import ScanSettings
from gridproj.features.superpoints import graph_arrays, joined_graphs
from gridproj.inference.scans import ScanModel
from gridproj.inference.torch_runtime import TorchRuntime
from gridproj.labels import IGNORED
from gridproj.nn.layers import rows_of
from gridproj.nn.scan_network import ScanNetwork
from gridproj.training.contrast import contrastive_loss, cross_partition_weights
from gridproj.training.crops import Crops
from gridproj.training.loop import Batch
from gridproj.training.losses import class_loss
from gridproj.training.recipe import ScanRecipe
from gridproj.training.scan_batches import ScanBatches
from gridproj.training.survey import Survey
from gridproj.training.targets import Targets

_MOST_WEIGHT = 30  # of a rare class, in times the commonest's
_VALIDATED = 200  # scans at most
_SIDE_WEIGHT = 0.5  # of each loss on a guess that is not the final one


class ScanTask:
    def __init__(self, recipe: ScanRecipe, root: Path) -> None:
        self.recipe, survey = recipe, Survey.of(load_scans(root, "train", recipe.data))
        try:
            self.val: ScanSet | None = (
                None if root.is_file() else load_scans(root, "val", recipe.data)
            )
        except EmptySplitError:
            self.val = None
        labels, inputs = survey.labels(), survey.completed(recipe.inputs)
        settings = ScanSettings(
            inputs, recipe.partition, recipe.network, recipe.rules, survey.las_codes, survey.flat
        )
        settings.check(labels)
        learned = recipe.rules.learned(labels)
        self.targets = Targets(
            learned, recipe.rules.banded, recipe.data.code_sets(), survey.las_codes
        )
        self.crops = Crops(survey, inputs, self.targets, recipe.crops)
        self.batches = ScanBatches(self.crops, settings, recipe)
        self.points = round(survey.typical_size * len(survey.scans.paths))
        self.fingerprint = json.dumps([self.points, labels.to_json()])

        torch.manual_seed(recipe.training.seed)
        self.network = ScanNetwork(settings, labels)
        self.model = ScanModel(labels, settings, TorchRuntime(self.network))
        self.trained = nn.ModuleDict({"model": self.network})
        if settings.has_superpoints:
            # Guessing classes from its own features teaches the embedder sooner than borders alone.
            self.trained["head"] = nn.Linear(self.network.width, len(learned.names))
        self.allowed = torch.from_numpy(self.targets.allowed).float()
        self.weights = torch.from_numpy(self._weights(survey)).float()

    def _weights(self, survey: Survey) -> NDArray[np.float64]:
        """Of each target. A set of classes weighs as little as the commonest in it."""
        counts = np.zeros(self.targets.allowed.shape[1])
        for code, count in survey.counts.items():
            if (target := self.targets.any_of([code])) != IGNORED:
                counts[target] += count
        rarity = max(counts.max(), 1) / counts.clip(min=1)
        weights = (rarity**self.recipe.loss.balance).clip(max=_MOST_WEIGHT)
        return np.asarray(np.where(self.targets.allowed, weights, np.inf).min(axis=1))

    def __len__(self) -> int:
        return 1 + self.points // self.recipe.crops.points

    def outer_layers(self) -> list[nn.Module]:
        probes = [layer for layer in self.trained.values() if layer is not self.network]
        return [*self.network.class_layers(), *probes]

    def loss(self, batch: Batch) -> Tensor:
        truth, arrays, iou = batch["truth"], dict(batch["pyramid"]), self.recipe.loss.iou
        self.allowed, self.weights = self.allowed.to(truth.device), self.weights.to(truth.device)
        losses = []
        if "context" in batch:
            context = self.network.see_context(batch["context"])
            arrays["context"] = rows_of(context["features"], batch["context_rows"])
            logits = context["logits"][: len(batch["context_truth"])]
            losses.append(_SIDE_WEIGHT * self._loss(logits, batch["context_truth"], iou))
        embedded = {name: rows[: len(truth)] for name, rows in self.network.embed(arrays).items()}
        if self.model.settings.has_superpoints:
            losses += self._superpoint_losses(batch, embedded["features"], embedded["embedding"])
        else:
            losses.append(self._loss(embedded["logits"], truth, iou))
        return torch.stack(losses).sum()

    def _loss(self, logits: Tensor, truth: Tensor, iou_weight: float = 0) -> Tensor:
        return class_loss(logits, truth, self.allowed, self.weights, iou_weight)

    def _superpoint_losses(self, batch: Batch, features: Tensor, embedding: Tensor) -> list[Tensor]:
        grids, truth, partition = batch["grids"], batch["truth"], self.recipe.partition
        losses = [_SIDE_WEIGHT * self._loss(self.trained["head"](features), truth)]
        ends = np.cumsum([len(voxels) for voxels in grids.voxels])
        vectors = np.split(embedding.detach().cpu().numpy(), ends[:-1])
        ids = [partition.cut(*each) for each in zip(grids.voxels, vectors, strict=True)]
        if partition.learned:
            # Links stay within a scan, so the scans' superpoints need no distinct numbers.
            push = cross_partition_weights(grids.links, grids.truth, np.concatenate(ids))
            links, weights = (torch.from_numpy(a).to(truth.device) for a in (grids.links, push))
            losses.append(contrastive_loss(embedding, links, self.recipe.loss.border * weights))
        if batch["with_mugnet"] and self.network.mugnet is not None:
            graphs = [
                graph_arrays(voxels, own, self.recipe.network.samples, batch["step"])
                for voxels, own in zip(grids.voxels, ids, strict=True)
            ]
            graph = {
                name: torch.from_numpy(array).to(truth.device)
                for name, array in joined_graphs(graphs).items()
            }
            found = self.network.classify(graph | {"features": features})
            losses.append(self._loss(found["logits"], truth, self.recipe.loss.iou))
            if self.network.point_head is not None:
                coarse = rows_of(found["superpoint_logits"], graph["ids"])
                losses.append(_SIDE_WEIGHT * self._loss(coarse, truth))
        return losses

    def validate(self) -> dict[str, Any] | None:
        if self.val is None:
            return None
        # An odd scan must not end a run.
        inputs = dataclasses.replace(self.model.settings.inputs, spacing=None)
        settings = dataclasses.replace(self.model.settings, inputs=inputs, flat=False)
        lenient = ScanModel(self.model.labels, settings, self.model.runtime)
        try:
            return evaluate_scans(
                [(lenient, self.val)], most=_VALIDATED, shared=True, threads=torch.get_num_threads()
            )
        except NothingToScoreError:
            return None
