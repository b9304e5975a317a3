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
            "--output",
            "-o",
            help="The .png to write. [default: gridproj-demo.png, numbered if that exists]",
        ),
    ] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Project and label a generated chair, classify a generated scan, and save a picture.

    \b
    Examples:
      gridproj demo
      gridproj demo -o demo.png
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
    titles = ["a chair by cluster", "its image", "its parts", "an airborne scan, classified"]
    figure, panels = plot.side_by_side(titles)
    plot.cloud(points, layout.cluster, up="y", axes=panels[0])
    plot.image(layout, axes=panels[1])
    try:
        found = load_model("shapenet-parts").segment(points)
    except ValueError as error:
        print(f"No part labels: {error}")
        panels[2].set_title("its parts need the research models")
        panels[2].set_axis_off()
    else:
        print(f"Labelled them as the parts of a {found.category}.")
        plot.cloud(points, found.codes, up="y", names=found.names, axes=panels[2])

    scan, model = shapes.town(seed=seed)[0], load_model("aerial-lidar")
    start = time.perf_counter()
    found = model.segment(scan)
    print(f"Classified a scan of {len(scan):,} points in {time.perf_counter() - start:.2f} s.")
    plot.cloud(scan, found.codes, names=found.names, las_codes=True, axes=panels[3])
    save_figure(figure, output, force)
    print(f"Wrote {output}")
