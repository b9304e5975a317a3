"""Refuses a room that does not have z up. Unlike terrain, a room has flat faces on every side."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.axes import with_z_up
from gridproj.inference.label_tile import Labeller, label_tile
from gridproj.inference.scan_checks import FEWEST_CHECKED, input_sample
from gridproj.inference.staged import StagedScan
from gridproj.inference.tiles import tile_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.inference.spill import Records

_PROBED = 8000  # the most points that are labelled to try an axis
_SURE = 0.8  # a mean confidence with z up that needs no second opinion
_CLEARLY_BETTER = 0.1  # the gain in mean confidence that counts as evidence for another axis
_RAY = 0.02  # in radians: points this close in direction are on one line of sight


def check_room(scan: StagedScan, how: Labeller) -> None:
    """Raise a ValueError for a view in its camera's frame, or a room that is clearer with y up."""
    if len(records := input_sample(scan.points)) < FEWEST_CHECKED:
        return
    sight = _line_of_sight(records["xyz"][:: 1 + len(records) // _PROBED])
    if sight is not None and abs(sight[2]) > 0.9:
        usual = "-y" if sight[2] > 0 else "y"
        raise ValueError(
            "it seems to be a depth camera's view, with z along the line of sight; say which way "
            f"is up with --up {usual} or up={usual!r}, or with a vector if the camera was tilted, "
            "or insist with --up z"
        )
    if sight is not None:  # a view that has been turned already
        return
    middle = _middle(records, 1.5 * scan.settings.inputs.metres(1))

    def confidence(up: str) -> float:
        turned = middle.copy()
        turned["xyz"] = scan.origin + with_z_up(middle["xyz"] - scan.origin, up)
        tile = tile_of(scan, turned, np.ones(len(turned), bool), None)
        return float(label_tile(tile, how).probabilities.mean())

    if (as_given := confidence("z")) < _SURE:
        best, axis = max((confidence(axis), axis) for axis in ("y", "-y"))
        if best > as_given + _CLEARLY_BETTER:
            raise ValueError(
                f"it seems to have {axis} up, not z; say so with --up {axis} or up={axis!r}, or "
                "insist with --up z"
            )


def _middle(records: Records, side: float) -> Records:
    """One record from each of the voxels that are nearest to the middle of a scan."""
    voxel_of_point = core.voxelize(np.ascontiguousarray(records["xyz"]), [side] * 3, 1)[0]
    records = records[np.unique(voxel_of_point, return_index=True)[1]]
    distances = np.linalg.norm(records["xyz"] - np.median(records["xyz"], axis=0), axis=1)
    return np.asarray(records[distances.argsort(kind="stable")[:_PROBED]])


def _line_of_sight(points: NDArray[Any]) -> NDArray[np.float64] | None:
    """The direction in which a camera at the origin looked, or None if this is no such view.

    A view fills a cone, and hardly any of its points lie behind others.
    """
    ranges = np.linalg.norm(points, axis=1)
    rays, ranges = points[ranges > 0] / ranges[ranges > 0, None], ranges[ranges > 0]
    if not len(rays) or not 0.75 < np.linalg.norm(middle := rays.mean(axis=0)) < 0.99:
        return None
    ray_of_point = core.voxelize(rays, [_RAY] * 3, 1)[0]
    nearest = np.full(ray_of_point.max() + 1, np.inf)
    np.minimum.at(nearest, ray_of_point, ranges)
    is_hidden = ranges > 1.1 * nearest[ray_of_point]
    return middle / np.linalg.norm(middle) if is_hidden.mean() < 0.2 else None
