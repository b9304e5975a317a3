"""The scan pipeline: features, embedder, superpoints, MuGNet, and the rules that give codes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj._core import core
from gridproj.features.pyramid import point_pyramid
from gridproj.features.scan_settings import ScanSettings
from gridproj.features.superpoints import graph_arrays
from gridproj.inference.model import Runtime, softmax
from gridproj.inference.scan_options import ScanOptions
from gridproj.inference.staged import WITHHELD
from gridproj.inference.tiles import Tile
from gridproj.labels import Labels
from gridproj.las_codes import GROUND, OTHER
from gridproj.terrain import heights_above
from gridproj.voxels import Voxels

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Labeller:
    """A model's labels, settings and runtime, with the caller's options."""

    labels: Labels
    settings: ScanSettings
    runtime: Runtime
    options: ScanOptions
    closed: frozenset[int]
    """The codes in `keep` that occur in the scan. No other point may be given one of them."""


class TileLabels(NamedTuple):
    rows: NDArray[np.int64]
    codes: NDArray[np.int64]
    probabilities: NDArray[np.float32]
    heights: NDArray[np.float64]
    """Heights above the ground in metres, or NaN where not needed or no ground is in sight."""


def label_tile(tile: Tile, how: Labeller) -> TileLabels:
    """Label a tile's own points, but not its margin. The result depends only on the arguments."""
    voxels = None
    codes, probabilities = np.zeros(0, np.int64), np.zeros(0, np.float32)
    if len(tile.points):
        voxels, logits = voxel_logits(tile, how.settings, how.runtime, how.options.seed)
        best, sureness = decide(logits, how)
        codes, probabilities = best.take(voxels.of_point), sureness.take(voxels.of_point)
    kept = np.array([0, *how.options.keep])[tile.kept]
    codes = np.where(tile.kept, kept, codes)
    probabilities[tile.kept > 0] = 1
    ground = _ground(tile, voxels, codes, how)

    own = tile.is_own
    found = _with_heights(
        TileLabels(tile.rows[own], codes[own], probabilities[own], np.full(own.sum(), np.nan)),
        tile.points.compress(own, 0),
        tile.kept[own] == 0,
        ground,
        how,
        tile.threads,
    )
    if not len(tile.left_out):
        return found
    codes[own] = found.codes
    left_out = _label_left_out(tile, codes, how)
    is_free = np.zeros(len(left_out.rows), bool)
    left_out = _with_heights(left_out, tile.left_out["xyz"], is_free, ground, how, tile.threads)
    pairs: Iterable[Any] = zip(found, left_out, strict=True)
    return TileLabels._make(map(np.concatenate, pairs))


def embed(
    tile: Tile, settings: ScanSettings, runtime: Runtime, *outputs: str
) -> tuple[Voxels, list[NDArray[np.float32]]]:
    places = tile.context.places if tile.context else None
    pyramid = point_pyramid(tile.points, tile.fields, places, settings.inputs, tile.threads)
    arrays = pyramid.arrays
    if tile.context and pyramid.context_rows is not None:
        arrays = arrays | {"context": tile.context.features.take(pyramid.context_rows, 0)}
    return pyramid.voxels, runtime.run("embed", arrays, outputs, tile.threads)


def voxel_logits(
    tile: Tile, settings: ScanSettings, runtime: Runtime, seed: int
) -> tuple[Voxels, NDArray[np.float32]]:
    if not settings.has_superpoints:
        voxels, [logits] = embed(tile, settings, runtime, "logits")
        return voxels, logits
    voxels, [features, embedding] = embed(tile, settings, runtime, "features", "embedding")
    ids = settings.partition.cut(voxels, embedding)
    graph = graph_arrays(voxels, ids, settings.network.samples, seed)
    [logits] = runtime.run("classify", graph | {"features": features}, ["logits"], tile.threads)
    return voxels, logits


def decide(logits: NDArray[np.float32], how: Labeller) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """For each voxel, the code of the likeliest class that the rules allow, and its probability."""
    rules, probabilities = how.settings.rules, softmax(logits)
    codes = rules.learned(how.labels).codes
    for code, own in zip(codes.tolist(), probabilities, strict=True):
        if code in rules.sure:
            own[own < rules.sure[code]] = 0
    is_closed = np.array(
        [code in how.closed and code not in rules.bands for code in codes.tolist()]
    )
    if how.settings.las_codes and OTHER in codes:
        codes = np.where(is_closed, OTHER, codes)
    elif not is_closed.all():
        probabilities[is_closed] = 0
    return codes[probabilities.argmax(axis=0)], probabilities.max(axis=0)


def _ground(tile: Tile, voxels: Voxels | None, codes: NDArray[Any], how: Labeller) -> NDArray[Any]:
    """The (m, 3) ground points of the tile, and those of the context around it.

    The context's matter where a tile has no ground, as when one roof covers it.
    """
    parts = [tile.context.ground if tile.context else np.zeros((0, 3))]
    if GROUND in how.closed:  # exactly the kept points, which may share a voxel with others
        parts.append(tile.points.compress(codes == GROUND, 0))
    elif voxels is not None:
        is_ground = np.zeros(len(voxels), bool)
        is_ground[voxels.of_point] = codes == GROUND
        parts.append(voxels.centres.compress(is_ground, 0))
    return np.concatenate(parts)


def _with_heights(
    found: TileLabels,
    points: NDArray[Any],
    is_free: NDArray[np.bool_],
    ground: NDArray[Any],
    how: Labeller,
    threads: int,
) -> TileLabels:
    """Fill in the heights that are needed, and split classes into their height bands.

    Only the points marked `is_free` can move to a band.
    """
    bands, (_, codes, _, heights) = how.options.rules(how.settings).bands, found
    is_banded = np.isin(codes, list(bands)) & is_free
    if how.options.height:
        heights[codes == GROUND] = 0
    rows = np.flatnonzero(codes != GROUND if how.options.height else is_banded)
    if len(rows) and len(ground):
        cell = how.settings.inputs.metres(3)
        heights[rows] = heights_above(ground, points.take(rows, 0), cell, threads)
    for code, tops in bands.items():
        rows = np.flatnonzero(is_banded & (codes == code))
        for band, top in sorted(tops.items(), key=lambda item: -item[1]):
            codes[rows[heights[rows] < top]] = band
    if how.closed and OTHER in how.labels.names:
        codes[is_banded & np.isin(codes, list(how.closed))] = OTHER
    return found


def _label_left_out(tile: Tile, codes: NDArray[Any], how: Labeller) -> TileLabels:
    """Label the withheld and noise points, which the networks do not see.

    Kept classes stay, and so does noise if the model has its code. The rest take the nearest
    point's label, with a confidence of 0.
    """
    records, count = tile.left_out, len(tile.left_out)
    guesses = np.full(count, how.labels.codes[0])
    if len(codes):
        guesses = codes[core.k_nearest(tile.points, records["xyz"].copy(), 1, tile.threads)[:, 0]]
    is_known = (records["flag"] != WITHHELD) & np.isin(records["flag"], how.labels.codes)
    own = np.where(
        records["kept"], np.array([0, *how.options.keep])[records["kept"]], records["flag"]
    )
    is_known |= records["kept"] > 0
    found = np.where(is_known, own, guesses)
    return TileLabels(records["row"], found, is_known.astype(np.float32), np.full(count, np.nan))
