"""The task of labelling scans: first the partition, then the network."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gridproj import ranks
from gridproj.datasets.crops import Crops
from gridproj.datasets.scan_inputs import Prepared, joined
from gridproj.datasets.scans import ScanSet, load_scans
from gridproj.datasets.shapes import EmptySplitError
from gridproj.inference.evaluate_scans import evaluate_scans
from gridproj.inference.scans import ScanModel
from gridproj.training.contrast import contrastive_loss, cross_partition_weights
from gridproj.training.loop import Batch
from gridproj.training.recipe import ScanRecipe

_LINKS = 3  # of each voxel's, in the contrastive loss
_DENSER, _SPARSER = 5, 2.5  # than any training scan, that a model still takes
_MOST_WEIGHT = 30  # of a rare class, in times the commonest's
_VALIDATED = 200  # scans at most


class ScanTask:
    def __init__(self, recipe: ScanRecipe, root: Path) -> None:
        self.recipe = recipe
        self.crops = crops = Crops(
            load_scans(root, "train", recipe.data), recipe.inputs, recipe.crops
        )
        try:
            self.val: ScanSet | None = (
                None if root.is_file() else load_scans(root, "val", recipe.data)
            )
        except EmptySplitError:
            self.val = None
        self.fingerprint = json.dumps([crops.points, crops.labels.to_json()])
        spacing = min(crops.spacings) / _DENSER, max(crops.spacings) * _SPARSER
        torch.manual_seed(recipe.training.seed)
        self.model = ScanModel(
            crops.labels,
            crops.inputs,
            recipe.partition,
            recipe.network.model_dump(),
            [float(f"{each:.2g}") for each in spacing],
        )
        # Guessing classes from its own features teaches the embedder sooner than borders alone.
        self.probe = nn.Linear(recipe.partition.width, len(crops.counts))
        self.trained = nn.ModuleDict({"model": self.model, "head": self.probe})
        rarity = crops.counts.max() / crops.counts.clip(min=1)
        self.weights = torch.from_numpy(
            (rarity**recipe.loss.balance).clip(max=_MOST_WEIGHT)
        ).float()

    def __len__(self) -> int:
        return 1 + self.crops.points // self.recipe.crops.points

    def batch(self, step: int, done: float) -> Batch:
        scans, classes = [], []
        for i in ranks.share(range(self.recipe.training.batch)):
            rng = np.random.default_rng([self.recipe.training.seed, step, i])
            points, fields, own = self.crops.draw(rng)
            scans.append(Prepared(points, fields, self.model.side, 1))
            classes.append(np.empty(len(scans[-1].voxels), np.int64))
            classes[-1][scans[-1].voxels.of_point] = own  # any one of its points speaks for a voxel
        arrays, truth = joined(scans), np.concatenate(classes)
        nearest = np.random.default_rng(step).choice(8, _LINKS, replace=False)
        links = np.stack(
            [
                np.arange(len(truth)).repeat(_LINKS),
                arrays["voxel_neighbours"][:, nearest].ravel(),
            ]
        )
        return {
            "arrays": arrays,
            "truth": truth,
            "host": _Host(scans, truth, links[:, (truth[links] >= 0).all(axis=0)]),
            "whole": done >= self.recipe.partition.share,
            "step": step,
        }

    def loss(self, batch: Batch) -> Tensor:
        model, host, truth = self.model, batch["host"], batch["truth"]
        features, embedding = model.embedder(batch["arrays"])
        self.weights = self.weights.to(truth.device)
        total = 0.5 * class_loss(self.probe(features), truth, self.weights, 0)
        owners = model.owners(host.scans, embedding)
        if model.partition.learned:
            # Links stay within a scan, so the scans' superpoints need no distinct numbers.
            push = cross_partition_weights(host.links, host.truth, np.concatenate(owners))
            links, weights = (torch.from_numpy(a).to(truth.device) for a in (host.links, push))
            total = total + contrastive_loss(embedding, links, self.recipe.loss.border * weights)
        if batch["whole"] and model.mugnet:
            logits = model.classify(host.scans, features, owners, batch["step"])
            total = total + class_loss(logits.voxels, truth, self.weights, self.recipe.loss.iou)
            if model.point_head:
                coarse = logits.superpoints.index_select(0, logits.owner.long())
                total = total + 0.5 * class_loss(coarse, truth, self.weights, 0)
        return total

    def validate(self) -> dict[str, Any] | None:
        if self.val is None:
            return None
        spacing, self.model.spacing = (
            self.model.spacing,
            (0, np.inf),
        )  # an odd scan must not end a run
        try:
            return evaluate_scans([(self.model, self.val)], most=_VALIDATED, shared=True)
        except EmptySplitError:
            return None
        finally:
            self.model.spacing = spacing


class _Host:
    """What stays on the CPU. Neither the loader nor Lightning looks into a plain object."""

    def __init__(self, scans: list[Prepared], truth: Any, links: Any) -> None:
        self.scans, self.truth, self.links = scans, truth, links


def class_loss(logits: Tensor, truth: Tensor, weights: Tensor, iou_weight: float) -> Tensor:
    """Weighted cross-entropy, plus one less a soft mIoU. Ignored points add nothing."""
    log_chances = logits.float().T.contiguous().log_softmax(0)
    counted, classes = truth >= 0, truth.clamp(min=0)
    own, weight = log_chances.gather(0, classes[None])[0], weights[classes] * counted
    loss = -(own * weight).sum() / weight.sum().clamp(min=1)
    if iou_weight:
        both, true = (
            torch.zeros_like(weights).index_add(0, classes, x * counted) for x in (own.exp(), 1.0)
        )
        predicted = (log_chances.clamp(min=-30).exp() * counted).sum(1)
        share = true / (true + 20)  # a class with a few points here says little
        missed = 1 - both / (predicted + true - both + 1)
        loss = loss + iou_weight * (missed * share).sum() / share.sum().clamp(min=1)
    return loss
