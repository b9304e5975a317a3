"""Groups the files that are adjoining parts of one survey, judging by their bounds."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Two files are stacked, not adjoining, if along both x and y they overlap by this share of the
# larger one or by _NEARLY_ALL of the smaller. Tiles with buffers overlap less.
_DEEPEST_OVERLAP = 0.2
_NEARLY_ALL = 0.9  # a narrow tile at a survey's edge sticks out farther than this allows
_MOST_POINTS, _MOST_FILES = 20_000_000, 64  # the limits of one group
_LEAF = 32


class Footprint(NamedTuple):
    bounds: tuple[float, float, float, float]
    """West, south, east and north, in metres."""
    frame: Hashable
    """A key for the CRS and units. Files can adjoin only if their keys are equal."""
    size: int

    def is_near(self, other: Footprint, reach: float) -> bool:
        return bool((_overlaps(np.array(self.bounds), np.array([other.bounds])) >= -reach).all())


class Group(NamedTuple):
    """The indices of the files labelled as one scan, and of the neighbours seen as its margin."""

    own: list[int]
    around: list[int]


def groups_of(footprints: Sequence[Footprint], reach: float) -> list[Group]:
    """Put each file in exactly one group. A file that is stacked on another is kept alone."""
    frames: dict[Hashable, list[int]] = {}
    for number, footprint in enumerate(footprints):
        frames.setdefault(footprint.frame, []).append(number)
    bounds = np.array([footprint.bounds for footprint in footprints]).reshape(-1, 4)
    sizes, groups = np.array([footprint.size for footprint in footprints]), []
    for numbers in frames.values():
        rows = np.array(numbers)
        near = dict(_neighbours(bounds, rows, rows, reach))
        apart = {number: others for number, others in near.items() if others is not None}
        groups += [Group([number], []) for number in numbers if number not in apart]
        for component in _components(apart):
            for own in _pieces(bounds, sizes, np.array(component)):
                around = {other for number in own for other in apart[number] if other in apart}
                groups.append(Group(own, sorted(around - {*own})))
    return sorted(groups)


def _halves(bounds: NDArray[Any], rows: NDArray[Any]) -> list[NDArray[Any]]:
    middles = bounds[rows, :2] + bounds[rows, 2:]
    along = middles[:, np.ptp(middles, axis=0).argmax()]
    return np.array_split(rows[along.argsort(kind="stable")], 2)


def _neighbours(
    bounds: NDArray[Any], rows: NDArray[Any], others: NDArray[Any], reach: float
) -> Iterator[tuple[int, list[int] | None]]:
    """Yield each row with the files within `reach`, or with None if it is stacked on one."""
    hull = np.append(bounds[rows, :2].min(axis=0), bounds[rows, 2:].max(axis=0))
    others = others[(_overlaps(hull, bounds[others]) >= -reach).all(axis=1)]
    if len(rows) > _LEAF:
        for half in _halves(bounds, rows):
            yield from _neighbours(bounds, half, others, reach)
        return
    for row in rows.tolist():
        # Check the few nearby rows first, so that a pile of stacked files is not quadratic.
        if _is_stacked(bounds, row, rows) or _is_stacked(bounds, row, others):
            yield row, None
        else:
            is_near = (_overlaps(bounds[row], bounds[others]) >= -reach).all(axis=1)
            yield row, others[is_near & (others != row)].tolist()


def _overlaps(box: NDArray[Any], boxes: NDArray[Any]) -> NDArray[Any]:
    """The (n, 2) overlaps of `box` with each of `boxes`, along x and y. A gap is negative."""
    return np.asarray(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]))


def _is_stacked(bounds: NDArray[Any], row: int, others: NDArray[Any]) -> bool:
    box, boxes = bounds[row], bounds[others[others != row]]
    sides, overlaps = (box[2:] - box[:2], boxes[:, 2:] - boxes[:, :2]), _overlaps(box, boxes)
    is_deep = overlaps >= _DEEPEST_OVERLAP * np.maximum(*sides)
    is_within = overlaps >= _NEARLY_ALL * np.minimum(*sides)
    return bool((is_deep | is_within).all(axis=1).any())


def _components(near: dict[int, list[int]]) -> Iterator[list[int]]:
    unseen = {*near}
    for first in sorted(near):
        if first in unseen:
            unseen.remove(first)
            component = [first]
            for number in component:  # the list grows during the loop
                found = [other for other in near[number] if other in unseen]
                unseen.difference_update(found)
                component += found
            yield component


def _pieces(bounds: NDArray[Any], sizes: NDArray[Any], rows: NDArray[Any]) -> Iterator[list[int]]:
    if len(rows) == 1 or (len(rows) <= _MOST_FILES and sizes[rows].sum() <= _MOST_POINTS):
        yield sorted(rows.tolist())
        return
    for half in _halves(bounds, rows):
        yield from _pieces(bounds, sizes, half)
