"""A model that labels every point of a large scan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks, ranks
from gridproj.features.scan_settings import ScanSettings
from gridproj.inference.label_tile import embed, label_tile
from gridproj.inference.model import (
    Model,
    Runtime,
    is_many,
    softmax,
    with_nan_rows,
    without_nan_rows,
)
from gridproj.inference.scan_checks import check_scan
from gridproj.inference.segmentation import Segmentation
from gridproj.inference.spill import Box
from gridproj.inference.staged import StagedScan
from gridproj.inference.tiles import Tile, context_of, cut_tile, map_tiles
from gridproj.io import PointCloud
from gridproj.labels import Labels
from gridproj.partition import wanted_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_TILE, _TILE_WITH_SUPERPOINTS = 300_000, 1_000_000  # superpoints change with where a tile ends
_CHUNK = 400_000
_FEATURE_WEIGHT = 0.3  # they keep rare classes apart, where no per-point head will follow


class ScanModel(Model):
    """A pyramid of voxels, and perhaps superpoints and MuGNet, that label a scan.

    Attributes:
        settings: what it takes from a scan, such as its voxel size and fields.
    """

    task = "scans"
    settings: ScanSettings

    def __init__(self, labels: Labels, settings: ScanSettings, runtime: Runtime) -> None:
        super().__init__(labels, runtime)
        self.settings = settings

    @property
    def classes(self) -> list[int]:
        return list(self.settings.rules.learned(self.labels).names)

    def predict(
        self,
        points: Any,
        category: None = None,
        *,
        units: str | None = None,
        up: str | None = None,
        seed: int = 0,
        tile: int | None = None,
        threads: int | None = None,
    ) -> Any:
        """Label each point, the same way every time.

        The networks see neither withheld points nor, if the model's codes are LAS's, noise. Noise
        keeps its code if the model has it, and the others get the nearest point's label.

        Args:
            points: a cloud, or (n, 3) points if the model needs no field; or a list of either.
                The rows of a cloud that hold no point get -1.
            category: is for models of parts.
            units: "m", "cm", "mm", "ft" or "us-ft", where no CRS says. The default is metres.
            up: the axis that points up, such as "y" or "-z". The default is z, and then a scan
                that plainly has another is refused.
            seed: for the points that MuGNet samples from each superpoint.
            tile: about the most points in one pass, besides a margin around them.
            threads: the default is every core. It does not change the result.

        Returns:
            (n,) int64 in the codes of the training data, or a list of those; see `labels.names`.
        """
        if category is not None:
            raise ValueError("category is for models of parts, and this one labels scans")
        many = is_many(points)
        found = [
            self.segment(cloud, units=units, up=up, seed=seed, tile=tile, threads=threads).codes
            for cloud in (points if many else [points])
        ]
        return found if many else found[0]

    def segment(
        self,
        points: PointCloud | ArrayLike,
        *,
        units: str | None = None,
        up: str | None = None,
        seed: int = 0,
        tile: int | None = None,
        threads: int | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> Segmentation:
        """What `predict` gives for one cloud, with the model's probability for each label."""
        cloud, valid = without_nan_rows(points)
        classes, probabilities = self.label_chunks(
            _chunks(cloud), len(cloud), units, up, seed, tile, threads, None, on_progress
        )
        codes = with_nan_rows(self.labels.codes[classes], valid, -1)
        confidence = with_nan_rows(probabilities, valid, 0)
        return Segmentation(codes, confidence, self.labels.names, up or "z")

    def label_chunks(
        self,
        chunks: Iterable[PointCloud],
        size: int,
        units: str | None = None,
        up: str | None = None,
        seed: int = 0,
        tile: int | None = None,
        threads: int | None = None,
        folder: Path | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> tuple[NDArray[Any], NDArray[np.float16]]:
        """Places among `labels.codes` and their probabilities, for a scan that comes in chunks.

        Args:
            size: the points in all the chunks.
            folder: for temporary files. Without it, all stays in memory.
        """
        if self.settings.only_partitions:
            raise ValueError("this model only partitions; use it with gridproj superpoints")
        if tile is None:
            tile = _TILE_WITH_SUPERPOINTS if self.settings.has_superpoints else _TILE
        tile, seed = _checks.integer(tile, "tile", 10_000), _checks.seed(seed)
        classes = np.zeros(size, np.min_scalar_type(len(self.labels.names)))
        probabilities, counts = np.zeros(size, np.float16), list[int]()

        def label(each: Tile) -> None:
            found = label_tile(each, self.labels, self.settings, self.runtime, seed)
            classes[found.rows], probabilities[found.rows] = found.classes, found.probabilities
            counts.append(len(found.rows))
            if on_progress:
                on_progress(sum(counts) / size)

        with self._staged(chunks, size, units, up, folder, threads) as scan:
            map_tiles(scan, tile, self.runtime, label)
        return classes, probabilities

    def superpoints(
        self,
        points: PointCloud | ArrayLike,
        *,
        count: int | None = None,
        size: float | None = None,
        units: str | None = None,
        up: str | None = None,
        threads: int | None = None,
    ) -> NDArray[np.int32]:
        """As `gridproj.superpoints`, but learned. Points that `predict` leaves out get -1."""
        cloud, valid = without_nan_rows(points)
        ids = np.full(len(cloud), -1, np.int32)
        with self._staged(_chunks(cloud), len(cloud), units, up, None, threads) as scan:
            count = wanted_count(max(scan.inputs, 1), count, size)
            whole = cut_tile(scan, Box(), 0, context_of(scan, Box(), self.runtime))
        if len(whole.points):
            has_own = self.settings.has_superpoints
            outputs = "features", "embedding" if has_own else "logits"
            voxels, [features, vectors] = embed(whole, self.settings, self.runtime, *outputs)
            vectors = vectors if has_own else np.sqrt(softmax(vectors)).T  # of unit length too
            vectors = np.hstack([vectors, _FEATURE_WEIGHT * features])
            ids[whole.rows] = self.settings.partition.cut(voxels, vectors, count)[voxels.of_point]
        return np.asarray(with_nan_rows(ids, valid, -1))

    @contextmanager
    def _staged(
        self,
        chunks: Iterable[PointCloud],
        size: int,
        units: str | None,
        up: str | None,
        folder: Path | None,
        threads: int | None,
    ) -> Iterator[StagedScan]:
        with closing(StagedScan(self.settings, size, folder, ranks.threads(threads))) as scan:
            scan.read(chunks, units, up)
            check_scan(scan, up)
            yield scan


def _chunks(cloud: PointCloud) -> Iterable[PointCloud]:
    if len(cloud) <= _CHUNK:
        return [cloud]
    return (cloud[first : first + _CHUNK] for first in range(0, len(cloud), _CHUNK))
