"""Training targets. A target is a set of classes, any one of which is a correct prediction."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gridproj import las_codes as las
from gridproj.labels import IGNORED, Labels

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The target for a generated point of each LAS class is the first of these sets that a model has.
_STAND_INS: dict[int, list[tuple[int, ...]]] = {
    las.OTHER: [(las.OTHER,)],
    las.GROUND: [(las.GROUND,)],
    las.HIGH_VEGETATION: [las.VEGETATION, (las.OTHER,)],
    las.BUILDING: [(las.BUILDING,), (las.OTHER,)],
    las.LOW_NOISE: [(las.LOW_NOISE,), (las.HIGH_NOISE,)],
    las.HIGH_NOISE: [(las.HIGH_NOISE,), (las.LOW_NOISE,)],
    las.WATER: [(las.WATER,)],
    las.WIRE: [(las.WIRE,)],
    las.BRIDGE: [(las.BRIDGE,), (las.OTHER,)],
}


class Targets:
    """Numbers the sets of classes that labels stand for. Target c is class c alone.

    Args:
        learned: the network's classes.
        banded: other codes, each with the class that it is a band of.
        sets: the codes that each label of several classes stands for.

    Attributes:
        allowed: (targets, classes), whether each target allows each class.
    """

    def __init__(
        self,
        learned: Labels,
        banded: dict[int, int],
        sets: Iterable[Iterable[int]],
        las_codes: bool,
    ) -> None:
        own = {code: number for number, code in enumerate(learned.names)}
        self._class_of = own | {code: own[whole] for code, whole in banded.items()}
        self._named = {name.lower(): own[code] for code, name in learned.names.items()}
        self.las_codes = las_codes
        self._stand_ins = _STAND_INS if las_codes else {}
        generated = [codes for choices in self._stand_ins.values() for codes in choices]
        every = [(number,) for number in own.values()] + [*map(self._classes, [*sets, *generated])]
        self._numbers = {classes: i for i, classes in enumerate(dict.fromkeys(filter(None, every)))}
        self.allowed = np.zeros((len(self._numbers), len(own)), bool)
        for classes, number in self._numbers.items():
            self.allowed[number, list(classes)] = True

    def _classes(self, codes: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted({self._class_of[code] for code in codes if code in self._class_of}))

    def any_of(self, codes: Iterable[int]) -> int:
        """The target for a point that has one of the codes, or IGNORED if none is a class."""
        return self._numbers.get(self._classes(codes), IGNORED)

    def generated(self, code: int) -> int:
        """The target for a generated point of a LAS class, or IGNORED if the model has none."""
        choices = (self.any_of(codes) for codes in self._stand_ins.get(code, []))
        return next((target for target in choices if target != IGNORED), IGNORED)

    def named(self, name: str) -> int:
        """The target for the class of that name, in lower case, or IGNORED if there is none."""
        return self._named.get(name, IGNORED)

    def allowing(self, code: int) -> NDArray[np.bool_]:
        """A (targets,) mask of the targets that a point of a LAS class could have."""
        if (target := self.generated(code)) == IGNORED:
            return np.zeros(len(self.allowed), bool)
        return np.asarray((self.allowed & self.allowed[target]).any(axis=1))
