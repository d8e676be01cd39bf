"""The Lightning module that trains a network on whole clips."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor, nn
from torch.nn import functional

from scenebench.base import devices
from scenebench.models.contract import CandidateFailedError, TrainingTask
from scenebench.models.examples import split_equal_length_batches
from scenebench.models.networks.augmentation import augment_batch
from scenebench.models.networks.batch_loader import BatchLoader, to_device
from scenebench.models.networks.callbacks import BestWeights
from scenebench.models.networks.clip_settings import ClipSettings
from scenebench.models.networks.schedules import create_cosine_schedule
from scenebench.models.networks.training_module import (
    DATA_STREAM,
    Batch,
    BatchIterable,
    TrainingModule,
)

EARLY_STOPPING_MIN_DELTA = 0.001


class ClipModule(TrainingModule):
    def __init__(self, network: nn.Module, task: TrainingTask, settings: ClipSettings) -> None:
        super().__init__(network, task, settings.max_epochs)
        self.settings = settings
        is_validation = task.is_validation & (settings.monitor != "none")
        self.train_loader = BatchLoader(task.examples.select(~is_validation), devices.get_device())
        self.validation_loader = BatchLoader(
            task.examples.select(is_validation), devices.get_device()
        )
        train_lengths = self.train_loader.examples.lengths
        self.crop_frames = settings.crop_frames or int(np.median(train_lengths))
        # Batch norm cannot train on a single clip, so a last batch of one is dropped.
        last_start = len(train_lengths) - min(2, settings.batch_size)
        self.batch_starts = range(0, last_start + 1, settings.batch_size)
        if not self.batch_starts:
            raise CandidateFailedError(
                "a network needs at least 2 training clips besides validation clips"
            )
        self._validation_outputs: list[Batch] = []

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.network.parameters()}]

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(
            self.get_parameter_groups(),
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            fused=True,
        )
        if self.settings.schedule == "constant":
            return optimizer
        return create_cosine_schedule(optimizer, self.epoch_count * len(self.batch_starts))

    def configure_callbacks(self) -> list[Callback]:
        if not len(self.validation_loader.examples):
            return []
        mode: Literal["min", "max"] = "min" if self.settings.monitor == "loss" else "max"
        monitor = "validation_loss" if self.settings.monitor == "loss" else self.settings.monitor
        return [
            EarlyStopping(monitor, EARLY_STOPPING_MIN_DELTA, self.settings.patience, mode=mode),
            BestWeights(monitor, mode),
        ]

    def train_dataloader(self) -> BatchIterable:
        return BatchIterable(self._generate_train_batches, len(self.batch_starts))

    def _generate_train_batches(self) -> Iterator[Batch]:
        loader, rng = self.train_loader, self.create_rng(DATA_STREAM, len(self.history))
        order = rng.permutation(len(loader.examples))
        for start in self.batch_starts:
            indices = order[start : start + self.settings.batch_size]
            lengths = loader.examples.lengths[indices]
            times = np.stack([draw_crop(length, self.crop_frames, rng) for length in lengths])
            clips, targets = augment_batch(
                loader.gather_frames(indices, times),
                to_device(self._encode_labels(loader.examples.labels[indices]), loader.device),
                self.settings,
                rng,
            )
            yield torch.as_tensor(clips), torch.as_tensor(targets)

    def val_dataloader(self) -> BatchIterable:
        loader, lengths = self.validation_loader, self.validation_loader.examples.lengths
        batches = list(split_equal_length_batches(lengths, self.settings.get_batch_frames()))

        def generate_batches() -> Iterator[Batch]:
            for indices in map(np.array, batches):
                clips = loader.gather_frames(indices, np.arange(lengths[indices[0]])[None])
                yield torch.as_tensor(clips), torch.from_numpy(indices)

        return BatchIterable(generate_batches, len(batches))

    def training_step(self, batch: Batch) -> Tensor:
        clips, targets = batch
        loss = self.compute_loss(self.network(clips), targets)
        self.step_losses.append(loss.detach())
        return loss

    def validation_step(self, batch: Batch) -> None:
        clips, indices = batch
        self._validation_outputs.append((self.network(clips), indices))

    def on_validation_epoch_end(self) -> None:
        logits, indices = (
            torch.cat(parts).cpu() for parts in zip(*self._validation_outputs, strict=True)
        )
        self._validation_outputs.clear()
        task, labels = self.task, self.validation_loader.examples.labels[indices.numpy()]
        loss = self.compute_loss(logits, torch.from_numpy(self._encode_labels(labels)))
        outputs = task.target.compute_outputs(logits.float().numpy())
        scores = task.target.compute_validation_metrics(outputs, labels, task.class_weights)
        self.validation_metrics = {"validation_loss": loss.item()} | scores

    def compute_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.settings.loss == "binary" and self.task.target.is_exclusive:
            clip_weights = (targets * self.class_weights.to(logits.device)).sum(1)
            return (compute_softmax_binary_cross_entropy(logits, targets) * clip_weights).mean()
        return super().compute_loss(logits, targets)

    def _encode_labels(self, labels: np.ndarray) -> np.ndarray:
        return self.task.target.encode_outputs(labels, self.task.class_count)


def draw_crop(length: int, crop_frames: int, rng: np.random.Generator) -> np.ndarray:
    """Return frame indices that crop a longer clip at random, or tile a shorter one."""
    start = 0 if length < crop_frames else rng.integers(length - crop_frames + 1)
    return (start + np.arange(crop_frames)) % length


def compute_softmax_binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return each clip's binary cross-entropy of softmax outputs, the loss of Jallet et al.

    Keras clips the probabilities, which leaves a confidently wrong network without a gradient.
    This stays in log space: only the top class's 1 - p can underflow, and it is the others' sum.
    """
    log_probabilities = logits.float().log_softmax(1)
    is_top = functional.one_hot(log_probabilities.argmax(1), logits.shape[1]).bool()
    others = log_probabilities.masked_fill(is_top, -math.inf)
    log_complements = torch.where(is_top, others.logsumexp(1, True), (-others.exp()).log1p())
    return -(targets * log_probabilities + (1 - targets) * log_complements).mean(1)
