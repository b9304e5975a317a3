from pathlib import Path
from typing import Annotated

import typer

import gridproj
from gridproj.cli import common
from gridproj.cli.common import Device, Force, Json, Model, Seed
from gridproj.io import WRITABLE
from gridproj.io.labelled import write_labelled


def segment(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Point clouds or meshes.")],
    model: Model,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A cloud file or a .png; for several inputs, a folder."
        ),
    ],
    category: Annotated[
        str | None, typer.Option(help="What the shapes are. [default: worked out]")
    ] = None,
    up: Annotated[
        str | None, typer.Option(help="The axis that points up: x, y or z. [default: worked out]")
    ] = None,
    field: Annotated[
        str | None,
        typer.Option(
            help="The field to put the labels in, replacing it. "
            "[default: classification if that is free, else prediction]"
        ),
    ] = None,
    device: Device = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Label every point, keeping all rows and fields.

    \b
    Examples:
      gridproj segment chair.ply --model shapenet-parts -o labelled.ply
      gridproj segment lamp.obj --model shapenet-parts --category lamp --up z -o lamp.png
      gridproj segment shapes/*.ply --model runs/mine -o labelled
    """
    targets = _targets(files, output, force)
    results, lines = [], []
    with common.progress(len(files)) as step:
        step("loading", 0)
        loaded = gridproj.load_model(model, device)
        for done, (file, target) in enumerate(zip(files, targets, strict=True)):
            step(file.name, done)
            cloud = gridproj.read(file)
            with common.about(file):
                codes, kind, axis = loaded.segment(cloud, category, up=up, seed=seed)
            left_out = common.say_left_out(file, cloud.valid, "their label is -1")
            target.parent.mkdir(parents=True, exist_ok=True)
            name = None
            if target.suffix.lower() == ".png":
                from gridproj import plot

                common.save_figure(
                    plot.cloud(cloud.points, codes, up=axis, names=loaded.labels.names),
                    target,
                    force,
                )
            else:
                name = write_labelled(target, cloud, codes, field=field, overwrite=force)
            results.append(
                {
                    "input": str(file),
                    "output": str(target),
                    "points": len(cloud),
                    "left_out": left_out,
                    "category": kind,
                    "up": axis,
                    "field": name,
                }
            )
            where = f", in field {name!r}" if name else ""
            lines.append(
                f"{target}: {len(cloud) - left_out:,} points of a {kind}, {axis} up{where}"
            )
    common.report(results, "\n".join(lines), as_json)


def _targets(files: list[Path], output: Path, force: bool) -> list[Path]:
    """In a folder, each file keeps its name, and gets .ply added if its format is only read."""
    if len(files) == 1 and not output.is_dir():
        common.check_target(output, (*WRITABLE, ".png"), force, *files)
        return [output]
    if output.is_file() or (not output.exists() and output.suffix.lower() in (*WRITABLE, ".png")):
        raise ValueError(f"{output}: with several inputs, the output must be a folder")
    sources: dict[Path, Path] = {}
    for file in files:
        target = output / (file.name + ".ply" * (file.suffix.lower() not in WRITABLE))
        if target in sources:
            raise ValueError(f"{sources[target]} and {file} would both be written to {target}")
        if target.exists():
            common.check_target(target, WRITABLE, force, *files)
        sources[target] = file
    return list(sources)
