import itertools
import time
from pathlib import Path
from typing import Annotated

import typer

from gridproj import embed, load_model, shapes
from gridproj.cli import common
from gridproj.cli.common import Force, Seed
from gridproj.io.output import save_figure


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
    """Project a generated chair, label it if the models are installed, and save a picture.

    \b
    Examples:
      gridproj demo
      gridproj demo -o chair.png
    """
    if output is None:
        choices = (
            Path(f"gridproj-demo-{i}.png" if i > 1 else "gridproj-demo.png")
            for i in itertools.count(1)
        )
        output = next(name for name in choices if force or not name.exists())
    common.check_target(output, (".png",), force)
    from gridproj import plot

    points = shapes.chair(seed=seed)[0]
    start = time.perf_counter()
    layout = embed(points, seed=seed)
    print(f"Projected {len(points):,} points in {1e3 * (time.perf_counter() - start):.1f} ms.")
    labels, names = None, None
    try:
        model = load_model("shapenet-parts")
    except (ValueError, ModuleNotFoundError) as error:
        print(f"No labels: {error}")
    else:
        found = model.segment(points)
        labels, names = found.codes, found.names
        print(f"Labelled them as the parts of a {found.category}.")
    save_figure(plot.projection(points, layout, labels, up="y", names=names), output, force)
    print(f"Wrote {output}")
