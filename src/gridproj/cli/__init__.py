"""The gridproj command. It parses and prints; the work is all in the library."""

import gc
import sys
import warnings

import typer

from gridproj import __version__
from gridproj._errors import cause_of
from gridproj.cli import (
    demo,
    evaluate,
    export,
    info,
    models,
    project,
    segment,
    superpoints,
    terrain,
    train,
)
from gridproj.cli.common import say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in demo, info, project, superpoints, segment, terrain, models, train, evaluate, export:
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


@app.callback(invoke_without_command=True)
def options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Label point clouds: the parts of objects, and every point of large scans.

    \b
    Examples:
      gridproj demo
      gridproj info scan.laz
      gridproj project chair.ply -o chair.npz
      gridproj segment chair.ply --model shapenet-parts -o labelled.ply
      gridproj segment tile.laz --model aerial-lidar -o labelled.laz
    """
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    gc.set_threshold(50_000)  # imports create many objects but almost no garbage
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    if "train" not in sys.argv[1:2]:
        # laspy imports requests to fetch COPC files, and that import takes longer than labelling a
        # small scan.
        sys.modules.setdefault("requests", None)  # type: ignore[arg-type]
    try:
        app(prog_name="gridproj")
    except Exception as error:
        if (cause := cause_of(error)) is None:
            raise
        say(f"error: {cause}")
        sys.exit(1)
    finally:
        # This spares the collector a walk over every library's objects at exit. With a CUDA build
        # of torch, it would print a long list of supposed leaks.
        if "torch" not in sys.modules:
            gc.freeze()
