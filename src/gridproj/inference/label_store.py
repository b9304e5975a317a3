"""Stores a scan's labels, which arrive tile by tile and are read back in row order."""

from __future__ import annotations

import tempfile
import threading
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.inference.segmentation import Packed

if TYPE_CHECKING:
    from numpy.typing import NDArray

_IN_MEMORY = 4_000_000  # the rows kept in memory, if there is a folder for temporary files
_MOST_PAGES = 256  # since each tile of a shuffled scan adds a piece to every page


class LabelStore:
    """Holds labels in pages of rows. Several pages go to a temporary file in `folder`."""

    def __init__(
        self, codes: NDArray[np.int64], size: int, has_heights: bool, folder: Path | None
    ) -> None:
        self.codes, self._size = codes, size
        self._page_size = max(_IN_MEMORY, -(-size // _MOST_PAGES)) if folder else max(size, 1)
        columns = [("places", np.min_scalar_type(len(codes))), ("confidence", np.dtype("f2"))]
        columns += [("heights", np.dtype("f4"))] if has_heights else []
        self._dtype = np.dtype([("row", np.min_scalar_type(self._page_size)), *columns])
        self._page = {name: np.zeros(min(size, self._page_size), dtype) for name, dtype in columns}
        self._file = tempfile.TemporaryFile(dir=folder) if size > self._page_size else None  # noqa: SIM115
        self._number = -1 if self._file else 0  # the number of the page in memory
        self._pieces = defaultdict[int, list[tuple[int, int]]](list)
        self._lock = threading.Lock()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def __len__(self) -> int:
        return self._size

    def put(self, rows: NDArray[np.int64], codes: NDArray[Any], **more: NDArray[Any]) -> None:
        """Store some rows' codes, `confidence` and `heights`. It is thread-safe."""
        records = np.empty(len(rows), self._dtype)
        pages, records["row"] = np.divmod(rows, self._page_size)
        for name, values in ({"places": self.codes.searchsorted(codes)} | more).items():
            if name in self._page:
                records[name] = values
        if not self._file:
            self._enter(records)
            return
        records = records.take(pages.astype(np.uint16).argsort(kind="stable"))
        sizes = np.bincount(pages) * records.itemsize
        with self._lock:
            starts = self._file.tell() + sizes.cumsum() - sizes
            self._file.write(records.view(np.uint8).data)
            for number in np.flatnonzero(sizes).tolist():
                self._pieces[number].append((int(starts[number]), int(sizes[number])))

    def _enter(self, records: NDArray[Any]) -> None:
        rows = records["row"].astype(np.intp)
        for name, column in self._page.items():
            column[rows] = records[name]

    def __getitem__(self, rows: slice) -> Packed:
        """Read back a range of rows, once all labels have been stored."""
        first, end, _ = rows.indices(self._size)
        parts = [{name: column[:0] for name, column in self._page.items()}]
        while first < end:
            number, at = divmod(first, self._page_size)
            self._turn_to(number)
            count = min(end - first, self._page_size - at)
            parts.append({name: own[at : at + count].copy() for name, own in self._page.items()})
            first += count
        joined = {name: np.concatenate([part[name] for part in parts]) for name in self._page}
        return Packed(self.codes, joined["places"], joined["confidence"], joined.get("heights"))

    def _turn_to(self, number: int) -> None:
        if self._file and number != self._number:
            self._number = number
            for start, size in self._pieces[number]:
                self._file.seek(start)
                self._enter(np.frombuffer(self._file.read(size), self._dtype))
