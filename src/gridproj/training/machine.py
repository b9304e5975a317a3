"""Adapts training to the machine that it runs on."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


def has_fast_bfloat16() -> bool:
    """Whether the device has native bfloat16. Emulated, it is several times slower than float32."""
    if torch.cuda.is_available():
        return torch.cuda.get_device_capability()[0] >= 8
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def keep_compiled_kernels() -> None:
    """Enlarge oneDNN's cache of kernels, since it compiles one for each size of matrix."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")


def padded(table: NDArray[Any]) -> NDArray[Any]:
    """Pad a table with rows of zeros to one of a few sizes, so that oneDNN reuses its kernels."""
    step = 1 << max(len(table).bit_length() - 4, 5)
    return np.concatenate([table, np.zeros((-len(table) % step, *table.shape[1:]), table.dtype)])


def memory_in_use() -> dict[str, float]:
    """The log's column for the resident size of this process, on Linux."""
    status = Path("/proc/self/status")
    if not status.exists():
        return {}
    return {"memory_mb": int(status.read_text().split("VmRSS:")[1].split()[0]) // 1024}
