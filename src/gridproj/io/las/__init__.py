"""LAS and LAZ. What is not changed is copied byte for byte, so no library rewrites the header."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gridproj.io.cloud import PointCloud
from gridproj.io.las.dimensions import extras_of
from gridproj.io.las.fitting import stored_range, to_las
from gridproj.io.las.reader import Reader, as_cloud
from gridproj.io.las.writer import write_records


def read(file: BinaryIO, path: Path) -> PointCloud:
    reader = Reader(file, path)
    parts = [part.view(np.uint8) for part in reader.records(max(reader.count, 1))]
    data = parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.uint8), *parts])
    records, ranged = (
        data.view(reader.dtype),
        filter(lambda e: e.states_range, extras_of(reader.header)),
    )
    ranges = {extra.name: stored_range(records[extra.name]) for extra in ranged}
    return as_cloud(records, dataclasses.replace(reader.header, ranges=ranges))


def write(path: Path, cloud: PointCloud, overwrite: bool, point_format: int | None = None) -> None:
    header, records = to_las(cloud, point_format)
    write_records(path, header, [records], overwrite)
