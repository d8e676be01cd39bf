"""The base class of networks that are trained on whole clips."""

import math
from typing import TYPE_CHECKING, Self

from scenebench.base.component import Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.models.contract import ProblemSize, TrainingTask
from scenebench.models.networks.clip_settings import ClipSettings
from scenebench.targets import TARGETS

if TYPE_CHECKING:
    from scenebench.models.networks.clip_module import ClipModule


class ClipNetwork(ClipSettings):
    def create_training_module(self, task: TrainingTask) -> "ClipModule":
        from scenebench.models.networks.clip_module import ClipModule

        return ClipModule(self.build(task.shape.feature_dim, task.class_count), task, self)

    def adapt_to_target(self, target: str) -> Self:
        model = super().adapt_to_target(target)
        if model.loss == "huber" and TARGETS[target].has_probabilities:
            raise InputError(
                "`loss: huber` is for `target: regression`. Use categorical or binary."
            )
        return model

    def adapt_to_halving(self) -> Self:
        return self.model_copy(update={"monitor": "accuracy"}) if self.monitor == "none" else self

    @unkeyed
    def describe_layers(self) -> str:
        raise NotImplementedError

    @unkeyed
    def describe(self) -> str:
        optimiser = f"AdamW (weight decay {self.weight_decay:g})" if self.weight_decay else "Adam"
        duration = f"for {self.max_epochs} epochs"
        if self.monitor != "none":
            duration = (
                f"for up to {self.max_epochs} epochs, stopping after {self.patience} without a"
                f" better validation {self.monitor.replace('_', ' ')}"
            )
        augmentations = {
            f"crops of {self.crop_frames} frames": self.crop_frames,
            f"mixup (alpha {self.mixup:g})": self.mixup,
            f"SpecAugment (stripes of up to {self.spec_augment:.0%})": self.spec_augment,
            "circular time shifts": self.time_shift,
            f"Freq-MixStyle (in {self.freq_mixstyle:.0%} of batches)": self.freq_mixstyle,
        }
        enabled = ", ".join(name for name, setting in augmentations.items() if setting)
        loss = "the Huber loss" if self.loss == "huber" else f"{self.loss} cross-entropy"
        description = (
            f"{self.describe_layers()}, trained by {optimiser} on {loss} with a"
            f" {self.schedule} learning rate of {self.learning_rate:g}, in batches of"
            f" {self.batch_size}, {duration}"
        )
        return f"{description}, with {enabled}" if enabled else description

    @unkeyed
    def estimate_frame_cost(self, feature_dim: int) -> Cost:
        """Estimate the cost of one forward and backward pass over one frame."""
        return Cost(1e-5, 0.03)

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        frame_count = self.crop_frames or shape.frame_count
        frame_cost = self.estimate_frame_cost(shape.feature_dim)
        step_count = math.ceil(shape.clip_count / self.batch_size)
        batch_frames = max(
            min(self.batch_size, shape.clip_count) * frame_count, 8192, shape.frame_count
        )
        epoch_seconds = 3e-3 * step_count + shape.clip_count * frame_count * frame_cost.seconds
        return Cost(
            self.max_epochs * epoch_seconds,
            50 + batch_frames * frame_cost.megabytes,
            self.max_epochs * step_count * (8e-3 + frame_count * frame_cost.host_seconds),
        )
