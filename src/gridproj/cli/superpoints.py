from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import gridproj
from gridproj.axes import with_z_up
from gridproj.cli import common
from gridproj.cli.common import Device, Force, Input, Json, Seed, Threads, Units, Up
from gridproj.evaluation.superpoints import partition_scores
from gridproj.inference.geometric import superpoints_of
from gridproj.io import WRITABLE, naming_file
from gridproj.io.columns import free_name
from gridproj.io.output import save_figure
from gridproj.io.units import has_unit


def superpoints(
    file: Input,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A cloud file, with a field of ids, or a .png.")
    ],
    count: Annotated[int | None, typer.Option(help="How many superpoints.")] = None,
    size: Annotated[
        float | None,
        typer.Option(
            help="The mean number of points in a superpoint, in place of --count. [default: 50]"
        ),
    ] = None,
    voxel: Annotated[
        float | None,
        typer.Option(
            help="The voxel side, in the file's unit. [default: follows the point spacing]"
        ),
    ] = None,
    features: Annotated[
        str,
        typer.Option(help="Fields that should be uniform in a superpoint, as in red,green,blue."),
    ] = "",
    model: Annotated[str | None, typer.Option(help="Use this model's learned partition.")] = None,
    units: Units = None,
    up: Up = None,
    ignore: Annotated[str, typer.Option(help="Codes to leave out of the scores, as in 0,1.")] = "0",
    device: Device = None,
    seed: Seed = 0,
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Cut a scan into superpoints, and score them if it has labels.

    \b
    Examples:
      gridproj superpoints scan.laz -o pieces.laz
      gridproj superpoints room.ply --count 1000 --features red,green,blue -o room.png
      gridproj superpoints tile.laz --model aerial-lidar --ignore 0,1 -o pieces.laz
    """
    common.check_target(output, (*WRITABLE, ".png"), force, file)
    common.prepare_process(threads)
    ignored = common.numbers(ignore, "--ignore", int)
    if model and (voxel is not None or features):
        raise ValueError("a model has its own voxels and features; leave out those options")
    with common.progress(3) as step:
        step(f"reading {file.name}", 0)
        cloud = gridproj.read(file)
        step("partitioning", 1)
        learned = _scan_model(model, device) if model else None
        with naming_file(file):
            if learned:
                ids = learned.superpoints(
                    cloud, count=count, size=size, units=units, up=up, threads=threads
                )
            else:
                options = {"count": count, "size": size, "voxel": voxel, "seed": seed}
                columns = list(common.channels(cloud, features).values())
                table = np.column_stack(columns) if columns else None
                ids = superpoints_of(cloud, table, up, units, threads=threads, **options)
            clean = cloud if (ids >= 0).all() else cloud[ids >= 0]
            scores = partition_scores(clean, ids[ids >= 0], ignored)
        step(f"writing {output.name}", 2)
        field = None
        if output.suffix.lower() == ".png":
            from gridproj import plot

            save_figure(plot.cloud(with_z_up(cloud.points, up or "z"), ids), output, force)
        else:
            cloud.fields[field := free_name("superpoint", cloud.fields)] = ids
            gridproj.write(output, cloud, overwrite=force)
    valid = int(cloud.valid.sum())
    common.say_left_out(file, len(cloud) - valid, len(cloud), "their id is -1")
    if flagged := valid - len(clean):
        common.say(f"{file}: {flagged:,} points are withheld or noise; their id is -1")
    if learned and not units and not has_unit(cloud):
        common.say_metres([str(file)])
    found = int(ids.max()) + 1
    result = {"output": str(output), "points": len(clean), "superpoints": found, "field": field}
    where = f", ids in field {field!r}" if field else ""
    lines = [f"{output}: {len(clean):,} points in {found:,} superpoints{where}"]
    lines += [
        f"{key.replace('_', ' ').replace('miou', 'mIoU'):17}{x:5.1f}" for key, x in scores.items()
    ]
    common.report(result | scores, "\n".join(lines), as_json)


def _scan_model(name: str, device: str | None) -> Any:
    model = gridproj.load_model(name, device)
    if model.task != "scans":
        raise ValueError(f"{name} labels the parts of objects, and has no partition")
    return model
