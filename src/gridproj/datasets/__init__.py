"""Labelled shapes and scans, from the folders that users download or make."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from gridproj.datasets import folder, partnet, shapenet
from gridproj.datasets.images import ProjectedShapes, collate
from gridproj.datasets.scans import ScanData, ScanSet, load_scans
from gridproj.datasets.shapes import EmptySplitError, Shape, ShapeSet, checked_folder
from gridproj.features.augmentation import Augmentation
from gridproj.features.objects import Projection

__all__ = [
    "Augmentation",
    "ProjectedShapes",
    "Projection",
    "ScanData",
    "ScanSet",
    "Shape",
    "ShapeSet",
    "collate",
    "load_scans",
    "load_shapes",
]


def load_shapes(
    root: str | os.PathLike[str],
    split: str | None = "train",
    *,
    label_field: str = "classification",
    ignore: Sequence[int] = (),
) -> ShapeSet:
    """Load a split of ShapeNetPart, of one PartNet task, or of any folder of labelled files.

    The data set is recognised by its folder structure.

    Args:
        split: "train", "val" or "test". None is val if there is one, and otherwise every file.
        label_field: the field that holds the labels, in a folder of your own.
        ignore: label codes to leave out, in a folder of your own.
    """
    root = checked_folder(Path(root), split)
    shapes = shapenet.load(root, split or "val") or partnet.load(root, split or "val")
    shapes = shapes or folder.load(root, split, label_field, ignore)
    if not shapes.shapes:
        raise EmptySplitError(
            f"{root}: it has no shapes" + (f" in the {split} split" if split else "")
        )
    return shapes
