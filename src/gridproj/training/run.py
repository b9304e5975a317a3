"""A training run's folder: its checkpoint, log, curves and model."""

import csv
import io
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from gridproj.inference import migrations
from gridproj.inference.store import FILE_NAME
from gridproj.io.output import atomic_output, check_output, save_figure

VERSION = 2
COLUMNS = ("minutes", "samples", "loss", "val_score", "memory_mb")
_DAMAGE = RuntimeError, OSError, EOFError, LookupError, TypeError, AttributeError, UnpicklingError
_FREE_TO_CHANGE = ("minutes", "epochs", "threads", "workers", "validations", "sure")


class Run(TorchCheckpointIO):
    """A run's folder. It refuses at once a folder whose contents training would overwrite."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self.recipe = folder, dict[str, Any]()
        self.parent: dict[str, Any] | None = None
        self.checkpoint, self.model = folder / "checkpoint.ckpt", folder / FILE_NAME
        self.log, self.curves = folder / "log.csv", folder / "curves.png"
        self.saved: dict[str, Any] | None = None
        if self.checkpoint.exists() and not overwrite:
            self.saved = self._read_checkpoint()
        elif folder.exists():
            for path in self.model, self.log, self.curves:
                check_output(path, overwrite)

    def _read_checkpoint(self) -> dict[str, Any]:
        try:
            saved: dict[str, Any] = torch.load(self.checkpoint, "cpu", weights_only=True)
            version, _ = saved["format_version"], saved["recipe"].items()
            saved = migrations.checkpoint_from_v1(saved) if version == 1 else saved
        except _DAMAGE:
            raise self.refusal("it is damaged or not a gridproj checkpoint") from None
        if version > VERSION:
            raise ValueError(
                f"{self.checkpoint}: its format version is {version}; upgrade gridproj"
            )
        return saved

    @property
    def earlier_recipe(self) -> dict[str, Any] | None:
        """The saved recipe if an earlier release, with other defaults, began the run; else None."""
        return self.saved["recipe"] if self.saved and self.saved.get("is_migrated") else None

    def follow(self, recipe: dict[str, Any], parent: dict[str, Any] | None) -> None:
        """Set the recipe and the parent model, or raise if the checkpoint had others."""
        before = self.saved.get("parent", parent) if self.saved else parent
        if (before or {}).get("fingerprint") != (parent or {}).get("fingerprint"):
            raise self.refusal(f"it was started from {before['name'] if before else 'no model'}")
        for section, table in self.saved["recipe"].items() if self.saved else ():
            for key, value in table.items():
                if key not in _FREE_TO_CHANGE and recipe.get(section, {}).get(key) != value:
                    raise self.refusal(f"it was trained with {section}.{key} = {value!r}")
        self.recipe, self.parent = recipe, parent

    def refusal(self, cause: str) -> ValueError:
        return ValueError(
            f"{self.checkpoint}: {cause}; choose another output, or start again with --force"
        )

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        assert self.saved is not None
        return self.saved

    def save_checkpoint(self, checkpoint: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        data = io.BytesIO()  # torch would turn a full disk's OSError into an obscure error
        own = {"format_version": VERSION, "recipe": self.recipe, "parent": self.parent}
        torch.save(checkpoint | own | {"is_migrated": self.earlier_recipe is not None}, data)
        with atomic_output(self.checkpoint, overwrite=True) as file:
            file.write(data.getbuffer())

    def write_log(self, rows: list[dict[str, float]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        with atomic_output(self.log, overwrite=True) as file:
            file.write(text.getvalue().encode())

    def plot_curves(self, rows: list[dict[str, float]]) -> None:
        from matplotlib.figure import Figure

        figure = Figure((9, 3.4), layout="constrained")
        titles = {"loss": "training loss", "val_score": "mIoU on val"}
        for i, (column, title) in enumerate(titles.items()):
            axes = figure.add_subplot(1, 2, i + 1, title=title, xlabel="minutes")
            known = [row for row in rows if column in row]
            axes.plot([row["minutes"] for row in known], [row[column] for row in known], ".-")
            axes.grid(alpha=0.3)
        save_figure(figure, self.curves, overwrite=True)
