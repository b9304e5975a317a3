"""The settings that say what a model takes from a scan."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, Literal

from gridproj import _checks
from gridproj._settings import Settings, with_tuples

Feature = Literal["shape", "reach", "plane", "count", "fields", "texture"]
LOCAL_COLUMNS = {"shape": slice(0, 4), "reach": slice(4, 10), "plane": slice(10, 14)}
"""Where `core.describe_level` puts each feature of a voxel's neighbourhood."""
WIDEST_MARGIN = 12  # times `ScanInputs.margin`, where points are sparse
_HEIGHTS_IN_A_COLUMN = 5
_CONTEXT_OFFSET = 3


@dataclass(frozen=True)
class Level(Settings):
    """One grid of the pyramid: what its voxels are told, and how much of the network they get."""

    side: float
    """Of its voxels, in times `ScanInputs.voxel`."""
    height: float = 1.0
    """Of its voxels, as a share of their side."""
    features: tuple[Feature, ...] = ("shape", "reach", "plane", "fields")
    columns: tuple[float, ...] = ()
    """The widths, in sides, of the columns whose lowest and highest points it is measured from."""
    grounds: tuple[float, ...] = ()
    """The same for `Voxels.heights`, an estimate of the ground that stray points can mislead."""
    width: int | None = None
    """Of its learned features. The default is `partition.width`, or twice that after the first."""
    blocks: tuple[int, int] = (1, 1)
    """Neighbourhood layers before and after it hears from the coarser levels."""

    def __post_init__(self) -> None:
        for length in self.side, self.height, *self.columns, *self.grounds:
            _checks.positive(length, "each length of a level")
        if self.width is not None and (self.width < 4 or self.width % 4):
            raise ValueError(f"a level's width must be a multiple of 4, not {self.width}")
        if min(self.blocks) < 0:
            raise ValueError(f"a level's blocks cannot be negative, as in {self.blocks}")
        if unknown := set(self.features) - {*LOCAL_COLUMNS, "count", "fields", "texture"}:
            raise ValueError(f"unknown feature {min(unknown)!r}")

    def input_count(self, fields: int) -> int:
        counts = {name: span.stop - span.start for name, span in LOCAL_COLUMNS.items()}
        counts |= {"count": 1, "fields": fields, "texture": fields}
        heights = _HEIGHTS_IN_A_COLUMN * len(self.columns) + len(self.grounds)
        return sum(counts[name] for name in set(self.features)) + heights


_LEVELS = (Level(1, height=0.4, columns=(2.5, 6)), Level(3, columns=(3,), blocks=(2, 0)))
_CONTEXT = (
    Level(10, columns=(1, 3, 9), blocks=(1, 2)),
    Level(30, columns=(2, 6), width=96, blocks=(2, 1)),
    Level(90, columns=(2,), width=96, blocks=(4, 0)),
)


@dataclass(frozen=True)
class ScanInputs(Settings):
    """What a model takes from a scan.

    The context's levels take nothing from the others. So they can run once over a wide area, on
    only the lowest point of each of their voxels, while the others run on small tiles.
    """

    voxel: float | None = None
    """The finest side, in metres. The default follows the spacing of the training scans."""
    fields: tuple[str, ...] | None = None
    """What a scan must have. The default is colour and intensity, if all in training do."""
    optional: tuple[str, ...] = ()
    """Fields that help where a scan has them. Training often hides them."""
    levels: tuple[Level, ...] = _LEVELS
    """Those that see every point, finest first."""
    context: tuple[Level, ...] = _CONTEXT
    margin: float = 20
    """How far a tile sees beyond its own points, in voxels. It is more where they are sparse."""
    reach: float = 600
    """The same for the context."""
    grid: Literal["fixed", "centred"] = "fixed"
    """A fixed grid starts at the origin, so that all files of a survey share it. A centred one
    starts in the middle of each scan."""
    spacing: tuple[float, float] | None = None
    """The least and greatest `point_spacing` to take, in metres. The default follows training's."""
    square: bool = False
    """Whether each tile is first turned about z, so that its main walls run along x and y."""

    def __post_init__(self) -> None:
        if self.voxel is not None:
            _checks.positive(self.voxel, "voxel")
        _checks.positive(self.margin, "margin")
        _checks.positive(self.reach, "reach")
        sides = [level.side for level in (*self.levels, *self.context)]
        if not self.levels or any(a >= b for a, b in itertools.pairwise(sides)):
            raise ValueError(
                "give some levels, and in them and then the context, each a greater side"
            )
        if self.square and self.context:
            raise ValueError("square turns each tile by itself, so it needs context = []")

    @property
    def names(self) -> tuple[str, ...]:
        return (*(self.fields or ()), *self.optional)

    def metres(self, voxels: float) -> float:
        return voxels * _checks.positive(self.voxel, "voxel")

    @property
    def sight(self) -> float:
        """The farthest that a point can be and still count, in metres."""
        return self.metres(max(self.reach if self.context else 0, WIDEST_MARGIN * self.margin))

    def input_counts(self) -> tuple[list[int], list[int]]:
        """The columns of each level's inputs, and of each context level's."""
        own, context = (
            [level.input_count(len(self.names)) for level in levels]
            for levels in (self.levels, self.context)
        )
        if context:
            own[-1] += _CONTEXT_OFFSET
        return own, context

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> ScanInputs:
        levels = {
            key: [Level(**with_tuples(level)) for level in saved[key]]
            for key in ("levels", "context")
        }
        return cls(**with_tuples(saved | levels))
