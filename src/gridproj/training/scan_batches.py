"""Batches of augmented pieces of scans, as pyramids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridproj import ranks
from gridproj.features import pyramid
from gridproj.features.scan_settings import ScanSettings
from gridproj.labels import IGNORED
from gridproj.nn.embedder import MOST_PIECES
from gridproj.training.crops import Crops
from gridproj.training.machine import padded
from gridproj.training.recipe import ScanRecipe
from gridproj.voxels import Voxels

_LINKS = 3  # how many of each voxel's links the contrastive loss uses


class Grid:
    """A piece's voxels and targets, for the partition. As a plain object, it stays on the CPU.

    Attributes:
        links: (2, e), some pairs of neighbours whose classes are both certain.
    """

    def __init__(self, voxels: Voxels, truth: NDArray[Any], classes: int, step: int) -> None:
        self.voxels, self.truth = voxels, truth
        ranks_taken = np.random.default_rng(step).choice(8, _LINKS, replace=False)
        is_certain = (truth >= 0) & (truth < classes)
        first, second = (
            np.arange(len(truth)).repeat(_LINKS),
            voxels.neighbours[:, ranks_taken].ravel(),
        )
        self.links = np.stack([first, second]).compress(is_certain[first] & is_certain[second], 1)


class ScanBatches:
    """Makes the batches of a model of scans.

    With `rehearsal`, each real piece is followed by a generated one whose labels are ignored.
    """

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
            # a voxel takes the target of any one of its points
            truth[-1][fine[-1].voxels.of_point] = middle.truth

        batch: dict[str, Any] = {"pyramid": _joined(fine)}
        batch["truth"], batch["is_rehearsed"] = self._labelled(truth)
        if self.settings.network.dropout:
            batch["pyramid"] |= _piece_numbers(fine, len(inputs.levels))
        if wide:
            links = [each.context_rows for each in fine if each.context_rows is not None]
            sizes = [len(each.voxels) for each in wide]
            batch["context_rows"] = padded(pyramid.joined_rows(links, sizes))
            batch["context"] = _joined(wide)
            batch["context_truth"], batch["context_is_rehearsed"] = self._labelled(context_truth)
        if self.settings.has_superpoints:
            own = np.split(batch["truth"], np.cumsum([len(each) for each in truth])[:-1])
            classes = self.crops.targets.allowed.shape[1]
            batch["grids"] = [
                Grid(each.voxels, part, classes, step) for each, part in zip(fine, own, strict=True)
            ]
            batch |= {"with_mugnet": done >= self.recipe.partition.share, "step": step}
        return batch

    def _labelled(self, truths: list[NDArray[Any]]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The pieces' concatenated targets, and a mask of the voxels that are for rehearsal."""
        is_second = (np.arange(len(truths)) % 2 == 1).repeat([len(each) for each in truths])
        is_rehearsed = is_second & (self.rehearsal is not None)
        return np.where(is_rehearsed, IGNORED, np.concatenate(truths)), is_rehearsed


def _joined(pyramids: list[pyramid.Pyramid]) -> dict[str, NDArray[Any]]:
    """Join pyramids and pad their arrays. No real row refers to the padding."""
    return {name: padded(table) for name, table in pyramid.joined(pyramids).items()}


def _piece_numbers(pyramids: list[pyramid.Pyramid], levels: int) -> dict[str, NDArray[Any]]:
    numbers = np.arange(len(pyramids)) % MOST_PIECES
    return {
        f"pieces{i}": padded(numbers.repeat([len(each.arrays[f"places{i}"]) for each in pyramids]))
        for i in range(levels)
    }
