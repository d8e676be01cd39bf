"""The Lightning modules that train networks on single frames."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from lightning.pytorch import Callback

from scenebench.base import devices
from scenebench.models.contract import TrainingTask
from scenebench.models.networks.batch_loader import BatchLoader
from scenebench.models.networks.callbacks import DelayedEarlyStopping
from scenebench.models.networks.frame_network import FrameNetwork
from scenebench.models.networks.perceptron import FrameClassifier
from scenebench.models.networks.training_module import (
    DATA_STREAM,
    Batch,
    BatchIterable,
    TrainingModule,
)

if TYPE_CHECKING:
    from scenebench.models.kernels.perceptron_steps import PerceptronStepper

MAX_STEPPER_WIDTH = 256  # in units; in wider layers the matrix products dominate a step
BLOCK_FRAMES = 1 << 16  # frames gathered at once, which bounds memory
MIN_HISTORY_POINTS = 20  # so that a short training by steps still has a loss curve
SGD_MAX_GRADIENT_NORM = 5.0


class FrameModule(TrainingModule):
    """Takes many optimiser steps per `training_step`, on consecutive batches of a block.

    Optimisation and autocast are manual, since Lightning's overhead per call would exceed a step.
    """

    network: FrameClassifier
    max_gradient_norm: float | None = None

    def __init__(
        self, network: FrameClassifier, task: TrainingTask, settings: FrameNetwork, epoch_count: int
    ) -> None:
        super().__init__(network, task, epoch_count)
        self.settings, self.automatic_optimization, self.use_bf16 = settings, False, False

    def configure_precision(self, precision: str) -> Any:
        self.use_bf16 = precision == "bf16"
        return "32-true"

    def get_learning_rates(self, step_count: int) -> np.ndarray:
        """Return the learning rate of each step of the current block."""
        return np.full(step_count, self.settings.learning_rate)

    def training_step(self, block: Batch) -> None:
        (inputs, labels), batch_size = block, self.settings.batch_size
        rates = self.get_learning_rates(math.ceil(len(inputs) / batch_size))
        if stepper := self._create_stepper():
            losses = stepper.run_steps(inputs.numpy(), labels.numpy(), batch_size, rates)
            self.step_losses.append(torch.from_numpy(losses))
        else:
            self._run_autograd_steps(block, rates.tolist())

    def _create_stepper(self) -> "PerceptronStepper | None":
        """Return the fast path for narrow float32 networks on the CPU, where it applies."""
        is_narrow = max(self.settings.hidden) <= MAX_STEPPER_WIDTH
        if self.device.type != "cpu" or self.use_bf16 or not is_narrow:
            return None
        from scenebench.models.kernels.perceptron_steps import LOSS_FUNCTIONS, PerceptronStepper

        if (loss_function := LOSS_FUNCTIONS.get(self.task.target.name)) is None:
            return None
        return PerceptronStepper(
            self.network.layers,
            self.trainer.optimizers[0],
            loss_function,
            self.class_weights.numpy(),
            self.max_gradient_norm,
        )

    def _run_autograd_steps(self, block: Batch, rates: list[float]) -> None:
        optimizer = self.trainer.optimizers[0]
        input_batches, label_batches = (part.split(self.settings.batch_size) for part in block)
        for inputs, labels, rate in zip(input_batches, label_batches, rates, strict=True):
            optimizer.param_groups[0]["lr"] = rate
            with self._autocast():
                loss = self.compute_loss(self.network.layers(inputs), labels)
            optimizer.zero_grad()
            loss.backward()
            if self.max_gradient_norm:
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient_norm)
            optimizer.step()
            self.step_losses.append(loss.detach())

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bf16)


class AdamFrameModule(FrameModule):
    """Trains by Adam in epochs, with early stopping on the validation frames."""

    def __init__(
        self,
        network: FrameClassifier,
        task: TrainingTask,
        settings: FrameNetwork,
        *,
        max_epochs: int,
        warmup_epochs: int,
        patience: int,
    ) -> None:
        super().__init__(network, task, settings, max_epochs)
        self.warmup_epochs, self.patience = warmup_epochs, patience
        self.train_loader = BatchLoader(
            task.examples.select(~task.is_validation), devices.get_device()
        )
        self.validation_loader = BatchLoader(
            task.examples.select(task.is_validation), devices.get_device()
        )
        self.block_frames = max(1, BLOCK_FRAMES // settings.batch_size) * settings.batch_size
        self._validation_blocks: list[tuple[float, dict[str, float]]] = []  # weight and metrics

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network.parameters(), fused=True)

    def configure_callbacks(self) -> list[Callback]:
        if not len(self.validation_loader.examples):
            return []
        monitors_loss = self.task.target.network_settings.get("monitor") == "loss"
        monitor, mode = ("validation_loss", "min") if monitors_loss else ("accuracy", "max")
        options = {"monitor": monitor, "mode": mode, "patience": self.patience}
        return [DelayedEarlyStopping(self.warmup_epochs, **options)]

    def train_dataloader(self) -> BatchIterable:
        return self._create_block_iterable(self.train_loader, shuffle=True)

    def val_dataloader(self) -> BatchIterable:
        return self._create_block_iterable(self.validation_loader, shuffle=False)

    def _create_block_iterable(self, loader: BatchLoader, shuffle: bool) -> BatchIterable:
        frame_count = loader.examples.total_frames
        starts = range(0, frame_count, self.block_frames)

        def generate_blocks() -> Iterator[Batch]:
            rng = self.create_rng(DATA_STREAM, len(self.history))
            order = rng.permutation(frame_count) if shuffle else np.arange(frame_count)
            for start in starts:
                indices = order[start : start + self.block_frames]
                yield loader.gather_with_context(indices, self.settings.context)

        return BatchIterable(generate_blocks, len(starts))

    def validation_step(self, block: Batch) -> None:
        inputs, labels = block
        with self._autocast():
            logits = self.network.layers(inputs).float()
        metrics = {"validation_loss": self.compute_loss(logits, labels).item()}
        weight, accuracy = self.task.target.compute_frame_accuracy(
            logits, labels, self.class_weights
        )
        self._validation_blocks.append((weight, metrics | accuracy))

    def on_validation_epoch_end(self) -> None:
        weights, blocks = zip(*self._validation_blocks, strict=True)
        self._validation_blocks.clear()
        self.validation_metrics = {
            name: float(np.average([block[name] for block in blocks], weights=weights))
            for name in blocks[0]
        }


class SgdFrameModule(FrameModule):
    """Trains by clipped SGD for `step_count` steps, over repeated shuffled passes of the frames.

    A Lightning epoch is one block of steps. With `decay_steps`, the learning rate falls
    exponentially by a factor of 100 over that many steps.
    """

    max_gradient_norm = SGD_MAX_GRADIENT_NORM

    def __init__(
        self,
        network: FrameClassifier,
        task: TrainingTask,
        settings: FrameNetwork,
        *,
        step_count: int,
        decay_steps: int | None,
    ) -> None:
        max_block_steps = max(1, BLOCK_FRAMES // settings.batch_size)
        block_steps = min(max_block_steps, math.ceil(step_count / MIN_HISTORY_POINTS))
        super().__init__(network, task, settings, math.ceil(step_count / block_steps))
        self.step_count, self.block_steps, self.decay_steps = step_count, block_steps, decay_steps
        self.loader = BatchLoader(task.examples, devices.get_device())
        self._permutations: dict[int, np.ndarray] = {}  # by pass, for those of the latest block

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.network.parameters(), fused=True)

    def get_learning_rates(self, step_count: int) -> np.ndarray:
        rates = super().get_learning_rates(step_count)
        if self.decay_steps is None:
            return rates
        steps = len(self.history) * self.block_steps + np.arange(step_count)
        return rates * 0.01 ** (steps / self.decay_steps)

    def train_dataloader(self) -> BatchIterable:
        return BatchIterable(lambda: iter([self.load_block(len(self.history))]), 1)

    def load_block(self, index: int) -> Batch:
        """Return block `index` of the concatenated passes."""
        frame_count, batch_size = self.task.examples.total_frames, self.settings.batch_size
        start = index * self.block_steps * batch_size
        stop = min((index + 1) * self.block_steps, self.step_count) * batch_size
        cached, self._permutations = self._permutations, {}
        parts = []
        for pass_index in range(start // frame_count, (stop - 1) // frame_count + 1):
            if (order := cached.get(pass_index)) is None:
                order = self.create_rng(DATA_STREAM, pass_index).permutation(frame_count)
            self._permutations[pass_index] = order
            offset = pass_index * frame_count
            parts.append(order[max(0, start - offset) : stop - offset])
        return self.loader.gather_with_context(np.concatenate(parts), self.settings.context)
