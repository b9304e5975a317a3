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
# a tile's widest margin, where points are sparse, as a multiple of `ScanInputs.margin`
WIDEST_MARGIN = 12
_HEIGHTS_IN_A_COLUMN = 5
_CONTEXT_OFFSET = 3


@dataclass(frozen=True)
class Level(Settings):
    """One grid of the voxel pyramid: the inputs of its voxels, and the size of its layers."""

    side: float
    """The side of this level's voxels, as a multiple of `inputs.voxel`."""
    height: float = 1.0
    """The height of its voxels, as a share of their side."""
    features: tuple[Feature, ...] = ("shape", "reach", "plane", "fields")
    """What each voxel is told: the `shape` (eigenvalues), `reach` (extent) and `plane` of its
    neighbourhood; its `count` of points; the mean of the `fields`; and their `texture`, which is
    how much they vary within it."""
    columns: tuple[float, ...] = ()
    """The widths, in sides, of vertical columns. A voxel is told its height over the lowest and
    under the highest point of each."""
    grounds: tuple[float, ...] = ()
    """The widths, in sides, of the cells of ground estimates. A voxel is told its height over each.
    Stray points can mislead these, unlike `columns`."""
    width: int | None = None
    """The number of learned features. The default is `partition.width` for the first level, and
    twice that for the others."""
    blocks: tuple[int, int] = (1, 1)
    """The number of neighbourhood layers before and after it takes features from the coarser
    levels."""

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
    """The side of the finest voxels, in metres. The default is 0.4 times the point spacing of the
    training scans."""
    fields: tuple[str, ...] | None = None
    """The fields that every scan must have. The default is colour and intensity, where all training
    scans have them."""
    optional: tuple[str, ...] = ()
    """Fields that are used where a scan has them. Training often hides them. `returns_before` and
    `returns_after` are worked out from LAS's return numbers."""
    levels: tuple[Level, ...] = _LEVELS
    """The levels of the pyramid that see every point, finest first."""
    context: tuple[Level, ...] = _CONTEXT
    """Coarser levels, which see a wide area but only the lowest point in each of their finest
    voxels."""
    margin: float = 20
    """How far a tile sees beyond its own points, in voxels. It sees farther where points are
    sparse."""
    reach: float = 600
    """How far the context sees beyond a tile, in voxels."""
    grid: Literal["fixed", "centred"] = "fixed"
    """A fixed grid starts at the origin, so that all files of a survey share it, unless `square`
    turns them. A centred one starts in the middle of each scan."""
    spacing: tuple[float, float] | None = None
    """The least and greatest point spacing that the model accepts, in metres. The default follows
    the training scans."""
    square: bool = False
    """Whether each tile is first turned about z, so that its main walls run along x and y. It needs
    `context = []`. Such a model is taken to be of rooms, and checks which way is up as for them."""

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
        """The greatest distance, in metres, at which a point can affect a tile's labels."""
        return self.metres(max(self.reach if self.context else 0, WIDEST_MARGIN * self.margin))

    def input_counts(self) -> tuple[list[int], list[int]]:
        """The number of input columns of each fine level, and of each context level."""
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
