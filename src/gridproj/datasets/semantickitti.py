"""SemanticKITTI: sequences/<00..21>/velodyne/<frame>.bin, with labels/<frame>.label beside it."""

from pathlib import Path

import numpy as np

from gridproj import io

# The benchmark's classes 1 to 19, each with the codes that it gathers.
_CLASSES = {
    "car": [10, 252],
    "bicycle": [11],
    "motorcycle": [15],
    "truck": [18, 258],
    "other-vehicle": [13, 16, 20, 256, 257, 259],
    "person": [30, 254],
    "bicyclist": [31, 253],
    "motorcyclist": [32, 255],
    "road": [40, 60],
    "parking": [44],
    "sidewalk": [48],
    "other-ground": [49],
    "building": [50],
    "fence": [51],
    "vegetation": [70],
    "trunk": [71],
    "terrain": [72],
    "pole": [80],
    "traffic-sign": [81],
}
NAMES = dict(enumerate(_CLASSES, 1))
IGNORED: tuple[int, ...] = (0,)
_DRIVES = {"train": [*range(8), 9, 10], "val": [8], "test": []}  # test labels are not public


def find(root: Path, split: str, fold: int) -> list[Path] | None:
    places = ("", "sequences/", "dataset/sequences/")
    sweeps = sorted(s for at in places for s in root.glob(f"{at}[0-9][0-9]/velodyne/[!.]*.bin"))
    return [s for s in sweeps if int(s.parts[-3]) in _DRIVES[split]] if sweeps else None


def read(path: Path) -> io.PointCloud:
    cloud, labels = io.read(path), path.parents[1] / "labels" / f"{path.stem}.label"
    codes = np.fromfile(labels, "<u4") & 0xFFFF
    if len(codes) != len(cloud):
        raise ValueError(f"{labels}: it has {len(codes):,} labels for {len(cloud):,} points")
    classes = np.zeros(1 << 16, np.uint8)
    for number, own in enumerate(_CLASSES.values(), 1):
        classes[own] = number
    cloud.fields["classification"] = classes[codes]
    return cloud
