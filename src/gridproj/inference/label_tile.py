"""The scan pipeline: features, embedder, superpoints, MuGNet, and the rules that give codes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj._core import core
from gridproj.features.pyramid import point_pyramid
from gridproj.features.scan_settings import Rules, ScanSettings
from gridproj.features.superpoints import graph_arrays
from gridproj.inference.model import Runtime, softmax
from gridproj.inference.staged import WITHHELD
from gridproj.inference.tiles import Tile
from gridproj.labels import IGNORED, Labels
from gridproj.las_codes import GROUND
from gridproj.terrain import heights_above
from gridproj.voxels import Voxels

if TYPE_CHECKING:
    from numpy.typing import NDArray


class TileLabels(NamedTuple):
    rows: NDArray[np.int64]
    classes: NDArray[np.int64]
    """Places among the model's `labels.codes`."""
    probabilities: NDArray[np.float32]


def label_tile(
    tile: Tile, labels: Labels, settings: ScanSettings, runtime: Runtime, seed: int
) -> TileLabels:
    """Labels for a tile's own points. They depend on nothing but the arguments."""
    classes, probabilities = np.zeros(0, np.int64), np.zeros(0, np.float32)
    if len(tile.points):
        voxels, logits = voxel_logits(tile, settings, runtime, seed)
        learned = settings.rules.learned(labels)
        best, probabilities = decide(logits, learned, settings.rules)
        classes = labels.classes_of(learned.codes)[best].take(voxels.of_point)
        probabilities = probabilities.take(voxels.of_point)
        split_into_bands(classes, tile, voxels, labels, settings.rules)
    own = TileLabels(tile.rows[tile.is_own], classes[tile.is_own], probabilities[tile.is_own])
    if not len(tile.left_out):
        return own
    left_out = _label_left_out(tile, classes, labels)
    return TileLabels(
        np.append(own.rows, left_out.rows),
        np.append(own.classes, left_out.classes),
        np.append(own.probabilities, left_out.probabilities),
    )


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


def decide(
    logits: NDArray[np.float32], learned: Labels, rules: Rules
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The likeliest class that is as sure as the rules ask, and its probability."""
    probabilities = softmax(logits)
    for code, least in rules.sure.items():
        own = probabilities[list(learned.names).index(code)]
        own[own < least] = 0
    return probabilities.argmax(axis=0), probabilities.max(axis=0)


def split_into_bands(
    classes: NDArray[np.int64], tile: Tile, voxels: Voxels, labels: Labels, rules: Rules
) -> None:
    """Changes classes by their height over the ground that was found. With none, they stay."""
    number = {code: i for i, code in enumerate(labels.names)}
    is_banded = np.isin(np.arange(len(number)), [number[code] for code in rules.bands])
    rows = np.flatnonzero(is_banded[classes] & tile.is_own)
    if not len(rows):
        return
    is_ground = np.zeros(len(voxels), bool)
    is_ground[voxels.of_point] = classes == number[GROUND]
    if not is_ground.any():
        return
    ground, points = voxels.centres.compress(is_ground, 0), tile.points.take(rows, 0)
    heights, whole = heights_above(ground, points, 3 * voxels.side, voxels.threads), classes[rows]
    for code, bands in rules.bands.items():
        for band, top in sorted(bands.items(), key=lambda item: -item[1]):
            classes[rows[(whole == number[code]) & (heights < top)]] = number[band]


def _label_left_out(tile: Tile, classes: NDArray[Any], labels: Labels) -> TileLabels:
    """Noise keeps its code, if the model has it. The rest take the nearest point's, as a guess."""
    flags = tile.left_out["flag"]
    own = np.where(flags == WITHHELD, IGNORED, labels.classes_of(flags))
    guesses = np.zeros(len(flags), np.int64)
    if len(classes):
        guesses = classes[
            core.k_nearest(tile.points, tile.left_out["xyz"].copy(), 1, tile.threads)[:, 0]
        ]
    is_known = own != IGNORED
    return TileLabels(tile.left_out["row"], np.where(is_known, own, guesses), is_known.astype("f4"))
