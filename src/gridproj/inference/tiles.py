"""Cuts a stream of points into overlapping tiles, holding little more than one in memory."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Records = NDArray[Any]  # with "xyz", and "row", which is -1 for a point in the margin

_SAMPLED = 0.005
_MARGIN_SHARE = 0.05  # of a piece's points, the most that a half takes from beyond its cut
_CHUNK = 500_000


class _Pile:
    """Records in memory, or beyond `limit` bytes in a nameless file, with a sample of places."""

    def __init__(self, folder: Path | None, limit: int) -> None:
        self.file = tempfile.SpooledTemporaryFile(limit, dir=str(folder or ""))  # noqa: SIM115
        self.size, self.samples = 0, list[Any]()

    def add(self, records: Records) -> None:
        rng = np.random.default_rng(self.size)
        self.samples.append(records["xyz"][rng.random(len(records)) < _SAMPLED])
        self.size, self.dtype = self.size + len(records), records.dtype
        self.file.write(records.view(np.uint8).data)

    def drain(self, rows: int) -> Iterator[Records]:
        with self.file:
            self.file.seek(0)
            while data := self.file.read(rows * self.dtype.itemsize):
                yield np.frombuffer(data, self.dtype)


def tiles(
    chunks: Iterable[Records], most: int, margin: float, folder: Path | None = None
) -> Iterator[Records]:
    """Tiles of at most `most` records, in which each record has its row exactly once.

    Args:
        margin: how far a tile sees beyond its own points, unless that would take too many.
        folder: for temporary files. Without it, all stays in memory.
    """
    with ExitStack() as files:

        def new_pile() -> _Pile:
            pile = _Pile(folder, 100_000_000 if folder else 0)
            files.enter_context(pile.file)
            return pile

        piles = [new_pile()]
        for records in chunks:
            piles[0].add(records)
        while piles:
            pile = piles.pop()
            if pile.size <= most:
                yield from (tile for tile in pile.drain(most) if tile["row"].max() >= 0)
                continue
            cut = _cut(np.concatenate(pile.samples), math.ceil(pile.size / most * 1.15), margin)
            piles += new_pile(), new_pile()
            for records in pile.drain(_CHUNK):
                for half, (taken, own) in zip(piles[-2:], cut(records["xyz"]), strict=True):
                    part = records.compress(taken)
                    part["row"][~own[taken]] = -1
                    half.add(part)


def _cut(sample: NDArray[Any], parts: int, margin: float) -> Callable[[NDArray[Any]], Any]:
    """A function of places that gives, for each half, which it takes and which are its own."""
    share = parts // 2 / parts
    shares = [0.1, share - _MARGIN_SHARE, share, share + _MARGIN_SHARE, 0.9]
    first, low, middle, high, last = np.quantile(
        sample if len(sample) else np.zeros((1, 3)), shares, axis=0
    )
    low, high = np.maximum(low, middle - margin), np.minimum(high, middle + margin)
    across = int((last - first)[:2].argmax())
    for axis in across, 1 - across, 2:
        seen = sample[:, axis]
        if max((seen < high[axis]).sum(), (seen >= low[axis]).sum()) < 0.9 * len(seen):
            return lambda xyz, a=axis: (  # type: ignore[misc]
                (xyz[:, a] < high[a], xyz[:, a] < middle[a]),
                (xyz[:, a] >= low[a], xyz[:, a] >= middle[a]),
            )
    # Most points are in one place, so any two halves will do.
    return lambda xyz: [(np.arange(len(xyz)) % 2 == i,) * 2 for i in (0, 1)]
