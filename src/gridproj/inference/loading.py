"""From a model's file to a model, on the runtime that suits the device."""

from __future__ import annotations

import os

from gridproj import ranks
from gridproj._extras import require_nn
from gridproj.features.objects import PartSettings
from gridproj.features.scan_settings import ScanSettings
from gridproj.inference.model import Model, Runtime
from gridproj.inference.parts import PartModel
from gridproj.inference.scans import ScanModel
from gridproj.inference.store import find_model, load_file
from gridproj.labels import Labels


def load(name_or_path: str | os.PathLike[str], device: str | None, runtime: str | None) -> Model:
    if runtime not in (None, "onnx", "torch"):
        raise ValueError(f"runtime must be onnx or torch, not {runtime!r}")
    path = find_model(name_or_path)
    description, weights = load_file(path)
    device = device or ("cpu" if runtime == "onnx" else ranks.device())
    on_onnx = runtime != "torch" and device == "cpu" and "graphs" in description
    if runtime == "onnx" and not on_onnx:
        raise ValueError(f"{path}: ONNX Runtime needs a CPU, and a file of format version 2")
    if on_onnx:
        from gridproj.inference.onnx_runtime import OnnxRuntime
    else:
        require_nn("torch")
        from gridproj.inference.torch_runtime import TorchRuntime

    try:
        labels = Labels.from_json(description["labels"])
        settings: PartSettings | ScanSettings
        if description["task"] == "parts":
            settings = PartSettings.from_json(description)
        else:
            settings = ScanSettings.from_json(description)
            settings.check(labels)
        facts = description["facts"]
        engine: Runtime
        if on_onnx:
            engine = OnnxRuntime(description["graphs"], weights)
        else:
            engine = on_torch = TorchRuntime.load(settings, labels, weights)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{path}: its description does not fit its weights ({cause})") from error
    if not on_onnx:
        on_torch.move_to(device)
    model: Model
    if isinstance(settings, PartSettings):
        model = PartModel(labels, settings, engine)
    else:
        model = ScanModel(labels, settings, engine)
    model.facts = facts
    return model
