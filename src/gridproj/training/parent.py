"""What a fine-tuned model takes from the one that it starts from."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from gridproj.inference import store

if TYPE_CHECKING:
    from gridproj.inference.model import Model
    from gridproj.training.loop import Task

_CATEGORIES, _RECOGNISERS = "unet.category.", ("recogniser.head.", "pose_net.head.")
# this layer gains the rows of the parent's categories that the data lacks
_UNKNOWN = "pose_net.unknown."


def parent_facts(name: str, base: Model) -> dict[str, Any]:
    """The name, fingerprint and licence terms that a fine-tuned model records of its parent."""
    terms = (base.facts.get("parent") or {}).get("terms")
    if name in store.recipes():
        use = "non-commercial use only" if store.is_for_research(name) else "MIT, with credit"
        terms = f"{use}; see the card of {name}"
    return {"name": Path(name).name, "fingerprint": base.fingerprint(), "terms": terms}


def take_weights(task: Task, base: Model, new_classes: bool, kinds: Mapping[str, str]) -> None:
    """Copy the base model's weights into the task's network.

    A layer with a row for each class or category takes only the rows that both models have.

    Args:
        kinds: the base's names for any of the task's categories.
    """
    own = task.network.state_dict(keep_vars=True)
    heads = {id(weight) for layer in task.network.class_layers() for weight in layer.parameters()}
    for name, weight in (weights := base.runtime.weights()).items():
        if name not in own:
            continue
        target, source = own[name].data, own[name].new_tensor(weight)
        if name.startswith(_UNKNOWN) and len(target) > len(source):
            head = name.replace(_UNKNOWN, _RECOGNISERS[1])
            kept = set(_rows(head, task.model, kinds))
            is_lacking = [meaning not in kept for meaning in _rows(head, base, {})]
            source = torch.cat([source, source.new_tensor(weights[head][is_lacking])])
        elif name.startswith(_UNKNOWN):
            source = source[: len(target)]
        has_rows = id(own[name]) in heads or name.startswith(_CATEGORIES)
        if target.shape[has_rows:] != source.shape[has_rows:]:
            raise ValueError(
                f"the model to start from has another architecture, as in {name}; "
                "leave out the settings that change it"
            )
        if not has_rows:
            target.copy_(source)
        elif not new_classes:
            old = {meaning: row for row, meaning in enumerate(_rows(name, base, {}))}
            for row, meaning in enumerate(_rows(name, task.model, kinds)):
                if meaning in old:
                    target[row] = source[old[meaning]]


def _rows(name: str, model: Model, kinds: Mapping[str, str]) -> list[Hashable]:
    """The class, category or (category, pose) that each row of the layer `name` stands for."""
    categories = [kinds.get(each, each).lower() for each in model.labels.categories]
    if name.startswith(_RECOGNISERS):
        return [(each, pose) for each in categories for pose in range(len(model.settings.poses))]
    return [*categories] if name.startswith(_CATEGORIES) else [*model.classes]
