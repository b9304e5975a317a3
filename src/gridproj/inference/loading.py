"""From a model's file to a model, on the runtime that suits the device."""

from __future__ import annotations

import os
from typing import Any

from gridproj import ranks
from gridproj._extras import require_nn
from gridproj.features.objects import PartSettings
from gridproj.features.scan_settings import ScanSettings
from gridproj.inference.model import Model, Runtime
from gridproj.inference.parts import PartModel
from gridproj.inference.scans import ScanModel
from gridproj.inference.store import find_model, load_file
from gridproj.labels import Labels

_TASKS: dict[str, Any] = {"parts": (PartModel, PartSettings), "scans": (ScanModel, ScanSettings)}


def load(name_or_path: str | os.PathLike[str], device: str | None, runtime: str | None) -> Model:
    if runtime not in (None, "onnx", "torch"):
        raise ValueError(f"runtime must be onnx or torch, not {runtime!r}")
    path = find_model(name_or_path)
    description, weights = load_file(path)
    device = device or ("cpu" if runtime == "onnx" else ranks.device())
    on_onnx = runtime != "torch" and device.partition(":")[0] == "cpu" and "graphs" in description
    if runtime == "onnx" and not on_onnx:
        raise ValueError(f"{path}: ONNX Runtime needs a CPU, and a file of format version 2")
    if not on_onnx:
        require_nn("torch")
    try:
        model = _built(description, weights, on_onnx)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{path}: its description does not fit its weights ({cause})") from error
    model.runtime.move_to(device)
    return model


def _built(description: dict[str, Any], weights: dict[str, Any], on_onnx: bool) -> Model:
    model_type, settings_type = _TASKS[description["task"]]
    labels, settings = Labels.from_json(description["labels"]), settings_type.from_json(description)
    runtime: Runtime
    if on_onnx:
        from gridproj.inference.onnx_runtime import OnnxRuntime

        runtime = OnnxRuntime(description["graphs"], weights)
    else:
        from gridproj.inference.torch_runtime import TorchRuntime

        runtime = TorchRuntime.load(settings, labels, weights)
    model: Model = model_type(labels, settings, runtime)
    model.facts = description["facts"]
    return model
