"""Batches of augmented, projected shapes."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridproj import ranks
from gridproj.axes import righting
from gridproj.datasets import ShapeSet
from gridproj.features.fields import encoded_fields
from gridproj.features.objects import PartSettings
from gridproj.features.samples import Frame, Sample, sample_rows
from gridproj.training.augment.scanning import scanned
from gridproj.training.clutter import clutter
from gridproj.training.pose_views import pose_views
from gridproj.training.recipe import PartRecipe

_HIDDEN = 0.15  # the share of the shapes whose optional fields are hidden
# If the U-Net saw every point, this share of them take a neighbour's hints instead of their own.
_BORROWED = 0.2


class _Drawn(NamedTuple):
    """One random draw of a training shape."""

    points: NDArray[Any]
    fields: NDArray[np.float32]
    classes: NDArray[np.int64]
    category: int
    sample: Sample
    rng: np.random.Generator


class PartBatches:
    """Makes the batches of a model of parts, from shapes whose up axis is `up`.

    A batch has `shapes` for the U-Net, `points` for the point head and `views` for the recogniser,
    each only if that network is trained.
    """

    def __init__(
        self, shapes: ShapeSet, up: str, settings: PartSettings, recipe: PartRecipe
    ) -> None:
        self.shapes, self.settings, self.recipe = shapes, settings, recipe
        self._up, self._righting = up[-1], righting(up, settings.network_up)
        categories = np.array([shape.category for shape in shapes.shapes])
        visits = np.bincount(categories)[categories] ** -recipe.sampling.balance
        self._visits = np.cumsum(visits / visits.mean())
        self._epoch: tuple[int, Any] = (-1, None)

    def __call__(self, step: int, done: float) -> dict[str, Any]:
        size, sampling = self.recipe.training.batch, self.recipe.sampling
        count = self.recipe.projection.points
        if sampling.early_points and done < sampling.early_share:
            count = min(count, sampling.early_points)
        places = ranks.share(range(step * size, (step + 1) * size))
        drawn = [self._draw(place, count) for place in places]
        batch = self._for_parts(drawn) if self.recipe.loss.parts else {}
        if self.settings.recogniser.views and self.settings.has_recogniser(self.shapes.labels):
            batch["views"] = self._for_recogniser(drawn)
        return batch

    def _draw(self, place: int, count: int) -> _Drawn:
        rng = np.random.default_rng([self.recipe.training.seed, 0, place])
        shape, inputs = self.shapes.shapes[self._shape_at(place)], self.settings.inputs
        points, codes, fields = shape.points, shape.codes, encoded_fields(shape.cloud, inputs)
        if inputs.optional and rng.random() < _HIDDEN:
            fields[:, -len(inputs.optional) :] = 0
        is_scanned, jitter = (
            rng.random() < self.recipe.sampling.scanned,
            self.recipe.augmentation.jitter,
        )
        if is_scanned or jitter:
            points = Frame.around(points[sample_rows(points, count, rng)]).points(points)
            points += jitter * rng.standard_normal(points.shape, np.float32)
        if is_scanned:
            rows, points = scanned(points, rng)
            codes, fields = codes[rows], fields[rows]
        classes, sample = (
            self.shapes.labels.classes_of(codes),
            self.settings.sample(points, rng, count),
        )
        return _Drawn(points, fields, classes, shape.category, sample, rng)

    def _changed(self, sample: Sample, rng: np.random.Generator, **changes: Any) -> Sample:
        augmentation = dataclasses.replace(self.recipe.augmentation, **changes)
        matrix, shift = augmentation.draw(sample.points, self._up, rng)
        return sample.moved(matrix @ self._righting, shift)

    def _for_parts(self, drawn: list[_Drawn]) -> dict[str, Any]:
        drawn = [each._replace(sample=self._changed(each.sample, each.rng)) for each in drawn]
        embed = self.settings.projection.embed
        shapes = self.settings.network_arrays(
            [each.sample for each in drawn],
            [each.fields[each.sample.rows] for each in drawn],
            np.stack([embed(e.sample.points, int(e.rng.integers(2**62))).idx for e in drawn]),
            np.array([each.category for each in drawn]),
            self.shapes.labels,
        )
        if not self.settings.has_point_head:
            labels = np.stack([each.classes[each.sample.rows] for each in drawn])
            return {"shapes": shapes, "labels": labels}
        own = [self._for_point_head(each, number) for number, each in enumerate(drawn)]
        points = {name: np.stack([each[name] for each in own]) for name in own[0]}
        return {"shapes": shapes, "labels": points.pop("labels"), "points": points}

    def _for_point_head(self, drawn: _Drawn, number: int) -> dict[str, NDArray[Any]]:
        """The point head's inputs, for as many points as the U-Net saw, from the whole shape."""
        sample, rng, count = drawn.sample, drawn.rng, len(drawn.sample.rows)
        rows = np.resize(rng.choice(len(drawn.points), min(len(drawn.points), count), False), count)
        if len(drawn.points) < 2 * len(sample.fine):  # most are in the sample, and need no search
            fine = sample.nearest_fine(drawn.points, drawn.points, 1)[rows]
        else:
            fine = sample.nearest_fine(drawn.points, drawn.points[rows], 1)
        coarse = sample.coarse_of_fine[fine]
        if len(drawn.points) <= count:
            borrowed = slice(round(_BORROWED * count))
            coarse[borrowed] = fine[borrowed] = sample.neighbours[coarse[borrowed], 0]
        return {
            "rows": coarse + number * count,
            "placements": sample.placements(drawn.points[rows], coarse, fine),
            "fields": self.settings.inputs.in_frame(drawn.fields[rows], sample.frame),
            "labels": drawn.classes[rows],
        }

    def _for_recogniser(self, drawn: list[_Drawn]) -> dict[str, NDArray[Any]]:
        """The recogniser's views. `rotate` and `tilt` would hide an aligned shape's pose."""
        still = {"rotate": 0, "tilt": 0} if self.settings.aligned else {}
        samples, categories = [], []
        for each in drawn:
            is_clutter = each.rng.random() < self.settings.recogniser.clutter
            sample = self._clutter(len(each.sample.rows), each.rng) if is_clutter else each.sample
            samples.append(self._changed(sample, each.rng, **still))
            categories.append(-1 if is_clutter else each.category)
        return pose_views(samples, categories, self.settings, [each.rng for each in drawn])

    def _clutter(self, count: int, rng: np.random.Generator) -> Sample:
        def real() -> NDArray[Any]:
            points = self.shapes.shapes[rng.integers(len(self.shapes.shapes))].points
            return points[sample_rows(points, count, rng)]

        points = clutter(count, real, rng)
        if rng.random() < self.recipe.sampling.scanned:
            points = scanned(points, rng)[1]
        return Sample.of(points, count, 0, rng)

    def _shape_at(self, place: int) -> int:
        """The shape for sample number `place`. An epoch visits shapes by weight, in a new order."""
        epoch, within = divmod(place, count := len(self.shapes.shapes))
        if epoch != self._epoch[0]:
            rng = np.random.default_rng([self.recipe.training.seed, 1, epoch])
            chosen = self._visits.searchsorted(np.arange(count) + rng.uniform(0.001, 0.999))
            self._epoch = epoch, rng.permutation(chosen)
        return int(self._epoch[1][within])
