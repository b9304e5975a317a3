"""What a model says of a cloud."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result of `segment`, for a model of parts or of scans."""

    codes: NDArray[np.int64]
    """(n,), in the codes of the training data. The rows of a cloud that hold no point have -1."""
    confidence: NDArray[np.float16]
    """(n,): the model's probability for each of those."""
    names: dict[int, str]
    """Of the codes."""
    up: str
    """The axis that was taken to point up."""
    category: str | None = None
    """What an object was taken to be. A scan has None."""
