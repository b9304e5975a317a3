"""The classes that a data set has and a model tells apart."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_CODES = 1000
IGNORED = -100  # the class number that torch's losses ignore
NO_LABEL = {-1: "no label"}  # the code of NaN rows and of unknown objects, with its name


@dataclass(frozen=True)
class Labels:
    """Maps codes, the integer labels in files, to a network's classes, which count from 0.

    Attributes:
        names: each code's name, in the order of the classes.
        categories: the codes that each kind of shape can have.
        ignored: codes that count in neither training nor scores.
    """

    names: dict[int, str]
    categories: dict[str, list[int]]
    ignored: list[int]

    @functools.cached_property
    def codes(self) -> NDArray[np.int64]:
        return np.array(list(self.names), np.int64)

    @functools.cached_property
    def parts(self) -> NDArray[np.int64]:
        """The classes of each category, as (categories, most parts) padded with -1."""
        table = np.full((len(self.categories), max(map(len, self.categories.values()))), -1)
        for row, codes in zip(table, self.categories.values(), strict=True):
            row[: len(codes)] = self.classes_of(np.array(codes))
        return table

    def classes_of(self, codes: NDArray[Any]) -> NDArray[np.int64]:
        """Each code's class, or IGNORED if it has none."""
        order = self.codes.argsort()
        classes = order[self.codes.searchsorted(codes, sorter=order).clip(max=len(order) - 1)]
        return np.where(self.codes[classes] == codes, classes, IGNORED)

    def categories_with(self, codes: Sequence[int]) -> list[str]:
        """The names of the categories whose parts include all these codes."""
        return [name for name, parts in self.categories.items() if {*codes} <= {*parts}]

    def category(self, name: str) -> int:
        known = [each.lower() for each in self.categories]
        if not isinstance(name, str) or name.lower() not in known:
            raise ValueError(
                f"unknown category {name!r}; the model has {', '.join(self.categories)}"
            )
        return known.index(name.lower())

    def to_json(self) -> dict[str, Any]:
        return {
            "names": list(self.names.items()),
            "categories": self.categories,
            "ignored": self.ignored,
        }

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Labels:
        return cls(dict(value["names"]), value["categories"], value["ignored"])
