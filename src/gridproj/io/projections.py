"""A saved projection: an NPZ that plain NumPy opens."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.io.arrays import save_npz
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import NDArray

VERSION = 1


def save_projection(
    path: str | os.PathLike[str],
    img: NDArray[Any],
    idx: NDArray[np.int32],
    *,
    valid: NDArray[np.bool_] | None = None,
    channels: list[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Save what `project` gave, as `img`, `idx`, `valid`, `channels` and `format_version`.

    Args:
        valid: (rows,), if `project` saw only these rows of a cloud. The saved `idx` then has every
            row in its place, with (-1, -1) for those left out.
        channels: a name for each channel of `img`.
    """
    valid = np.ones(len(idx), bool) if valid is None else valid
    every_row = np.full((len(valid), 2), -1, np.int32)
    every_row[valid] = idx
    channels = channels or ["x", "y", "z", *(f"feature_{i}" for i in range(img.shape[2] - 3))]
    arrays = {"img": img, "idx": every_row, "valid": valid, "channels": np.array(channels)}
    with atomic_output(Path(path), overwrite) as file:
        save_npz(file, arrays | {"format_version": np.array(VERSION)})
