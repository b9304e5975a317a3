"""A training run's folder: its checkpoint, log, curves and model."""

import csv
import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from gridproj.inference.store import FILE_NAME
from gridproj.io.output import atomic_output, check_output, save_figure

VERSION = 1
COLUMNS = ("minutes", "samples", "loss", "val_score", "memory_mb")
_FREE_TO_CHANGE = ("minutes", "epochs", "threads", "workers", "validations")


class Run(TorchCheckpointIO):
    """Refuses at once a folder whose contents training would spoil."""

    def __init__(self, folder: Path, recipe: dict[str, Any], overwrite: bool) -> None:
        self.folder, self.recipe = folder, recipe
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
            version, recipe = saved["format_version"], saved["recipe"]
        except (RuntimeError, OSError, EOFError, LookupError, TypeError, pickle.UnpicklingError):
            raise self.refusal("it is damaged or not a gridproj checkpoint") from None
        if version > VERSION:
            raise ValueError(
                f"{self.checkpoint}: its format version is {version}; upgrade gridproj"
            )
        for section, table in recipe.items():
            for key, value in table.items():
                if key not in _FREE_TO_CHANGE and self.recipe[section].get(key) != value:
                    raise self.refusal(f"it was trained with {section}.{key} = {value!r}")
        return saved

    def refusal(self, cause: str) -> ValueError:
        return ValueError(
            f"{self.checkpoint}: {cause}; choose another output, or start again with --force"
        )

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        assert self.saved is not None
        return self.saved

    def save_checkpoint(self, checkpoint: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        data = io.BytesIO()  # torch would turn a full disk's OSError into a riddle
        torch.save(checkpoint | {"format_version": VERSION, "recipe": self.recipe}, data)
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
