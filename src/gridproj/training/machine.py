"""What training makes of the machine that it runs on."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


def has_fast_bfloat16() -> bool:
    """Where it is only emulated, it is several times slower than float32."""
    if torch.cuda.is_available():
        return torch.cuda.get_device_capability()[0] >= 8
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def keep_compiled_kernels() -> None:
    """oneDNN compiles a kernel for each size of matrix, and by default forgets most of them."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")


def padded(table: NDArray[Any]) -> NDArray[Any]:
    """With rows of zeros up to one of a few sizes, so that those kernels are used again."""
    step = 1 << max(len(table).bit_length() - 4, 5)
    return np.concatenate([table, np.zeros((-len(table) % step, *table.shape[1:]), table.dtype)])


def memory_in_use() -> dict[str, float]:
    """The log's column for the resident size of this process, on Linux."""
    status = Path("/proc/self/status")
    if not status.exists():
        return {}
    return {"memory_mb": int(status.read_text().split("VmRSS:")[1].split()[0]) // 1024}
