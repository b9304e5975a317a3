"""Batches of augmented pieces of scans, as pyramids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridproj import ranks
from gridproj.features import pyramid
from gridproj.features.scan_settings import ScanSettings
from gridproj.labels import IGNORED
from gridproj.training.crops import Crops
from gridproj.training.machine import padded
from gridproj.training.recipe import ScanRecipe
from gridproj.voxels import Voxels

_LINKS = 3  # of each voxel's, in the contrastive loss


class Grids:
    """What the partition needs. Neither the loader nor Lightning moves a plain object."""

    def __init__(self, voxels: list[Voxels], truth: NDArray[Any], links: NDArray[Any]) -> None:
        self.voxels, self.truth, self.links = voxels, truth, links


class ScanBatches:
    """With `rehearsal`, each real piece is joined by a generated one whose labels are ignored."""

    def __init__(
        self, crops: Crops, rehearsal: Crops | None, settings: ScanSettings, recipe: ScanRecipe
    ) -> None:
        self.crops, self.rehearsal, self.settings, self.recipe = crops, rehearsal, settings, recipe

    def __call__(self, step: int, done: float) -> dict[str, Any]:
        inputs = self.settings.inputs
        fine, wide, truth, context_truth = [], [], [], []
        pieces = []
        for i in ranks.share(range(self.recipe.training.batch)):
            rng = np.random.default_rng([self.recipe.training.seed, step, i])
            pieces.append(self.crops.draw(rng))
            if self.rehearsal:
                pieces.append(self.rehearsal.draw(rng))
        for around, middle in pieces:
            places = None
            if inputs.context:
                context, rows = pyramid.context_pyramid(around.points, around.fields, inputs, 1)
                wide.append(context)
                context_truth.append(around.truth[rows].astype(np.int64))
                places = context.voxels.centres
            fine.append(pyramid.point_pyramid(middle.points, middle.fields, places, inputs, 1))
            truth.append(np.empty(len(fine[-1].voxels), np.int64))
            truth[-1][fine[-1].voxels.of_point] = middle.truth  # any one point speaks for a voxel

        batch: dict[str, Any] = {"pyramid": _joined(fine)}
        batch["truth"], batch["is_rehearsed"] = self._labelled(truth)
        if wide:
            links = [each.context_rows for each in fine if each.context_rows is not None]
            sizes = [len(each.voxels) for each in wide]
            batch["context_rows"] = padded(pyramid.joined_rows(links, sizes))
            batch["context"] = _joined(wide)
            batch["context_truth"], batch["context_is_rehearsed"] = self._labelled(context_truth)
        if self.settings.has_superpoints:
            neighbours = batch["pyramid"]["neighbours0"][: len(batch["truth"])]
            links = self._links(neighbours, batch["truth"], step)
            batch["grids"] = Grids([each.voxels for each in fine], batch["truth"], links)
            batch |= {"with_mugnet": done >= self.recipe.partition.share, "step": step}
        return batch

    def _labelled(self, truths: list[NDArray[Any]]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The pieces' targets end to end, and which of their voxels are there for rehearsal."""
        is_second = (np.arange(len(truths)) % 2 == 1).repeat([len(each) for each in truths])
        is_rehearsed = is_second & (self.rehearsal is not None)
        return np.where(is_rehearsed, IGNORED, np.concatenate(truths)), is_rehearsed

    def _links(self, neighbours: NDArray[Any], truth: NDArray[Any], step: int) -> Any:
        """(2, e): some pairs of neighbours whose classes are both certain."""
        ranks_taken = np.random.default_rng(step).choice(8, _LINKS, replace=False)
        links = np.stack([np.arange(len(truth)).repeat(_LINKS), neighbours[:, ranks_taken].ravel()])
        is_certain = (truth >= 0) & (truth < self.crops.targets.allowed.shape[1])
        return links[:, is_certain[links].all(axis=0)]


def _joined(pyramids: list[pyramid.Pyramid]) -> dict[str, NDArray[Any]]:
    """No true row names one of the padding, so that changes no result."""
    return {name: padded(table) for name, table in pyramid.joined(pyramids).items()}
