"""The base class of frame-level models: networks with an output for each frame."""

import math
from typing import TYPE_CHECKING, Self

from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count, Positive, UnitFraction
from scenebench.features.contract import Feature
from scenebench.models.contract import ProblemSize, TrainingTask
from scenebench.models.networks.network import Network

if TYPE_CHECKING:
    from scenebench.models.networks.detection_module import DetectionModule

# An epoch's batches grow with the square root of the annotated time, within these limits.
MIN_EPOCH_BATCHES, MAX_EPOCH_BATCHES, BATCHES_PER_ROOT_SECOND = 20, 150, 2.5


class DetectionNetwork(Network):
    """`build` returns a module from (clips, frames, feature_dim) to (clips, frames, classes)."""

    supported_targets = ("multiple",)
    is_frame_level = True

    max_epochs: Count = 20
    epoch_batches: Count | None = None
    batch_size: Count = 6
    crop_frames: int = Field(default=192, ge=8, le=100_000)
    learning_rate: Positive = 0.005
    weight_decay: float = Field(default=0.05, ge=0)
    dropout: UnitFraction = 0.1
    # Augmentations of log spectra.
    gain: float = Field(default=0, ge=0)
    background_mix: float = Field(default=0, ge=0, le=1)
    band_shift: int = Field(default=0, ge=0)

    def create_training_module(self, task: TrainingTask) -> "DetectionModule":
        from scenebench.models.networks.detection_module import DetectionModule

        return DetectionModule(self.build(task.shape.feature_dim, task.class_count), task, self)

    def count_epoch_batches(self, annotated_seconds: float) -> int:
        count = round(BATCHES_PER_ROOT_SECOND * math.sqrt(annotated_seconds))
        return self.epoch_batches or min(max(count, MIN_EPOCH_BATCHES), MAX_EPOCH_BATCHES)

    def get_batch_frames(self) -> int:
        return 1024

    def adapt_to_feature(self, feature: Feature) -> tuple[Self, Feature]:
        from scenebench.features.continuous import ContinuousFeature
        from scenebench.features.precomputed import Precomputed
        from scenebench.features.precomputed_track import PrecomputedTrack

        if not feature.supports_continuous:
            raise InputError(
                f"{self.kind} needs frames, such as logmel or an embedding, not {feature.kind}"
            )
        # The augmentations add to log magnitudes, so by default they apply to nothing else.
        unset = {"gain", "background_mix", "band_shift"} - self.model_fields_set
        model = (
            self if feature.kind == "logmel" else self.model_copy(update=dict.fromkeys(unset, 0))
        )
        if isinstance(feature, Precomputed):
            if not feature.frames_per_second:
                raise InputError(f"{self.kind} needs the `frame_rate` of the precomputed frames")
            return model, PrecomputedTrack(**feature.model_dump())
        return model, ContinuousFeature(source=feature)

    def adapt_to_target(self, target: str) -> Self:
        """Any target passes here, since `System.adapt_to_frame_rate` checks for annotations."""
        return self

    def adapt_to_halving(self) -> Self:
        raise InputError(f"{self.kind} has no validation loss to rank by. Use `search: grid`")

    def select_precision(self, requested: str) -> str:
        """These layers are too narrow to be faster in bf16."""
        return "float32" if requested == "auto" else requested

    @unkeyed
    def describe_layers(self) -> str:
        raise NotImplementedError

    @unkeyed
    def describe(self) -> str:
        augmentations = {
            "random gain and spectral tilt": self.gain,
            "added background": self.background_mix,
            "frequency shifts": self.band_shift,
        }
        enabled = ", ".join(name for name, setting in augmentations.items() if setting)
        return (
            f"{self.describe_layers()}, with a sigmoid per class and frame, trained by AdamW on"
            f" binary cross-entropy with a cosine learning rate of {self.learning_rate:g}, for"
            f" {self.max_epochs} epochs of batches of {self.batch_size} crops of"
            f" {self.crop_frames} frames, half of them drawn around events"
            + (f", with {enabled}" if enabled else "")
        )

    @unkeyed
    def estimate_frame_seconds(self, feature_dim: int) -> float:
        """Estimate the time of one forward and backward pass over one frame."""
        raise NotImplementedError

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        frame_count = shape.clip_count * shape.frame_count
        # The annotated time is unknown here: assume a quarter of the frames, at 50 per second.
        step_count = self.max_epochs * self.count_epoch_batches(frame_count / 200)
        frame_seconds = self.estimate_frame_seconds(shape.feature_dim)
        step_seconds = 5e-3 + self.batch_size * self.crop_frames * frame_seconds
        track_mb = 2e-6 * frame_count * shape.class_count
        seconds = step_count * step_seconds + frame_count * frame_seconds / 10
        return Cost(seconds, 300 + track_mb, 8e-3 * step_count)
