"""What the models of parts and of scans share."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

import numpy as np

from gridproj import _checks
from gridproj._geometry import is_geometry
from gridproj.inference.segmentation import Segmentation
from gridproj.inference.store import save_file
from gridproj.io.cloud import PointCloud, as_cloud
from gridproj.labels import Labels

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Runtime(Protocol):
    """Runs a model's networks."""

    @property
    def device(self) -> str: ...

    def move_to(self, device: str) -> None: ...

    def run(
        self, name: str, arrays: Mapping[str, NDArray[Any]], outputs: Sequence[str], threads: int
    ) -> list[NDArray[Any]]:
        """Run the pass `name`, a method of `ScanNetwork` or `PartNetwork`, for these outputs."""

    def weights(self) -> dict[str, NDArray[Any]]:
        """The weights by name, as a model's file stores them."""

    def graphs(self) -> Mapping[str, Any]: ...


class Model:
    """A trained model: its networks, settings and labels. `gridproj.load_model` returns one.

    Attributes:
        task: "parts" or "scans".
        labels: its codes and their names.
        facts: what its training recorded, such as the recipe and the scores.
    """

    task: ClassVar[Literal["parts", "scans"]]
    settings: Any
    predict: Callable[..., Any]
    segment: Callable[..., Segmentation]

    def __init__(self, labels: Labels, runtime: Runtime) -> None:
        self.labels, self.runtime, self.facts = labels, runtime, dict[str, Any]()

    @property
    def device(self) -> str:
        return self.runtime.device

    @property
    def classes(self) -> list[int]:
        """The codes that its network tells apart, in the order of its logits."""
        return list(self.labels.names)

    def fingerprint(self) -> str:
        """A SHA-256 hash of the settings, labels and weights."""
        total = hashlib.sha256(json.dumps([self.describe(), self.labels.to_json()]).encode())
        for _, weight in sorted(self.runtime.weights().items()):
            total.update(weight.tobytes())
        return total.hexdigest()

    def describe(self) -> dict[str, Any]:
        """The task and the settings, as a dict that can be saved as JSON."""
        return {"task": self.task} | dataclasses.asdict(self.settings)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the whole model as one .safetensors file for `load_model`, in half precision."""
        weights = self.runtime.weights()
        if not all(np.isfinite(w).all() for w in weights.values()):
            raise ValueError("the weights are not finite; train again with a lower rate")
        description = self.describe() | {"labels": self.labels.to_json(), "facts": self.facts}
        description["graphs"] = self.runtime.graphs()
        save_file(Path(path), description, weights, overwrite)


def is_many(points: Any) -> bool:
    """Whether it is a list or an array of clouds, and not one cloud."""
    if isinstance(points, list | tuple) and points:
        return as_cloud(points[0]).points.ndim == 2
    return getattr(points, "ndim", 0) == 3


def without_nan_rows(points: Any) -> tuple[PointCloud, NDArray[np.bool_] | None]:
    """Return a cloud without its NaN rows, and the mask of valid rows, or None if all are.

    NaN rows are normal in a cloud, but an error in a plain array.
    """
    if is_many(points):
        raise ValueError("this takes one cloud; predict takes a list of them")
    if not isinstance(points, PointCloud) and not is_geometry(points):
        return PointCloud(_checks.coordinates(points)), None
    points = as_cloud(points)
    cloud, valid = points.without_nan_rows()
    if len(points) and not len(cloud):
        raise ValueError("every row of the cloud is NaN")
    _checks.coordinates(cloud.points)
    return cloud, valid


def softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn (m, classes) logits into (classes, m) probabilities, as NumPy is far faster that way."""
    table = np.ascontiguousarray(logits.T)
    table = np.exp((table - table.max(axis=0)).clip(min=-50))
    return np.asarray(table / table.sum(axis=0))
