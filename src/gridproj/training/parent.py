"""What a fine-tuned model takes from the one that it starts from."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridproj.inference import store

if TYPE_CHECKING:
    from gridproj.inference.model import Model
    from gridproj.training.loop import Task

_CATEGORIES, _RECOGNISER = "unet.category.", "recogniser.head."


def parent_facts(name: str, base: Model) -> dict[str, Any]:
    """What it records of that one."""
    terms = (base.facts.get("parent") or {}).get("terms")
    if name in store.recipes():
        use = "non-commercial use only" if store.is_for_research(name) else "MIT, with credit"
        terms = f"{use}; see the card of {name}"
    return {"name": Path(name).name, "fingerprint": base.fingerprint(), "terms": terms}


def take_weights(task: Task, base: Model, new_classes: bool) -> None:
    """A layer with a row for each class or category takes the rows of those that both have."""
    own = task.network.state_dict(keep_vars=True)
    heads = {id(weight) for layer in task.network.class_layers() for weight in layer.parameters()}
    for name, weight in base.runtime.weights().items():
        if name not in own:
            continue
        target, source = own[name].data, own[name].new_tensor(weight)
        has_rows = id(own[name]) in heads or name.startswith(_CATEGORIES)
        if target.shape[has_rows:] != source.shape[has_rows:]:
            raise ValueError(
                f"the model to start from has another architecture, as in {name}; "
                "leave out the settings that change it"
            )
        if not has_rows:
            target.copy_(source)
        elif not new_classes:
            old = {meaning: row for row, meaning in enumerate(_rows(name, base))}
            for row, meaning in enumerate(_rows(name, task.model)):
                if meaning in old:
                    target[row] = source[old[meaning]]


def _rows(name: str, model: Model) -> list[Hashable]:
    """What each row of such a layer stands for."""
    categories = [category.lower() for category in model.labels.categories]
    if name.startswith(_RECOGNISER):
        return [(each, pose) for each in categories for pose in range(len(model.settings.poses))]
    return [*categories] if name.startswith(_CATEGORIES) else [*model.classes]
