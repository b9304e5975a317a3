"""Terrain, surface and canopy rasters of a survey of any size."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from gridproj import _checks, las_codes, ranks
from gridproj._core import core
from gridproj.inference.spill import Box
from gridproj.inference.surfaces import Surfaces
from gridproj.io import PointCloud, files_in, geotiff, labelled, naming_file
from gridproj.io.geotiff import BLOCK, Grid
from gridproj.io.header import Header
from gridproj.io.output import atomic_output, check_output
from gridproj.io.units import map_units, projected_crs

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.inference.model import Model

Kind = Literal["terrain", "surface", "canopy"]
SUFFIXES = (".tif", ".tiff", ".png")
_MOST_CELLS, _MOST_PIXELS = 2 * 10**10, 5 * 10**7  # the most cells in a GeoTIFF, and in a .png
_RAW = (0, las_codes.OTHER, las_codes.OVERLAP, *las_codes.NOISE)
_ADVICE = "find it with --model aerial-lidar, or name the classes' field, as in --field prediction"


class _Frame:
    """The CRS and the units that all the files must share."""

    def __init__(self) -> None:
        self.crs: Any = None
        self.header = Header()
        self.scale: NDArray[np.float64] = np.zeros(3)

    def join(self, cloud: PointCloud, units: str | None) -> None:
        crs, scale = projected_crs(cloud), map_units(cloud, units)
        if crs and self.crs and crs.to_2d() != self.crs.to_2d():
            raise ValueError(f"its CRS is {crs.name}, and the others' {self.crs.name}")
        if self.scale.any() and not np.allclose(scale, self.scale):
            raise ValueError("its unit is not the others'; for files with no CRS, give --units")
        if not self.crs and (crs or not self.header.crs_as_text()):
            self.crs, self.header = crs, cloud.header
        self.scale = scale


def write_raster(
    sources: Sequence[str | os.PathLike[str]],
    target: str | os.PathLike[str],
    resolution: float = 1.0,
    kind: Kind = "terrain",
    *,
    model: Model | None = None,
    field: str | None = None,
    units: str | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Grid:
    """Write one GeoTIFF of all the files, or folders of them. A .png target gets a hillshade.

    Args:
        resolution: the side of a cell, in the files' unit.
        kind: "terrain" for the ground (class 2), "surface" for the highest points, or "canopy" for
            their height above the ground.
        model: a model that finds the ground and the noise, in place of the files' own classes.
        field: the field that holds the classes, in place of `classification`.
    """
    target, paths, threads = Path(target), files_in(sources), ranks.threads(threads)
    cell = _checks.positive(resolution, "resolution")
    if kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {', '.join(get_args(Kind))}, not {kind!r}")
    if target.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{target}: the output must end in one of {' '.join(SUFFIXES)}")
    if model is not None and field is not None:
        raise ValueError("give a model or a field, not both")
    check_output(target, overwrite)
    with ExitStack() as stack:
        clouds: list[tuple[Path, str | None]] = [(path, None) for path in paths]
        if model is not None:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(dir=target.parent, prefix=".gridproj-")
            )
            clouds = _labelled(model, paths, Path(folder), units, threads)
        surfaces, frame = None, _Frame()
        for done, (path, (cloud_path, confidence)) in enumerate(zip(paths, clouds, strict=True)):
            is_classified = []
            for number, cloud in enumerate(labelled.chunks_of(cloud_path, threads)):
                with naming_file(path):
                    if number == 0:
                        frame.join(cloud, units)
                    if surfaces is None:
                        surfaces = stack.enter_context(
                            closing(Surfaces(cell, 1 / frame.scale[0], target.parent, threads))
                        )
                    if frame.scale[2] < 0:  # the CRS measures depth
                        cloud.points[:, 2] *= -1
                    codes = _codes(cloud, field)
                    surfaces.add(cloud, codes, cloud.field(confidence) if confidence else None)
                if len(cloud):
                    is_classified.append(np.isin(codes, _RAW, invert=True).any())
            if kind != "surface" and model is None and is_classified and not any(is_classified):
                raise ValueError(f"{path}: no point is ground, or of any class; {_ADVICE}")
            if on_progress:
                on_progress(0.6 * (done + 1) / len(paths))
        if surfaces is None or not surfaces.tops.size:
            raise ValueError(f"{paths[0]}: there are no points")
        if kind != "surface" and not surfaces.ground.size:
            advice = "" if model else f"; {_ADVICE}"
            raise ValueError(f"{paths[0]}: no point is ground (class 2){advice}")
        is_picture = target.suffix.lower() == ".png"
        grid = _grid(surfaces.tops.bounds(), cell, _MOST_PIXELS if is_picture else _MOST_CELLS)
        blocks = _blocks(surfaces, grid, kind, on_progress)
        with atomic_output(target, overwrite) as file:
            if is_picture:
                _write_hillshade(file, grid, blocks, abs(frame.scale[2]) / frame.scale[0])
            else:
                if frame.scale[2] < 0 and kind != "canopy":  # back to depths, as in the CRS
                    blocks = (None if block is None else -block for block in blocks)
                geotiff.write(file, grid, frame.header, blocks)
    return grid


def _codes(cloud: PointCloud, field: str | None) -> NDArray[Any]:
    if field is None and "classification" not in cloud.fields:
        return np.zeros(len(cloud), np.uint8)
    return cloud.field(field or "classification")


def _labelled(
    model: Model, paths: list[Path], folder: Path, units: str | None, threads: int
) -> list[tuple[Path, str | None]]:
    """Label the files into `folder`, and return each copy's path and its confidence field."""
    from gridproj.inference.delivery import label_files

    if model.task != "scans" or not model.settings.las_codes:
        raise ValueError("terrain needs a model whose codes are LAS's, such as aerial-lidar")
    results = label_files(
        model, paths, folder, field="classification", confidence=True, units=units, threads=threads
    )
    if errors := [result["error"] for result in results if "error" in result]:
        raise ValueError(errors[0])
    return [(Path(result["output"]), result["added"][0]) for result in results]


def _grid(bounds: Box, cell: float, most: int) -> Grid:
    """The grid over `bounds`, with edges at multiples of `cell` so that rasters align."""
    west, south, east, north = (math.floor(edge / cell) for edge in bounds)
    grid = Grid(west * cell, (north + 1) * cell, cell, north + 1 - south, east + 1 - west)
    if grid.rows * grid.columns > most:
        raise ValueError(
            f"the raster would have {grid.columns:,} x {grid.rows:,} cells, over the {most:,} that "
            "its format may; give a greater resolution, or only files that lie together"
        )
    return grid


def _blocks(
    surfaces: Surfaces, grid: Grid, kind: Kind, on_progress: Callable[[float], None] | None
) -> Iterator[NDArray[np.float32] | None]:
    for top in range(0, grid.rows, BLOCK):
        for left in range(0, grid.columns, BLOCK):
            x = grid.west + (np.arange(left, min(left + BLOCK, grid.columns)) + 0.5) * grid.cell
            y = grid.north - (np.arange(top, min(top + BLOCK, grid.rows)) + 0.5) * grid.cell
            yield _block(surfaces, x, y, kind)
        if on_progress:
            on_progress(0.6 + 0.4 * top / grid.rows)


def _block(
    surfaces: Surfaces, x: NDArray[Any], y: NDArray[Any], kind: Kind
) -> NDArray[np.float32] | None:
    box = Box(x[0], y[-1], x[-1], y[0]).grown(surfaces.cell / 2)
    if not surfaces.has_points(box):
        return None
    places = np.stack([*np.meshgrid(x, y), np.zeros((len(y), len(x)))], axis=-1)
    is_surveyed = surfaces.is_surveyed(box, places.reshape(-1, 3)).reshape(len(y), len(x))
    if not is_surveyed.any():
        return None
    is_surveyed = core.fill_holes(is_surveyed)
    places, block = places[is_surveyed], np.full((BLOCK, BLOCK), np.nan, np.float32)
    heights = surfaces.terrain(box, places) if kind == "terrain" else surfaces.top(box, places)
    if kind == "canopy":
        heights = (heights - surfaces.terrain(box, places)).clip(min=0)
    block[: len(y), : len(x)][is_surveyed] = heights
    return block


def _write_hillshade(file: Any, grid: Grid, blocks: Iterator[Any], upright: float) -> None:
    """Write a PNG hillshade, lit from the north-west and transparent where there is no data."""
    from matplotlib.image import imsave

    empty, across = np.full((BLOCK, BLOCK), np.nan, np.float32), -(-grid.columns // BLOCK)
    every = [empty if block is None else block for block in blocks]
    heights = np.block([every[first : first + across] for first in range(0, len(every), across)])
    heights = np.pad(heights[: grid.rows, : grid.columns], 1, "edge")
    south, east = (
        np.nan_to_num(each[1:-1, 1:-1]) for each in np.gradient(heights, grid.cell / upright)
    )
    light = (0.5 * east + 0.5 * south + 0.5**0.5) / np.sqrt(1 + east**2 + south**2)
    grey, alpha = 255 * light.clip(0, 1), 255 * np.isfinite(heights[1:-1, 1:-1])
    imsave(
        file, np.dstack([each.astype(np.uint8) for each in (grey, grey, grey, alpha)]), format="png"
    )
