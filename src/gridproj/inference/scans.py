"""A model that labels every point of a large scan."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from gridproj import _checks
from gridproj.datasets.scan_inputs import Prepared, ScanInputs, joined
from gridproj.inference.model import is_many, with_nan_rows, without_nan_rows
from gridproj.inference.scan_network import Partition, ScanNetwork
from gridproj.inference.tiles import tiles
from gridproj.io import PointCloud
from gridproj.io.units import metres_per_unit
from gridproj.labels import Labels
from gridproj.partition import wanted_count
from gridproj.voxels import point_spacing

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

TILE = 1_000_000  # points in one pass, its margin included
_MARGIN = 100  # voxel sides
_FEWEST_FOR_SPACING = 1000
_FEATURE_WEIGHT = 0.3  # they keep rare classes apart, where no per-point head will follow


class ScanModel(ScanNetwork):
    """Superpoints and MuGNet, with all that they need to label a scan. z is up.

    Attributes:
        inputs: its voxel size, and the fields that it needs or can use.
        spacing: the least and greatest `point_spacing` that it takes, in metres.
    """

    def __init__(
        self,
        labels: Labels,
        inputs: ScanInputs,
        partition: Partition,
        network: dict[str, Any],
        spacing: Sequence[float],
    ) -> None:
        super().__init__(labels, inputs, partition, network)
        self.spacing = tuple(spacing)

    def predict(
        self,
        points: Any,
        category: None = None,
        *,
        units: str | None = None,
        seed: int = 0,
        tile: int = TILE,
    ) -> Any:
        """Label each point, the same way every time.

        Args:
            points: a cloud, or (n, 3) points if the model needs no field; or a list of either.
                The rows of a cloud that hold no point get -1.
            category: is for models of parts.
            units: "m", "cm", "mm", "ft" or "us-ft", where no CRS says. The default is metres.
            seed: for the points that MuGNet samples from each superpoint.
            tile: the most points in one pass. Larger scans are cut into overlapping tiles.

        Returns:
            (n,) int64 in the codes of the training data, or a list of those; see `labels.names`.
        """
        if category is not None:
            raise ValueError("category is for models of parts, and this one labels scans")
        many = is_many(points)
        found = self._label_clouds(points if many else [points], units, seed, tile)
        return [codes for codes, _ in found] if many else found[0][0]

    def segment(
        self,
        points: PointCloud | ArrayLike,
        *,
        units: str | None = None,
        seed: int = 0,
        tile: int = TILE,
        on_progress: Callable[[float], None] | None = None,
    ) -> tuple[NDArray[np.int64], NDArray[np.float16]]:
        """What `predict` gives, then the model's probability for each of those labels."""
        return self._label_clouds([points], units, seed, tile, on_progress)[0]

    @torch.inference_mode()
    def superpoints(
        self,
        points: PointCloud | ArrayLike,
        *,
        count: int | None = None,
        size: float | None = None,
        units: str | None = None,
    ) -> NDArray[np.int32]:
        """As `gridproj.superpoints`, but learned. The rows of a cloud that hold no point get -1."""
        cloud, valid = without_nan_rows(points)
        count = wanted_count(len(cloud), count, size)
        [records] = self._records([cloud], units)
        self._check(records)
        scan = self._prepare(records)
        features, embedding = self.embedder({k: self._sent(v) for k, v in scan.arrays.items()})
        embedding = torch.cat([embedding, _FEATURE_WEIGHT * features], 1)
        ids = self.owners([scan], embedding, count)[0].take(scan.voxels.of_point)
        return np.asarray(with_nan_rows(ids, valid, -1))

    def _label_clouds(
        self,
        clouds: Iterable[Any],
        units: str | None,
        seed: int,
        tile: int,
        on_progress: Any = None,
    ) -> list[tuple[Any, Any]]:
        clean = [without_nan_rows(each) for each in clouds]
        streams = [([cloud], len(cloud)) for cloud, _ in clean]
        found = self.label_streams(streams, units, seed, tile, None, on_progress)
        return [
            (with_nan_rows(self.labels.codes[classes], valid, -1), with_nan_rows(chances, valid, 0))
            for (classes, chances), (_, valid) in zip(found, clean, strict=True)
        ]

    @torch.inference_mode()
    def label_streams(
        self,
        streams: Sequence[tuple[Iterable[PointCloud], int]],
        units: str | None,
        seed: int,
        tile: int,
        folder: Path | None,
        on_progress: Callable[[float], None] | None,
    ) -> list[tuple[NDArray[Any], NDArray[np.float16]]]:
        """Class numbers and their probabilities, for scans given as chunks and their total size."""
        tile, seed = _checks.integer(tile, "tile", 10_000), _checks.seed(seed)
        dtype = np.min_scalar_type(len(self.labels.names))
        results = [(np.zeros(n, dtype), np.zeros(n, np.float16)) for _, n in streams]
        done, total = 0, sum(n for _, n in streams)
        # A CPU is quickest on what fits its cache, and a GPU on as much as it can get.
        batches = self._batches(
            streams, units, tile, folder, 0 if self.device.type == "cpu" else 4 * tile
        )

        def prepare(batch: list[tuple[int, NDArray[Any]]]) -> Any:
            scans = [self._prepare(records) for _, records in batch]
            return batch, scans, {k: self._sent(v) for k, v in joined(scans).items()}

        for batch, scans, arrays in self._ahead(prepare, batches):
            with self._precision():
                best = self(scans, arrays, seed).voxels.softmax(1).max(1)
            found, first = (best.indices.cpu().numpy(), best.values.half().cpu().numpy()), 0
            for (stream, records), scan in zip(batch, scans, strict=True):
                own = records["row"] >= 0
                rows, voxels = records["row"][own], first + scan.voxels.of_point[own]
                for out, values in zip(results[stream], found, strict=True):
                    out[rows] = values.take(voxels)
                done, first = done + len(rows), first + len(scan.voxels)
            if on_progress:
                on_progress(done / total)
        return results

    def _batches(
        self, streams: Sequence[Any], units: str | None, tile: int, folder: Path | None, least: int
    ) -> Iterator[list[tuple[int, NDArray[Any]]]]:
        """Tiles with the number of their stream, at least `least` points at a time."""
        batch = []
        for stream, (chunks, _) in enumerate(streams):
            pieces = tiles(self._records(chunks, units), tile, _MARGIN * self.side, folder)
            for number, records in enumerate(pieces):
                if number == 0:
                    self._check(records)
                batch.append((stream, records))
                if sum(len(each) for _, each in batch) >= least:
                    yield batch
                    batch = []
        if batch:
            yield batch

    def _records(self, chunks: Iterable[PointCloud], units: str | None) -> Iterator[NDArray[Any]]:
        dtype = [("xyz", "f8", 3), ("row", "i8"), ("fields", "f4", (len(self.inputs.names),))]
        first, scale, used = 0, np.ones(3), set[str]()
        for cloud in chunks:
            scale = scale if first else metres_per_unit(cloud, units)
            records = np.empty(len(cloud), dtype)
            records["xyz"], records["fields"] = cloud.points * scale, self.inputs.raw_fields(cloud)
            records["row"] = np.arange(first, first := first + len(cloud))
            used |= {name for name in self.inputs.fields or () if cloud.fields[name].any()}
            yield records
        if first >= _FEWEST_FOR_SPACING and (blank := set(self.inputs.fields or ()) - used):
            raise ValueError(f"the model needs the field {min(blank)!r}, which is all zero here")

    def _check(self, records: NDArray[Any]) -> None:
        low, high = self.spacing
        if len(records) >= _FEWEST_FOR_SPACING:
            spacing = point_spacing(records["xyz"], threads=torch.get_num_threads())
            if not low <= spacing <= high:
                raise ValueError(
                    f"its point spacing is {spacing:.3g} m, and the model takes {low:.3g} to "
                    f"{high:.3g} m; check its units (--units), or train a model on scans like it"
                )

    def _prepare(self, records: NDArray[Any]) -> Prepared:
        fields = self.inputs.encode(records["fields"])
        return Prepared(records["xyz"], fields, self.side, torch.get_num_threads())

    def describe(self) -> dict[str, Any]:
        return {
            "task": "scans",
            "inputs": dataclasses.asdict(self.inputs),
            "partition": dataclasses.asdict(self.partition),
            "network": self.network,
            "spacing": self.spacing,
        }

    @classmethod
    def from_description(cls, saved: dict[str, Any]) -> ScanModel:
        labels, partition = Labels.from_json(saved["labels"]), Partition(**saved["partition"])
        voxel, fields, optional = (saved["inputs"][key] for key in ("voxel", "fields", "optional"))
        inputs = ScanInputs(voxel, tuple(fields), tuple(optional))
        return cls(labels, inputs, partition, saved["network"], saved["spacing"])
