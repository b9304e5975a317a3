"""Turns a shape of any size into a network's inputs, for both training and prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._settings import Settings, with_tuples
from gridproj.features.blocks import block_arrays
from gridproj.features.fields import NORMALS
from gridproj.features.poses import TURNS, Recognition, poses
from gridproj.features.samples import Frame, Sample, moved_normals
from gridproj.features.windows import window_arrays
from gridproj.labels import Labels
from gridproj.projection.project import Distance, Embedding, embed

if TYPE_CHECKING:
    from numpy.typing import NDArray

HINTS = 48  # the number of features that the U-Net passes to the point head, besides its logits
_PAPER_CLUSTERS, _PAPER_GRID, _COMPACT_POOL = (32,), (16, 16), 8


@dataclass(frozen=True)
class Projection(Settings):
    """How many points a network sees, and the arguments of `project` that it was trained with."""

    points: int = 2048
    """The number of points that are sampled from an object for the U-Net."""
    clusters: tuple[int, ...] = _PAPER_CLUSTERS
    """The number of clusters at each level, as for `gridproj.project`."""
    grid: tuple[int, ...] = _PAPER_GRID
    """The side of the grid at each level. Their product is the side of the image."""
    alpha: float = 1.2
    """The largest size of a cluster, as a multiple of the mean size."""
    distance: Distance = "euclidean"
    """How the distance between two points is measured when they are laid out."""
    shuffle: bool = False
    """Whether the pixels of each patch are shuffled. This is a control for experiments."""
    size: int | None = None
    """The side of a compact image. The clusters and grids follow from it, unless they are set."""

    @property
    def pools(self) -> tuple[int, ...]:
        """The pooling size at each level, top down. Their product is at least the image's side."""
        return self.grid if self.size is None else (-(-self.size // _COMPACT_POOL), _COMPACT_POOL)

    def embed(self, points: NDArray[Any], seed: int = 0) -> Embedding:
        is_free = self.size is not None
        layout = embed(
            points,
            size=self.size,
            clusters=None if is_free and self.clusters == _PAPER_CLUSTERS else self.clusters,
            grid=None if is_free and self.grid == _PAPER_GRID else self.grid,
            alpha=self.alpha,
            distance=self.distance,
            seed=seed,
            threads=1,
        )
        if self.shuffle:
            chance = np.random.default_rng(seed).random(len(points))
            layout.idx[np.lexsort((chance, layout.cluster))] = layout.idx[layout.cluster.argsort()]
        return layout


@dataclass(frozen=True, kw_only=True)
class PartInputs(Settings):
    """What a model takes from an object, besides its coordinates."""

    fields: tuple[str, ...] | None = None
    """The fields that every object must have. If this is not set, none is required, and colour,
    normals and intensity become optional fields where every training file has them."""
    optional: tuple[str, ...] = ()
    """Fields that are used where an object has them. Training sometimes hides them."""
    detail: int | None = None
    """The size of a second, denser sample that describes small parts. The default is the size of a
    typical training shape, up to 16 times `projection.points`."""

    def __post_init__(self) -> None:
        if self.detail is not None:
            _checks.integer(self.detail, "detail", 0, 10_000_000)
        if len({*self.names} & {*NORMALS}) in (1, 2):
            raise ValueError(f"normals turn with an object, so name all of {', '.join(NORMALS)}")

    @property
    def names(self) -> tuple[str, ...]:
        return (*(self.fields or ()), *self.optional)

    def in_frame(self, table: NDArray[np.float32], frame: Frame) -> NDArray[np.float32]:
        """Rotate any normals in a table of encoded fields as `frame` rotates the points."""
        if NORMALS[0] not in self.names:
            return table
        table, columns = table.copy(), [self.names.index(name) for name in NORMALS]
        table[:, columns] = moved_normals(table[:, columns], frame.matrix)
        return table


@dataclass(frozen=True)
class PartSettings:
    """Everything that defines a model of parts, except its weights and its class names."""

    network: dict[str, Any]
    projection: Projection
    up: str
    """The up axis of its training data."""
    aligned: bool
    network_up: str
    """The up axis of the networks' inputs. A fine-tuned model keeps that of its parent."""
    inputs: PartInputs = field(default_factory=PartInputs)
    recogniser: Recognition = field(default_factory=Recognition)

    @property
    def poses(self) -> NDArray[np.float32]:
        """The (poses, 3, 3) rotations that the recogniser tells apart."""
        count = None if self.recogniser.any_pose else 3 * TURNS if self.aligned else 1
        return poses(self.network_up)[:count]

    @property
    def has_point_head(self) -> bool:
        return bool(self.network.get("point_head"))

    def has_recogniser(self, labels: Labels) -> bool:
        """Whether there are categories or poses to tell apart."""
        return len(labels.categories) * len(self.poses) > 1

    def sample(self, points: NDArray[Any], rng: np.random.Generator, count: int = 0) -> Sample:
        """Draw a `Sample` of `count` points, by default `projection.points`."""
        detail = self.inputs.detail or 0 if self.has_point_head else 0
        return Sample.of(points, count or self.projection.points, detail, rng)

    def network_arrays(
        self,
        samples: Sequence[Sample],
        fields: Sequence[NDArray[np.float32]],
        idx: NDArray[Any],
        category: NDArray[Any],
        labels: Labels,
    ) -> dict[str, NDArray[Any]]:
        """The U-Net's input arrays for B upright samples.

        Args:
            fields: for each sample, the encoded fields of its points.
            idx, category: (B, N, 2) pixels, and (B,) indices into `labels.categories`.
        """
        arrays = {"category": category, "classes": labels.parts[category]}
        points = np.stack([sample.points for sample in samples])
        turned = np.stack([*map(self.inputs.in_frame, fields, (s.frame for s in samples))])
        if self.network["kind"] == "multiscale":
            values = np.concatenate([points, turned], axis=2)
            return arrays | {"points": values} | window_arrays(idx, self.projection.pools)
        if self.inputs.names:
            arrays["fields"] = turned
        if self.network.get("finer"):
            arrays["points"] = points
            arrays["surfaces"] = np.stack([sample.surface_features() for sample in samples])
            arrays["nearest"] = np.concatenate(
                [sample.neighbours + i * len(sample.rows) for i, sample in enumerate(samples)]
            )
        return arrays | block_arrays(points, idx, self.projection.pools)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> PartSettings:
        return cls(
            saved["network"],
            Projection(**with_tuples(saved["projection"])),
            saved["up"],
            saved["aligned"],
            saved.get("network_up", saved["up"]),
            PartInputs(**with_tuples(saved.get("inputs", {"fields": []}))),
            Recognition(**saved.get("recogniser", {})),
        )
