"""Fine-tuning a model of parts on objects that it already knows, in whatever pose they come."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import NamedTuple

import numpy as np

from gridproj.axes import UP_AXES, nearest_axis
from gridproj.datasets import Shape, ShapeSet
from gridproj.features.fields import NORMALS, normals
from gridproj.inference.parts import PartModel
from gridproj.labels import Labels

_TRIED = 12  # the number of shapes tried from each category
_AGREED = 0.7  # the accuracy above which the codes are taken to mean the same parts
_ENOUGH = 100  # the number of shapes used to find the pose that aligned shapes share
_ODDEST = 0.02  # the share of the shapes that may be called unknown


def known_kinds(base: PartModel, shapes: ShapeSet) -> dict[str, str]:
    """Map each category that the base model already labels correctly to its name in that model."""
    kinds = {}
    for place, (name, codes) in enumerate(shapes.labels.categories.items()):
        some = [shape for shape in shapes.shapes if shape.category == place][:_TRIED]
        fitting = base.labels.categories_with(codes)
        for kind in sorted(fitting, key=lambda own: own.lower() != name.lower()):
            found = np.concatenate(base.predict([shape.cloud for shape in some], kind))
            truth = np.concatenate([shape.codes for shape in some])
            if (found == truth)[np.isin(truth, codes)].mean() > _AGREED:
                kinds[name] = kind
                break
    return kinds


def with_names(base: PartModel, shapes: ShapeSet, kinds: dict[str, str]) -> ShapeSet:
    """Give the parts of known categories the base model's names, if they have only numbers."""
    old, names = shapes.labels, dict(shapes.labels.names)
    for code in (code for name in kinds for code in old.categories[name]):
        if names[code] == str(code):
            names[code] = base.labels.names[code]
    return dataclasses.replace(shapes, labels=Labels(names, old.categories, old.ignored))


class StoodUp(NamedTuple):
    shapes: ShapeSet
    """The shapes, each rotated into the pose of the base model's training data."""
    up: str
    """The axis that pointed up in most of the shapes."""
    probability: float
    """The probability of their category that all but 2% of the shapes reach."""


def stood_up(base: PartModel, shapes: ShapeSet, kinds: dict[str, str], aligned: bool) -> StoodUp:
    """Rotate shapes into the base model's pose; `aligned` ones share one rotation."""
    names = [kinds[name] for name in shapes.labels.categories]
    some = shapes.shapes[:: 1 + len(shapes.shapes) // _ENOUGH if aligned else 1]
    found = [base.pose_of(shape.points, names[shape.category]) for shape in some]
    rotations = np.array([each.rotation for each in found])
    if aligned:
        typical = np.einsum("aij,bij->a", rotations, rotations).argmax()
        rotations = rotations[[typical] * len(shapes.shapes)]
    ups = Counter(nearest_axis(each.up(base.settings.network_up)) for each in found)
    return StoodUp(
        dataclasses.replace(shapes, shapes=[*map(_turned, shapes.shapes, rotations)]),
        max(UP_AXES, key=ups.__getitem__),
        float(np.quantile([each.probability for each in found], _ODDEST)),
    )


def _turned(shape: Shape, rotation: np.ndarray) -> Shape:
    fields = dict(shape.fields or {})
    if own := normals(fields):
        fields |= zip(NORMALS, (np.column_stack([*own.values()]) @ rotation).T, strict=True)
    points = shape.points @ rotation.astype(np.result_type(shape.points, np.float32))
    return shape._replace(points=points, fields=fields)
