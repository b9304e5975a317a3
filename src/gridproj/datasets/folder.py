"""Loads any folder of labelled files with the structure [train|val|test/][category/]file."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridproj.datasets.shapes import ShapeSet, checked_shape
from gridproj.io import is_cloud, read, without_notes
from gridproj.labels import MOST_CODES, Labels

_SPLIT_OF = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}
_HELD_OUT = 10  # with no val folder, one file in this many of each category is held out


def load(root: Path, split: str | None, label_field: str, ignore: Sequence[int]) -> ShapeSet:
    shapes, parts = [], dict[str, set[int]]()
    for category, paths in files_of(root, split).items():
        for path in paths:
            cloud = read(path).on_surface()  # a mesh is sampled, as in prediction
            try:
                codes = cloud.field(label_field)
            except ValueError as error:
                raise ValueError(
                    f"{path}: {error}; name the labels' field as label_field"
                ) from None
            valid = cloud.valid
            place = list(parts).index(category) if category in parts else len(parts)
            shape = checked_shape(cloud.points[valid], codes[valid], place, path)
            fields = {name: own[valid] for name, own in cloud.fields.items() if own is not codes}
            shapes.append(shape._replace(fields=fields))
            parts.setdefault(category, set()).update(np.unique(shapes[-1].codes).tolist())
        parts[category] -= set(ignore)
        if not 0 < len(parts[category]) <= MOST_CODES:
            raise ValueError(
                f"{root}: field {label_field!r} has {len(parts[category]):,} codes besides the "
                f"ignored ones in {category!r}; it should have 1 to {MOST_CODES:,}"
            )
    names = {code: str(code) for code in sorted(set().union(*parts.values()))}
    return ShapeSet(
        shapes, Labels(names, {c: sorted(codes) for c, codes in parts.items()}, [*ignore])
    )


def of_fold(paths: list[Path], split: str, fold: int) -> list[Path]:
    """Select a split by the fold number that ends each path's folder name.

    The paths of `fold` are both val and test, and all others are train.
    """
    if not 1 <= fold <= 6:
        raise ValueError(f"data.fold must be from 1 to 6, not {fold}")
    return [path for path in paths if (int(path.parent.name[-1]) != fold) == (split == "train")]


def split_folders(root: Path) -> dict[str, Path]:
    named = (path for path in root.iterdir() if path.is_dir() and path.name.lower() in _SPLIT_OF)
    return {_SPLIT_OF[path.name.lower()]: path for path in named}


def files_of(root: Path, split: str | None, categories: bool = True) -> dict[str, list[Path]]:
    """The split's files by category, which is the subfolder's name or else "shape".

    With no split, they are those of the val folder if there is one, and otherwise all.
    """
    folders = split_folders(root)
    if split is None:
        found: dict[str, list[Path]] = {}
        # a split's folder must not be taken for a category
        every = [*folders.values()] if folders and categories else [root]
        for folder in [folders["val"]] if "val" in folders else every:
            for category, paths in _by_category(folder, categories).items():
                found.setdefault(category, []).extend(without_notes(paths))
        return found
    if split == "test" or "val" in folders:
        return _by_category(folders[split], categories) if split in folders else {}
    if folders and "train" not in folders:
        return {}
    chosen = {}
    for category, paths in _by_category(folders.get("train", root), categories).items():
        paths.sort(key=lambda path: zlib.crc32(bytes(Path(path.name))))
        held_out = max(len(paths) // _HELD_OUT, 1) if len(paths) > 1 else 0
        chosen[category] = paths[:held_out] if split == "val" else paths[held_out:]
    return {category: paths for category, paths in chosen.items() if paths}


def _by_category(folder: Path, categories: bool) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted([*folder.glob("*"), *folder.glob("*/**/*")]):
        steps = path.relative_to(folder).parts
        is_hidden = any(step.startswith((".", "__MACOSX")) for step in steps)
        # Skip a training run's folder, whose log.csv is not a cloud.
        if is_cloud(path) and not is_hidden and not path.with_name("checkpoint.ckpt").exists():
            found.setdefault(
                steps[0].lower() if categories and len(steps) > 1 else "shape", []
            ).append(path)
    return found
