"""Stores points that may not fit in memory, and reads them back by bounding box."""

from __future__ import annotations

import math
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj._core import core

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Records = NDArray[Any]  # a structured array with "xyz"

_BLOCK = 2048  # points that are read together
_LEAST_STEP, _MOST_SAMPLED = 16, 250_000
_IN_MEMORY = 10_000_000  # the bytes kept in memory, if there is a folder for temporary files


class Box(NamedTuple):
    """A rectangle on the map. Its west and south edges belong to it, and the other two do not."""

    west: float = -math.inf
    south: float = -math.inf
    east: float = math.inf
    north: float = math.inf

    def grown(self, margin: float) -> Box:
        return Box(self.west - margin, self.south - margin, self.east + margin, self.north + margin)

    def holds(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        x, y = points[:, 0], points[:, 1]
        inside = (x >= self.west) & (x < self.east) & (y >= self.south) & (y < self.north)
        return np.asarray(inside)

    def meets(self, bounds: NDArray[np.float64]) -> NDArray[np.bool_]:
        """A mask of the (n, 4) bounding boxes that intersect this box."""
        west, south, east, north = bounds.T
        is_met = (east >= self.west) & (west < self.east) & (north >= self.south)
        return np.asarray(is_met & (south < self.north))


class SpillFile:
    """Stores records in spatially compact blocks, in memory or in a temporary file in `folder`.

    Attributes:
        step: how many records each point of `sample` stands for.
    """

    def __init__(self, dtype: np.dtype[Any], folder: Path | None) -> None:
        self.dtype, self.size, self.step = dtype, 0, _LEAST_STEP
        limit = _IN_MEMORY if folder else 0  # 0 means no limit
        self._file = tempfile.SpooledTemporaryFile(limit, dir=str(folder or ""))  # noqa: SIM115
        self._lock = threading.Lock()
        self._samples = [np.empty(0, dtype)]
        # For each call of `add`, `_blocks` has its blocks' offsets and bounds, and `_bounds` their
        # overall bounds.
        self._blocks: list[tuple[NDArray[np.int64], NDArray[np.float64]]] = []
        self._bounds = [np.empty((0, 4))]

    def close(self) -> None:
        self._file.close()

    def add(self, records: Records, threads: int) -> None:
        if not len(records):
            return
        order, ends, bounds = core.plan_blocks(records["xyz"].copy(), _BLOCK, threads)
        records = records.take(order)
        self._file.write(records.view(np.uint8).data)
        self._samples.append(records[-self.size % self.step :: self.step].copy())
        self._blocks.append(
            (np.concatenate([[0], ends]) + self.size, bounds := bounds.reshape(-1, 4))
        )
        self._bounds.append(np.array([[*bounds[:, :2].min(axis=0), *bounds[:, 2:].max(axis=0)]]))
        self.size += len(records)
        if self.size > _MOST_SAMPLED * self.step:
            self._samples, self.step = [self.sampled[::2].copy()], 2 * self.step

    @property
    def sampled(self) -> Records:
        """A subsample of the records: one in every `step`."""
        return _joined(self._samples)

    @property
    def sample(self) -> NDArray[np.float64]:
        """The (m, 3) coordinates of `sampled`."""
        return self.sampled["xyz"]

    def bounds(self) -> Box:
        """The bounding box of all the records, of which there must be at least one."""
        blocks = np.concatenate(self._bounds)
        return Box(*blocks[:, :2].min(axis=0), *np.nextafter(blocks[:, 2:].max(axis=0), np.inf))

    def within(self, box: Box) -> Records:
        with self._lock:
            parts = []
            for number in np.flatnonzero(box.meets(_joined(self._bounds))):
                ends, bounds = self._blocks[number]
                changes = np.diff(box.meets(bounds), prepend=False, append=False)
                parts += [self._read(*run) for run in ends[changes].reshape(-1, 2).tolist()]
        records = np.frombuffer(b"".join(parts), self.dtype)
        inside = box.holds(records["xyz"])
        return records if inside.all() else records.compress(inside)

    def _read(self, first: int, end: int) -> bytes:
        self._file.seek(first * self.dtype.itemsize)
        return self._file.read((end - first) * self.dtype.itemsize)


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate the parts, and cache the result in the list in their place."""
    if len(parts) > 1:
        parts[:] = [np.concatenate(parts)]
    return parts[0]
