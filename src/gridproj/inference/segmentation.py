"""The labels that a model gives a cloud."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result of `segment`, for a model of parts or of scans."""

    codes: NDArray[np.int64]
    """(n,): each point's label, in the codes of the training data. NaN rows have -1."""
    confidence: NDArray[np.float16]
    """(n,): the model's probability for each point's label."""
    names: dict[int, str]
    """The name of each code."""
    up: str
    """The axis nearest to the direction that was taken to point up, such as "z" or "-y"."""
    category: str | None = None
    """An object's category. For a scan, this and the fields after `heights` are None.

    It is "unknown" if the object is of no kind that the model knows, and then every code is -1.
    """
    heights: NDArray[np.float32] | None = None
    """(n,): heights above the ground in the cloud's unit, if requested. NaN with no ground near."""
    nearest_category: str | None = None
    """The category, or for an unknown object the one that it is most like."""
    category_probability: float | None = None
    """The probability of `nearest_category`."""
    rotation: NDArray[np.float64] | None = None
    """(3, 3): `points @ rotation.T` is in the pose of the model's training data."""
    up_vector: NDArray[np.float64] | None = None
    """(3,): the direction that was taken to point up."""
    parts: list[int] | None = None
    """The codes of the category's parts."""
    probabilities: NDArray[np.float16] | None = None
    """(n, parts): each point's probability for each code in `parts`."""

    def __iter__(self) -> NoReturn:
        raise TypeError("a Segmentation is not a tuple; take its codes, confidence, category or up")


@dataclass(frozen=True, eq=False)
class Packed:
    """Labels stored as small indices (`places`) into `codes`, to save memory on large scans."""

    codes: NDArray[np.int64]
    places: NDArray[Any]
    confidence: NDArray[np.float16]
    heights: NDArray[np.float32] | None

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice) -> Packed:
        heights = None if self.heights is None else self.heights[rows]
        return Packed(self.codes, self.places[rows], self.confidence[rows], heights)

    def unpacked(self) -> NDArray[np.int64]:
        return self.codes.take(self.places)

    def with_nan_rows(self, valid: NDArray[np.bool_] | None) -> Packed:
        """Insert the code -1 for each row of the cloud that is not `valid`."""
        if valid is None:
            return self
        return Packed(
            np.concatenate([self.codes, [-1]]),
            with_nan_rows(self.places, valid, len(self.codes)),
            with_nan_rows(self.confidence, valid, 0),
            None if self.heights is None else with_nan_rows(self.heights, valid, np.nan),
        )


def with_nan_rows(values: NDArray[Any], valid: NDArray[np.bool_] | None, fill: float) -> Any:
    if valid is None:
        return values
    every_row = np.full((len(valid), *values.shape[1:]), fill, values.dtype)
    every_row[valid] = values
    return every_row
