"""Options, messages and checks that the commands share."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from gridproj import ranks
from gridproj._memory import keep_freed_memory
from gridproj.io import PointCloud, check_name
from gridproj.io.output import check_output

Input = Annotated[Path, typer.Argument(metavar="FILE", help="A point cloud or mesh.")]
Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Point clouds or meshes, or folders of them."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(help="The random seed. The same seed gives the same result.")]
Threads = Annotated[int | None, typer.Option(help="The number of threads. [default: every core]")]
Model = Annotated[str, typer.Option(help="A ready-made model's name, or a trained one's folder.")]
Data = Annotated[Path, typer.Option(help="A data set as downloaded, or your labelled files.")]
Units = Annotated[
    str | None,
    typer.Option(help="A scan's unit: m, cm, mm, ft or us-ft. [default: the CRS's, else m]"),
]
Up = Annotated[
    str | None,
    typer.Option(
        help="The axis that points up, as in z or -y, or a vector, as in 0,9.8,0.4. "
        "[default: z for a scan; detected for an object]"
    ),
]
Device = Annotated[
    str | None, typer.Option(help="Where the model runs. [default: cuda if there is one, else cpu]")
]

_PATIENCE = 0.5  # seconds before a progress bar appears


def prepare_process(threads: int | None) -> None:
    """Apply the process-wide settings that the library itself leaves alone."""
    os.environ["RAYON_NUM_THREADS"] = str(ranks.threads(threads))  # for LAZ, before its first use
    keep_freed_memory()


def printable(text: str) -> str:
    """Escape control characters, so that names from a file cannot control the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def say_left_out(file: Path | str, count: int, total: int, outcome: str) -> None:
    if count:
        say(f"{file}: {count:,} of {total:,} rows are NaN and were left out; {outcome}")


def say_metres(files: list[str]) -> None:
    if files:
        which = files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1:,} more"
        say(f"{which}: no CRS, so the unit was taken as metres; --units gives another")


def report(result: Any, text: str, as_json: bool) -> None:
    if text := json.dumps(result) if as_json else "\n".join(map(printable, text.split("\n"))):
        print(text)


def check_target(output: Path, suffixes: tuple[str, ...], force: bool, *inputs: Path) -> None:
    for each in inputs:
        each.stat()  # a missing input is the likelier mistake
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"{output}: the output must end in one of {' '.join(suffixes)}")
    if output.exists() and any(output.samefile(each) for each in inputs):
        raise ValueError(f"{output}: it is the input too; choose another output")
    check_name(output)
    check_output(output, force)


def numbers(text: str, option: str, kind: type[int | float]) -> list[Any]:
    try:
        return [kind(part) for part in text.replace(",", " ").split()]
    except ValueError:
        what = "whole numbers such as 2,16" if kind is int else "numbers such as 0.5,2"
        raise ValueError(f"{option} takes {what}, not {text!r}") from None


def channels(cloud: PointCloud, features: str) -> dict[str, Any]:
    """The columns of the fields that --features names."""
    found: dict[str, Any] = {}
    for name in filter(None, map(str.strip, features.split(","))):
        values = cloud.field(name)
        found |= (
            {name: values}
            if values.ndim == 1
            else {f"{name}_{i}": c for i, c in enumerate(values.T)}
        )
    return found


@contextmanager
def progress(total: float) -> Iterator[Callable[[str, float], None]]:
    """Show a progress bar. Yields a function that takes the current step and the amount done."""
    if not sys.stderr.isatty():
        yield lambda doing, done: None
        return
    finished, doing, done = threading.Event(), "", 0.0

    def show() -> None:  # Rich is imported late, so that short commands skip it
        if finished.wait(_PATIENCE):
            return
        from rich import progress as bars
        from rich.console import Console

        text = bars.TextColumn("{task.description}", markup=False)
        columns = (
            bars.SpinnerColumn(),
            text,
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
        )
        with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(doing, total=total)
            while not finished.wait(0.1):
                bar.update(task, description=doing, completed=done)

    def update(now_doing: str, now_done: float) -> None:
        nonlocal doing, done
        doing, done = printable(now_doing), now_done

    painter = threading.Thread(target=show)
    painter.start()
    try:
        yield update
    finally:
        finished.set()
        painter.join()
