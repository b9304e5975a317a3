from pathlib import Path
from typing import Annotated

import typer

from gridproj import ranks
from gridproj.cli import common
from gridproj.cli.common import Data, Json
from gridproj.training import built_in_recipes


def train(
    recipe: Annotated[
        str,
        typer.Argument(help=f"A .toml file, or one of: {', '.join(built_in_recipes())}."),
    ],
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The run's folder. [default: runs/RECIPE]")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="The time budget, in place of the recipe's.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="Change a key of the recipe, as in data.up=y.")
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", help="A model to fine-tune. A model of scans keeps its classes."),
    ] = None,
    new_classes: Annotated[
        bool, typer.Option("--new-classes", help="With --from: take only the data's classes.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Start again, replacing the run.")] = False,
    as_json: Json = False,
) -> None:
    """Train a model. Run the same command again to resume from its last checkpoint.

    \b
    Examples:
      gridproj train parts --data my-shapes -o runs/mine --minutes 10
      gridproj train parts --data my-shapes --set data.label_field=part --set "data.ignore=[0]"
      gridproj train scans --data my-tiles --from aerial-lidar
      torchrun --nproc-per-node 2 -m gridproj train shapenet-parts --data hdf5_data
    """
    from gridproj import training

    output = output or Path("runs", Path(recipe).stem)
    settings = list(settings or [])
    if minutes is not None:
        settings.append(f"training.minutes={minutes}")
    with common.progress(1) as step:

        def report(done: float, row: dict[str, float] | None) -> None:
            step("training", done)
            if row:
                score = f"  val {row['val_score']:.1f}" if "val_score" in row else ""
                common.say(
                    f"{done:4.0%}  {row['minutes']:6.1f} min  "
                    f"{row['samples']:>9,} samples  loss {row['loss']:.3f}{score}"
                )

        def introduce(lines: list[str]) -> None:
            for line in lines if ranks.rank() == 0 else ():
                common.say(line)

        step("loading", 0)
        try:
            facts = training.train(
                recipe,
                data,
                output,
                settings=settings,
                start_from=start_from,
                new_classes=new_classes,
                overwrite=force,
                on_start=introduce,
                report=report,
            ).facts
        except (KeyboardInterrupt, SystemExit):
            introduce([f"{output}: stopped; the same command goes on from any checkpoint there"])
            raise
    score = f", {facts['val']['score']:.1f} mIoU on val" if facts["val"] else ""
    text = (
        f"{output}: trained for {facts['minutes']:.1f} minutes{score}; use it with --model {output}"
    )
    if ranks.rank() == 0:
        common.report({"model": str(output)} | facts, text, as_json)
