"""A model that labels the parts of an object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj import _checks
from gridproj._core import core
from gridproj.features.shapes import (
    AXES,
    RECOGNISED,
    TURNS,
    PartSettings,
    normalised,
    poses,
    sample_rows,
)
from gridproj.inference.model import Model, Runtime, is_many, with_nan_rows, without_nan_rows
from gridproj.io import PointCloud
from gridproj.labels import Labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# Added to the recogniser's logits: a shape is taken as it lies unless another pose is far likelier.
_AS_IT_LIES, _SQUARE_TO_THE_AXES = 2.0, 1.0
_BATCH_ON_CPU, _BATCH_ON_GPU = 4, 128


class _Sample(NamedTuple):
    """The points that the network sees of a cloud, and the way back to all of them."""

    xyz: NDArray[Any]
    valid: NDArray[np.bool_] | None
    rows: NDArray[np.int64] | None  # of xyz, unless the points are from a mesh's surface
    points: NDArray[Any]
    normalised: NDArray[np.float32]


class PartModel(Model):
    """A U-Net that labels the parts of an object.

    Attributes:
        settings: its projection, and the up axis of its training data.
    """

    task = "parts"
    settings: PartSettings

    def __init__(self, labels: Labels, settings: PartSettings, runtime: Runtime) -> None:
        super().__init__(labels, runtime)
        self.settings = settings

    def predict(
        self,
        points: Any,
        category: str | Sequence[str | None] | None = None,
        *,
        up: str | None = None,
        seed: int = 0,
    ) -> Any:
        """Label each point, the same way every time.

        Args:
            points: (n, 3) of any number, scale and position, or a cloud. A mesh is sampled over
                its surface. The rows of a cloud that hold no point get -1. A list of either,
                or a (B, n, 3) array, goes through in batches.
            category: what the shape is, such as "chair", or a list with one for each. By default
                the model works it out.
            up: the axis that points up: "x", "y" or "z". By default the model works it out, if it
                was trained on aligned shapes.
            seed: for the sample of points that the network sees.

        Returns:
            (n,) int64, in the codes of the training data, or a list of those; see `labels.names`.
        """
        if not is_many(points):
            return self._segment_all([points], [category], up, seed)[0][0]
        categories = category if isinstance(category, list | tuple) else [category] * len(points)
        if len(categories) != len(points):
            raise ValueError(f"there are {len(categories)} categories for {len(points)} clouds")
        return [codes for codes, _, _ in self._segment_all(points, categories, up, seed)]

    def segment(
        self,
        points: PointCloud | ArrayLike,
        category: str | None = None,
        *,
        up: str | None = None,
        seed: int = 0,
    ) -> tuple[NDArray[np.int64], str, str]:
        """What `predict` gives, then the category and the up axis that it went by."""
        return self._segment_all([points], [category], up, seed)[0]

    def _segment_all(
        self, clouds: Sequence[Any], categories: Sequence[Any], up: str | None, seed: int
    ) -> list[tuple[NDArray[np.int64], str, str]]:
        known = [None if name is None else self.labels.category(name) for name in categories]
        if up is not None and up not in tuple(AXES):
            raise ValueError(f"up must be x, y or z, not {up!r}")
        seed, names = _checks.seed(seed), list(self.labels.categories)
        size = _BATCH_ON_CPU if self.device.type == "cpu" else _BATCH_ON_GPU

        def prepare(first: int) -> Any:
            samples = [self._sample(cloud, seed) for cloud in clouds[first : first + size]]
            points = np.stack([sample.normalised for sample in samples])
            choices = self._recognise(points, known[first : first + size], up)
            idx = np.empty((*points.shape[:2], 2), np.int32)

            def project(i: int) -> None:
                if pose := choices[i][1]:
                    points[i] = points[i] @ poses(self.settings.up)[pose].T
                idx[i] = self.settings.projection.embed(points[i], seed).idx

            core.parallel_for(len(points), project, self.runtime.threads)
            return (
                samples,
                choices,
                {"points": points, "idx": idx, "category": np.array(choices)[:, 0]},
            )

        results = []
        for samples, choices, arrays in map(prepare, range(0, len(clouds), size)):
            [logits] = self.runtime.run("classify", arrays, "logits")
            for sample, (category, pose), own in zip(samples, choices, logits, strict=True):
                seen = self.labels.codes[self.labels.parts[category]][own.argmax(axis=1)]
                axis = AXES[(AXES.index(self.settings.up) + pose // TURNS) % 3]
                results.append((_spread(seen, sample, self.runtime.threads), names[category], axis))
        return results

    def _sample(self, points: Any, seed: int) -> _Sample:
        cloud, valid = without_nan_rows(points)
        xyz = source = _checks.coordinates(cloud.points)
        if (
            isinstance(points, PointCloud)
            and points.faces is not None
            and points.face_areas().any()
        ):
            source = points.sample_surface(self.settings.projection.points, seed).points
        rows = sample_rows(source, self.settings.projection.points, np.random.default_rng(seed))
        return _Sample(
            xyz, valid, rows if source is xyz else None, source[rows], normalised(source[rows])
        )

    def _recognise(
        self, points: NDArray[np.float32], categories: Sequence[int | None], up: str | None
    ) -> list[tuple[int, int]]:
        """The likeliest category and pose of each shape, among those that the caller left open."""
        roll = None if up is None else (AXES.index(up) - AXES.index(self.settings.up)) % 3
        pose, few = (roll or 0) * TURNS, points[:, :RECOGNISED].copy()
        if len(self.labels.categories) * len(self.settings.poses) == 1:
            return [(0, pose)] * len(points)
        few = few if self.settings.aligned else few @ poses(self.settings.up)[pose].T
        [every] = self.runtime.run("recognise", {"points": few}, "logits")
        for scores, category in zip(every, categories, strict=True):
            if category is not None:
                scores[np.arange(len(scores)) != category] = -np.inf
        if not self.settings.aligned:
            return [(int(scores.argmax()), pose) for scores in every]
        every[..., ::2] += _SQUARE_TO_THE_AXES
        every[..., 0] += _AS_IT_LIES
        if roll is not None:
            every[..., np.arange(3 * TURNS) // TURNS != roll] = -np.inf
        return [divmod(int(scores.argmax()), 3 * TURNS) for scores in every]


def _spread(seen: NDArray[np.int64], sample: _Sample, threads: int) -> NDArray[np.int64]:
    """Each point that the network did not see takes the label of the nearest that it did."""
    codes, unseen = np.empty(len(sample.xyz), np.int64), np.ones(len(sample.xyz), bool)
    if sample.rows is not None:
        codes[sample.rows], unseen[sample.rows] = seen, False
    if unseen.any():
        codes[unseen] = seen[core.nearest(sample.points, sample.xyz[unseen], threads)]
    return np.asarray(with_nan_rows(codes, sample.valid, -1))
