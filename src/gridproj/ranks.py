"""Shares work among the processes that torchrun starts. One process alone is rank 0 of 1."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")
_PATIENCE = timedelta(days=7)  # one rank's files may take far longer than another's


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if count() > 1 else 1


def device() -> str:
    """This rank's GPU, or the CPU if there is none."""
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % gpus}" if gpus else "cpu"


def connect() -> None:
    """Returns once every rank has called it."""
    import torch

    if count() > 1 and not torch.distributed.is_initialized():
        if device() != "cpu":
            torch.cuda.set_device(device())
        backend = "gloo" if device() == "cpu" else "cpu:gloo,cuda:nccl"
        torch.distributed.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(torch.distributed.destroy_process_group)
    gather(None)


def share(items: Sequence[T]) -> Sequence[T]:
    """This rank's items. Each goes to exactly one rank."""
    return items[rank() :: count()]


def gather(value: T) -> list[T]:
    """Every rank's value, in every rank. They must `connect` first."""
    values: list[Any] = [value] * count()
    if count() > 1:
        from torch import distributed

        distributed.all_gather_object(values, value)
    return values
