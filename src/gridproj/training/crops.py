"""Augmented pieces of labelled and generated scans, for training."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gridproj import las_codes as las
from gridproj._core import core
from gridproj._settings import Settings
from gridproj.features.scan_inputs import ScanInputs
from gridproj.labels import IGNORED
from gridproj.training.augment import frame, mixing, sensor
from gridproj.training.augment.halls import with_hall
from gridproj.training.augment.noise import with_noise
from gridproj.training.augment.piece import Piece, log_uniform
from gridproj.training.augment.terrain import on_terrain
from gridproj.training.augment.wires import with_wires
from gridproj.training.scenes.compose import generated_piece
from gridproj.training.scenes.rooms import SHELL, room_piece
from gridproj.training.stock import Stock
from gridproj.training.survey import Survey, check_patterns
from gridproj.training.targets import Targets

Change = Callable[[Piece, np.random.Generator], Piece]

_KEPT_POINTS = 50_000_000  # the most points cached in memory; other scans are read again
# a piece's middle holds up to this many points for each voxel in `crops.points`
_POINTS_IN_A_VOXEL = 2.5
# the share of a piece's area that must be ground, or its roofs and water are ignored
_LEAST_GROUND = 0.08
_RARE = 0.01  # a class with a smaller share of the labelled points is pasted into other pieces
_THINGS = 6  # the most objects that are pasted at once
# the most points cut out around each such object, and the radius in voxels
_THING_POINTS, _THING_RADIUS = 1500, 20
# With `inputs.square`: the share of pieces that are rotated freely, and the largest rotation of the
# others, in degrees.
_UNSQUARED, _SQUARE_TO = 0.15, 2.0
# in metres: the smallest voxel that gets the landscape augmentations by default
_AIRBORNE_VOXEL = 0.05


@dataclass(frozen=True)
class Cropping(Settings):
    """How training pieces are cut from the scans and augmented.

    x and y are each also mirrored half of the time. The last six augmentations are on by default
    only for landscapes: data with LAS codes, a voxel of 5 cm or more, and the classes they need.
    """

    points: int = 12_000
    """The number of finest voxels in a training piece. Its context reaches much farther."""
    by_size: float = 1.0
    """A scan, or a site, is drawn in proportion to its size to this power."""
    by_site: bool = False
    """Whether the scans in one folder count as one site."""
    favour: dict[str, float] = field(default_factory=dict)
    """Patterns of paths, each with a factor on how often those scans are drawn."""
    rotate: float = 180.0
    """The largest turn about z, in degrees either way."""
    stretch: float = 0.1
    """The largest share by which x and y grow or shrink."""
    stretch_up: float = 0.0
    """The largest share by which z grows or shrinks."""
    slope: float = 0.03
    """The gradient of the steepest plane that a piece is put on."""
    thin: float = 0.5
    """The smallest share of its points that a piece keeps. Half of the pieces keep all."""
    sparsest: float = 0.1
    """Thinning stops at this many points in a square metre."""
    jitter: float = 0.0
    """The largest standard deviation of the noise on each point, in metres."""
    hide: float = 0.2
    """The chance that the optional fields are hidden."""

    edges: float = 0.3
    """The chance that a piece is cut off, as a small file is."""
    uneven: float = 0.1
    """The chance that it is thinned beyond a line, or gets holes."""
    noise: float = 0.15
    """The chance that it gets stray points below and above. They are learned as noise if 7 or 18 is
    a class."""
    repeats: float = 0.05
    """The chance that its points are repeated two to ten times."""
    light: float = 0.0
    """The chance that its colours get another hue, saturation and contrast."""
    beams: float = 0.0
    """The chance that it keeps one beam in two, three or four of a spinning LiDAR at the file's
    origin."""
    mix: float = 0.0
    """The chance that half of it is replaced by half of another scan."""
    paste: float = 0.0
    """The chance that things of rare classes are copied into it from other scans."""
    rooms: float = 0.0
    """The chance that generated rooms replace or surround it. It needs `inputs.square`, and classes
    named floor, wall and ceiling."""
    strips: float | None = None
    """The chance of a second flight strip, up to 1.5 voxels too high. For landscapes, the default
    is 0.1."""
    surface: float | None = None
    """The chance that only its top, or only first or last returns, are kept. For landscapes,
    0.03."""
    terrain: float | None = None
    """The chance that it is put on hills, cliffs and terraces. For landscapes, 0.25."""
    halls: float | None = None
    """The chance that it gets a wide, flat building. It needs class 6, or else 1. For landscapes,
    0.05."""
    wires: float | None = None
    """The chance that it gets overhead lines. It needs class 14. For landscapes, 0.15."""
    generated: float | None = None
    """The chance that a generated landscape replaces it. It needs class 6 or 1, and no
    `inputs.fields`. For landscapes, 0.1."""

    def __post_init__(self) -> None:
        shares = self.stretch, self.stretch_up, 1 - self.thin
        least = min(self.slope, self.jitter, self.sparsest, *self.favour.values())
        if self.points < 1 or not all(0 <= x < 1 for x in shares) or least < 0:
            raise ValueError("points and thin must be above 0, stretch below 1, and none negative")
        for name in (
            "hide",
            "edges",
            "uneven",
            "noise",
            "repeats",
            "light",
            "beams",
            "mix",
            "paste",
            "rooms",
            *_AIRBORNE_CHANCES,
        ):
            if not 0 <= (getattr(self, name) or 0) <= 1:
                raise ValueError(f"{name} is a chance, so it must be from 0 to 1")

    def chances(self, inputs: ScanInputs, targets: Targets) -> dict[str, float]:
        """The chance of each landscape augmentation, with the defaults filled in.

        An unset chance is 0 unless the data has LAS codes, the classes needed and large voxels.
        """
        given = {name: getattr(self, name) for name in _AIRBORNE_CHANCES}
        needs = {"halls": las.BUILDING, "wires": las.WIRE, "generated": las.BUILDING}
        chances = {}
        for name, usual in _AIRBORNE_CHANCES.items():
            codes = las.GROUND, needs.get(name, las.GROUND)
            has_classes = IGNORED not in map(targets.generated, codes)
            is_possible = has_classes and not (name == "generated" and inputs.fields)
            if given[name] and not is_possible and name not in ("strips", "surface"):
                fields = ", and no inputs.fields" if name == "generated" else ""
                wanted = " and ".join(map(str, sorted({*codes})))
                raise ValueError(
                    f"crops.{name} needs LAS's codes, with {wanted} as classes{fields}"
                )
            suits = is_possible and inputs.metres(1) >= _AIRBORNE_VOXEL
            chances[name] = (usual if suits else 0) if given[name] is None else given[name]
        if self.rooms and not (inputs.square and IGNORED not in map(targets.named, SHELL)):
            raise ValueError(
                f"crops.rooms needs inputs.square, and classes named {', '.join(SHELL)}"
            )
        return chances


_AIRBORNE_CHANCES = {
    "strips": 0.1,
    "surface": 0.03,
    "terrain": 0.25,
    "halls": 0.05,
    "wires": 0.15,
    "generated": 0.1,
}


class Crops:
    def __init__(
        self, survey: Survey, inputs: ScanInputs, targets: Targets, cropping: Cropping
    ) -> None:
        self.survey, self.inputs, self.targets, self.how = survey, inputs, targets, cropping
        self.chances = cropping.chances(inputs, targets)
        self._kept: OrderedDict[Path, Stock] = OrderedDict()
        paths = survey.scans.paths
        sizes = np.array([survey.sizes.get(path, survey.typical_size) for path in paths], float)
        names = [str(path.parent if cropping.by_site else path) for path in paths]
        site = np.unique(names, return_inverse=True)[1]
        weights = sizes * np.bincount(site, sizes)[site].clip(min=1) ** (cropping.by_size - 1)
        check_patterns(cropping.favour, paths, "crops.favour")
        for pattern, factor in cropping.favour.items():
            weights *= [factor if path.absolute().match(pattern) else 1 for path in paths]
        self.shares = weights / weights.sum()
        """How often each scan is drawn."""
        rare = [
            code for code, count in survey.counts.items() if count < _RARE * survey.counts.total()
        ]
        self._rare = [targets.any_of([code]) for code in rare]

    def draw(self, rng: np.random.Generator) -> tuple[Piece, Piece]:
        """Draw an augmented piece for the context, and its middle for the fine levels."""
        how, chances = self.how, self.chances

        def maybe(piece: Piece, *changes: tuple[float, Change]) -> Piece:
            for chance, change in changes:
                if chance and rng.random() < chance and len(changed := change(piece, rng)):
                    piece = changed
            return piece

        piece = self._generated(rng) if rng.random() < chances["generated"] else None
        if piece is None:
            piece = maybe(
                self._real(rng),
                (how.mix, lambda own, _: mixing.half_and_half(own, self._real(rng), rng)),
                (how.paste, self._with_rare_things),
                (how.rooms, lambda own, _: room_piece(own, how.points, rng)),
                (chances["surface"], sensor.as_surface),
                (chances["halls"], with_hall),
                (chances["terrain"], on_terrain),
            )
        piece = maybe(
            piece,
            (chances["wires"], with_wires),
            (how.uneven, sensor.with_uneven_density),
            (chances["strips"], sensor.with_offset_strip),
            (how.edges, frame.with_edges),
        )
        piece = maybe(_ignored_if_groundless(piece), (how.noise, with_noise))
        piece = maybe(piece, (how.light, sensor.in_other_light))
        # Some buildings have walls in several directions, so some pieces are left at an angle.
        rotate = _SQUARE_TO if self.inputs.square and rng.random() > _UNSQUARED else how.rotate
        piece = frame.posed(piece, rotate, (how.stretch, how.stretch_up), how.slope, rng)
        piece = sensor.with_jitter(piece, how.jitter, rng) if how.jitter else piece
        wide = sensor.with_other_fields(piece, self.inputs.optional, how.hide, rng)
        piece = maybe(self._middle(wide), (how.repeats, sensor.with_repeats))
        shift = rng.uniform(0, 1000 * wide.voxel, 3)  # a random offset from the voxel grid
        return wide.moved(wide.points + shift), piece.moved(piece.points + shift)

    def _radius(self, rng: np.random.Generator) -> float:
        reach = self.inputs.metres(self.inputs.reach) if self.inputs.context else 0
        return reach * log_uniform(rng, 0.16, 0.75)

    def _any_stock(self, rng: np.random.Generator) -> Stock:
        stock = None
        while stock is None:  # an empty scan has none
            stock = self._stock(
                self.survey.scans.paths[rng.choice(len(self.shares), p=self.shares)]
            )
        return stock

    def _real(self, rng: np.random.Generator) -> Piece:
        """Cut a piece from a real scan, half the time around a class drawn at random."""
        stock = self._any_stock(rng)
        centre = int(rng.integers(len(stock.points)))
        if stock.centres and rng.random() < 0.5:
            centre = int(rng.choice(stock.centres[rng.integers(len(stock.centres))]))
        least = min(max(self.how.thin, self.how.sparsest / stock.density), 1)
        kept, points = least ** max(0.0, rng.uniform(-1, 1)), _POINTS_IN_A_VOXEL * self.how.points
        piece = stock.cut(centre, kept, round(points), self._radius(rng), rng)
        if self.how.beams and rng.random() < self.how.beams:
            fewer = sensor.with_fewer_beams(piece, stock.origin - stock.points[centre], rng)
            piece = fewer if len(fewer) else piece
        return frame.squared(piece, rng) if self.inputs.square else piece

    def _with_rare_things(self, piece: Piece, rng: np.random.Generator) -> Piece:
        things = []
        for stock in (self._any_stock(rng) for _ in range(_THINGS)):
            if rare := [rows for rows in stock.centres if stock.truth[rows[0]] in self._rare]:
                centre = int(rng.choice(rare[rng.integers(len(rare))]))
                around = stock.cut(centre, 1, _THING_POINTS, 0, rng)
                around = around[around.radii < _THING_RADIUS * piece.voxel]
                things.append(mixing.cut_out(around, stock.truth[centre]))
        return mixing.with_things(piece, things, rng) if things else piece

    def _generated(self, rng: np.random.Generator) -> Piece | None:
        densest = 4 / self.inputs.metres(1) ** 2
        densities = max(1.5 * self.how.sparsest, densest * self.how.thin / 8), densest
        points, radius = round(1.5 * self.how.points), max(self._radius(rng), 20)
        piece = generated_piece(self.inputs, self.targets, points, radius, densities, rng)
        return piece if len(piece) else None

    def _middle(self, piece: Piece) -> Piece:
        radii, most = piece.radii, round(_POINTS_IN_A_VOXEL * self.how.points)
        rows = np.sort(radii.argpartition(most)[:most]) if len(piece) > most else radii >= 0
        piece, finest = piece[rows], self.inputs.levels[0]
        sides = self.inputs.metres(finest.side) * np.array([1, 1, finest.height])
        voxel, centres, _ = core.voxelize(piece.points, sides.tolist(), 1)
        if len(centres) <= self.how.points:
            return piece
        radii = np.hypot(centres[:, 0], centres[:, 1])
        return piece[radii[voxel] <= np.partition(radii, self.how.points - 1)[self.how.points - 1]]

    def _stock(self, path: Path) -> Stock | None:
        if path not in self._kept:
            scans, las_codes = self.survey.scans, self.targets.las_codes
            if not len((scan := scans.read_in_metres(path))[0]):
                return None
            while self._kept and sum(len(s.points) for s in self._kept.values()) > _KEPT_POINTS:
                self._kept.popitem(last=False)
            self._kept[path] = Stock(scans, path, scan, self.inputs, self.targets, las_codes)
        return self._kept[path]


def _ignored_if_groundless(piece: Piece) -> Piece:
    """Ignore the labels of roofs and water in a piece that has almost no ground.

    Without ground in sight, nothing tells a roof or a lake from a field.
    """
    is_level = piece.may_be(las.BUILDING) | piece.may_be(las.WATER)
    if not is_level.any():
        return piece
    side = 10 * piece.voxel
    column, _, sizes = core.voxelize(piece.points, (side, side, np.inf), 1)
    if len(np.unique(column[piece.is_surely(las.GROUND)])) > _LEAST_GROUND * len(sizes):
        return piece
    return dataclasses.replace(piece, truth=np.where(is_level, IGNORED, piece.truth))
