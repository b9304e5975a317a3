"""A model that labels the parts of an object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj import _checks, ranks
from gridproj._core import core
from gridproj.features.objects import (
    AXES,
    RECOGNISED,
    TURNS,
    PartSettings,
    normalised,
    poses,
    sample_rows,
)
from gridproj.inference.model import (
    Model,
    Runtime,
    is_many,
    softmax,
    without_nan_rows,
)
from gridproj.inference.segmentation import Segmentation, with_nan_rows
from gridproj.io.cloud import PointCloud, as_cloud
from gridproj.labels import Labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# Added to the recogniser's logits: a shape is taken as it lies unless another pose is far likelier.
_AS_IT_LIES, _SQUARE_TO_THE_AXES = 2.0, 1.0
_BATCH_ON_GPU = 64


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
        threads: int | None = None,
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
            threads: for a list. The default is every core. It does not change the result.

        Returns:
            (n,) int64, in the codes of the training data, or a list of those; see `labels.names`.
        """
        if not is_many(points):
            return self._segment_all([points], [category], up, seed, threads)[0].codes
        categories = category if isinstance(category, list | tuple) else [category] * len(points)
        if len(categories) != len(points):
            raise ValueError(f"there are {len(categories)} categories for {len(points)} clouds")
        return [each.codes for each in self._segment_all(points, categories, up, seed, threads)]

    def segment(
        self,
        points: PointCloud | ArrayLike,
        category: str | None = None,
        *,
        up: str | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> Segmentation:
        """What `predict` gives for one cloud, with its confidence, category and up axis."""
        return self._segment_all([points], [category], up, seed, threads)[0]

    def _segment_all(
        self, clouds: Sequence[Any], categories: Sequence[Any], up: Any, seed: Any, threads: Any
    ) -> list[Segmentation]:
        known = [None if name is None else self.labels.category(name) for name in categories]
        if up is not None and up not in tuple(AXES):
            raise ValueError(f"up must be x, y or z, not {up!r}")
        seed, threads = _checks.seed(seed), ranks.threads(threads)
        size = 1 if self.device == "cpu" else _BATCH_ON_GPU
        batches: list[list[Segmentation]] = [[] for _ in range(0, len(clouds), size)]

        def label(number: int) -> None:
            own = slice(number * size, (number + 1) * size)
            batches[number] = self._segment_batch(clouds[own], known[own], up, seed, threads)

        core.parallel_for(len(batches), label, threads)
        return [each for batch in batches for each in batch]

    def _segment_batch(
        self,
        clouds: Sequence[Any],
        categories: Sequence[int | None],
        up: str | None,
        seed: int,
        threads: int,
    ) -> list[Segmentation]:
        """The pipeline: a sample, its pose, its pixels, the U-Net, and back to every point."""
        samples = [self._sample(cloud, seed) for cloud in clouds]
        points = np.stack([sample.normalised for sample in samples])
        choices = self._recognise(points, categories, up)
        idx = np.empty((*points.shape[:2], 2), np.int32)

        def project(i: int) -> None:
            if pose := choices[i][1]:
                points[i] = points[i] @ poses(self.settings.up)[pose].T
            idx[i] = self.settings.projection.embed(points[i], seed).idx

        core.parallel_for(len(points), project, threads)
        arrays = self.settings.network_arrays(points, idx, np.array(choices)[:, 0], self.labels)
        [logits] = self.runtime.run("classify", arrays, ["logits"], threads)

        results = []
        for sample, (category, pose), own in zip(samples, choices, logits, strict=True):
            probabilities, source = softmax(own), _sources(sample, threads)
            codes = self.labels.codes[self.labels.parts[category]][own.argmax(axis=1)]
            confidence = probabilities.max(axis=0).astype(np.float16)
            results.append(
                Segmentation(
                    with_nan_rows(codes[source], sample.valid, -1),
                    with_nan_rows(confidence[source], sample.valid, 0),
                    self.labels.names,
                    AXES[(AXES.index(self.settings.up) + pose // TURNS) % 3],
                    list(self.labels.categories)[category],
                )
            )
        return results

    def _sample(self, points: Any, seed: int) -> _Sample:
        cloud, valid = without_nan_rows(points)
        xyz = source = _checks.coordinates(cloud.points)
        if (mesh := as_cloud(points)).faces is not None and mesh.face_areas().any():
            source = mesh.sample_surface(self.settings.projection.points, seed).points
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
        if not self.settings.has_recogniser(self.labels):
            return [(0, pose)] * len(points)
        few = few if self.settings.aligned else few @ poses(self.settings.up)[pose].T
        [every] = self.runtime.run("recognise", {"points": few}, ["logits"], 1)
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


def _sources(sample: _Sample, threads: int) -> NDArray[np.int32]:
    """For each point, itself among those that the network saw, or else the nearest of them."""
    sources = np.full(len(sample.xyz), -1, np.int32)
    if sample.rows is not None:
        sources[sample.rows] = np.arange(len(sample.rows))
    if (unseen := sources < 0).any():
        sources[unseen] = core.nearest(sample.points, sample.xyz[unseen], threads)
    return sources
