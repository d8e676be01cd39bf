"""The base class of the Lightning modules: seeding, the per-epoch history and resuming."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from scenebench.models.contract import DivergedError, History, TrainingTask, Weights
from scenebench.models.networks.inference import get_weights

Batch = tuple[Tensor, Tensor]  # inputs and targets
# Identifiers of the independent random streams that are derived from the seed.
TORCH_STREAM, DATA_STREAM, CALIBRATION_STREAM = 0, 1, 2
log = logging.getLogger(__name__)


@dataclass
class BatchIterable:
    """A data loader of known length that calls `generate` once per epoch."""

    generate: Callable[[], Iterator[Batch]]
    length: int

    def __iter__(self) -> Iterator[Batch]:
        yield from self.generate()  # deferred to the first batch, after a checkpoint is restored

    def __len__(self) -> int:
        return self.length


class TrainingModule(LightningModule):
    """Trains `network` on `task` for up to `epoch_count` epochs.

    All randomness in an epoch derives from the seed and the epoch's index. A training that resumes
    from an end-of-epoch checkpoint therefore ends exactly as an uninterrupted one.
    """

    class_weights: Tensor

    def __init__(self, network: nn.Module, task: TrainingTask, epoch_count: int) -> None:
        super().__init__()
        self.network, self.task, self.epoch_count = network, task, epoch_count
        class_weights = torch.tensor(task.class_weights, dtype=torch.float32)
        self.register_buffer("class_weights", class_weights, persistent=False)
        self.history: History = []
        self.step_losses: list[Tensor] = []  # of this epoch; reading them would block on the GPU
        self.validation_metrics: dict[str, float] = {}  # of this epoch
        self.previous_seconds = 0.0  # of training before the restored checkpoint
        self._start_time = time.perf_counter()

    def configure_precision(self, precision: str) -> Any:
        """Return the Trainer's `precision` argument for "float32" or "bf16"."""
        return "bf16-mixed" if precision == "bf16" else "32-true"

    def create_rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.task.options.seed, *stream])

    def compute_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        weights = self.class_weights.to(logits.device) if self.task.options.balanced else None
        return self.task.target.compute_loss(logits, targets, weights)

    def export_weights(self) -> Weights:
        """Return the arrays to save, once training has ended."""
        return get_weights(self.network)

    @property
    def is_at_epoch_limit(self) -> bool:
        """Whether the epochs that `task` requests are done. Halving requests only a fraction."""
        return len(self.history) >= math.ceil(self.task.epoch_fraction * self.epoch_count)

    def on_fit_start(self) -> None:
        # Lightning restores the early stopping counter from a checkpoint, but not its decision.
        stopping = self.trainer.early_stopping_callback
        has_stopped_early = stopping is not None and stopping.wait_count >= stopping.patience
        self.trainer.should_stop = has_stopped_early or self.is_at_epoch_limit

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(int(self.create_rng(TORCH_STREAM, len(self.history)).integers(1 << 62)))
        self.network.train()
        self.step_losses.clear()

    def on_train_epoch_end(self) -> None:
        metrics = {"loss": torch.hstack(self.step_losses).mean().item()} | self.validation_metrics
        self.history.append(metrics)
        epoch = len(self.history)
        summary = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
        log.info("epoch %d of %d: %s", epoch, self.epoch_count, summary)
        if not all(map(math.isfinite, metrics.values())):
            raise DivergedError(f"the loss was not finite in epoch {epoch}")
        # The logger takes "step" as its x-axis.
        self.log_dict(metrics | {"step": float(epoch)}, logger=self.logger is not None)
        self.task.on_progress(epoch / self.epoch_count)
        self.trainer.should_stop = self.is_at_epoch_limit

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history
        checkpoint["seconds"] = self.previous_seconds + time.perf_counter() - self._start_time

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.previous_seconds = checkpoint["history"], checkpoint["seconds"]
        log.info("resuming after epoch %d", len(self.history))
