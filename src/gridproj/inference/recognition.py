"""Finds an object's category, and the rotation that stands it upright."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridproj.axes import AXES, between, direction, nearest_axis, righting
from gridproj.features.poses import RECOGNISED, TURNS, principal_axes, views
from gridproj.features.samples import POINT, Sample

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.axes import Direction
    from gridproj.inference.parts import PartModel

# Log priors for a file's up axis, relative to an arbitrary direction: the training data's axis, z,
# and any other axis.
_AS_TRAINED, _Z, _ANY_AXIS = 4.5, 3.0, 1.5
# log priors for no turn about the up axis, and for a multiple of 90 degrees
_UNTURNED, _SQUARE = 2.0, 1.0
_LEVEL = math.cos(math.radians(7))  # a direction within 7 degrees of an axis snaps to it
_NO_DOUBT = 0.97  # above this probability of category and up axis, the first look is enough
_STARTS = [0, TURNS + 2, 5 * TURNS + 4]  # three poses, each with another principal axis upright
_ROUNDS = 3
_AGREEMENT = 12  # how fast one estimate of up stops supporting another as their angle grows


class Recognised(NamedTuple):
    category: int
    probability: float
    rotation: NDArray[np.float64]
    """(3, 3): `points @ rotation` is in the pose that the U-Net was trained on."""

    def up(self, network_up: str) -> NDArray[np.float64]:
        """The direction that points up in the cloud."""
        return self.rotation @ direction(network_up)


def recognise(
    model: PartModel, sample: Sample, category: int | None, up: Direction | None
) -> Recognised:
    """Find the likeliest category and pose. A given `category` or `up` is taken as known."""
    settings = model.settings
    start = righting(settings.up if up is None else up, settings.network_up)
    if not settings.has_recogniser(model.labels):
        return Recognised(0, 1.0, start)
    search = _Search(model, sample, category, up is not None)
    first = search.look(start[None], _turn_prior(len(settings.poses)))
    has_no_doubt = first.is_level[0] and first.probability[0] > _NO_DOUBT
    if has_no_doubt or not settings.recogniser.any_pose:
        return search.verdict([first], np.concatenate([first.rotations, first.unflipped]), start)
    rotations, looks = first.rotations, [first]
    if up is None:  # add three starts that do not depend on the shape's pose
        axes = principal_axes(sample.coarse[:, POINT])
        rotations = np.concatenate([rotations, axes @ settings.poses[_STARTS]])
    for _ in range(_ROUNDS):
        looks.append(search.look(rotations))
        rotations = looks[-1].rotations
    # drop the first round: the recogniser is more accurate once a shape is nearly upright
    del looks[1]
    return search.verdict(looks, np.concatenate([rotations, first.unflipped]), start)


class _Look(NamedTuple):
    """The recogniser's output for V rotations of a shape, with up to six sides each."""

    evidence: NDArray[np.float64]
    """(V, categories, sides): the probability of each category with each side up."""
    ups: NDArray[np.float64]
    """(V, sides, 3): the up direction that each side implies, in the cloud's coordinates."""
    rotations: NDArray[np.float64]
    """(V, 3, 3): the rotations that put the likeliest side up."""
    unflipped: NDArray[np.float64]
    """(V, 3, 3): the rotations that keep up the side that was shown as up."""
    probability: NDArray[np.float64]
    """(V,): the likeliest side's probability, jointly with a category not given."""
    is_level: NDArray[np.bool_]
    """(V,): whether the estimated up was along an axis of the view."""


class _Search:
    """Shows a shape to the recogniser in several poses, with different points each time."""

    def __init__(
        self, model: PartModel, sample: Sample, category: int | None, is_upright: bool
    ) -> None:
        self.runtime, self.settings, self.sample = model.runtime, model.settings, sample
        self.category, self.is_upright = category, is_upright
        self.axis, self._shown = AXES.index(self.settings.network_up), 0

    def look(self, rotations: NDArray[Any], turn_prior: NDArray[Any] | float = 1.0) -> _Look:
        found, each = self._run(rotations), np.arange(len(rotations))
        poses, turns = self.settings.poses, min(TURNS, len(self.settings.poses))
        logits = found["logits"].astype(np.float64)
        logits = logits.reshape(*logits.shape[:2], -1, turns)
        if self.is_upright:
            logits = logits[:, :, :1]
        unknown = found.get("unknown", np.full((len(logits), 1), -np.inf))[..., None, None]
        top = np.maximum(logits.max(axis=(1, 2, 3), keepdims=True), unknown)
        table = np.exp((logits - top).clip(min=-200))
        table /= table.sum(axis=(1, 2, 3), keepdims=True) + np.exp(unknown - top)
        evidence = table.sum(axis=3)

        own = table.sum(axis=1) if self.category is None else table[:, self.category]
        pose = (own * turn_prior).argmax(axis=2) + turns * np.arange(own.shape[1])
        matrices = poses[pose].astype(np.float64)
        if "corrections" in found:
            corrections = found["corrections"][each[:, None], pose]
            corrections[:, :, self.axis] *= not self.is_upright
            matrices += corrections
        ups = matrices[:, :, self.axis]
        ups = ups / np.linalg.norm(ups, axis=2, keepdims=True)
        sides = own.sum(axis=2)
        side = sides.argmax(axis=1)
        chosen = _orthonormal(np.stack([matrices[each, side], matrices[:, 0]]), self.axis)
        best, unflipped = rotations @ chosen.swapaxes(2, 3)
        probability = evidence.max(axis=(1, 2))
        if self.category is not None:
            probability = sides.max(axis=1) / sides.sum(axis=1)
        is_level = abs(ups[each, side]).max(axis=1) > _LEVEL
        return _Look(
            evidence, ups @ rotations.swapaxes(1, 2), best, unflipped, probability, is_level
        )

    def _run(self, rotations: NDArray[Any]) -> dict[str, NDArray[Any]]:
        table, count = self.sample.coarse, min(RECOGNISED, len(self.sample.coarse))
        rows = self._shown + np.arange(len(rotations) * count).reshape(-1, count)
        surfaces, self._shown = table.take(rows, 0, mode="wrap"), self._shown + rows.size
        if self.settings.recogniser.any_pose:
            names, points = ["logits", "unknown", "corrections"], views(surfaces, rotations)
        else:
            names, points = ["logits"], surfaces[..., POINT] @ rotations.astype(np.float32)
        found = self.runtime.run("recognise", {"points": points}, names, 1)
        return dict(zip(names, found, strict=True))

    def verdict(
        self, looks: list[_Look], candidates: NDArray[Any], start: NDArray[Any]
    ) -> Recognised:
        """Choose the candidate rotation and the category that the looks support most."""
        evidence = np.concatenate([look.evidence for look in looks])
        ups, own_ups = np.concatenate([look.ups for look in looks]), candidates[:, :, self.axis]
        agreement = np.exp(_AGREEMENT * (ups @ own_ups.T - 1))
        support = np.einsum("vcs,vsk->kc", evidence, agreement)
        is_as_trained, is_z = own_ups @ start[:, self.axis] > _LEVEL, own_ups[:, 2] > _LEVEL
        is_an_axis = abs(own_ups).max(axis=1) > _LEVEL
        prior = np.select([is_as_trained, is_z, is_an_axis], [_AS_TRAINED, _Z, _ANY_AXIS])
        support *= np.exp(prior)[:, None]
        shares = support.max(axis=0) / support.max(axis=0).sum()
        category = int(shares.argmax()) if self.category is None else self.category
        rotation = candidates[support[:, category].argmax()]
        known_share = evidence.sum() / len(evidence)
        probability = float(shares[category] * known_share)
        return Recognised(category, probability, self._squared(rotation, start))

    def _squared(self, rotation: NDArray[Any], start: NDArray[Any]) -> NDArray[np.float64]:
        """Snap a rotation to the axes if it is within the error of its estimate."""
        change = start.T @ rotation
        up = change[:, self.axis]
        if abs(up).max() > _LEVEL:
            change = between(direction(nearest_axis(up)), up) @ change
            if abs(change).max(axis=0).min() > _LEVEL:
                change = change.round()
        return np.asarray(start @ change)


def _turn_prior(poses: int) -> NDArray[np.float64]:
    turn = np.arange(min(poses, TURNS))
    return np.asarray(np.exp(_SQUARE * (turn % 2 == 0) + _UNTURNED * (turn == 0)))


def _orthonormal(matrices: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    """The nearest rotation to each matrix that keeps the direction of its row `axis`."""
    weights = np.where(np.arange(3) == axis, 1e9, 1.0)[:, None]
    left, _, right = np.linalg.svd(matrices * weights)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return np.asarray(left @ right)
