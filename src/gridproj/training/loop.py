"""The one training loop. It knows a network only through a Task."""

import itertools
import logging
import math
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, Protocol

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from gridproj import ranks
from gridproj._memory import keep_freed_memory
from gridproj.inference.model import Model
from gridproj.nn.part_network import PartNetwork
from gridproj.nn.scan_network import ScanNetwork
from gridproj.training import machine
from gridproj.training.muon import Muon
from gridproj.training.recipe import Training
from gridproj.training.run import Run

Batch = dict[str, Any]
Reporter = Callable[[float, dict[str, float] | None], None]

# the shares of the run in which the learning rate warms up, and decays
_WARM_UP, _DECAY = 0.02, 0.7
_LOG_ROWS = 50  # the fewest rows in a run's log
_CHECKPOINT_SECONDS = 60


class Task(Protocol):
    @property
    def model(self) -> Model: ...

    @property
    def network(self) -> PartNetwork | ScanNetwork:
        """The network that the model runs."""

    @property
    def trained(self) -> nn.Module:
        """The network, with any layers that only its training uses."""

    @property
    def fingerprint(self) -> str:
        """A summary of the data's size and labels, so that a run is not resumed on other data."""

    @property
    def checksum(self) -> int:
        """A checksum of the data's labels and some of its points."""

    def summary(self) -> list[str]:
        """Lines of text that describe the split and the classes."""

    def outer_layers(self) -> list[nn.Module]:
        """The output heads and embedding tables, which Muon does not suit."""

    def __len__(self) -> int:
        """The number of samples in an epoch."""

    @property
    def batches(self) -> Callable[[int, float], Batch]:
        """A function from the step and the share of the run done to this rank's part of the batch.

        It is sent to the loader's workers, so it must not hold the model.
        """

    def loss(self, batch: Batch) -> Tensor: ...

    def validate(self) -> dict[str, Any] | None:
        """The validation scores, with the main one as "score", or None without validation data."""


class _Batches(Dataset[Batch]):
    def __init__(self, make: Callable[[int, float], Batch]) -> None:
        self.make = make

    def __getitem__(self, order: tuple[int, float]) -> Batch:
        return self.make(*order)


class _Loop(lightning.LightningModule):
    """Trains as one endless epoch, scheduled by the share of the budget that is spent."""

    def __init__(self, task: Task, settings: Training, run: Run, report: Reporter | None) -> None:
        super().__init__()
        self.task, self.model, self.settings = task, task.trained, settings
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

        workers, on_gpu = self.settings.workers, self.device.type == "cuda"
        if workers is None:  # on a CPU, the network has better use for the cores
            workers = min(max(ranks.threads(None) - 1, 1), 16) if on_gpu else 0
        batches = _Batches(self.task.batches)
        return DataLoader(batches, None, sampler=orders(), num_workers=workers, pin_memory=on_gpu)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate, decay = self.settings.rate, self.settings.weight_decay
        boost = self.settings.head_boost
        layers = self.task.network.class_layers() if boost != 1 else []
        heads = {id(weight): weight for layer in layers for weight in layer.parameters()}
        rest = [w for w in self.parameters() if w.requires_grad and id(w) not in heads]
        optimizer: torch.optim.Optimizer
        if self.settings.optimizer == "adam":
            optimizer = torch.optim.AdamW(rest, rate, weight_decay=decay, fused=True)
        else:
            dtype = torch.bfloat16 if machine.has_fast_bfloat16() else torch.float32
            optimizer = Muon(*self._hidden_and_others(rest), rate, decay, dtype)
        if heads:
            optimizer.add_param_group(
                {"params": [*heads.values()], "boost": boost, "weight_decay": 0}
            )
        return optimizer

    def _hidden_and_others(self, weights: list[nn.Parameter]) -> tuple[list[Tensor], list[Tensor]]:
        hidden, others = list[Tensor](), list[Tensor]()
        outer = {id(weight) for layer in self.task.outer_layers() for weight in layer.parameters()}
        for weight in weights:
            is_wide = weight.ndim > 1 and min(weight.flatten(1).shape) >= 32
            (hidden if is_wide and id(weight) not in outer else others).append(weight)
        return hidden, others

    def on_train_start(self) -> None:
        self.clock, self.checkpointed = time.monotonic(), self.seconds

    def training_step(self, batch: Batch) -> Tensor:
        pace = min(self.done / _WARM_UP + 0.01, 1, (1 - self.done) / _DECAY)
        rate = self.settings.rate * (pace if self.settings.schedule == "decay" else 1)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate * group.get("boost", 1)
        loss = self.task.loss(batch)
        self.losses.append(loss.detach())
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True)

    def on_train_batch_end(self, *_: Any) -> None:
        before, now = self.done, time.monotonic()
        self.steps, self.seconds, self.clock = self.steps + 1, self.seconds + now - self.clock, now
        # so that all ranks validate, save and stop at the same step
        self.seconds = ranks.gather(self.seconds)[0]

        def passed(marks: int) -> bool:
            return int(before * marks) < int(self.done * marks)

        validate = passed(self.settings.validations)
        save = self.done == 1 or self.seconds - self.checkpointed > _CHECKPOINT_SECONDS
        row = self._log(validate) if validate or save or passed(_LOG_ROWS) else None
        if validate or save:
            self.trainer.save_checkpoint(self.run.checkpoint, weights_only=False)
            self.checkpointed = self.seconds
            if ranks.rank() == 0:
                self.run.write_log(self.rows)
                self.run.plot_curves(self.rows)
        if self.report and ranks.rank() == 0:
            self.report(self.done, row)
        self.trainer.should_stop = self.done == 1

    def _log(self, validate: bool) -> dict[str, float]:
        loss, self.losses = fmean(ranks.gather(float(torch.stack(self.losses).mean()))), []
        if not math.isfinite(loss):
            raise ValueError("the loss is no longer finite; lower training.rate")
        row = {
            "minutes": round(self.seconds / 60, 3),
            "samples": self.steps * self.settings.batch,
            "loss": round(loss, 4),
        }
        if validate and (scores := self.validate()):
            self.scores, row["val_score"] = scores, round(scores["score"], 2)
        self.rows.append(row | machine.memory_in_use())
        return self.rows[-1]

    def validate(self) -> dict[str, Any] | None:
        if ranks.count() > 1:  # each rank's batch norms have seen other samples
            for buffer in self.model.buffers():
                torch.distributed.broadcast(buffer, 0)
        if self.done == 1:  # so that the score is that of the file, which is in half precision
            for weight in self.parameters():
                weight.data.copy_(weight.data.half())
        self.model.eval()
        scores = self.task.validate()
        self.model.train()
        return scores

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = {"steps": self.steps, "seconds": self.seconds, "log": self.rows}
        checkpoint["fingerprint"] = self.task.fingerprint
        checkpoint["checksum"] = self.task.checksum


def fit(task: Task, settings: Training, run: Run, report: Reporter | None) -> None:
    """Train until the budget is spent, then save the model. Validation counts in the time."""
    saved = run.saved or {"fingerprint": task.fingerprint}
    if (
        saved["fingerprint"] != task.fingerprint
        or saved.get("checksum", task.checksum) != task.checksum
    ):
        raise run.refusal("it was trained on other data")
    if settings.batch % ranks.count():
        raise ValueError(
            f"{ranks.count()} ranks cannot share a batch of {settings.batch} evenly; "
            "set training.batch to a multiple of that"
        )
    # Every rank has looked at the folder before any writes there.
    ranks.connect(for_gpus=torch.cuda.is_available())
    run.folder.mkdir(parents=True, exist_ok=True)
    loop = _Loop(task, settings, run, report)
    threads = torch.get_num_threads()
    torch.set_num_threads(settings.threads or threads)
    try:
        if run.saved and loop.done == 1:
            loop.load_state_dict(run.saved["state_dict"])
            loop.scores = loop.validate()
        else:
            _run_trainer(loop, run)
    finally:
        torch.set_num_threads(threads)
    task.model.facts = {
        "recipe": run.recipe,
        "minutes": round(loop.seconds / 60, 2),
        "samples": loop.steps * settings.batch,
        "val": loop.scores,
        "parent": run.parent,
    }
    if ranks.rank() == 0:
        task.model.save(run.model, overwrite=True)
    ranks.gather(None)


def _run_trainer(loop: _Loop, run: Run) -> None:
    keep_freed_memory()
    machine.keep_compiled_kernels()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    with warnings.catch_warnings():
        # its advice does not apply to this loop
        warnings.filterwarnings("ignore", module="lightning")
        on_gpu, is_shared = torch.cuda.is_available(), ranks.count() > 1
        trainer = lightning.Trainer(
            accelerator="cuda" if on_gpu else "cpu",
            devices=ranks.on_this_machine(),
            num_nodes=ranks.count() // ranks.on_this_machine(),
            strategy=DDPStrategy(find_unused_parameters=True) if is_shared else "auto",
            use_distributed_sampler=False,
            precision="bf16-mixed" if machine.has_fast_bfloat16() else "32-true",
            plugins=[run, TorchElasticEnvironment() if is_shared else LightningEnvironment()],
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=run.folder,
        )
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(loop, ckpt_path=run.checkpoint if run.saved else None)
        except SIGTERMException:  # it would exit with status 0
            raise SystemExit(128 + signal.SIGTERM) from None
        # Lightning turns Ctrl-C into SystemExit, and then ignores SIGINT
        except SystemExit as stop:
            if not isinstance(stop.__context__, KeyboardInterrupt):
                raise
            signal.signal(signal.SIGINT, on_ctrl_c)
            raise KeyboardInterrupt from None
