from pathlib import Path
from typing import Annotated

import typer

import gridproj
from gridproj.cli.common import Force, Json, report


def export(
    model: Annotated[
        str, typer.Argument(help="A ready-made model's name, or a trained one's folder.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the ONNX files.")],
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model's networks as ONNX files, with standard operators and dynamic sizes.

    \b
    Examples:
      gridproj export aerial-lidar -o aerial-onnx
      gridproj export runs/mine -o mine-onnx --json
    """
    from gridproj.inference.export import export_model

    paths = export_model(gridproj.load_model(model, "cpu"), output, overwrite=force)
    report([str(path) for path in paths], "\n".join(map(str, paths)), as_json)
