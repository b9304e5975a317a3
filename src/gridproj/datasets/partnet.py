"""One task of PartNet's sem_seg_h5 (Mo et al. 2019): a folder such as Chair-2."""

from pathlib import Path

from gridproj.datasets.shapes import SPLITS, ShapeSet, checked_shape, listed_hdf5
from gridproj.labels import Labels

_OTHER = 0  # PartNet's label for unassigned points, which is neither predicted nor scored


def load(root: Path, split: str) -> ShapeSet | None:
    """Load a split, or return None if the folder is not a PartNet task."""
    if tasks := sorted(path.parent.name for path in root.glob("*/train_files.txt")):
        raise ValueError(f"{root}: PartNet has a model a task; name one, as {root / tasks[0]}")
    listings = [path for name in SPLITS if (path := root / f"{name}_files.txt").exists()]
    if not listings:
        return None
    shapes = [
        checked_shape(points, parts, 0, path)
        for path, arrays in listed_hdf5(root / f"{split}_files.txt", "data", "label_seg")
        for points, parts in zip(*arrays, strict=True)
    ]
    category, _, level = root.resolve().name.partition("-")
    names = _part_names(root.resolve(), f"{category}-level-{level}.txt")
    highest = max(
        int(codes.max()) for each in listings for _, (codes,) in listed_hdf5(each, "label_seg")
    )
    if names and highest > len(names):
        raise ValueError(f"{root}: it has label {highest}, but only {len(names)} part names")
    by_code = dict(enumerate(names or [f"part {i + 1}" for i in range(highest)], 1))
    labels = Labels(by_code, {category.lower(): list(by_code)}, [_OTHER])
    return ShapeSet(shapes, labels, "partnet", aligned=True)


def _part_names(root: Path, listing: str) -> list[str]:
    """The task's part names, where label j is on line j.

    The lists of names are a separate download, so the result is empty without them.
    """
    for folder in root, *root.parents[:2]:
        for path in (folder / sub / "after_merging_label_ids" / listing for sub in (".", "stats")):
            if path.exists():
                lines = (line.split() for line in path.read_text("utf-8-sig").splitlines())
                return [words[1] for words in lines if len(words) > 1]
    return []
