import math
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import gridproj
from gridproj import ranks
from gridproj.cli import common
from gridproj.cli.common import Device, Force, Inputs, Json, Model, Seed, Threads, Units, Up
from gridproj.io import WRITABLE
from gridproj.labels import NO_LABEL

_UNLIKE = 0.05  # warn if the model gives the --category a lower probability than this


def segment(
    files: Inputs,
    model: Model,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A cloud file or a .png; or a folder, as in out/.",
        ),
    ],
    field: Annotated[
        str | None,
        typer.Option(
            help="The field to write the labels to, replacing its values. "
            "[default: classification if that is free, else prediction]"
        ),
    ] = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Add each label's probability.")
    ] = False,
    keep: Annotated[
        str, typer.Option(help="For scans: classes to leave as they are, as in 2,9,17.")
    ] = "",
    height: Annotated[
        bool, typer.Option("--height", help="For scans: add the field HeightAboveGround.")
    ] = False,
    bands: Annotated[
        str, typer.Option(help="The tops of low and medium vegetation, in metres, as in 0.5,1.5.")
    ] = "",
    report: Annotated[
        Path | None, typer.Option(help="A folder for report.html and report.json.")
    ] = None,
    units: Units = None,
    category: Annotated[
        str | None,
        typer.Option(help="For objects: their category, as in chair. [default: detected]"),
    ] = None,
    up: Up = None,
    device: Device = None,
    seed: Seed = 0,
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Label every point with a model, keeping all rows and fields.

    Adjoining scans are labelled together, as one survey. When the output is a folder, finished
    files are skipped and a bad file does not stop the rest. Under torchrun, the ranks share the
    work.

    \b
    Examples:
      gridproj segment tile.laz --model aerial-lidar -o labelled.laz
      gridproj segment tiles --model aerial-lidar --field classification --report qa -o labelled
      gridproj segment tile.laz --model aerial-lidar --keep 2,9 --height -o labelled.laz
      gridproj segment lamp.obj --model shapenet-parts --category lamp --up z -o lamp.png
    """
    from gridproj.inference.delivery import label_files
    from gridproj.inference.files import label_file

    common.prepare_process(threads)
    target = Path(output)
    is_one = len(files) == 1 and not files[0].is_dir()
    is_file = is_one and not target.is_dir() and not output.endswith(("/", "\\"))
    if is_file:
        common.check_target(target, (*WRITABLE, ".png"), force, *files)
    elif not is_one and not target.exists() and target.suffix.lower() in (*WRITABLE, ".png"):
        raise ValueError(f"{output}: with several inputs, the output must be a folder")
    if report and ((report.exists() and not report.is_dir()) or target.suffix.lower() == ".png"):
        raise ValueError(f"{report}: --report takes a folder, and outputs that are clouds")
    given: dict[str, Any] = {
        "category": category,
        "up": up,
        "units": units,
        "seed": seed,
        "height": height,
    }
    given |= {
        "keep": common.numbers(keep, "--keep", int),
        "bands": common.numbers(bands, "--bands", float),
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    options |= {"field": field, "confidence": confidence, "overwrite": force, "threads": threads}

    with common.progress(1) as step:
        step("loading", 0)
        loaded = gridproj.load_model(model, device)
        options["on_progress"] = lambda done: step("labelling", done)
        if not is_file:
            results = label_files(loaded, files, target, on_result=_warn, **options)
        elif ranks.rank() == 0:
            paths = {"input": str(files[0]), "output": str(target)}
            results = [paths | label_file(loaded, files[0], target, **options)]
            _warn(results[0])
        if ranks.rank() > 0:
            return
        if report:
            from gridproj.inference.report import write_report

            step("reporting", 1)
            write_report(report, results, loaded, up, threads)
    common.say_metres([result["input"] for result in results if result.get("took_metres")])
    if loaded.task == "scans" and loaded.settings.inputs.square and not up:
        common.say("z was taken to be up; a room on its side is hard to tell, so give --up if not")
    done = [result for result in results if "error" not in result]
    lines = [*map(_line, done), *_shares(done, loaded.labels.names)]
    alone = sum(not result.get("neighbours") for result in done)
    if loaded.task == "scans" and len(done) > 1 and alone:
        lines.append(
            f"{alone:,} of {len(done):,} were labelled alone: they overlap another, or adjoin none"
        )
    common.report(results, "\n".join(lines), as_json)
    if len(done) < len(results):
        raise typer.Exit(1)


def _warn(result: dict[str, Any]) -> None:
    if "error" in result:
        common.say(f"error: {result['error']}")
    elif "skipped" not in result:
        counts = result["left_out"], result["points"]
        common.say_left_out(result["input"], *counts, "their label is -1")
        if "category" in result:
            _warn_of_object(result)
        if unseen := result.get("withheld_or_noise"):
            common.say(f"{result['input']}: {unseen:,} points are withheld or noise, so not input")


def _warn_of_object(result: dict[str, Any]) -> None:
    file, nearest = result["input"], result["nearest_category"]
    if result["category"] == "unknown":
        common.say(
            f"{file}: it is of no kind that the model knows, so its labels are -1; the nearest is "
            f"{nearest}, and --category {nearest} labels it as one. A wrong --up, or a floor left "
            "in the scan, can also cause this"
        )
    elif result["category_probability"] < _UNLIKE:
        common.say(f"{file}: it does not look like the category {nearest}; check that, and --up")
    if missing := result["missing_fields"]:
        common.say(f"{file}: it lacks {', '.join(missing)}, which the model learned from")


def _line(result: dict[str, Any]) -> str:
    if "skipped" in result:
        return f"{result['output']}: it is done, so it was skipped; --force does it again"
    what = ""
    if result.get("category") == "unknown":
        what = " of an unknown object"
    elif "category" in result:
        tilt = math.degrees(math.acos(min(abs(max(result["up_vector"], key=abs)), 1)))
        what = f" of category {result['category']} ({result['category_probability']:.2f}), "
        what += f"{result['up']} up" + (f" with a tilt of {tilt:.0f} degrees" if tilt >= 1 else "")
    where = f", labels in field {result['field']!r}" if result["field"] else ""
    where += "".join(f", with {name!r}" for name in result.get("added", ()))
    return f"{result['output']}: {result['points'] - result['left_out']:,} points{what}{where}"


def _shares(results: list[dict[str, Any]], names: dict[int, str]) -> list[str]:
    counts = sum((Counter(result["classes"]) for result in results), Counter[str]())
    names = NO_LABEL | names
    return [
        f"  {100 * counts[code] / counts.total():5.1f}%  {code:>3}  {names.get(int(code), 'kept')}"
        for code in sorted(counts, key=int)
    ]
