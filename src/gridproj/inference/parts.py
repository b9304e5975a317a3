"""A model that labels the parts of an object."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from gridproj import _checks
from gridproj._core import core
from gridproj.datasets.sampling import AXES, TURNS, Projection, normalised, poses, sample_rows
from gridproj.inference.store import save_file
from gridproj.io import PointCloud
from gridproj.labels import Labels
from gridproj.nn import MultiScaleUNet, PatchUNet, Recogniser

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

# Added to the recogniser's logits: a shape is taken as it lies unless another pose is far likelier.
_AS_IT_LIES, _UP_AS_IT_LIES, _SQUARE_TO_THE_AXES = 2.0, 2.0, 1.0


class PartModel(nn.Module):
    """A U-Net with all that it needs to label a cloud. `gridproj.load_model` makes one.

    Attributes:
        labels: the names of its codes and the codes of its categories.
        projection: the settings that it was trained with.
        up: the up axis of its training data.
        unet: the network.
        facts: what its training recorded, such as the recipe and the scores.
    """

    def __init__(
        self,
        network: dict[str, Any],
        labels: Labels,
        projection: Projection,
        up: str,
        aligned: bool,
    ) -> None:
        super().__init__()
        self.network, self.labels, self.projection = network, labels, projection
        self.up, self.aligned, self.facts = up, aligned, dict[str, Any]()
        self.poses = poses(up) if aligned else poses(up)[:1]
        options = {key: value for key, value in network.items() if key != "kind"}
        classes, categories = len(labels.names), len(labels.categories)
        self.unet: MultiScaleUNet | PatchUNet
        if network["kind"] == "multiscale":
            self.unet = MultiScaleUNet(classes, grid=projection.grid, **options)
        elif network["kind"] == "patch":
            self.unet = PatchUNet(classes, categories, projection.grid, **options)
        else:
            raise ValueError(f"unknown network {network['kind']!r}")
        self.recogniser = (
            Recogniser(categories, len(self.poses)) if aligned or categories > 1 else None
        )
        self.parts: Tensor
        self.register_buffer("parts", torch.from_numpy(labels.parts), persistent=False)

    def forward(self, points: Tensor, idx: Tensor, category: Tensor) -> Tensor:
        """Logits (B, N, most parts) among each shape's own parts, as `labels.parts` lists them."""
        classes = self.parts[category]
        if isinstance(self.unet, PatchUNet):
            logits = self.unet(points, idx, category, classes)
        else:
            logits = self.unet.forward_sparse(points, idx, classes)
        masked: Tensor = logits.float() - 1e4 * (classes < 0)[:, None]
        return masked

    def predict(
        self,
        points: PointCloud | ArrayLike,
        category: str | None = None,
        *,
        up: str | None = None,
        seed: int = 0,
    ) -> NDArray[np.int64]:
        """Label each point, the same way every time.

        Args:
            points: (n, 3) of any number, scale and position, or a cloud. A mesh is sampled over
                its surface. The rows of a cloud that hold no point get -1.
            category: what the shape is, such as "chair". By default the model works it out.
            up: the axis that points up: "x", "y" or "z". By default the model works it out, if it
                was trained on aligned shapes.
            seed: for the sample of points that the network sees.

        Returns:
            (n,) int64, in the codes of the training data; see `labels.names`.
        """
        return self.segment(points, category, up=up, seed=seed)[0]

    @torch.inference_mode()
    def segment(
        self,
        points: PointCloud | ArrayLike,
        category: str | None = None,
        *,
        up: str | None = None,
        seed: int = 0,
    ) -> tuple[NDArray[np.int64], str, str]:
        """What `predict` gives, then the category and the up axis that it went by."""
        known = None if category is None else self.labels.category(category)
        if up is not None and up not in tuple(AXES):
            raise ValueError(f"up must be x, y or z, not {up!r}")
        valid, surface = None, None
        if isinstance(points, PointCloud):
            if points.faces is not None and points.face_areas().any():
                surface = points.sample_surface(self.projection.points, seed).points
            valid = points.valid
            points = points.points if valid.all() else points.points[valid]
        xyz = _checks.coordinates(points)
        source = xyz if surface is None else surface

        rows = sample_rows(
            source, self.projection.points, np.random.default_rng(_checks.seed(seed))
        )
        sample = normalised(source[rows])
        chosen, pose = self._recognise(sample, known, up)
        sample = sample @ poses(self.up)[pose].T if pose else sample
        idx = torch.from_numpy(self.projection.embed(sample, seed).idx)
        device = self.parts.device
        logits = self(
            torch.from_numpy(sample).to(device)[None],
            idx[None],
            torch.tensor([chosen], device=device),
        )
        seen = self.labels.codes[self.labels.parts[chosen]][logits[0].cpu().numpy().argmax(axis=1)]

        codes = np.empty(len(xyz), np.int64)
        unseen = np.ones(len(xyz), bool)
        if surface is None:
            codes[rows], unseen[rows] = seen, False
        if unseen.any():
            codes[unseen] = seen[core.nearest(source[rows], xyz[unseen], torch.get_num_threads())]
        if valid is not None and not valid.all():
            every_row = np.full(len(valid), -1)
            every_row[valid], codes = codes, every_row
        return (
            codes,
            list(self.labels.categories)[chosen],
            AXES[(AXES.index(self.up) + pose // TURNS) % 3],
        )

    def _recognise(
        self, sample: NDArray[np.float32], category: int | None, up: str | None
    ) -> tuple[int, int]:
        """The likeliest category and pose among those that the caller left open."""
        roll = None if up is None else (AXES.index(up) - AXES.index(self.up)) % 3
        if not self.aligned:
            pose = (roll or 0) * TURNS
            if self.recogniser is None or category is not None:
                return category or 0, pose
            return int(self._scores(sample @ poses(self.up)[pose].T).argmax()), pose
        scores = self._scores(sample)
        scores[:, ::2] += _SQUARE_TO_THE_AXES
        scores[:, :TURNS] += _UP_AS_IT_LIES
        scores[:, 0] += _AS_IT_LIES
        if category is not None:
            scores[np.arange(len(scores)) != category] = -np.inf
        if roll is not None:
            scores[:, np.arange(3 * TURNS) // TURNS != roll] = -np.inf
        return divmod(int(scores.argmax()), 3 * TURNS)

    def _scores(self, sample: NDArray[np.float32]) -> NDArray[np.float32]:
        assert self.recogniser is not None
        few = torch.from_numpy(sample[: Recogniser.POINTS]).to(self.parts.device)
        scores: NDArray[np.float32] = self.recogniser(few[None])[0].cpu().numpy()
        return scores

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one .safetensors file, in half precision, that `load_model` needs no more than."""
        weights = {
            name: w.half().cpu().contiguous().numpy() for name, w in self.state_dict().items()
        }
        if not all(np.isfinite(w).all() for w in weights.values()):
            raise ValueError("the weights are not finite; train again with a lower rate")
        description = {
            "task": "parts",
            "network": self.network,
            "labels": self.labels.to_json(),
            "projection": dataclasses.asdict(self.projection),
            "up": self.up,
            "aligned": self.aligned,
            "facts": self.facts,
        }
        save_file(Path(path), description, weights, overwrite)

    @classmethod
    def from_saved(cls, description: dict[str, Any], weights: dict[str, NDArray[Any]]) -> PartModel:
        settings: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in description["projection"].items()
        }
        with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's stream
            model = cls(
                description["network"],
                Labels.from_json(description["labels"]),
                Projection(**settings),
                description["up"],
                description["aligned"],
            )
        model.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
        model.facts = description["facts"]
        return model.eval()
