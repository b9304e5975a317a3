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
# Fine-tuning's defaults. For scans the rate is low, so that the features still serve the old
# classes.
_FINE_TUNING = {"scans": {"rate": 4e-4, "head_boost": 50}, "parts": {"rate": 1e-3}}
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class Data(Settings):
    """How the training files are understood."""

    up: Literal["x", "y", "z"] = "z"
    """The axis that points up in the training files."""
    aligned: bool = False
    """Whether all shapes face the same way. The model then learns to find an object's pose."""
    label_field: str = "classification"
    """The field that holds each point's true label."""
    ignore: tuple[int, ...] = ()
    """Label codes that are left out of the loss and the scores."""


@dataclass(frozen=True, kw_only=True)
class Patch(Settings):
    """The default network for objects."""

    kind: Literal["patch"] = "patch"
    """"patch" is the default U-Net. It pools pixels by patch, and patches attend to each other."""
    width: Annotated[int, Field(gt=0, multiple_of=4)] = 96
    """The number of features of each patch."""
    depth: PositiveInt = 2
    """The number of attention layers among the patches."""
    finer: bool = True
    """Whether each point also takes features from its 8 nearest neighbours in space."""
    point_head: bool = True
    """Whether a small network labels every point. Without it, a point takes the label of the
    nearest sampled point."""


@dataclass(frozen=True, kw_only=True)
class MultiScale(Settings):
    """The other network for objects."""

    kind: Literal["multiscale"]
    """"multiscale" is the U-Net of the projection paper."""
    kernels: tuple[Literal[1, 3], ...] = (1, 3)
    """The sizes of the parallel convolutions in each layer."""
    skips: bool = True
    """Whether it has skip connections."""


@dataclass(frozen=True, kw_only=True)
class ScanLoss(Settings):
    """What training minimises."""

    iou: NonNegativeFloat = 1.0
    """The weight of a soft mIoU loss, which is added to the cross-entropy."""
    balance: Share = 0.4
    """A class is weighted by its rarity to this power. With 0, all points weigh the same."""
    border: PositiveFloat = 3.0
    """How strongly the learned partition pushes apart neighbours of different classes."""


@dataclass(frozen=True, kw_only=True)
class Loss(Settings):
    """What training minimises."""

    iou: NonNegativeFloat = 1.0
    """The weight of a soft mIoU loss, which is added to the cross-entropy."""
    parts: NonNegativeFloat = 1.0
    """The weight of the loss on parts, beside the recogniser's. With 0, the U-Net is not
    trained."""


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings):
    """Which shapes training draws, and how much of each it sees."""

    balance: Share = 0.0
    """A category is drawn more often by its rarity to this power. With 1, all are drawn equally."""
    early_points: PositiveInt | None = None
    """A smaller sample for the first part of the run, which makes those steps faster."""
    early_share: Share = 0.8
    """The share of the run in which `early_points` is used."""
    scanned: Share = 0.0
    """The chance that a shape is shown from one side only, with noise, or with few points."""


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """The budget and the optimizer."""

    minutes: PositiveFloat | None = None
    """The time budget. Give this, `epochs` or both; the first to run out ends the run."""
    epochs: PositiveFloat | None = None
    """The budget in passes over the training data."""
    batch: PositiveInt = 16
    """The number of shapes, or of pieces of scans, in a step, over all ranks together."""
    optimizer: Literal["muon", "adam"] = "muon"
    """Muon for the hidden layers with AdamW for the rest, or AdamW for all."""
    rate: PositiveFloat = 3e-3
    """The peak learning rate. Fine-tuning has lower defaults: 0.0004 for scans and 0.001 for
    objects."""
    head_boost: PositiveFloat = 1.0
    """The factor on the learning rate of the layers that give the classes. It is 50 when a model of
    scans is fine-tuned at the default rate."""
    weight_decay: NonNegativeFloat = 0.05
    """The decoupled weight decay, as in AdamW."""
    schedule: Literal["decay", "constant"] = "decay"
    """"decay" warms up for 2% of the run, and falls to zero over its last 70%."""
    validations: NonNegativeInt = 5
    """How many times the model is scored on val during the run."""
    threads: PositiveInt | None = None
    """The number of threads that torch uses. The default is every core."""
    workers: NonNegativeInt | None = None
    """The number of processes that prepare batches. The default is none on a CPU, and one for each
    spare core, up to 16, with a GPU."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The seed of the first weights and of every random choice."""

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
    """Read and check a recipe, with `settings` such as "training.minutes=10" overriding it.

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
    # partition.share and inputs.spacing are not architecture, so the recipe sets them.
    share = dict(tables.get("partition", {})).get("share", Partition.share)
    tables["partition"] = base["partition"] | {"share": share}
    tables["inputs"] = base["inputs"] | {"spacing": dict(tables.get("inputs", {})).get("spacing")}
    if points := base.get("facts", {}).get("recipe", {}).get("crops", {}).get("points"):
        tables.setdefault("crops", {}).setdefault("points", points)
    if share == 1:
        tables["network"]["kind"] = "mugnet"


def _take_inputs_of_parts(tables: dict[str, Any], base: dict[str, Any]) -> None:
    """Take the base model's fields. A PatchUNet with none may gain some, as they start at zero."""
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
    """Fill in a missing `network.kind`, if the other tables show it is for scans or objects."""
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
