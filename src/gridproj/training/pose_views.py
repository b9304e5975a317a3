"""Puts shapes in random poses, with the recogniser's target for each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.axes import AXES, turn
from gridproj.features.augmentation import leaning
from gridproj.features.objects import PartSettings
from gridproj.features.poses import RECOGNISED, TURNS, principal_axes, views
from gridproj.features.samples import COLUMNS, POINT, Sample
from gridproj.training.clutter import random_rotation

if TYPE_CHECKING:
    from numpy.typing import NDArray

# the loss weights of a correction's up row, and of its other rows
_UP_WEIGHT, _OTHER_WEIGHT = 6.0, 1.5


def pose_views(
    samples: list[Sample],
    categories: list[int],
    settings: PartSettings,
    rngs: list[np.random.Generator],
) -> dict[str, NDArray[Any]]:
    """Rotate upright samples at random, for the recogniser and for `pose_loss`."""
    poses, count, axis = settings.poses, settings.recogniser.views, AXES.index(settings.network_up)
    tables, rotations = [], []
    for sample, rng in zip(samples, rngs, strict=True):
        size = min(RECOGNISED, settings.projection.points)
        tables.append(sample.coarse.take(np.arange(count * size), 0, mode="wrap"))
        rotations += [_any_rotation(sample, settings, rng) for _ in range(count)]
    surfaces, matrices = (
        np.reshape(tables, (len(rotations), -1, COLUMNS)),
        np.array(rotations, "f4"),
    )
    sides = poses[::TURNS, axis] @ matrices[:, axis].T
    fit = np.einsum("pij,bij->bp", poses, matrices)
    is_own_side = np.arange(len(poses)) // TURNS == sides.argmax(axis=0)[:, None]
    pose = np.where(is_own_side, fit, -np.inf).argmax(axis=1)
    any_pose = settings.recogniser.any_pose
    return {
        "points": views(surfaces, matrices) if any_pose else surfaces[..., POINT] @ matrices,
        "category": np.repeat(categories, count),
        "pose": pose,
        "correction": matrices - poses[pose],
        "weights": np.where(np.arange(3) == axis, _UP_WEIGHT, _OTHER_WEIGHT).astype(np.float32),
    }


def _any_rotation(sample: Sample, settings: PartSettings, rng: np.random.Generator) -> NDArray[Any]:
    """Draw a rotation like those that files come in, or that the pose search passes through."""
    poses, up, kind = settings.poses, settings.network_up, rng.random()
    if not settings.recogniser.any_pose:
        return np.asarray(rng.choice(poses))
    square = rng.choice(poses[::2])
    if kind < 0.2:
        return np.asarray(square)
    if kind < 0.3:
        return np.asarray(turn(up, 360 * rng.random()) @ square)
    if kind < 0.55:
        return np.asarray(principal_axes(sample.coarse[:, POINT]) @ square)
    if kind < 0.7:
        return random_rotation(rng)
    error = rng.choice([4, 15])
    nearly = turn(up, error * rng.normal()) @ leaning(up, error * abs(rng.normal()), rng)
    return np.asarray(nearly if kind < 0.87 else nearly @ square)
