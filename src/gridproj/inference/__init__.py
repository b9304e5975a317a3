"""Saved models, and labels from them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from gridproj.inference.store import find_model, load_file

if TYPE_CHECKING:
    import torch

    from gridproj.inference.parts import PartModel


def load_model(
    name_or_path: str | os.PathLike[str], device: str | torch.device | None = None
) -> PartModel:
    """Load a ready-made model by name, or a trained one from its file or its run's folder.

    Args:
        device: the default is CUDA if there is one, else the CPU.
    """
    path = find_model(name_or_path)
    description, weights = load_file(path)
    from gridproj.inference.parts import PartModel

    try:
        model = PartModel.from_saved(description, weights)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{path}: its description does not fit its weights ({cause})") from error
    import torch

    try:
        return model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:  # torch has both for a missing device
        raise ValueError(
            f"device {device!r} cannot be used: {str(error).splitlines()[0]}"
        ) from None
