"""Converts the models and checkpoints of earlier releases to the current formats."""

from __future__ import annotations

import re
from typing import Any

from gridproj._settings import by_code
from gridproj.las_codes import GROUND, NOISE, names_ground

_V1_LEVEL = {"height": 1.0, "columns": [], "width": None}
_V1_INPUTS = {
    "levels": [
        _V1_LEVEL
        | {
            "side": 1.0,
            "features": ["shape", "reach", "count", "fields"],
            "grounds": [5.0, 15.0, 50.0],
            "blocks": [1, 1],
        },
        _V1_LEVEL
        | {"side": 8.0, "features": ["shape", "reach", "count"], "grounds": [], "blocks": [3, 0]},
    ],
    "context": [],
    "margin": 100.0,
    "grid": "centred",
}
_V1_CHANCES = "edges uneven noise repeats strips surface terrain halls wires generated".split()  # noqa: SIM905
_V1_WEIGHTS = {
    "stem": "levels.0.stem",
    "before": "levels.0.before.0",
    "after": "levels.0.after.0",
    "down": "levels.1.stem",
    "cells": "levels.1.before",
    "up": "levels.1.up",
}


def description_from_v1(saved: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a version 1 description, which had a fixed two-level pyramid and no `las_codes`."""
    if saved["task"] != "scans":
        return saved
    facts = saved["facts"]
    if "recipe" in facts:
        facts = facts | {"recipe": recipe_from_v1(facts["recipe"])}
    names = dict(saved["labels"]["names"])
    label_field = facts.get("recipe", {}).get("data", {}).get("label_field")
    is_unnamed = names.get(GROUND) == str(GROUND) and label_field == "classification"
    las_codes = names_ground(names) or is_unnamed
    # 7 and 18 were learned as ordinary classes
    las_codes &= not any(code in names for code in NOISE)
    return saved | {
        "inputs": saved["inputs"] | _V1_INPUTS | {"spacing": saved["spacing"], "reach": 600.0},
        "rules": {"bands": {}, "sure": {}},
        "las_codes": las_codes,
        "flat": las_codes and not is_unnamed,
        "facts": facts,
    }


def checkpoint_from_v1(saved: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a version 1 checkpoint. The weights keep their order, so the optimizer state fits."""
    recipe, weights = recipe_from_v1(saved["recipe"]), weights_from_v1(saved["state_dict"])
    return saved | {"recipe": recipe, "state_dict": weights, "is_migrated": True}


def recipe_from_v1(recipe: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a version 1 recipe, keeping its networks and inputs, with newer augmentations off."""
    if recipe["network"]["kind"] != "mugnet":
        later = {"finer": False, "point_head": False} if "width" in recipe["network"] else {}
        return recipe | {"network": recipe["network"] | later, "inputs": {"fields": []}}
    names = by_code(recipe["data"].get("classes", {}))
    return recipe | {
        "data": recipe["data"] | {"las_codes": names_ground(names) and not names.keys() & NOISE},
        "inputs": recipe["inputs"] | _V1_INPUTS,
        "crops": recipe["crops"] | dict.fromkeys(_V1_CHANCES, 0.0) | {"sparsest": 0.0},
    }


def weights_from_v1(weights: dict[str, Any]) -> dict[str, Any]:
    """Rename version 1's weights to the current layer names, keeping their order."""
    weights = {
        name.replace("unet.waves", "unet.fourier_frequencies"): w for name, w in weights.items()
    }
    pattern = re.compile(rf"\bembedder\.({'|'.join(_V1_WEIGHTS)})\.")
    return {
        pattern.sub(lambda found: f"embedder.{_V1_WEIGHTS[found[1]]}.", name): weight
        for name, weight in weights.items()
    }
