"""A model that labels every point of a large scan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import ranks
from gridproj.axes import direction, nearest_axis
from gridproj.features.scan_settings import ScanSettings
from gridproj.inference.context import context_of
from gridproj.inference.label_store import LabelStore
from gridproj.inference.label_tile import Labeller, embed, label_tile
from gridproj.inference.model import (
    Model,
    Runtime,
    is_many,
    softmax,
    without_nan_rows,
)
from gridproj.inference.scan_checks import check_scan
from gridproj.inference.scan_options import ScanOptions
from gridproj.inference.segmentation import Segmentation, with_nan_rows
from gridproj.inference.spill import Box
from gridproj.inference.staged import StagedScan
from gridproj.inference.tiles import Tile, cut_tile, map_tiles
from gridproj.io import PointCloud
from gridproj.labels import Labels
from gridproj.partition import wanted_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from gridproj.axes import Direction

# The weight of the embedder's features in `superpoints`. They keep rare classes apart, since no
# point head corrects the result.
_FEATURE_WEIGHT = 0.3


class ScanModel(Model):
    """Labels a scan with a U-Net over a voxel pyramid, optionally with superpoints and MuGNet.

    Attributes:
        settings: what it takes from a scan, such as its voxel size and fields.
    """

    task = "scans"
    settings: ScanSettings
    checks_scans = True
    """Whether it refuses a scan that seems to have the wrong unit or up axis."""

    def __init__(self, labels: Labels, settings: ScanSettings, runtime: Runtime) -> None:
        super().__init__(labels, runtime)
        settings.check(labels)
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
        up: Direction | None = None,
        seed: int = 0,
        tile: int | None = None,
        keep: Sequence[int] = (),
        bands: Sequence[float] | None = None,
        threads: int | None = None,
    ) -> Any:
        """Label each point of a scan with its class. The result is deterministic.

        The networks see neither withheld points nor, if the model's codes are LAS's, noise. Noise
        keeps its code if the model has that class. Other unseen points get a confidence of 0 and
        the label of the nearest point in their tile, or the model's first code if the tile has
        none.

        Args:
            points: a cloud, or (n, 3) points if the model needs no field; or a list of either.
                The rows of a cloud that hold no point get -1.
            category: must be None; only models of parts take one.
            units: "m", "cm", "mm", "ft" or "us-ft", in place of the CRS's. With neither, metres.
            up: the axis that points up, such as "y" or "-z", or a vector that does. The default is
                z. Terrain, a camera's view or a whole storey that lies on its side is then refused.
            seed: for the points that MuGNet samples from each superpoint.
            tile: the approximate limit on the points in one tile, not counting its margin.
            keep: codes of the cloud's `classification` to leave as they are. No point leaves such
                a class, and none joins one that the cloud has: it gets code 1, or else the next
                likeliest class. If ground is kept, heights are measured from it.
            bands: the tops of low and medium vegetation, in metres over the ground.
            threads: the default is every core. It does not change the result.

        Returns:
            (n,) int64 in the codes of the training data, or a list of those; see `labels.names`.
        """
        if category is not None:
            raise ValueError("category is for models of parts, and this one labels scans")
        many = is_many(points)
        options: dict[str, Any] = {"units": units, "up": up, "seed": seed, "tile": tile}
        options |= {"keep": keep, "bands": bands, "threads": threads}
        found = [self.segment(cloud, **options).codes for cloud in (points if many else [points])]
        return found if many else found[0]

    def segment(
        self,
        points: PointCloud | ArrayLike,
        *,
        units: str | None = None,
        up: Direction | None = None,
        seed: int = 0,
        tile: int | None = None,
        keep: Sequence[int] = (),
        bands: Sequence[float] | None = None,
        height: bool = False,
        threads: int | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> Segmentation:
        """Like `predict` for one cloud, but also return confidence and, with `height`, heights."""
        cloud, valid = without_nan_rows(points)
        if np.size(keep) and not isinstance(points, PointCloud):
            raise ValueError("keep needs a PointCloud, whose classification it takes")
        options = ScanOptions(units, up, seed, tile, keep, bands, height)
        found = self.label_chunks(
            [cloud], len(cloud), options, threads=threads, on_progress=on_progress
        )[:].with_nan_rows(valid)
        names, axis = self.labels.names, nearest_axis(direction(options.up or "z"))
        return Segmentation(found.unpacked(), found.confidence, names, axis, None, found.heights)

    def label_chunks(
        self,
        chunks: Iterable[PointCloud],
        size: int,
        options: ScanOptions,
        *,
        around: Iterable[PointCloud] = (),
        folder: Path | None = None,
        threads: int | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> LabelStore:
        """Label a scan that comes in chunks. If `folder` is given, close the result after use.

        Args:
            size: about how many points the chunks have.
            around: more of the same survey, which is seen but not labelled.
            folder: for temporary files. Without it, all stays in memory.
        """
        if self.settings.only_partitions:
            raise ValueError("this model only partitions; use it with gridproj superpoints")
        options = options.checked(self.settings, self.classes)
        codes = np.unique([*self.labels.codes, *options.keep])
        with self._staged(chunks, size, options, folder, threads) as scan:
            size, counts = scan.points.size, list[int]()
            scan.read_around(around)
            how = Labeller(self.labels, self.settings, self.runtime, options, scan.kept_codes)
            whole = LabelStore(codes, size, options.height, folder)

            def label(tile: Tile) -> None:
                found = label_tile(tile, how)
                heights = found.heights / scan.vertical_unit
                whole.put(found.rows, found.codes, confidence=found.probabilities, heights=heights)
                counts.append(len(found.rows))
                if on_progress:
                    on_progress(sum(counts) / size)

            if size:
                map_tiles(scan, options.tile or size, self.runtime, self.classes, label)
        return whole

    def superpoints(
        self,
        points: PointCloud | ArrayLike,
        *,
        count: int | None = None,
        size: float | None = None,
        units: str | None = None,
        up: Direction | None = None,
        threads: int | None = None,
    ) -> NDArray[np.int32]:
        """Like `gridproj.superpoints`, from learned features. Points the networks skip get -1."""
        cloud, valid = without_nan_rows(points)
        ids = np.full(len(cloud), -1, np.int32)
        with self._staged([cloud], len(cloud), ScanOptions(units, up), None, threads) as scan:
            count = wanted_count(max(scan.inputs, 1), count, size)
            whole = cut_tile(scan, Box(), 0, context_of(scan, Box(), self.runtime, self.classes))
        if len(whole.points):
            has_own = self.settings.has_superpoints
            outputs = "features", "embedding" if has_own else "logits"
            voxels, [features, vectors] = embed(whole, self.settings, self.runtime, *outputs)
            # square roots of probabilities have unit length, as an embedding has
            vectors = vectors if has_own else np.sqrt(softmax(vectors)).T
            vectors = np.hstack([vectors, _FEATURE_WEIGHT * features])
            ids[whole.rows] = self.settings.partition.cut(voxels, vectors, count)[voxels.of_point]
        return np.asarray(with_nan_rows(ids, valid, -1))

    @contextmanager
    def _staged(
        self,
        chunks: Iterable[PointCloud],
        size: int,
        options: ScanOptions,
        folder: Path | None,
        threads: int | None,
    ) -> Iterator[StagedScan]:
        with closing(
            StagedScan(self.settings, options, size, folder, ranks.threads(threads))
        ) as scan:
            scan.read(chunks)
            if self.checks_scans:
                check_scan(scan, options.up)
            yield scan
