import itertools
import time
from pathlib import Path
from typing import Annotated

import typer

from gridproj import embed, shapes
from gridproj.cli import common
from gridproj.cli.common import Force, Seed


def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="[default: gridproj-demo.png, or the next free number]"
        ),
    ] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Project a generated chair, and save a picture of it.

    \b
    Examples:
      gridproj demo
      gridproj demo -o chair.png
    """
    if output is None:
        names = (Path(f"gridproj-demo{f'-{i}' * (i > 1)}.png") for i in itertools.count(1))
        output = next(name for name in names if force or not name.exists())
    common.check_target(output, (".png",), force)
    from gridproj import plot

    points = shapes.chair(seed=seed)[0]
    start = time.perf_counter()
    layout = embed(points, seed=seed)
    print(f"Projected {len(points):,} points in {1e3 * (time.perf_counter() - start):.1f} ms.")
    common.save_figure(plot.projection(points, layout, up="y"), output, force)
    print(f"Wrote {output}")
