"""Random bare ground: hills, cliffs, terraces and banks."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from gridproj.training.augment.piece import any_angle, log_uniform, turned

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SIDE = 224  # the side of the raster, in cells
_GRAIN = 64


class Relief:
    """Heights in metres, on a raster that reaches `radius` each way from the origin."""

    def __init__(self, radius: float, rng: np.random.Generator) -> None:
        self.radius, self.rng = radius, rng
        axis = np.linspace(-radius, radius, _SIDE, dtype=np.float32)
        self.places = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
        self.heights = np.zeros((_SIDE, _SIDE), np.float32)
        self.rock = np.zeros_like(self.heights)
        """The height of the bumps that are too fine for the raster."""
        self._grain = ndimage.gaussian_filter(rng.normal(0, 3, (_GRAIN, _GRAIN)), 0.9, mode="wrap")

    def at(self, points: NDArray[Any], raster: NDArray[Any] | None = None) -> NDArray[np.float64]:
        """The height under each of (n, 2 or 3) points, or another raster's value."""
        cells = (points[:, :2].T + self.radius) * ((_SIDE - 1) / (2 * self.radius))
        raster = self.heights if raster is None else raster
        return np.asarray(ndimage.map_coordinates(raster, cells, float, 1, "nearest"))

    def grain(self, points: NDArray[Any], size: float) -> NDArray[np.float64]:
        """Smooth noise of about unit deviation, with bumps `size` apart."""
        cells = points[:, :2].T * (4 / size) % (_GRAIN - 1)
        return np.asarray(ndimage.map_coordinates(self._grain, cells, order=1))

    def roughness(self, points: NDArray[Any]) -> NDArray[np.float64]:
        if not self.rock.any():
            return np.zeros(len(points))
        bumps = 0.7 - abs(self.grain(points, 9)) + 0.2 * self.grain(points, 2.1)
        return np.asarray(self.at(points, self.rock) * bumps)

    def weathered(self, points: NDArray[Any]) -> NDArray[np.float64]:
        """Displace ground points so that rock gets ledges and bulges, which may overhang."""
        rock, size = self.at(points, self.rock), log_uniform(self.rng, 1.5, 8)
        x, y, z = points.T
        strata = z / size + 0.4 * self.grain(points, 25)
        bulges = [self.grain(np.column_stack([strata * 4, a / size]), 8) for a in (x + y, x - y)]
        worn = np.column_stack([*bulges, np.sin(2 * np.pi * strata)])
        amounts = np.minimum(rock[:, None] * self.rng.uniform(0, [4, 4, 3]), [1.5, 1.5, size / 7])
        return np.asarray(points + worn * amounts)

    def steepness(self, points: NDArray[Any]) -> NDArray[np.float64]:
        return self.at(points, np.hypot(*np.gradient(self.heights, 2 * self.radius / _SIDE)))

    def waves(self, length: float) -> NDArray[np.float32]:
        """A raster of smooth noise of about unit deviation, with crests `length` apart."""
        knots = np.linspace(0, 5 * self.radius / length, _SIDE) + self.rng.random()
        count = math.ceil(knots[-1]) + 4
        if count > _SIDE:
            return np.zeros_like(self.heights)
        apart = abs(knots[:, None] - np.arange(count) + 1).astype(np.float32)
        spline = ((2 - apart).clip(min=0) ** 3 - 4 * (1 - apart).clip(min=0) ** 3) / 6
        return np.asarray(2 * spline @ self.rng.standard_normal((count, count), "f4") @ spline.T)

    def line(self, near: float, wiggle: float) -> NDArray[np.float32]:
        """A raster of signed distances from a winding line that passes near the origin."""
        distances = turned(self.places, any_angle(self.rng))[0] + self.rng.normal(0, near)
        return np.asarray(distances + self._wiggles(wiggle), np.float32)

    def _wiggles(self, amount: float) -> NDArray[np.float32]:
        wiggles = np.zeros_like(self.heights)
        for length in (150, 40, 10) if amount else ():
            wiggles += self.waves(length) * (length * amount * self.rng.random())
        return np.asarray(wiggles - wiggles[_SIDE // 2, _SIDE // 2])

    def add_landforms(self) -> None:
        """Add hills of any steepness, and at random cliffs, outcrops, terraces and banks."""
        rng = self.rng
        slope = rng.choice([log_uniform(rng, 0.01, 0.3), rng.uniform(0.2, 1.1)])
        self.add_hills(slope)
        for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
            self.add_cliff()
        if rng.random() < 0.15:
            self.add_outcrops()
        if slope > 0.08 and rng.random() < 0.3:
            self.add_terraces(log_uniform(rng, 1, 6) * (1 + 3 * slope))
        for _ in range(rng.choice([0, 0, 1, 2, 4])):
            self.add_bank()
        if slope > 0.25 and rng.random() < 0.3:
            self.rock += log_uniform(rng, 0.05, 0.6) * (1 + self.waves(60)).clip(0, 1.5)

    def add_hills(self, slope: float) -> None:
        rng = self.rng
        tilt, decay = rng.random(), rng.uniform(0.3, 0.9)
        self.heights += slope * tilt * turned(self.places, any_angle(rng))[0]
        length, steepness = log_uniform(rng, 70, 500), slope * (1.05 - tilt)
        while length > 8:
            waves = self.waves(length)
            if rng.random() < 0.25:  # sharp ridges or gullies
                waves = abs(waves) * rng.choice([-1, 1])
            self.heights += waves * (steepness * length / 6)
            length, steepness = length / 2.7, steepness * decay

    def add_cliff(self) -> None:
        """A rock face with a ragged edge: across the scene, around a knoll or around a pit."""
        rng = self.rng
        height, wiggle = log_uniform(rng, 2, 60), rng.uniform(0.03, 0.16)
        inland = self.line(12, wiggle)
        if rng.random() < 0.35:
            size = max(log_uniform(rng, 10, 120), 0.6 * height)
            middle = self.places - np.array([size * rng.uniform(0.3, 1.3), 0], "f4")
            inland = size - np.linalg.norm(middle, axis=-1) + self._wiggles(wiggle)
            inland *= rng.choice([-1, 1])
        run, sheer = height / math.tan(math.radians(rng.uniform(40, 88))), rng.uniform(0.35, 1)
        brow = 1 - np.exp(-inland.clip(min=0) / (run + height * rng.uniform(0.2, 1.5)))
        scree = np.exp(inland.clip(max=0) / (height * 0.4)) * rng.choice([0, rng.uniform(0, 0.3)])
        self.heights += height * (sheer * (inland / run).clip(0, 1) + (1 - sheer) * brow + scree)
        near = np.exp(-abs(inland - run / 2) / (run + height * rng.uniform(0.1, 2)))
        self.rock += near * log_uniform(rng, 0.05, 0.9) * min(1, height / 10)

    def add_outcrops(self) -> None:
        """Knolls, stacks and boulders of bare rock, rounded on top and often sheer below."""
        rng, largest = self.rng, log_uniform(self.rng, 8, 45)
        wiggles, rock = self._wiggles(rng.uniform(0.04, 0.14)), log_uniform(rng, 0.06, 0.6)
        tops = np.zeros_like(self.heights)
        for size in np.append(largest, rng.uniform(4, largest, rng.integers(0, 8))):
            u, v = turned(self.places - rng.normal(0, 8 + size / 2, 2).astype("f4"), any_angle(rng))
            inland = 1 - (np.hypot(u, v * rng.uniform(1, 2)) + wiggles * min(1, size / 15)) / size
            dome = (1 - (1 - inland.clip(0, 1)) ** rng.uniform(1.5, 4)) ** rng.uniform(0.4, 1)
            sheer = max(0, rng.uniform(-0.3, 0.8)) * (inland > 0)
            lopsided = (1 + rng.uniform(0, 0.5) * u / size).clip(min=0.2)
            tops = np.maximum(tops, size * log_uniform(rng, 0.25, 1.3) * (dome + sheer) * lopsided)
        self.heights += tops + (tops / 6).clip(max=1) * self.waves(25) * rng.uniform(0, 1.5)
        self.rock += rock * (tops / 2).clip(max=1)

    def add_quarry(self) -> None:
        """Level benches under steep faces, cut into the ground around the origin."""
        rng, size = self.rng, log_uniform(self.rng, 15, 110)
        u, v = turned(self.places - rng.normal(0, size / 1.5, 2).astype("f4"), any_angle(rng))
        out, level = np.hypot(u, v * rng.uniform(1, 2.5)) - size, float(np.median(self.heights))
        steps = [log_uniform(rng, 4, 28) for _ in range(rng.integers(1, 5))]
        floor = np.full_like(self.heights, level - sum(steps) * rng.uniform(0.7, 1))
        for step in steps:
            face = (out + self._wiggles(rng.uniform(0.03, 0.12))) * rng.uniform(1.2, 10)
            floor += face.clip(0, step) if step is not steps[-1] else face.clip(min=0)
            out -= log_uniform(rng, 6, 50)
        is_cut = floor < self.heights
        self.heights = np.minimum(self.heights, floor + self.waves(20) * rng.uniform(0, 0.5))
        self.rock += is_cut * log_uniform(rng, 0.02, 0.5) * (0.5 + self.waves(40)).clip(0, 1.5)

    def add_platforms(self, slope: float) -> None:
        """A slope built up in level rectangles, with a wall on the downhill sides of each."""
        rng, sizes = self.rng, self.rng.uniform(20, 70, 2)
        u, v = turned(self.places, any_angle(rng))
        rows = np.floor(u / sizes[0] + rng.random())
        columns = np.floor(v / sizes[1] + rng.random() + np.sin(7 * rows) * rng.random())
        along, across = slope * np.array(turned(np.array([1, 0]), any_angle(rng)))
        steps, even = along * rows * sizes[0] + across * columns * sizes[1], along * u + across * v
        where = (3 * self.waves(250) + rng.uniform(1, 4)).clip(0, 1)
        self.heights += where * steps + (1 - where) * even

    def add_terraces(self, step: float) -> None:
        """Steps along the contours, as in a quarry or a vineyard."""
        riser, levels = self.rng.uniform(0.04, 0.5), self.heights / step
        stairs = step * (np.floor(levels) + (levels % 1 / riser).clip(max=1) - 0.5)
        where = (2 * self.waves(200) + self.rng.uniform(0, 3)).clip(0, 1)
        self.heights += where * self.rng.uniform(0.7, 1) * (stairs - self.heights)

    def add_bank(self) -> None:
        """An embankment, a cutting or a ditch. Some cuttings have walls."""
        rng = self.rng
        height = log_uniform(rng, 0.5, 9) * rng.choice([-1, 1])
        is_walled = height < 0 and rng.random() < 0.25
        aside = abs(self.line(18, 0 if is_walled else rng.choice([0, 0.02])))
        run = abs(height) * (0.03 if is_walled else rng.uniform(0.8, 3))
        top = log_uniform(rng, 0.3, 5) * (1 + abs(height) / 2)
        self.heights += height * (1 - (aside - top) / run).clip(0, 1)

    def add_retaining_wall(self) -> None:
        """A straight step across the whole scene, that may fade out along its length."""
        fade = (1 + self.rng.random() * self.waves(150)).clip(0, 1.3)
        self.heights += log_uniform(self.rng, 0.7, 6) * fade * (self.line(20, 0) > 0)
