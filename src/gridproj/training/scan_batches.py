"""Batches of augmented pieces of scans, as pyramids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridproj import ranks
from gridproj.features import pyramid
from gridproj.features.scan_settings import ScanSettings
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
    def __init__(self, crops: Crops, settings: ScanSettings, recipe: ScanRecipe) -> None:
        self.crops, self.settings, self.recipe = crops, settings, recipe

    def __call__(self, step: int, done: float) -> dict[str, Any]:
        inputs = self.settings.inputs
        fine, wide, truth, context_truth = [], [], [], []
        for i in ranks.share(range(self.recipe.training.batch)):
            rng = np.random.default_rng([self.recipe.training.seed, step, i])
            (around, middle), places = self.crops.draw(rng), None
            if inputs.context:
                context, rows = pyramid.context_pyramid(around.points, around.fields, inputs, 1)
                wide.append(context)
                context_truth.append(around.truth[rows].astype(np.int64))
                places = context.voxels.centres
            fine.append(pyramid.point_pyramid(middle.points, middle.fields, places, inputs, 1))
            truth.append(np.empty(len(fine[-1].voxels), np.int64))
            truth[-1][fine[-1].voxels.of_point] = middle.truth  # any one point speaks for a voxel

        batch: dict[str, Any] = {"pyramid": _joined(fine), "truth": np.concatenate(truth)}
        if wide:
            links = [each.context_rows for each in fine if each.context_rows is not None]
            sizes = [len(each.voxels) for each in wide]
            batch["context_rows"] = padded(pyramid.joined_rows(links, sizes))
            batch["context"] = _joined(wide)
            batch["context_truth"] = np.concatenate(context_truth)
        if self.settings.has_superpoints:
            neighbours = batch["pyramid"]["neighbours0"][: len(batch["truth"])]
            links = self._links(neighbours, batch["truth"], step)
            batch["grids"] = Grids([each.voxels for each in fine], batch["truth"], links)
            batch |= {"with_mugnet": done >= self.recipe.partition.share, "step": step}
        return batch

    def _links(self, neighbours: NDArray[Any], truth: NDArray[Any], step: int) -> Any:
        """(2, e): some pairs of neighbours whose classes are both certain."""
        ranks_taken = np.random.default_rng(step).choice(8, _LINKS, replace=False)
        links = np.stack([np.arange(len(truth)).repeat(_LINKS), neighbours[:, ranks_taken].ravel()])
        is_certain = (truth >= 0) & (truth < self.crops.targets.allowed.shape[1])
        return links[:, is_certain[links].all(axis=0)]


def _joined(pyramids: list[pyramid.Pyramid]) -> dict[str, NDArray[Any]]:
    """No true row names one of the padding, so that changes no result."""
    return {name: padded(table) for name, table in pyramid.joined(pyramids).items()}
