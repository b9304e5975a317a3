"""Loads saved models, and labels clouds and files with them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from gridproj.inference.model import Model


def load_model(
    name_or_path: str | os.PathLike[str],
    device: Any = None,
    *,
    runtime: Literal["onnx", "torch"] | None = None,
) -> Model:
    """Load a ready-made model by name, or a trained one from its file or its run's folder.

    Args:
        device: such as "cpu" or "cuda:1". The default is CUDA if torch has it (under torchrun,
            this rank's), else the CPU.
        runtime: the default is ONNX Runtime on a CPU, and torch on any other device or for a file
            that holds no ONNX graphs.
    """
    from gridproj.inference.loading import load  # `import gridproj` stays light

    return load(name_or_path, None if device is None else str(device), runtime)
