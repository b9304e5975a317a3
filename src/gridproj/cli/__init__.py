"""The gridproj command. It parses and prints; the work is all in the library."""

import sys
import warnings

import typer

from gridproj import __version__
from gridproj.cli import demo, evaluate, info, models, project, segment, train
from gridproj.cli.common import say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in demo, info, project, segment, models, train, evaluate:
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


@app.callback(invoke_without_command=True)
def options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Draw point clouds as images in which neighbours stay neighbours, and label their parts.

    \b
    Examples:
      gridproj demo
      gridproj info scan.laz
      gridproj project chair.ply -o chair.npz
      gridproj segment chair.ply --model shapenet-parts -o labelled.ply
    """
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    try:
        app(prog_name="gridproj")
        return
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, ModuleNotFoundError) as error:
        cause = str(error)
    except MemoryError:
        cause = "out of memory"
    say(f"error: {cause}")
    sys.exit(1)
