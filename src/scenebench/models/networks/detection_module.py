"""The Lightning module that trains a frame-level network on crops of continuous frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenebench.models.contract import TrainingTask
from scenebench.models.networks.detection_network import DetectionNetwork
from scenebench.models.networks.schedules import create_cosine_schedule
from scenebench.models.networks.training_module import (
    DATA_STREAM,
    Batch,
    BatchIterable,
    TrainingModule,
)

IGNORED = -1  # the target of frames beyond the ends of a span
OVERHANG_FRACTION = 0.125  # of a crop that may lie beyond a span, as it does in prediction


class DetectionModule(TrainingModule):
    """Half of the crops are drawn around events, so hours of background cost no extra time.

    A class is drawn in proportion to the square root of its event count, which favours rare ones.
    """

    def __init__(self, network: nn.Module, task: TrainingTask, settings: DetectionNetwork) -> None:
        super().__init__(network, task, settings.max_epochs)
        assert task.frames
        self.settings, self.examples = settings, task.frames
        events = self.examples.events
        annotated_seconds = (events.ends - events.starts).sum() * self.examples.frame_seconds
        self.batch_count = settings.count_epoch_batches(annotated_seconds)
        weights = np.bincount(events.labels)[events.labels] ** -0.5
        self.event_probabilities = weights / weights.sum()

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(
            self.network.parameters(),
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            fused=True,
        )
        return create_cosine_schedule(optimizer, self.epoch_count * self.batch_count)

    def train_dataloader(self) -> BatchIterable:
        return BatchIterable(self._generate_batches, self.batch_count)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        frames, targets = batch
        is_scored = (targets != IGNORED).float()
        loss = functional.binary_cross_entropy_with_logits(
            self.network(frames).float(), targets.clamp(min=0), is_scored
        )
        self.step_losses.append(loss.detach())
        return loss

    def _generate_batches(self) -> Iterator[Batch]:
        settings, rng = self.settings, self.create_rng(DATA_STREAM, len(self.history))
        crop_count, length = self.batch_count * settings.batch_size, settings.crop_frames
        is_around_event = np.arange(crop_count) % 2 == 0
        crops = np.where(
            is_around_event[:, None],
            self._draw_event_crops(rng, crop_count),
            self._draw_uniform_crops(rng, crop_count),
        )
        backgrounds = self._draw_uniform_crops(rng, crop_count)
        for rows in np.arange(crop_count).reshape(self.batch_count, -1):
            frames, targets = [], np.zeros((len(rows), length, self.task.class_count), np.float32)
            for row, crop_targets in zip(rows, targets, strict=True):
                span, start = crops[row].tolist()
                frames.append(self._augment(crops[row], backgrounds[row], rng))
                self.examples.encode_targets(span, start, crop_targets)
                crop_targets[: max(0, -start)] = IGNORED
                crop_targets[self.examples.lengths[span] - start :] = IGNORED
            inputs = self.task.examples.normaliser(np.stack(frames))
            yield torch.from_numpy(inputs), torch.from_numpy(targets)

    def _draw_event_crops(self, rng: np.random.Generator, count: int) -> np.ndarray:
        events = self.examples.events
        indices = rng.choice(len(events.starts), count, p=self.event_probabilities)
        frames = rng.integers(events.starts[indices], events.ends[indices])
        return self._position_crops(rng, events.files[indices], frames)

    def _draw_uniform_crops(self, rng: np.random.Generator, count: int) -> np.ndarray:
        lengths = self.examples.lengths
        spans = rng.choice(len(lengths), count, p=lengths / lengths.sum())
        return self._position_crops(rng, spans, rng.integers(lengths[spans]))

    def _position_crops(
        self, rng: np.random.Generator, spans: np.ndarray, frames: np.ndarray
    ) -> np.ndarray:
        """Return (crops, 2): the span and first frame of a random crop around each of `frames`."""
        length = self.settings.crop_frames
        overhang = round(OVERHANG_FRACTION * length)
        starts = frames - rng.integers(length, size=len(frames))
        starts = np.minimum(starts, self.examples.lengths[spans] + overhang - length)
        return np.c_[spans, np.maximum(starts, -overhang)]

    def _augment(
        self, crop: np.ndarray, background: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a crop's log magnitudes. The `background` crop is added if it has no event."""
        settings, length = self.settings, self.settings.crop_frames
        frames = self.examples.read_frames(crop[0], crop[1], length)
        band_count = frames.shape[1]
        if settings.band_shift:
            shift = rng.integers(-settings.band_shift, settings.band_shift + 1)
            frames = frames.take(np.arange(band_count) + shift, axis=1, mode="clip")
        if rng.random() < settings.background_mix and not len(
            self.examples.find_events(background[0], background[1], length)
        ):
            added = self.examples.read_frames(background[0], background[1], length)
            # Powers add. The added audio is attenuated, so that it seldom masks an event.
            added += np.median(frames) - np.median(added) - rng.uniform(0, 1)
            frames = np.logaddexp(2 * frames, 2 * added) / 2
        level, tilt = settings.gain * rng.uniform(-1, 1, 2)
        frames += np.linspace(level - tilt / 2, level + tilt / 2, band_count, dtype=np.float32)
        return frames
