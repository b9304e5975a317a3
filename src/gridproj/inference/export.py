"""A model as plain ONNX files, for other programs."""

from __future__ import annotations

import json
import os
from pathlib import Path

from gridproj.inference.model import Model
from gridproj.inference.onnx_bytes import Graph, onnx_bytes
from gridproj.io.output import atomic_output, check_output

_PASSES = ("see_context", "embed", "recognise", "classify", "refine")


def export_model(
    model: Model, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> list[Path]:
    """Write an .onnx file for each pass of its networks, and model.json with all its settings."""
    folder, weights = Path(folder), model.runtime.weights()
    contents = {
        folder / f"{name}.onnx": onnx_bytes(name, Graph.from_json(graph), weights)
        for name, graph in model.runtime.graphs().items()
    }
    codes = model.labels.categories if model.task == "parts" else model.classes
    description = model.describe() | {"labels": model.labels.to_json(), "codes": codes}
    contents[folder / "model.json"] = json.dumps(description, indent=1).encode()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder}: it is a file; name a folder")
    folder.mkdir(parents=True, exist_ok=True)
    every = [folder / f"{name}.onnx" for name in _PASSES]
    for path in *contents, *every:
        check_output(path, overwrite)
    for path in {*every} - {*contents}:  # left over from another model
        path.unlink(missing_ok=True)
    for path, data in contents.items():
        with atomic_output(path, overwrite) as file:
            file.write(data)
    return list(contents)
