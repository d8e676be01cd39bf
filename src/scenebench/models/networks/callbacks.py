"""Lightning callbacks for checkpoints, early stopping and selecting the best epoch."""

import io
import time
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from scenebench.base.files import write_atomically


class TimedCheckpoint(Checkpoint):
    """Saves at the first end of an epoch after each `interval_seconds`.

    `ModelCheckpoint(train_time_interval=...)` saves within an epoch, which cannot resume exactly.
    """

    def __init__(self, path: Path, interval_seconds: float, save_on_stop: bool) -> None:
        self.path, self.interval_seconds, self.save_on_stop = path, interval_seconds, save_on_stop
        self._last_save_time = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        has_interval_elapsed = time.perf_counter() - self._last_save_time >= self.interval_seconds
        if has_interval_elapsed or (self.save_on_stop and trainer.should_stop):
            trainer.save_checkpoint(self.path, weights_only=False)
            self._last_save_time = time.perf_counter()


class ChecksumCheckpointIO(TorchCheckpointIO):
    """Writes checkpoints atomically and with a checksum, so that a corrupt one is detected."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        # Serialise in memory: torch.save reports a full disk as an internal error.
        torch.save(checkpoint, buffer := io.BytesIO())
        with write_atomically(Path(path), True) as temp_path:
            temp_path.write_bytes(buffer.getbuffer())


class DelayedEarlyStopping(EarlyStopping):
    """Early stopping that ignores the first `warmup_epochs` epochs."""

    def __init__(self, warmup_epochs: int, **options: Any) -> None:
        super().__init__(**options)
        self.warmup_epochs = warmup_epochs

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch >= self.warmup_epochs:
            super().on_train_epoch_end(trainer, pl_module)


class BestWeights(Callback):
    """Restores the weights of the best epoch by `monitor` when training ends.

    Ties go to the lower validation loss, and then to the later epoch. `ModelCheckpoint` has no
    tie-breaking, and accuracy on a small validation set ties often.
    """

    def __init__(self, monitor: str, mode: Literal["min", "max"]) -> None:
        self.monitor, self.sign = monitor, 1 if mode == "max" else -1
        self.best_rank: tuple[float, float] | None = None
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        metrics = pl_module.validation_metrics
        rank = self.sign * metrics[self.monitor], -metrics["validation_loss"]
        if self.best_rank is None or rank >= self.best_rank:
            self.best_rank = rank
            self.weights = {name: tensor.clone() for name, tensor in pl_module.state_dict().items()}

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"best_rank": self.best_rank, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_rank, self.weights = state_dict["best_rank"], state_dict["weights"]
