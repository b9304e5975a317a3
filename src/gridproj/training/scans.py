"""The task of labelling scans."""

import copy
import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gridproj._core import core
from gridproj.datasets.folder import split_folders
from gridproj.datasets.scans import ScanData, ScanSet, load_scans
from gridproj.datasets.shapes import EmptySplitError
from gridproj.evaluation import NothingToScoreError
from gridproj.evaluation.scans import evaluate_scans
from gridproj.features.pyramid import joined_rows
from gridproj.features.scan_settings import Rules, ScanSettings
from gridproj.features.superpoints import graph_arrays, joined_graphs
from gridproj.inference.scans import ScanModel
from gridproj.inference.torch_runtime import TorchRuntime, to_device
from gridproj.labels import IGNORED
from gridproj.las_codes import NOISE
from gridproj.nn.layers import rows_of
from gridproj.nn.scan_network import ScanNetwork
from gridproj.training.contrast import contrastive_loss, cross_partition_weights
from gridproj.training.crops import Crops
from gridproj.training.loop import Batch
from gridproj.training.losses import class_loss
from gridproj.training.recipe import ScanRecipe
from gridproj.training.rehearsal import (
    Teacher,
    agreement_loss,
    extended,
    for_rehearsal,
    with_unclassified,
)
from gridproj.training.scan_batches import ScanBatches
from gridproj.training.survey import Survey
from gridproj.training.targets import Targets

_MOST_WEIGHT = 30  # the largest weight of a rare class, relative to the commonest
_VALIDATED = 200  # the most scans that are scored in validation
# the weight of the teacher's loss, and of real voxels in it relative to generated ones
_AGREEMENT, _AGREEMENT_ON_REAL = 2.0, 0.05
_SIDE_WEIGHT = 0.5  # the weight of each auxiliary loss


class ScanTask:
    """The `Task` for a model of scans. It keeps a `base` model's classes if the codes agree."""

    def __init__(self, recipe: ScanRecipe, root: Path, base: ScanModel | None = None) -> None:
        survey = Survey.of(_training_scans(root, recipe.data))
        if base and survey.las_codes:
            data = with_unclassified(recipe.data, base, survey.possible)
            if data != recipe.data:
                recipe = dataclasses.replace(recipe, data=data)
                survey = Survey.of(_training_scans(root, data))
        self.recipe, self.survey = recipe, survey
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
        self._drops_classes = False
        if base and (both := extended(base, labels, survey.las_codes)):
            labels, settings = both, _inherited(settings, base.settings, recipe)
        else:
            self._drops_classes, base = base is not None, None
        settings.check(labels)
        learned = settings.rules.learned(labels)
        self.targets = Targets(
            learned, settings.rules.banded, recipe.data.code_sets(), settings.las_codes
        )
        self.crops = Crops(survey, inputs, self.targets, recipe.crops)
        if self.val:
            survey.check_val(self.val, base.labels.names if base else (), settings.las_codes)
        self.teacher, rehearsal = None, None
        if base and not settings.only_partitions and not self._counts()[: len(base.classes)].all():
            self.teacher = Teacher(base)
            if self.crops.chances["generated"]:
                rehearsal = Crops(survey, inputs, self.targets, for_rehearsal(recipe.crops))
        self.batches = ScanBatches(self.crops, rehearsal, settings, recipe)
        self.points = round(survey.typical_size * len(survey.scans.paths))
        self.fingerprint = json.dumps([self.points, labels.to_json()])
        self.checksum = survey.checksum

        torch.manual_seed(recipe.training.seed)
        self.network = ScanNetwork(settings, labels)
        self.model = ScanModel(labels, settings, TorchRuntime(self.network))
        self.trained = nn.ModuleDict({"model": self.network})
        if settings.has_superpoints:
            # An auxiliary classifier trains the embedder faster than the contrastive loss alone.
            self.trained["head"] = nn.Linear(self.network.width, len(learned.names))
        self.allowed = torch.from_numpy(self.targets.allowed).float()
        self.weights = torch.from_numpy(self._weights()).float()

    def _counts(self) -> NDArray[np.float64]:
        """The number of training points that certainly have each class."""
        counts = np.zeros(self.targets.allowed.shape[1])
        for code, count in self.survey.counts.items():
            if (target := self.targets.any_of([code])) != IGNORED:
                counts[target] += count
        return counts

    def summary(self) -> list[str]:
        names, las_codes = self.model.labels.names, self.model.settings.las_codes
        train, val = len(self.survey.scans.paths), len(self.val.paths) if self.val else 0
        lines = [f"{train:,} scans to train on, and {val:,} in val"]
        if len(self.survey.sizes) < train:
            lines.append(f"points are counted in {len(self.survey.sizes):,} of the scans")
        if self._drops_classes:
            lines.append("the recipe names a code otherwise than the model, so the classes are new")
        for code, name in names.items():
            title = f"{code}" if name == str(code) else f"{code} {name}"
            is_noise = las_codes and code in NOISE
            lines.append(
                f"  {title}: "
                + ("generated only" if is_noise else f"{self.survey.counts[code]:,} points")
            )
        for code, classes in self.recipe.data.any_of.items():
            lines.append(f"code {code} stands for any of {', '.join(map(str, classes))}")
        meaning = "LAS's, so 7 and 18 are noise" if las_codes else "not LAS's"
        return [*lines, f"the codes are taken to be {meaning}; set data.las_codes to change this"]

    def _weights(self) -> NDArray[np.float64]:
        """The loss weight of each target. A set of classes gets that of its commonest class."""
        counts = self._counts()
        rarity = np.where(counts > 0, counts.max() / counts.clip(min=1), 1)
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
        losses, guesses, graph = [], [], None
        if "context" in batch:
            context = self.network.see_context(batch["context"])
            arrays["context"] = rows_of(context["features"], batch["context_rows"])
            logits = context["logits"][: len(batch["context_truth"])]
            losses.append(_SIDE_WEIGHT * self._loss(logits, batch["context_truth"], iou))
            guesses.append((logits, batch["context_is_rehearsed"]))
        outputs = self.network.embed(arrays)
        if self.model.settings.has_superpoints:
            outputs["logits"] = self.trained["head"](outputs["features"])
        embedded = {name: rows[: len(truth)] for name, rows in outputs.items()}
        if self.model.settings.has_superpoints:
            more, logits, graph = self._superpoint_losses(batch, **embedded)
            losses += more
        else:
            logits = embedded["logits"]
            losses.append(self._loss(logits, truth, iou))
        if self.teacher:
            guesses.append((logits, batch["is_rehearsed"]))
            on_real = _AGREEMENT_ON_REAL if self.batches.rehearsal else 1
            for (own, is_rehearsed), taught in zip(
                guesses, self.teacher.logits(batch, graph), strict=False
            ):
                losses.append(_AGREEMENT * agreement_loss(own, taught, is_rehearsed, on_real))
        return torch.stack(losses).sum()

    def _loss(self, logits: Tensor, truth: Tensor, iou_weight: float = 0) -> Tensor:
        return class_loss(logits, truth, self.allowed, self.weights, iou_weight)

    def _superpoint_losses(
        self, batch: Batch, features: Tensor, embedding: Tensor, logits: Tensor
    ) -> tuple[list[Tensor], Tensor, dict[str, Tensor] | None]:
        """The losses, the logits of the last stage that ran, and the graph once MuGNet trains."""
        truth, device = batch["truth"], batch["truth"].device
        losses, graph = [_SIDE_WEIGHT * self._loss(logits, truth)], None
        with_mugnet = batch["with_mugnet"] and self.network.mugnet is not None
        pushes, graphs = self._partitioned(batch, embedding.detach().cpu().numpy(), with_mugnet)
        if self.recipe.partition.learned:
            sizes = [len(grid.voxels) for grid in batch["grids"]]
            links = joined_rows([grid.links.T for grid in batch["grids"]], sizes).T.copy()
            weights = self.recipe.loss.border * to_device(np.concatenate(pushes), device)
            losses.append(contrastive_loss(embedding, to_device(links, device), weights))
        if with_mugnet:
            graph = {name: to_device(a, device) for name, a in joined_graphs(graphs).items()}
            found = self.network.classify(graph | {"features": features})
            losses.append(self._loss(logits := found["logits"], truth, self.recipe.loss.iou))
            if self.network.point_head is not None:
                coarse = rows_of(found["superpoint_logits"], graph["ids"])
                losses.append(_SIDE_WEIGHT * self._loss(coarse, truth))
        return losses, logits, graph

    def _partitioned(
        self, batch: Batch, embedding: NDArray[np.float32], with_graphs: bool
    ) -> tuple[list[Any], list[Any]]:
        """Partition each piece on the CPU, while a GPU waits. Returns link weights and graphs."""
        grids, partition = batch["grids"], self.recipe.partition
        vectors = np.split(embedding, np.cumsum([len(grid.voxels) for grid in grids])[:-1])
        pushes: list[Any] = [None] * len(grids)
        graphs = pushes.copy()

        def cut(i: int) -> None:
            grid, samples = grids[i], self.recipe.network.samples
            ids = partition.cut(grid.voxels, vectors[i])
            if partition.learned:
                pushes[i] = cross_partition_weights(grid.links, grid.truth, ids)
            if with_graphs:
                graphs[i] = graph_arrays(grid.voxels, ids, samples, batch["step"])

        core.parallel_for(len(grids), cut, torch.get_num_threads())
        return pushes, graphs

    def validate(self) -> dict[str, Any] | None:
        if self.val is None:
            return None
        lenient = copy.copy(self.model)
        lenient.checks_scans = False  # so that an odd scan cannot end a run
        try:
            return evaluate_scans(
                [(lenient, self.val)], most=_VALIDATED, shared=True, threads=torch.get_num_threads()
            )
        except NothingToScoreError:
            return None


def _training_scans(root: Path, data: ScanData) -> ScanSet:
    scans = load_scans(root, "train", data)
    test = split_folders(root).get("test") if root.is_dir() else None
    if leaked := [path for path in scans.paths if test in path.parents]:
        raise ValueError(f"{leaked[0]}: it is a test file, but data.train matches it")
    return scans


def _inherited(own: ScanSettings, base: ScanSettings, recipe: ScanRecipe) -> ScanSettings:
    """Take the base model's rules and `las_codes`, and a spacing range that covers both models.

    Whatever the recipe sets itself takes precedence.
    """
    spacings = [*(own.inputs.spacing or ()), *(base.inputs.spacing or ())]
    spacing = recipe.inputs.spacing or (min(spacings), max(spacings))
    las_codes = base.las_codes if recipe.data.las_codes is None else recipe.data.las_codes
    return dataclasses.replace(
        own,
        inputs=dataclasses.replace(own.inputs, spacing=spacing),
        rules=base.rules if own.rules == Rules() else own.rules,
        las_codes=las_codes,
        flat=own.flat or base.flat,
    )
