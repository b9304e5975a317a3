from pathlib import Path
from typing import Annotated, Any

import typer

import gridproj
from gridproj import ranks
from gridproj.cli import common
from gridproj.cli.common import Device, Force, Json, Model, Seed, Threads, Units, Up
from gridproj.io import WRITABLE


def segment(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Point clouds or meshes.")],
    model: Model,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A cloud file or a .png; for several inputs, a folder."
        ),
    ],
    field: Annotated[
        str | None,
        typer.Option(
            help="The field to put the labels in, replacing it. "
            "[default: classification if that is free, else prediction]"
        ),
    ] = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Add each label's probability.")
    ] = False,
    units: Units = None,
    category: Annotated[
        str | None, typer.Option(help="For objects: what they are. [default: worked out]")
    ] = None,
    up: Up = None,
    device: Device = None,
    seed: Seed = 0,
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Label every point, keeping all rows and fields.

    Into a folder, it skips the files that are done and goes on past a bad one. Under torchrun,
    the ranks share the files.

    \b
    Examples:
      gridproj segment tile.laz --model aerial-lidar -o labelled.laz
      gridproj segment tiles/*.laz --model aerial-lidar --field classification -o labelled
      gridproj segment lamp.obj --model shapenet-parts --category lamp --up z -o lamp.png
    """
    from gridproj.inference.files import label_file

    common.prepare_process(threads)
    jobs = ranks.share(list(_targets(files, output, force).items()))
    given = {"category": category, "up": up, "units": units, "seed": seed}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"field": field, "confidence": confidence, "overwrite": force, "threads": threads}
    results: list[dict[str, Any]] = []
    with common.progress(len(jobs)) as step:
        step("loading", 0)
        loaded = gridproj.load_model(model, device)
        ranks.connect()
        for done, (target, file) in enumerate(jobs):

            def show(share: float, name: str = file.name, done: int = done) -> None:
                step(name, done + share)

            show(0)
            result: dict[str, Any] = {"input": str(file), "output": str(target)}
            results.append(result)
            if target.exists() and not force:
                result["skipped"] = True
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                result |= label_file(loaded, file, target, on_progress=show, **options)
            except Exception as error:
                result["error"] = common.cause(error)
                common.say(f"error: {result['error']}")
            else:
                common.say_left_out(file, result["left_out"], result["points"], "their label is -1")
    # torchrun stops every rank once one has failed, so none may leave before all are through.
    results = [result for own in ranks.gather(results) for result in own]
    if ranks.rank() > 0:
        return
    common.say_metres([result["input"] for result in results if result.get("took_metres")])
    common.report(results, "\n".join(_line(r) for r in results if "error" not in r), as_json)
    if any("error" in result for result in results):
        raise typer.Exit(1)


def _line(result: dict[str, Any]) -> str:
    if "skipped" in result:
        return f"{result['output']}: it exists, so it was skipped; --force does it again"
    what = f" of a {result['category']}, {result['up']} up" if "category" in result else ""
    where = f", labels in field {result['field']!r}" if result["field"] else ""
    return f"{result['output']}: {result['points'] - result['left_out']:,} points{what}{where}"


def _targets(files: list[Path], output: Path, force: bool) -> dict[Path, Path]:
    """In a folder, each file keeps its name, and gets .ply added if its format is only read."""
    if len(files) == 1 and not output.is_dir():
        common.check_target(output, (*WRITABLE, ".png"), force, *files)
        return {output: files[0]}
    if output.is_file() or (not output.exists() and output.suffix.lower() in (*WRITABLE, ".png")):
        raise ValueError(f"{output}: with several inputs, the output must be a folder")
    sources: dict[Path, Path] = {}
    inputs = {file.resolve(): file for file in files}
    for file in files:
        target = output / (file.name if file.suffix.lower() in WRITABLE else f"{file.name}.ply")
        if target in sources:
            raise ValueError(f"{sources[target]} and {file} would both be written to {target}")
        if target.exists():
            common.check_target(target, WRITABLE, True, inputs.get(target.resolve(), file))
        sources[target] = file
    return sources
