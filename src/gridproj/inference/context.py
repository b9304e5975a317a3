"""Runs the context, the embedder's coarse levels, over a wide area of a staged scan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj._core import core
from gridproj.features.pyramid import context_pyramid, joined
from gridproj.features.scan_inputs import ScanInputs
from gridproj.inference.model import Runtime
from gridproj.inference.spill import Box
from gridproj.inference.staged import StagedScan
from gridproj.las_codes import GROUND, NOISE

if TYPE_CHECKING:
    from numpy.typing import NDArray


# _FAR is in the context's finest voxel sides. A horizontal layer that holds a smaller share of the
# points than _FEWEST_IN_A_LAYER counts as outliers.
_FAR, _FEWEST_IN_A_LAYER = 3, 0.01
_SMALLEST_ISLAND = 4  # in points of the context


@dataclass(frozen=True)
class Context:
    """The context network's output: the positions and features of its finest voxels."""

    places: NDArray[np.float64]
    features: NDArray[np.float32]
    ground: NDArray[np.float64]
    """(m, 3): the places predicted as ground. `context_near` keeps only those outside the tile."""


def context_of(
    scan: StagedScan, region: Box, runtime: Runtime, classes: list[int]
) -> Context | None:
    inputs = scan.settings.inputs
    records = scan.context.within(region.grown(inputs.metres(inputs.reach)))
    if not len(records):
        return None
    points, fields = records["xyz"] - scan.origin, scan.scales.encode(records["fields"])

    def see(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Run the network on some rows. Returns the rows that it kept, their features and codes."""
        pyramids, seen = [], []
        for island in _islands(points[rows], inputs.metres(inputs.reach)):
            own = rows[island]
            pyramid, order = context_pyramid(points[own], fields[own], inputs, scan.threads)
            pyramids.append(pyramid)
            seen.append(own[order])
        arrays = joined(pyramids)
        del pyramids, pyramid
        features, logits = runtime.run("see_context", arrays, ["features", "logits"], scan.threads)
        return np.concatenate(seen), features, np.array(classes)[logits.argmax(axis=1)]

    rows, features, codes = see(np.arange(len(points)))
    # Far outliers disturb the coarsest levels, so the network runs again without them.
    is_noise = np.isin(codes, NOISE) & scan.settings.las_codes
    if (is_stray := _far_strays(points[rows], is_noise, inputs)).any():
        strays = rows[is_stray], features[is_stray], codes[is_stray]
        del features
        rows, features, codes = map(np.concatenate, zip(see(rows[~is_stray]), strays, strict=True))
    is_ground, places = codes == GROUND, points[rows]
    if GROUND in scan.kept_codes:
        is_ground = records["kept"][rows] == 1 + scan.options.keep.index(GROUND)
    return Context(places, features, places[is_ground])


def _far_strays(
    points: NDArray[Any], is_noise: NDArray[np.bool_], inputs: ScanInputs
) -> NDArray[np.bool_]:
    """A mask of noise far from other points, and of small layers beyond a large vertical gap."""
    order = points[:, 2].argsort()
    layer = np.empty(len(points), np.int64)
    layer[order] = (
        np.diff(points[order, 2], prepend=np.inf) > inputs.metres(inputs.reach)
    ).cumsum()
    is_stray = np.bincount(layer)[layer] < _FEWEST_IN_A_LAYER * len(points)
    if is_noise.any() and not (is_noise | is_stray).all():
        others, noise = points[~is_noise & ~is_stray], points[is_noise]
        gaps = np.linalg.norm(others[core.k_nearest(others, noise, 1, 1)[:, 0]] - noise, axis=1)
        is_stray[is_noise] |= gaps > inputs.metres(_FAR * inputs.context[0].side)
    return is_stray & ~is_stray.all()


def _islands(points: NDArray[Any], gap: float) -> list[NDArray[np.int64]]:
    """Split the points at gaps wider than `gap` along x or y, and return each island's rows.

    Seen with the rest, a small island would be taken for noise. Islands of only a few points
    probably are noise, so they stay with the largest.
    """
    pending, found = [np.arange(len(points))], []
    while pending:
        rows = pending.pop()
        for along in points[rows, :2].T:
            ordered = np.sort(along)
            if len(starts := ordered[1:][np.diff(ordered) > gap]):
                pending += np.split(rows[along.argsort()], ordered.searchsorted(starts))
                break
        else:
            found.append(rows)
    largest, *others = sorted(found, key=len, reverse=True)
    strays = [rows for rows in others if len(rows) < _SMALLEST_ISLAND]
    return [np.concatenate([largest, *strays]), *others[: len(others) - len(strays)]]


def context_near(context: Context, box: Box, scan: StagedScan) -> Context:
    inputs, places, features = scan.settings.inputs, context.places, context.features
    is_near = box.grown(3 * inputs.metres(inputs.context[0].side)).holds(places + scan.origin)
    if is_near.any() and not is_near.all():
        places, features = places[is_near], features[is_near]
    ground = context.ground + scan.origin
    is_around = box.grown(inputs.sight).holds(ground) & ~box.holds(ground)
    return Context(places, features, context.ground[is_around])
