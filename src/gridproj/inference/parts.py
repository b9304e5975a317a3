"""A model that labels the parts of an object."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj import _checks, ranks
from gridproj._core import core
from gridproj.axes import as_text, nearest_axis, righting
from gridproj.features.fields import encoded_fields
from gridproj.features.objects import PartSettings
from gridproj.features.samples import Sample
from gridproj.inference.model import Model, Runtime, is_many, softmax, without_nan_rows
from gridproj.inference.recognition import Recognised, recognise
from gridproj.inference.segmentation import Segmentation, with_nan_rows
from gridproj.io.cloud import PointCloud, as_cloud
from gridproj.labels import NO_LABEL, Labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from gridproj.axes import Direction

UNKNOWN = "unknown"
_BATCH_ON_GPU = 64
_STRETCH, _STRETCH_ON_GPU = 1 << 12, 1 << 20  # points that the point head takes at a time


class _Object(NamedTuple):
    """An object being labelled, with its sample rotated upright."""

    points: NDArray[Any]
    fields: NDArray[np.float32]
    valid: NDArray[np.bool_] | None
    source: NDArray[Any]  # what was sampled: the points themselves, or points on a mesh's surface
    sample: Sample
    sample_fields: NDArray[np.float32]
    recognised: Recognised
    is_unknown: bool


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
        up: Direction | Sequence[Direction | None] | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> Any:
        """Label each point of an object with its part. The result is deterministic.

        Args:
            points: (n, 3) of any number, scale and position, or a cloud. A mesh is sampled over
                its surface. The rows of a cloud that hold no point get -1. A list of either,
                or a (B, n, 3) array, goes through in batches.
            category: what the shape is, such as "chair", or a list with one for each. By default
                the model works it out, and gives -1 to all of an object that it does not know.
            up: an axis such as "z" or "-y", or a vector that points up, as an accelerometer at
                rest gives; or a list with one for each. By default the model works it out, if it
                was trained on aligned shapes.
            seed: for the sample of points that the network sees.
            threads: the default is every core. It does not change the result.

        Returns:
            (n,) int64, in the codes of the training data, or a list of those; see `labels.names`.
        """
        if not is_many(points):
            return self._segment_all([points], [category], [up], seed, threads)[0].codes
        categories = category if isinstance(category, list | tuple) else [category] * len(points)
        ups: Any = up if _lists_directions(up) else [up] * len(points)
        for name, given in ("categories", categories), ("values of up", ups):
            if len(given) != len(points):
                raise ValueError(f"there are {len(given)} {name} for {len(points)} clouds")
        return [each.codes for each in self._segment_all(points, categories, ups, seed, threads)]

    def segment(
        self,
        points: PointCloud | ArrayLike,
        category: str | None = None,
        *,
        up: Direction | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> Segmentation:
        """Label one cloud, and return its probabilities, category and rotation too."""
        return self._segment_all([points], [category], [up], seed, threads)[0]

    def pose_of(self, points: NDArray[Any], category: str) -> Recognised:
        """Find the pose of (n, 3) finite points of a known category, without labelling them."""
        sample = Sample.of(points, self.settings.projection.points, 0, np.random.default_rng(0))
        return recognise(self, sample, self.labels.category(category), None)

    def _segment_all(
        self, clouds: Sequence[Any], categories: Sequence[Any], ups: Any, seed: Any, threads: Any
    ) -> list[Segmentation]:
        known = [None if name is None else self.labels.category(name) for name in categories]
        ups = [None if up is None else as_text(up) for up in ups]
        seed, threads = _checks.seed(seed), ranks.threads(threads)
        size = 1 if self.device == "cpu" else _BATCH_ON_GPU
        batches: list[list[Segmentation]] = [[] for _ in range(0, len(clouds), size)]

        def label(number: int) -> None:
            own = slice(number * size, (number + 1) * size)
            batches[number] = self._segment_batch(clouds[own], known[own], ups[own], seed, threads)

        core.parallel_for(len(batches), label, threads)
        return [each for batch in batches for each in batch]

    def _segment_batch(
        self,
        clouds: Sequence[Any],
        categories: Sequence[int | None],
        ups: Sequence[Direction | None],
        seed: int,
        threads: int,
    ) -> list[Segmentation]:
        """Sample each cloud, stand it upright, project it, run the U-Net, and label every point."""
        objects: list[Any] = [None] * len(clouds)
        idx = np.empty((len(clouds), self.settings.projection.points, 2), np.int32)

        def prepare(i: int) -> None:
            objects[i] = self._upright(clouds[i], categories[i], ups[i], seed)
            idx[i] = self.settings.projection.embed(objects[i].sample.points, seed).idx

        core.parallel_for(len(clouds), prepare, threads)
        arrays = self.settings.network_arrays(
            [each.sample for each in objects],
            [each.sample_fields for each in objects],
            idx,
            np.array([each.recognised.category for each in objects]),
            self.labels,
        )
        wanted = "hints" if self.settings.has_point_head else "logits"
        [tables] = self.runtime.run("classify", arrays, [wanted], threads)
        return [self._label(*each, threads) for each in zip(objects, tables, strict=True)]

    def _upright(
        self, points: Any, category: int | None, up: Direction | None, seed: int
    ) -> _Object:
        cloud, valid = without_nan_rows(points)
        xyz = source = _checks.coordinates(cloud.points)
        fields = source_fields = encoded_fields(cloud, inputs := self.settings.inputs)
        if (mesh := as_cloud(points)).has_surface():
            count = max(self.settings.projection.points, inputs.detail or 0)
            surface = mesh.sample_surface(count, seed)
            source, source_fields = surface.points, encoded_fields(surface, inputs)
        sample = self.settings.sample(source, np.random.default_rng(seed))
        found = recognise(self, sample, category, up)
        if found.rotation.trace() != 3:
            sample = sample.moved(found.rotation, np.zeros(3))
        is_unknown = category is None and found.probability < self.settings.recogniser.unknown_below
        own_fields = source_fields[sample.rows]
        return _Object(xyz, fields, valid, source, sample, own_fields, found, is_unknown)

    def _label(self, thing: _Object, table: NDArray[np.float32], threads: int) -> Segmentation:
        """Label every point, from the U-Net's hints or logits for the sample."""
        category, probability, rotation = thing.recognised
        name, parts = list(self.labels.categories.items())[category]
        count, parts = len(thing.points), [] if thing.is_unknown else parts
        codes, confidence = np.full(count, -1), np.zeros(count, np.float16)
        probabilities = np.empty((count, len(parts)), np.float16)
        fine = thing.sample.nearest_fine(thing.source, thing.points, threads)
        size = _STRETCH if self.device == "cpu" else _STRETCH_ON_GPU

        def label(number: int) -> None:
            rows = slice(number * size, (number + 1) * size)
            logits = self._logits(thing, table, rows, fine[rows])[:, : len(parts)]
            own = softmax(logits)
            codes[rows], confidence[rows] = np.take(parts, logits.argmax(axis=1)), own.max(axis=0)
            probabilities[rows] = own.T

        core.parallel_for(-(-count // size) if parts else 0, label, threads)
        network_up = self.settings.network_up
        up = thing.recognised.up(network_up)
        return Segmentation(
            with_nan_rows(codes, thing.valid, -1),
            with_nan_rows(confidence, thing.valid, 0),
            self.labels.names | (NO_LABEL if thing.is_unknown else {}),
            up=nearest_axis(up),
            category=UNKNOWN if thing.is_unknown else name,
            nearest_category=name,
            category_probability=probability,
            rotation=righting(self.settings.up, network_up) @ rotation.T,
            up_vector=up,
            parts=list(parts),
            probabilities=with_nan_rows(probabilities, thing.valid, 0),
        )

    def _logits(
        self, thing: _Object, table: NDArray[np.float32], rows: slice, fine: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """The logits of some rows: from the point head, or else from the nearest sampled point."""
        sample, coarse = thing.sample, thing.sample.coarse_of_fine[fine]
        if not self.settings.has_point_head:
            return table.take(coarse, 0)
        arrays = {
            "hints": table.take(coarse, 0),
            "placements": sample.placements(thing.points[rows], coarse, fine),
            "classes": self.labels.parts[thing.recognised.category],
        }
        if self.settings.inputs.names:
            arrays["fields"] = self.settings.inputs.in_frame(thing.fields[rows], sample.frame)
        batch = {name: array[None] for name, array in arrays.items()}
        return np.asarray(self.runtime.run("refine", batch, ["logits"], 1)[0][0])


def _lists_directions(up: Any) -> bool:
    """Whether `up` lists a direction for each cloud, rather than being one vector."""
    return isinstance(up, list | tuple | np.ndarray) and not all(isinstance(x, Real) for x in up)
