"""Refuses a scan that a model would label wrongly. Each check looks at all of the scan."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.inference.room_checks import check_room
from gridproj.inference.spill import Box, SpillFile
from gridproj.inference.staged import IS_INPUT, StagedScan
from gridproj.terrain import evident_up

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FEWEST = 1000  # a scan with fewer points is not checked
_PROBES, _RANK = 16, 8
# The most points for which a check reads the whole scan: for the up axis, and for the spacing.
_WHOLE_FOR_UP, _WHOLE_FOR_SPACING = 100_000, 30_000


def check_scan(scan: StagedScan, up: str | None) -> None:
    if scan.inputs < _FEWEST or not len(_seen(scan.points.sampled)):
        return
    if blank := scan.scales.blank():
        raise ValueError(f"the model needs the field {blank[0]!r}, which is all zero here")
    if scan.settings.inputs.spacing:
        low, high = scan.settings.inputs.spacing
        spacings = _spacings(scan.points)
        # Parts of a good scan may be very dense or sparse, but a wrong unit puts nearly all of it
        # out of range.
        if ((spacings >= low) & (spacings <= high)).mean() < 0.2:
            raise ValueError(
                f"its point spacing is {np.median(spacings):.3g} m, and the model takes {low:.3g} "
                f"to {high:.3g} m; check its units (--units), or train a model on scans like it"
            )
    if up is not None:
        return
    if scan.settings.inputs.square:
        check_room(_sample(scan.points))
    if scan.settings.flat and (axis := evident_up(_sample(scan.points))) in ("x", "y"):
        raise ValueError(
            f"it seems to have {axis} up, not z; say which it is with --up {axis} or up={axis!r} "
            f"(-{axis} if that points down), or insist with --up z"
        )


def _seen(records: NDArray[Any]) -> NDArray[np.float64]:
    return np.ascontiguousarray(records["xyz"][records["flag"] == IS_INPUT])


def _sample(points: SpillFile) -> NDArray[np.float64]:
    return _seen(points.within(Box()) if points.size < _WHOLE_FOR_UP else points.sampled)


def _spacings(points: SpillFile) -> NDArray[np.float64]:
    """The point spacing, as `point_spacing` defines it, at 16 probes spread through the scan."""
    sample = _seen(points.sampled)
    probes = sample[(2 * np.arange(_PROBES) + 1) * len(sample) // (2 * _PROBES)]
    distinct = core.voxelize(sample, [1e-9] * 3, 1)[1]
    farthest = distinct[core.k_nearest(distinct, probes, min(12, len(distinct)), 1)[:, -1]]
    # Reading a small scan once is faster than reading the surroundings of each probe.
    whole = _seen(points.within(Box())) if points.size < _WHOLE_FOR_SPACING else None
    spacings = []
    for probe, radius in zip(probes, np.linalg.norm(farthest - probes, axis=1), strict=True):
        x, y, _ = probe.tolist()
        box = Box(x, y, x, y).grown(1.001 * radius + 1e-9)
        near = _seen(points.within(box)) if whole is None else whole.compress(box.holds(whole), 0)
        offsets = near - probe
        squares = np.unique(np.einsum("ij,ij->i", offsets, offsets))
        spacings.append(np.sqrt(squares[: _RANK + 1].max(initial=0)))
    return np.array(spacings)
