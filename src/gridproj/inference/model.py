"""What the models of parts and of scans share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from gridproj import _checks
from gridproj.inference.store import save_file
from gridproj.io import PointCloud
from gridproj.labels import Labels

if TYPE_CHECKING:
    from numpy.typing import NDArray

A = TypeVar("A")
B = TypeVar("B")


class Model(nn.Module):
    """A network with all that it needs to label a cloud. `gridproj.load_model` makes one.

    Attributes:
        labels: its codes and their names.
        facts: what its training recorded, such as the recipe and the scores.
    """

    predict: Callable[..., Any]

    def __init__(self, labels: Labels) -> None:
        super().__init__()
        self.labels, self.facts = labels, dict[str, Any]()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def describe(self) -> dict[str, Any]:
        """Its task, and the arguments that it was made with, as JSON."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one .safetensors file, in half precision, that `load_model` needs no more than."""
        halved = dict(self.named_parameters())  # running variances may be beyond its range
        weights = {
            name: (w.half() if name in halved else w).cpu().contiguous().numpy()
            for name, w in self.state_dict().items()
        }
        if not all(np.isfinite(w).all() for w in weights.values()):
            raise ValueError("the weights are not finite; train again with a lower rate")
        description = self.describe() | {"labels": self.labels.to_json(), "facts": self.facts}
        save_file(Path(path), description, weights, overwrite)

    def _sent(self, array: NDArray[Any]) -> Tensor:
        """On the model's device, with no wait for it."""
        tensor = torch.from_numpy(array)
        tensor = tensor.pin_memory() if self.device.type == "cuda" else tensor
        return tensor.to(self.device, non_blocking=True)

    def _precision(self) -> torch.autocast:
        """bfloat16, on a GPU that has it."""
        is_fast = (
            self.device.type == "cuda" and torch.cuda.get_device_capability(self.device)[0] >= 8
        )
        return torch.autocast("cuda", torch.bfloat16, enabled=is_fast)

    def _ahead(self, prepare: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        """map(prepare, items). Beside a GPU, the next is prepared while the caller has this one."""
        if self.device.type == "cpu":
            yield from map(prepare, items)
            return
        with ThreadPoolExecutor(1) as pool:
            pending = []
            for item in items:
                pending.append(pool.submit(prepare, item))
                if len(pending) > 1:
                    yield pending.pop(0).result()
            yield from (each.result() for each in pending)


def is_many(points: Any) -> bool:
    """Whether it is a list or an array of clouds, and not one cloud."""
    if isinstance(points, list | tuple) and points:
        return isinstance(points[0], PointCloud) or _checks.numeric(points[0], "points").ndim == 2
    return getattr(points, "ndim", 0) == 3


def without_nan_rows(points: Any) -> tuple[PointCloud, NDArray[np.bool_] | None]:
    """A cloud's NaN rows are normal and are left out; those of a plain array are an error."""
    if not isinstance(points, PointCloud):
        return PointCloud(_checks.coordinates(points)), None
    valid = points.valid
    cloud = points if valid.all() else points[valid]
    _checks.coordinates(cloud.points)
    return cloud, None if cloud is points else valid


def with_nan_rows(values: NDArray[Any], valid: NDArray[np.bool_] | None, fill: float) -> Any:
    if valid is None:
        return values
    every_row = np.full(len(valid), fill, values.dtype)
    every_row[valid] = values
    return every_row
