"""S3DIS: Area_<1..6>/<room>/Annotations/<class>_<k>.txt, with lines of x y z r g b."""

import io
import re
from pathlib import Path

import numpy as np

from gridproj.datasets.folder import of_fold
from gridproj.io import PointCloud, naming_file
from gridproj.io.columns import COLOUR

_CLASSES = "ceiling floor wall beam column window door table chair sofa bookcase board clutter"
NAMES = dict(enumerate(_CLASSES.split()))
IGNORED: tuple[int, ...] = ()
_CODES = {name: code for code, name in NAMES.items()} | {"stairs": 12}
# The download has a NUL in place of a space, and another control byte inside a number.
_STRAY = bytes(set(range(1, 32)) - set(b"\t\n\r"))


def find(root: Path, split: str, fold: int) -> list[Path] | None:
    rooms = [path.parent for path in sorted(root.glob("Area_[1-6]/*/Annotations"))]
    return of_fold(rooms, split, fold) if rooms else None


def read(room: Path) -> PointCloud:
    tables, codes = [], []
    for path in sorted(room.glob("Annotations/[!.]*.txt")):
        original = path.with_stem(re.sub(r" \(\d+\)$", "", path.stem))
        if original != path and original.exists():  # the download has one file twice
            continue
        name = path.stem.partition("_")[0].lower()
        if name not in _CODES:
            raise ValueError(f"{path}: {name!r} is not a class of S3DIS")
        text = path.read_bytes().replace(b"\0", b" ").translate(None, _STRAY)
        with naming_file(path):
            tables.append(np.loadtxt(io.BytesIO(text), usecols=range(6), ndmin=2))
        codes.append(np.full(len(tables[-1]), _CODES[name], np.uint8))
    if not tables:
        raise ValueError(f"{room}: its Annotations folder has no .txt files")
    table = np.concatenate(tables)
    fields = dict(zip(COLOUR, table.T[3:], strict=True))
    return PointCloud(table[:, :3], fields | {"classification": np.concatenate(codes)})
