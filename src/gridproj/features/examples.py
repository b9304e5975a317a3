"""Small example inputs for each pass of a model's networks, for tracing them to ONNX."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridproj.features.objects import HINTS, PartSettings
from gridproj.features.poses import VIEW_FEATURES
from gridproj.features.pyramid import context_pyramid, point_pyramid
from gridproj.features.samples import PLACEMENT_FEATURES
from gridproj.features.scan_settings import ScanSettings
from gridproj.features.superpoints import graph_arrays
from gridproj.labels import Labels

if TYPE_CHECKING:
    from gridproj.features.pyramid import Arrays


def example_arrays(
    settings: PartSettings | ScanSettings, labels: Labels
) -> dict[str, list[Arrays]]:
    """Two sets of arrays for each pass. Every size that can vary differs between them."""
    if isinstance(settings, PartSettings):
        pair = [_of_shapes(settings, labels, *sizes) for sizes in ((3, 41, 3), (2, 5, 1))]
    else:
        pair = [_of_scan(settings, count) for count in (61, 43)]
    return {name: [each[name] for each in pair] for name in pair[0]}


def _of_shapes(
    settings: PartSettings, labels: Labels, batch: int, count: int, patches: int
) -> dict[str, Arrays]:
    rng = np.random.default_rng(0)
    samples = [settings.sample(rng.random((count, 3)), rng, count) for _ in range(batch)]
    fields = np.zeros((batch, count, len(settings.inputs.names)), np.float32)
    patch, side = settings.projection.pools[-1], int(np.prod(settings.projection.pools))
    number = np.arange(count)
    idx = np.column_stack([number % patches * patch % side, number // patches % patch])
    idx = np.stack([idx] * batch).astype(np.int32)
    arrays = settings.network_arrays(samples, [*fields], idx, np.zeros(batch, np.int64), labels)
    passes = {"classify": arrays}
    if settings.has_recogniser(labels):
        width = VIEW_FEATURES if settings.recogniser.any_pose else 3
        passes["recognise"] = {"points": np.zeros((batch, count, width), np.float32)}
    if settings.has_point_head:
        width = HINTS + labels.parts.shape[1]
        passes["refine"] = {
            "hints": np.zeros((batch, count, width), np.float32),
            "placements": np.zeros((batch, count, PLACEMENT_FEATURES), np.float32),
            "classes": arrays["classes"],
        } | ({"fields": fields} if settings.inputs.names else {})
    return passes


def _of_scan(settings: ScanSettings, count: int) -> dict[str, Arrays]:
    inputs, (widths, context_widths) = settings.inputs, settings.widths()
    widest = inputs.metres((*inputs.levels, *inputs.context)[-1].side)
    points = np.random.default_rng(0).random((count, 3)) * 100 * widest
    fields, passes, places = np.zeros((count, len(inputs.names)), np.float32), {}, None
    if inputs.context:
        context, _ = context_pyramid(points, fields, inputs, 1)
        passes["see_context"], places = context.arrays, context.voxels.centres
    pyramid = point_pyramid(points, fields, places, inputs, 1)
    passes["embed"] = pyramid.arrays
    if pyramid.context_rows is not None:
        rows = len(pyramid.context_rows)
        passes["embed"]["context"] = np.zeros((rows, context_widths[0]), np.float32)
    if settings.has_superpoints and not settings.only_partitions:
        ids = np.arange(len(pyramid.voxels), dtype=np.int32) // 7
        passes["classify"] = graph_arrays(pyramid.voxels, ids, settings.network.samples, 0)
        passes["classify"]["features"] = np.zeros((len(ids), widths[0]), np.float32)
    return passes
