"""Writes recipes.md from the classes that check a recipe: python docs/make_recipes.py"""

import ast
import dataclasses
import inspect
import itertools
import json
import typing
from pathlib import Path

from gridproj.features.scan_inputs import Level
from gridproj.training.recipe import PartRecipe, ScanRecipe, Training

PAGE = Path(__file__).with_name("recipes.md")
INTRODUCTION = """# Recipe keys

A *recipe* is a TOML file that says what to train and how. [Your own data](your-data.md#recipes)
shows how to use and change one. This page lists every key, with the value that it has when a recipe
leaves it out. `python docs/make_recipes.py` generates the page from the source.
"""


def meanings(settings):
    """The docstring under each field of a dataclass."""
    body = ast.parse(inspect.getsource(settings)).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def default_of(field):
    value = (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )
    if value is dataclasses.MISSING:
        return "required"
    if isinstance(value, tuple) and value and isinstance(value[0], Level):
        return "see below"
    return "not set" if value is None else f"`{json.dumps(value)}`"


def choices(hint):
    values = typing.get_args(hint) if typing.get_origin(hint) is typing.Literal else ()
    return f" One of {', '.join(f'`{json.dumps(v)}`' for v in values)}." if len(values) > 2 else ""


def section(title, settings):
    meaning, hints = meanings(settings), typing.get_type_hints(settings)
    rows = []
    for field in dataclasses.fields(settings):
        text = meaning[field.name] + choices(hints[field.name])
        rows.append(f"| `{field.name}` | {default_of(field)} | {text} |")
    table = "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows])
    return f"### {title}\n\n{inspect.getdoc(settings)}\n\n{table}\n"


def sections(recipe):
    hints = typing.get_type_hints(recipe)
    for name in (field.name for field in dataclasses.fields(recipe)):
        for settings in typing.get_args(hints[name]) or [hints[name]]:
            if settings is not Training:
                yield section(f"`[{name}]`", settings)


def default_levels():
    inputs, usual = typing.get_type_hints(ScanRecipe)["inputs"](), dataclasses.asdict(Level(0.1))
    lines = []
    for name in "levels", "context":
        lines.append(f"{name} = [")
        for level in map(dataclasses.asdict, getattr(inputs, name)):
            own = (f"{key} = {json.dumps(x)}" for key, x in level.items() if x != usual[key])
            lines.append(f"  {{ {', '.join(own)} }},")
        lines.append("]")
    return "The default pyramid is:\n\n```toml\n" + "\n".join(lines) + "\n```\n"


def page():
    parts = [
        INTRODUCTION,
        "## Every recipe\n",
        section("`[training]`", Training),
        "## Recipes for objects\n",
        *sections(PartRecipe),
        "## Recipes for scans\n",
        *sections(ScanRecipe),
        section("A level in `inputs.levels` or `inputs.context`", Level),
        default_levels(),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
