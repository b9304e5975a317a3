"""Random houses, city blocks, halls and bridges, and the clutter between them."""

from __future__ import annotations

import itertools
import math

import numpy as np

from gridproj import las_codes as las
from gridproj.training.augment.piece import any_angle, log_uniform, turned
from gridproj.training.scenes.relief import Relief
from gridproj.training.scenes.things import Solid

_DETAILED = 45  # small objects are only generated within this many metres of the origin
_DEEP = 60  # how far a solid reaches below its top, in metres
_CORNERS = np.array([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]])


class Settlement:
    """Builds on a relief. `solids` holds what it has built."""

    def __init__(self, relief: Relief, rng: np.random.Generator) -> None:
        self.relief, self.rng, self.solids = relief, rng, list[Solid]()
        self.flat_roofs, self.pitch = rng.random() ** 2, rng.uniform(0.25, 1.1)

    def add_village(self) -> None:
        rng = self.rng
        lot, angle = rng.uniform(14, 38), any_angle(rng)
        disorder, plots = rng.choice([0, 0.1, 1.0]), rng.choice([0, 0.4, 0.9])
        for x, y in self._lots(lot, lot, angle, rng.uniform(0.15, 0.95)):
            length, turn = lot * rng.uniform(0.14, 0.36), angle + disorder * rng.normal()
            width = min(length * rng.uniform(0.5, 1), 7)
            if rng.random() < plots:
                self._add_plot(x, y, turn, lot * rng.uniform(0.35, 0.5))
            eaves = rng.choice([rng.uniform(2.3, 4), rng.uniform(4, 10)])
            self._add_house(x, y, turn, length, width, eaves)
            if rng.random() < 0.6:  # a wing or a shed
                dx, dy = rng.uniform(-1, 1, 2) * (length + 2)
                size = rng.uniform(1.3, max(1.5, width), 2)
                wing = rng.uniform(2.1, max(eaves, 2.5))
                self._add_house(x + dx, y + dy, turn + math.pi / 2, max(size), min(size), wing)

    def add_city(self) -> None:
        """Rows of houses around courtyards, between streets."""
        rng = self.rng
        (long, wide), street = rng.uniform([25, 18], [55, 35]), rng.uniform(5, 22)
        angle, usual, deep = any_angle(rng), log_uniform(rng, 6, 28), rng.uniform(4.5, 9)
        for x, y in self._lots(2 * long + street, 2 * wide + street, angle, rng.uniform(0.6, 1)):
            for side, (half, out) in enumerate([(long, wide), (wide, long)] * 2):
                turn, count = angle + side * math.pi / 2, rng.integers(1, 4)
                for along in (np.arange(count) * 2 + 1 - count) * half / count:
                    dx, dy = turned(np.array([along, out - deep]), -turn)
                    if rng.random() < 0.9:
                        eaves = usual * rng.uniform(0.6, 1.25)
                        self._add_house(x + dx, y + dy, turn, half / count, deep, eaves)
            if rng.random() < 0.4:  # a low roof over some of the courtyard
                share = rng.uniform(0.4, 0.9)
                self._add_hall(x, y, angle, long * share, wide * share, rng.uniform(3, 6))

    def add_industry(self) -> None:
        """Halls of up to 260 m, one of which is at or near the origin."""
        rng, most = self.rng, min(0.8 * self.relief.radius, 130)
        length = log_uniform(rng, min(12, most), most) if rng.random() < 0.5 else most
        width, angle = length * rng.uniform(0.4, 1), any_angle(rng)
        first = np.array(turned(rng.uniform(-1, 1, 2) * [length + 30, width + 30], -angle))
        first *= min(1, (self.relief.radius - length) / (np.hypot(*first) + 1e-9))
        gaps, others = rng.uniform(10, 60, 2), rng.choice([0, rng.random()])
        for i, j in itertools.product(range(-3, 4), repeat=2):
            x, y = first + turned((2 * np.array([length, width]) + gaps) * [i, j], -angle)
            is_first = i == j == 0
            if is_first or (
                rng.random() < others and math.hypot(x, y) < self.relief.radius + length
            ):
                share = np.ones(2) if is_first else rng.uniform(0.3, 1, 2)
                height = log_uniform(rng, 3, 24)
                self._add_hall(x, y, angle, length * share[0], width * share[1], height)

    def add_sheds(self) -> None:
        """Huts, garages and shelters that stand alone near the origin, barely over head height."""
        rng = self.rng
        for x, y in rng.normal(0, 1, (3, 2)) * [[3], [20], [20]]:
            length = rng.uniform(1.5, 6)
            width, height = min(length * rng.uniform(0.4, 1), 3.5), rng.uniform(2.1, 3.2)
            ground = self._ground(x, y, angle := any_angle(rng), length, width)
            if np.ptp(ground) < 1:
                top, ridge = ground.max() + height, rng.choice([0, width])
                pitch = rng.choice([0, rng.uniform(0.1, 0.3) * height]) / (width + ridge)
                shed = Solid(las.BUILDING, x, y, angle, length, width, top - _DEEP, top, pitch)
                self._add_building(shed._replace(ridge=ridge))

    def add_bridge(self) -> None:
        """A level road, on a bank or in a cutting, that crosses a channel near the origin."""
        rng, relief = self.rng, self.relief
        (x, y), angle = rng.normal(0, 7, 2), any_angle(rng)
        along, across = turned(relief.places - np.array([x, y], "f4"), angle)
        clearance, width = log_uniform(rng, 2.5, 18), log_uniform(rng, 1.5, 14)
        road = self._ground(x, y, 0, 0, 0)[0] + min(clearance, 8) * rng.choice([0, rng.random(), 1])
        slack = (abs(across) - width).clip(min=0) * rng.uniform(0.4, 0.8)
        relief.heights = relief.heights.clip(road - slack, road + slack)
        bed, steep = log_uniform(rng, 3, 35), rng.choice([rng.uniform(0.4, 1.2), 20])
        channel = road - clearance + (abs(along) - bed).clip(min=0) * steep
        relief.heights = np.minimum(relief.heights, channel).astype(np.float32)
        span, under = bed + clearance / steep, road - rng.uniform(0.5, 1.5)
        self.solids.append(Solid(las.BRIDGE, x, y, angle, span, width, under, road + 0.02))
        for side in (-1, 1) if rng.random() < 0.7 else ():
            dx, dy = turned(np.array([0, side * width]), -angle)
            rail = Solid(las.BRIDGE, x + dx, y + dy, angle, span, 0.1, road, road + 1, opacity=0.5)
            self.solids.append(rail)

    def add_clutter(self) -> None:
        """Cars, lorries, fences and posts."""
        rng, heading = self.rng, any_angle(self.rng)
        kinds = [(2.2, 0.9, 1.5, 0.5), (2.2, 0.9, 1.5, 0.5), (5, 1.25, 3.2, 0), (9, 0.08, 1.5, 0)]
        for _ in range(round(log_uniform(rng, 3, 60))):
            *size, hip = [*kinds, (0.12, 0.12, 6, 0)][rng.integers(5)]
            length, width, height = size * rng.uniform(0.8, 1.2, 3)
            x, y = rng.normal(0, _DETAILED / 2.5, 2)
            angle = heading + math.pi / 2 * rng.integers(2)
            ground = self._ground(x, y, angle, length, width)
            if np.ptp(ground) < 1:
                bottom, top = ground[0] + 0.25, ground[0] + height
                pitch = hip * 0.6 + hip / 4 * rng.random()
                thing = Solid(las.OTHER, x, y, angle, length, width, bottom, top, pitch)
                self.solids.append(thing._replace(hip=hip * 0.2, opacity=1 if width > 0.5 else 0.6))

    def _lots(self, long: float, wide: float, angle: float, share: float) -> list[list[float]]:
        reach = min(self.relief.radius, 110)
        steps = [np.arange(-reach - step * self.rng.random(), reach, step) for step in (long, wide)]
        places = np.column_stack(turned(np.stack(np.meshgrid(*steps), -1).reshape(-1, 2), -angle))
        is_built = (np.hypot(*places.T) < reach + wide / 2) & (self.rng.random(len(places)) < share)
        lots: list[list[float]] = places[is_built].tolist()
        return lots

    def _ground(self, x: float, y: float, angle: float, length: float, width: float) -> np.ndarray:
        """The heights under a rectangle's middle and corners."""
        corners = np.column_stack(turned(_CORNERS * [length, width], -angle))
        return self.relief.at(corners + np.array([x, y]))

    def _add_plot(self, x: float, y: float, angle: float, size: float) -> None:
        """Add a level plot that is cut into a slope, and held up by a wall or a bank."""
        ground = self._ground(x, y, angle, size, size)
        if 0.8 < np.ptp(ground) < 14:
            top, batter = ground[0], self.rng.choice([0, self.rng.uniform(0.5, 1.5)])
            plot = Solid(las.GROUND, x, y, angle, size, size, top - 12, top, batter=batter)
            self.solids.append(plot)

    def _add_house(
        self, x: float, y: float, angle: float, length: float, width: float, eaves: float
    ) -> None:
        rng, ground = self.rng, self._ground(x, y, angle, length, width)
        if np.ptp(ground) > min(2 * length, 14):
            return
        pitch = 0 if rng.random() < self.flat_roofs else self.pitch * rng.uniform(0.7, 1.2)
        top = max(ground[0] + eaves, ground.max() + 1) + pitch * width
        house = Solid(las.BUILDING, x, y, angle, length, width, top - _DEEP, top, pitch)
        if (style := rng.random()) < 0.3:
            house = house._replace(hip=pitch)
        elif style < 0.42:
            house = house._replace(pitch=pitch / 3, ridge=width)
        self._add_building(house)
        if math.hypot(x, y) < _DETAILED:
            self._add_fittings(house, rng.poisson(1))

    def _add_hall(
        self, x: float, y: float, angle: float, length: float, width: float, height: float
    ) -> None:
        rng = self.rng
        top = self._ground(x, y, angle, length, width).max() + height
        is_plain = rng.random() < 0.45
        bays = 1 if is_plain else rng.choice([1, 2, int(rng.integers(2, 8))])
        pitch = 0 if is_plain else rng.choice([0, 0.03, rng.uniform(0.05, 0.3)]) / (1 + width / 60)
        for across in (np.arange(bays) * 2 + 1 - bays) * width / bays:
            dx, dy = turned(np.array([0, across]), -angle)
            ridge = top + pitch * width / bays + (0 if is_plain or pitch else rng.uniform(0, 4))
            bay = Solid(
                las.BUILDING, x + dx, y + dy, angle, length, width / bays, top - _DEEP, ridge
            )
            bay = bay._replace(pitch=pitch)
            if width > 30:
                self.solids.append(bay)
            else:
                self._add_building(bay)
            if not is_plain:
                self._add_fittings(bay, int(rng.integers(0, 1 + 24 // bays)))

    def _add_building(self, body: Solid) -> None:
        """Add a building. Some have glass roofs, some are open underneath, and many have eaves."""
        style, eaves = self.rng.random(), body.top - body.pitch * (body.width + body.ridge)
        roof = body._replace(bottom=eaves - 0.3)
        if style < 0.12:
            self.solids.append(
                roof._replace(opacity=self.rng.choice([1, self.rng.uniform(0.2, 0.8)]))
            )
        elif style < 0.5 and body.width > 2.5 and math.hypot(body.x, body.y) < _DETAILED:
            inset = self.rng.uniform(0.3, 1.5)
            walls = body._replace(length=body.length - inset, width=body.width - inset, top=eaves)
            self.solids += [roof, walls._replace(pitch=0, hip=0)]
        else:
            self.solids.append(body)

    def _add_fittings(self, roof: Solid, count: int) -> None:
        """Chimneys, dormers and machinery."""
        for _ in range(count):
            along, across = self.rng.uniform(-0.75, 0.75, 2) * [roof.length, roof.width]
            dx, dy = turned(np.array([along, across]), -roof.angle)
            length, width = self.rng.uniform(0.3, min(roof.width / 4, 3) + 0.3, 2)
            level = roof.top - roof.pitch * abs(across - roof.ridge)
            x, y, top = roof.x + dx, roof.y + dy, level + self.rng.uniform(0.4, 2)
            self.solids.append(Solid(las.BUILDING, x, y, roof.angle, length, width, level - 3, top))
