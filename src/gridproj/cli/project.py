from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import gridproj
from gridproj.cli import common
from gridproj.cli.common import Force, Input, Json, Seed, Threads
from gridproj.io import naming_file
from gridproj.io.output import save_figure


def project(
    file: Input,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="An .npz of img and idx, or a .png to look at.")
    ],
    features: Annotated[
        str, typer.Option(help="Fields to add as channels, as in red,green,blue.")
    ] = "",
    sample: Annotated[
        int | None,
        typer.Option(help="Project this many points on a mesh's surface, not its vertices."),
    ] = None,
    size: Annotated[
        int | None, typer.Option(help="The side of a compact image, as in 56 for 2,048 points.")
    ] = None,
    clusters: Annotated[
        str | None, typer.Option(help="The number of clusters at each level, as in 32 or 40,40.")
    ] = None,
    grid: Annotated[
        str | None,
        typer.Option(help="The grid's side at each level, as in 16,16, or one side for all."),
    ] = None,
    alpha: Annotated[
        float, typer.Option(help="The largest size of a cluster, as a multiple of the mean size.")
    ] = 1.2,
    distance: Annotated[
        str,
        typer.Option(
            help="The distance that the layout preserves: euclidean, delaunay, hops or knn."
        ),
    ] = "euclidean",
    up: Annotated[str, typer.Option(help="The axis that points up in a .png: x, y or z.")] = "z",
    seed: Seed = 0,
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Draw a cloud as an image, with a pixel for each point.

    \b
    Examples:
      gridproj project chair.ply -o chair.npz
      gridproj project chair.ply --size 56 -o compact.npz
      gridproj project chair.obj --sample 2048 --up y -o chair.png
      gridproj project scan.laz --features intensity -o scan.npz
    """
    common.check_target(output, (".npz", ".png"), force, file)
    options: dict[str, Any] = {
        "size": size,
        "clusters": _levels(clusters, "--clusters"),
        "grid": _levels(grid, "--grid"),
        "alpha": alpha,
        "distance": distance,
        "seed": seed,
        "threads": threads,
    }
    with common.progress(3) as step:
        step(f"reading {file.name}", 0)
        cloud = gridproj.read(file, sample=sample, seed=seed)
        (clean, _), valid = cloud.without_nan_rows(), cloud.valid
        points = clean.points
        step("projecting", 1)
        with naming_file(file):
            if not len(points):
                raise ValueError("it has no points")
            channels = common.channels(clean, features)
            if output.suffix.lower() == ".png":
                from gridproj import plot

                layout = gridproj.embed(points, **options)
                shape: tuple[int, ...] = layout.shape
                step("drawing", 2)
                save_figure(plot.projection(points, layout, up=up), output, force)
            else:
                from gridproj.io.projections import save_projection

                extra = np.column_stack(list(channels.values())) if channels else None
                img, idx = gridproj.project(points, extra, **options)
                shape = img.shape
                step(f"writing {output.name}", 2)
                save_projection(
                    output,
                    img,
                    idx,
                    valid=valid,
                    channels=["x", "y", "z", *channels],
                    overwrite=force,
                )
    left_out = len(cloud) - len(clean)
    common.say_left_out(file, left_out, len(cloud), "their idx is -1")
    result = {"output": str(output), "points": len(points), "left_out": left_out, "shape": shape}
    common.report(
        result, f"{output}: {len(points):,} points in {shape[0]} x {shape[1]} pixels", as_json
    )


def _levels(text: str | None, option: str) -> int | list[int] | None:
    if text is None:
        return None
    levels = common.numbers(text, option, int)
    return levels[0] if len(levels) == 1 else levels
