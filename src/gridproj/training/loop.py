"""The one training loop. It knows a network only through a Task."""

import itertools
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from gridproj import _checks
from gridproj.training import machine
from gridproj.training.muon import Muon
from gridproj.training.recipe import Training
from gridproj.training.run import Run

Batch = dict[str, Tensor]
Reporter = Callable[[float, dict[str, float] | None], None]

_WARM_UP, _DECAY = 0.02, 0.7  # shares of the run, at its start and at its end
_LOG_ROWS = 50  # at least
_CHECKPOINT_SECONDS = 60


class Task(Protocol):
    @property
    def model(self) -> nn.Module: ...

    @property
    def fingerprint(self) -> str:
        """Tells this data from other data, so that a run is not resumed on the wrong kind."""

    def __len__(self) -> int:
        """The samples in an epoch."""

    def batch(self, step: int, done: float) -> Batch:
        """The same for the same step, in any process. `done` is the share of the run behind it."""

    def loss(self, batch: Batch) -> Tensor: ...

    def validate(self) -> dict[str, Any] | None:
        """Scores, with the main one as "score", if there is data to validate on."""

    def save(self, path: Path, facts: dict[str, Any]) -> None: ...


class _Batches(Dataset[Batch]):
    def __init__(self, task: Task) -> None:
        self.task = task

    def __getitem__(self, order: tuple[int, float]) -> Batch:
        return self.task.batch(*order)


class _Loop(lightning.LightningModule):
    """One endless epoch, paced by the share of its budget that is spent."""

    def __init__(self, task: Task, settings: Training, run: Run, report: Reporter | None) -> None:
        super().__init__()
        self.task, self.model, self.settings = task, task.model, settings
        self.run, self.report = run, report
        state: Any = run.saved["progress"] if run.saved else {"steps": 0, "seconds": 0.0, "log": []}
        self.steps: int = state["steps"]
        self.seconds: float = state["seconds"]
        self.rows: list[dict[str, float]] = state["log"]
        self.losses: list[Tensor] = []
        self.scores: dict[str, Any] | None = None

    @property
    def done(self) -> float:
        epochs = self.steps * self.settings.batch / len(self.task)
        return min(
            1,
            max(
                self.seconds / 60 / (self.settings.minutes or math.inf),
                epochs / (self.settings.epochs or math.inf),
            ),
        )

    def train_dataloader(self) -> DataLoader[Batch]:
        def orders() -> Iterator[tuple[int, float]]:
            return ((step, self.done) for step in itertools.count(self.steps))

        workers = self.settings.workers
        if workers is None:  # on a CPU, the network has better use for the cores
            workers = min(_checks.threads(None) - 1, 16) if self.device.type == "cuda" else 0
        return DataLoader(_Batches(self.task), None, sampler=orders(), num_workers=workers)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.rate, self.settings.weight_decay
        if self.settings.optimizer == "adam":
            return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)
        hidden, others = list[Tensor](), list[Tensor]()
        for name, weight in self.named_parameters():
            is_wide = weight.ndim > 1 and min(weight.flatten(1).shape) >= 32
            is_hidden = is_wide and not {"head", "category"} & set(name.split("."))
            (hidden if is_hidden else others).append(weight)
        dtype = torch.bfloat16 if machine.has_fast_bfloat16() else torch.float32
        return Muon(hidden, others, rate, decay, dtype)

    def on_train_start(self) -> None:
        self.clock = self.checkpointed = time.monotonic()

    def training_step(self, batch: Batch) -> Tensor:
        pace = min(self.done / _WARM_UP + 0.01, 1, (1 - self.done) / _DECAY)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.settings.rate * (pace if self.settings.schedule == "decay" else 1)
        loss = self.task.loss(batch)
        self.losses.append(loss.detach())
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True)

    def on_train_batch_end(self, *_: Any) -> None:
        before, now = self.done, time.monotonic()
        self.steps, self.seconds, self.clock = self.steps + 1, self.seconds + now - self.clock, now

        def passed(marks: int) -> bool:
            return int(before * marks) < int(self.done * marks)

        validate = passed(self.settings.validations)
        save = self.done == 1 or now - self.checkpointed > _CHECKPOINT_SECONDS
        row = self._log(validate) if validate or save or passed(_LOG_ROWS) else None
        if validate or save:
            self.trainer.save_checkpoint(self.run.checkpoint, weights_only=False)
            self.run.write_log(self.rows)
            self.run.plot_curves(self.rows)
            self.checkpointed = now
        if self.report:
            self.report(self.done, row)
        self.trainer.should_stop = self.done == 1

    def _log(self, validate: bool) -> dict[str, float]:
        loss, self.losses = float(torch.stack(self.losses).mean()), []
        if not math.isfinite(loss):
            raise ValueError("the loss is no longer finite; lower training.rate")
        row = {
            "minutes": round(self.seconds / 60, 3),
            "samples": self.steps * self.settings.batch,
            "loss": round(loss, 4),
        }
        if validate and (scores := self.task.validate()):
            self.scores, row["val_score"] = scores, round(scores["score"], 2)
        self.rows.append(row | machine.memory_in_use())
        return self.rows[-1]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = {"steps": self.steps, "seconds": self.seconds, "log": self.rows}
        checkpoint["fingerprint"] = self.task.fingerprint


def fit(task: Task, settings: Training, run: Run, report: Reporter | None) -> None:
    """Train until the budget is spent, then save the model. Validation counts in the time."""
    if run.saved and run.saved["fingerprint"] != task.fingerprint:
        raise run.refusal("it was trained on other data")
    run.folder.mkdir(parents=True, exist_ok=True)
    loop = _Loop(task, settings, run, report)
    threads = torch.get_num_threads()
    torch.set_num_threads(settings.threads or threads)
    try:
        if run.saved and loop.done == 1:
            loop.load_state_dict(run.saved["state_dict"])
            loop.scores = task.validate()
        else:
            _run_trainer(loop, run)
    finally:
        torch.set_num_threads(threads)
    facts = {
        "recipe": run.recipe,
        "minutes": round(loop.seconds / 60, 2),
        "samples": loop.steps * settings.batch,
        "val": loop.scores,
    }
    task.save(run.model, facts)


def _run_trainer(loop: _Loop, run: Run) -> None:
    machine.keep_freed_memory()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # advice on loops unlike this one
        trainer = lightning.Trainer(
            accelerator="cuda" if torch.cuda.is_available() else "cpu",
            devices=1,
            precision="bf16-mixed" if machine.has_fast_bfloat16() else "32-true",
            plugins=[run, LightningEnvironment()],
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=run.folder,
        )
        trainer.fit(loop, ckpt_path=run.checkpoint if run.saved else None)
