"""Finds, reads and writes model files: safetensors with a versioned JSON description."""

from __future__ import annotations

import json
import os
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridproj import _core_generic
from gridproj.inference import migrations
from gridproj.io.output import atomic_output

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Weights = dict[str, NDArray[Any]]

VERSION = 2
FILE_NAME = "model.safetensors"
HOW_TO_INSTALL = "in a checkout of gridproj, run: pip install ./models/research"


def recipes() -> dict[str, Path]:
    """Each ready-made model's recipe. The main wheel has a folder for every one of them."""
    # In an editable install, the wheel's own files are beside its compiled modules.
    folder = Path(_core_generic.__file__).with_name("models")
    return {path.parent.name: path for path in sorted(folder.glob("*/recipe.toml"))}


def is_for_research(name: str) -> bool:
    """Whether a ready-made model's weights come separately, in the non-commercial wheel."""
    return not recipes()[name].with_name(FILE_NAME).exists()


def ready_made() -> dict[str, Path | None]:
    """Each ready-made model's file, or None if it is not installed."""
    package = find_spec("gridproj_research")
    research = [Path(each) for each in package.submodule_search_locations or []] if package else []
    found = {}
    for name, recipe in recipes().items():
        paths = [recipe.with_name(FILE_NAME), *(folder / name / FILE_NAME for folder in research)]
        found[name] = next(filter(Path.exists, paths), None)
    return found


def find_model(name_or_path: str | os.PathLike[str]) -> Path:
    """Find a model's file. A ready-made name wins over a folder, which ./name selects."""
    known = ready_made()
    if isinstance(name_or_path, str) and name_or_path in known:
        if installed := known[name_or_path]:
            return installed
        raise ValueError(
            f"{name_or_path} is for non-commercial use, so it is installed separately; "
            f"{HOW_TO_INSTALL}"
        )
    path = Path(name_or_path)
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise ValueError(
            f"unknown model {str(name_or_path)!r}; give one of {', '.join(known)}, "
            "or a file or folder that gridproj train made"
        )
    return path


def save_file(path: Path, description: dict[str, Any], weights: Weights, overwrite: bool) -> None:
    from safetensors.numpy import save

    text = json.dumps({"format_version": VERSION} | description, separators=(",", ":"))
    data = save(weights, {"gridproj": text, "crc32": _checksum(text, weights)})
    with atomic_output(path, overwrite) as file:
        file.write(data)


def load_file(path: Path) -> tuple[dict[str, Any], Weights]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        description = json.loads(header["gridproj"])
        version = int(description["format_version"])
    except SafetensorError as error:
        raise ValueError(f"{path}: it is damaged, cut short or not a model ({error})") from None
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path}: it has no readable description of a gridproj model") from None
    if version > VERSION:
        raise ValueError(
            f"{path}: its format version is {version}, newer than the {VERSION} that this gridproj "
            "reads; upgrade gridproj"
        )
    if header.get("crc32") != _checksum(header["gridproj"], weights):
        raise ValueError(f"{path}: it is damaged: its checksum does not match")
    if version == 1:
        try:
            return migrations.description_from_v1(description), migrations.weights_from_v1(weights)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path}: its description is incomplete ({error})") from None
    return description, weights


def _checksum(description: str, weights: Weights) -> str:
    total = zlib.crc32(description.encode())
    for name in sorted(weights):
        total = zlib.crc32(weights[name].tobytes(), total)
    return str(total)
