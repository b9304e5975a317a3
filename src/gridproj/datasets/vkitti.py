"""vKITTI3D: folders 01 to 06, or Area_1 to Area_6, of .npy frames with x y z r g b label."""

from pathlib import Path

import numpy as np

from gridproj.datasets.folder import of_fold
from gridproj.io import PointCloud
from gridproj.io.columns import COLOUR

_CLASSES = (
    "terrain, tree, vegetation, building, road, guard rail, traffic sign, traffic light, pole, "
    "misc, truck, car, van"
)
NAMES = dict(enumerate(_CLASSES.split(", ")))
IGNORED: tuple[int, ...] = (13,)


def find(root: Path, split: str, fold: int) -> list[Path] | None:
    frames = sorted(root.glob("0[1-6]/[0-9]*_[0-9]*.npy"))
    if not frames:
        frames = sorted(root.glob("Area_[1-6]/[0-9]*.npy"))
    return of_fold(frames, split, fold) if frames else None


def read(path: Path) -> PointCloud:
    try:
        table = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path}: {error}") from None
    if table.shape[1:] != (7,):
        raise ValueError(f"{path}: its shape is {table.shape}, where vKITTI3D has (n, 7)")
    return PointCloud(
        table[:, :3], dict(zip((*COLOUR, "classification"), table.T[3:], strict=True))
    )
