import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import gridproj
from gridproj.cli import common
from gridproj.cli.common import Device, Force, Inputs, Json, Threads, Units


def terrain(
    files: Inputs,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .tif, or a .png for a hillshade.")
    ],
    resolution: Annotated[float, typer.Option(help="The side of a cell, in the files' unit.")] = 1,
    surface: Annotated[
        bool,
        typer.Option("--surface", help="Write the highest points (a DSM) in place of the ground."),
    ] = False,
    canopy: Annotated[
        bool,
        typer.Option("--canopy", help="Write the highest points' height above the ground (a CHM)."),
    ] = False,
    model: Annotated[
        str | None, typer.Option(help="Find the ground with this model. [default: take class 2]")
    ] = None,
    field: Annotated[
        str | None, typer.Option(help="The field that holds the classes. [default: classification]")
    ] = None,
    units: Units = None,
    device: Device = None,
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a terrain, surface or canopy raster of a survey as one GeoTIFF.

    \b
    Examples:
      gridproj terrain labelled --resolution 1 -o dtm.tif
      gridproj terrain raw/*.laz --model aerial-lidar -o hillshade.png
      gridproj terrain labelled --canopy --resolution 0.5 -o chm.tif
    """
    from gridproj.inference.rasters import Kind, write_raster

    if surface and canopy:
        raise ValueError("give --surface or --canopy, not both")
    common.prepare_process(threads)
    # so that temporary files are removed
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    kind: Kind = "surface" if surface else "canopy" if canopy else "terrain"
    with common.progress(1) as step:
        step("loading", 0)
        grid = write_raster(
            files,
            output,
            resolution,
            kind,
            model=gridproj.load_model(model, device) if model else None,
            field=field,
            units=units,
            overwrite=force,
            threads=threads,
            on_progress=lambda done: step("gridding", done),
        )
    text = f"{output}: the {kind}, in {grid.columns:,} x {grid.rows:,} cells of {grid.cell:g}"
    if not surface:
        source = (
            f"what {model} calls ground" if model else f"class 2 of {field or 'classification'!r}"
        )
        text += f", from {source}"
    if not (surface or model or field):
        text += "; if segment wrote its labels to 'prediction', add --field prediction"
    common.report({"output": str(output), "kind": kind} | grid._asdict(), text, as_json)
