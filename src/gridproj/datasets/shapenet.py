"""ShapeNetPart (Yi et al. 2016), in any of the three folder structures of its downloads."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gridproj.datasets.shapes import Shape, ShapeSet, checked_shape, listed_hdf5
from gridproj.io import read
from gridproj.io.rows import parse_rows
from gridproj.labels import Labels

# Each category's synset and parts, in the order of the codes 0 to 49.
_CATEGORIES = {
    "airplane": ("02691156", "body wing tail engine"),
    "bag": ("02773838", "handle body"),
    "cap": ("02954340", "panels peak"),
    "car": ("02958343", "roof hood wheel body"),
    "chair": ("03001627", "back seat leg arm"),
    "earphone": ("03261776", "earphone headband cord"),
    "guitar": ("03467517", "head neck body"),
    "knife": ("03624134", "blade handle"),
    "lamp": ("03636649", "base shade canopy tube"),
    "laptop": ("03642806", "keyboard screen"),
    "motorbike": ("03790512", "tank seat wheel handle light body"),
    "mug": ("03797390", "handle body"),
    "pistol": ("03948459", "barrel handle trigger"),
    "rocket": ("04099429", "body fin nose"),
    "skateboard": ("04225987", "wheel deck axle"),
    "table": ("04379243", "top leg drawer"),
}
_PARTS = [(name, part) for name, (_, parts) in _CATEGORIES.items() for part in parts.split()]
LABELS = Labels(
    names={code: " ".join(pair) for code, pair in enumerate(_PARTS)},
    categories={
        name: [code for code, (of, _) in enumerate(_PARTS) if of == name] for name in _CATEGORIES
    },
    ignored=[],
)
_CODES = list(LABELS.categories.values())


def load(root: Path, split: str) -> ShapeSet | None:
    """Load a split, or return None if the folder is not ShapeNetPart."""
    if any(root.glob("*_hdf5_file_list.txt")):
        found = _from_hdf5(root / f"{split}_hdf5_file_list.txt")
    elif (root / "train_test_split").is_dir():
        found = _from_text(root, root / "train_test_split" / f"shuffled_{split}_file_list.json")
    else:
        return None
    shapes = []
    for path, shape in found:
        codes = _CODES[shape.category] if 0 <= shape.category < len(_CODES) else None
        if not codes or shape.codes.min() < codes[0] or shape.codes.max() > codes[-1]:
            raise ValueError(f"{path}: a shape has labels that are not its category's")
        shapes.append(shape)
    return ShapeSet(shapes, LABELS, aligned=True)


def _from_hdf5(listing: Path) -> Iterator[tuple[Path, Shape]]:
    for path, (clouds, codes, categories) in listed_hdf5(listing, "data", "pid", "label"):
        for points, parts, category in zip(clouds, codes, categories.ravel(), strict=True):
            yield path, checked_shape(points, parts, int(category), path)


def _from_text(root: Path, listing: Path) -> Iterator[tuple[Path, Shape]]:
    synsets = [synset for synset, _ in _CATEGORIES.values()]
    for entry in json.loads(listing.read_bytes()) if listing.exists() else []:
        *_, synset, name = entry.split("/")
        if synset not in synsets:
            raise ValueError(f"{listing}: {entry} is in no category of ShapeNetPart")
        category, path = synsets.index(synset), root / synset / f"{name}.txt"
        if path.exists():  # the download with normals
            cloud = read(path)
            codes = cloud.fields.get("column_7", np.empty(0))
        else:
            cloud = read(root / synset / "points" / f"{name}.pts")
            path = root / synset / "points_label" / f"{name}.seg"
            codes = parse_rows(path.read_bytes(), 0).values - 1 + _CODES[category][0]
        yield path, checked_shape(cloud.points.astype(np.float32), codes, category, path)
