"""Recipes: the TOML files that say what to train and how."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gridproj._settings import Settings
from gridproj.datasets import Augmentation, Projection, ScanData
from gridproj.features.objects import PartInputs
from gridproj.features.poses import Recognition
from gridproj.features.scan_inputs import ScanInputs
from gridproj.features.scan_settings import Classifier, Rules
from gridproj.features.superpoints import Partition
from gridproj.training import built_in_recipes
from gridproj.training.crops import Cropping

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

BUILT_IN = built_in_recipes()
_SCAN_NETWORKS = ("mugnet", "pyramid")
# For scans, the features change little, so that they still serve the old classes.
_FINE_TUNING = {"scans": {"rate": 4e-4, "head_boost": 50}, "parts": {"rate": 1e-3}}
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class Data(Settings):
    up: Literal["x", "y", "z"] = "z"
    aligned: bool = False
    label_field: str = "classification"
    ignore: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Patch(Settings):
    kind: Literal["patch"] = "patch"
    width: Annotated[int, Field(gt=0, multiple_of=4)] = 96
    depth: PositiveInt = 2
    finer: bool = True
    """Whether points also hear from their nearest in space."""
    point_head: bool = True
    """Whether each point is classified by itself, or takes the nearest sampled one's label."""


@dataclass(frozen=True, kw_only=True)
class MultiScale(Settings):
    kind: Literal["multiscale"]
    kernels: tuple[Literal[1, 3], ...] = (1, 3)
    skips: bool = True


@dataclass(frozen=True, kw_only=True)
class ScanLoss(Settings):
    iou: NonNegativeFloat = 1.0
    balance: Share = 0.4
    border: PositiveFloat = 3.0


@dataclass(frozen=True, kw_only=True)
class Loss(Settings):
    iou: NonNegativeFloat = 1.0
    parts: NonNegativeFloat = 1.0
    """The weight of the parts, beside the recogniser's. With 0, the U-Net stays as it is."""


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings):
    balance: Share = 0.0
    early_points: PositiveInt | None = None
    early_share: Share = 0.8
    scanned: Share = 0.0
    """The chance that a shape is seen from one side, with noise, or with few points."""


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    minutes: PositiveFloat | None = None
    epochs: PositiveFloat | None = None
    batch: PositiveInt = 16
    optimizer: Literal["muon", "adam"] = "muon"
    rate: PositiveFloat = 3e-3
    head_boost: PositiveFloat = 1.0
    """How many times the rate the layers get that give the classes."""
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["decay", "constant"] = "decay"
    validations: NonNegativeInt = 5
    threads: PositiveInt | None = None
    workers: NonNegativeInt | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    def __post_init__(self) -> None:
        if self.minutes is None and self.epochs is None:
            raise ValueError("give minutes or epochs; with both, the first to run out ends it")


@dataclass(frozen=True, kw_only=True)
class PartRecipe(Settings):
    data: Data = field(default_factory=Data)
    inputs: PartInputs = field(default_factory=PartInputs)
    projection: Projection = field(default_factory=Projection)
    augmentation: Augmentation = field(default_factory=Augmentation)
    network: Annotated[Patch | MultiScale, Field(discriminator="kind")] = field(
        default_factory=Patch
    )
    recogniser: Recognition = field(default_factory=Recognition)
    sampling: Sampling = field(default_factory=Sampling)
    loss: Loss = field(default_factory=Loss)
    training: Training

    def __post_init__(self) -> None:
        if self.recogniser.any_pose and not self.data.aligned:
            raise ValueError("recogniser.any_pose needs data.aligned")


@dataclass(frozen=True, kw_only=True)
class ScanRecipe(Settings):
    data: ScanData = field(default_factory=ScanData)
    inputs: ScanInputs = field(default_factory=ScanInputs)
    crops: Cropping = field(default_factory=Cropping)
    partition: Partition = field(default_factory=Partition)
    network: Classifier
    rules: Rules = field(default_factory=Rules)
    loss: ScanLoss = field(default_factory=ScanLoss)
    training: Training


Recipe = PartRecipe | ScanRecipe


def load_recipe(
    name_or_path: str | os.PathLike[str],
    settings: Sequence[str] = (),
    base: dict[str, Any] | None = None,
    earlier: dict[str, Any] | None = None,
) -> Recipe:
    """Read and check a recipe, with `settings` such as "training.minutes=10" laid over it.

    Args:
        base: the description and the facts of a model to start from, whose architecture replaces
            the recipe's.
        earlier: the whole recipe of a run that an earlier release began. It takes the place of
            today's defaults and of a built-in recipe, since those may have changed.
    """
    path = BUILT_IN.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise ValueError(
            f"unknown recipe {str(name_or_path)!r}; "
            f"give a .toml file or one of {', '.join(BUILT_IN)}"
        )
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        if earlier:
            stated = {} if str(name_or_path) in BUILT_IN else tables
            tables = stated | {name: own | stated.get(name, {}) for name, own in earlier.items()}
        _settle_kind(tables)
        if base:
            _take_architecture(tables, base)
        for setting in settings:
            _lay_over(tables, setting)
        if _is_for_scans(tables):
            return pydantic.TypeAdapter(ScanRecipe).validate_python(tables)
        recipe = pydantic.TypeAdapter(PartRecipe).validate_python(tables)
        recipe.projection.embed(np.zeros((max(recipe.projection.points, 0), 3)))
    except pydantic.ValidationError as error:
        raise ValueError(f"{name_or_path}: {'; '.join(map(_complaint, error.errors()))}") from None
    except ValueError as error:
        raise ValueError(f"{name_or_path}: {error}") from None
    return recipe


def as_json(recipe: Recipe) -> dict[str, Any]:
    tables: dict[str, Any] = pydantic.TypeAdapter(type(recipe)).dump_python(recipe, mode="json")
    return tables


def _take_architecture(tables: dict[str, Any], base: dict[str, Any]) -> None:
    if (base["task"] == "scans") != _is_for_scans(tables):
        raise ValueError(f"it is not for {base['task']}, as the model to start from is")
    tables |= {name: dict(base[name]) for name in ("network", "projection") if name in base}
    training = tables.setdefault("training", {})
    if "rate" not in training:
        tables["training"] = _FINE_TUNING[base["task"]] | training
    if base["task"] == "parts":
        _take_inputs_of_parts(tables, base)
        return
    # These two are not architecture, so they are for the recipe to say.
    share = dict(tables.get("partition", {})).get("share", Partition.share)
    tables["partition"] = base["partition"] | {"share": share}
    tables["inputs"] = base["inputs"] | {"spacing": dict(tables.get("inputs", {})).get("spacing")}
    if points := base.get("facts", {}).get("recipe", {}).get("crops", {}).get("points"):
        tables.setdefault("crops", {}).setdefault("points", points)
    if share == 1:
        tables["network"]["kind"] = "mugnet"


def _take_inputs_of_parts(tables: dict[str, Any], base: dict[str, Any]) -> None:
    """The default network can gain fields if it has none, since their layers start at zero."""
    own = {key: list(base["inputs"][key] or ()) for key in ("fields", "optional")}
    if any(own.values()) or base["network"]["kind"] != "patch":
        stated = tables.get("inputs", {})
        if any(list(stated.get(key, names)) != names for key, names in own.items()):
            raise ValueError(
                "inputs cannot differ from those of the model to start from, which has "
                f"fields = {own['fields']} and optional = {own['optional']}"
            )
        tables["inputs"] = stated | own


def _settle_kind(tables: dict[str, Any]) -> None:
    """Where the network's kind is not stated, the other tables tell scans from objects."""
    network = tables.setdefault("network", {})
    if not isinstance(network, dict) or "kind" in network:
        return
    if tables.keys() & {"crops", "partition", "rules"}:
        network["kind"] = _SCAN_NETWORKS[0]
    elif "inputs" not in tables or tables.keys() & {"projection", "augmentation", "sampling"}:
        network["kind"] = "patch"


def _is_for_scans(tables: dict[str, Any]) -> bool:
    network = tables["network"]
    if isinstance(network, dict) and "kind" not in network:
        raise ValueError('set network.kind: "patch" for objects, or "mugnet" for scans')
    return isinstance(network, dict) and network["kind"] in _SCAN_NETWORKS


def _lay_over(tables: dict[str, Any], setting: str) -> None:
    name, equals, text = setting.partition("=")
    section, dot, key = name.strip().partition(".")
    if not (equals and dot) or not isinstance(tables.setdefault(section, {}), dict):
        raise ValueError(f"a setting looks like training.minutes=10, not {setting!r}")
    try:
        tables[section][key] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # a shell has taken the quotes off a string
        tables[section][key] = text


def _complaint(error: Any) -> str:
    place = ".".join(str(step) for step in error["loc"] if step not in ("patch", "multiscale"))
    unknown = error["type"] in ("extra_forbidden", "unexpected_keyword_argument")
    return f"unknown key {place}" if unknown else f"{place}: {error['msg']}"
