"""Shares work among the processes that torchrun starts. One process alone is rank 0 of 1."""

import atexit
import ctypes
import os
import sys
from collections.abc import Sequence
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from gridproj import _checks

T = TypeVar("T")
_PATIENCE = timedelta(days=7)  # one rank's files may take far longer than another's


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if count() > 1 else 1


def threads(wanted: Any) -> int:
    """Check a number of threads. None means this rank's share of the cores."""
    if wanted is not None:
        return _checks.threads(wanted)
    return max(_checks.threads(None) // on_this_machine(), 1)


def device() -> str:
    """This rank's GPU, or the CPU if torch has none."""
    if not sys.modules.get("torch") and not (find_spec("torch") and _has_gpu_driver()):
        return "cpu"  # without importing torch, which takes seconds
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % gpus}" if gpus else "cpu"


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's, which torch also calls CUDA
    return True


def connect(for_gpus: bool = False) -> None:
    """Join the process group, and wait for every rank. `for_gpus` adds the NCCL backend."""
    if count() == 1:
        return
    import torch

    if not torch.distributed.is_initialized():
        if for_gpus:
            torch.cuda.set_device(device())
        backend = "cpu:gloo,cuda:nccl" if for_gpus else "gloo"
        torch.distributed.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(torch.distributed.destroy_process_group)
    gather(None)


def share(items: Sequence[T]) -> Sequence[T]:
    """This rank's items. Each goes to exactly one rank."""
    return items[rank() :: count()]


def gather(value: T) -> list[T]:
    """Return the list of all ranks' values, on every rank. Call `connect` first."""
    values: list[Any] = [value] * count()
    if count() > 1:
        from torch import distributed

        distributed.all_gather_object(values, value)
    return values
