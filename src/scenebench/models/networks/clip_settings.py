"""The training settings of networks on whole clips."""

from typing import Literal

from pydantic import Field

from scenebench.base.settings import Count, Positive, UnitFraction
from scenebench.models.networks.network import Network

Monitor = Literal["accuracy", "binary_accuracy", "loss", "none"]


class ClipSettings(Network):
    """The fields that `ClipModule` reads. docs/models.md describes them."""

    max_epochs: Count = 200
    patience: Count = 25
    batch_size: Count = 32
    learning_rate: Positive = 0.001
    schedule: Literal["constant", "cosine"] = "constant"
    weight_decay: float = Field(default=0, ge=0)
    loss: Literal["binary", "categorical", "huber"] = "categorical"
    monitor: Monitor = "accuracy"
    crop_frames: Count | None = None
    mixup: float = Field(default=0, ge=0)
    spec_augment: UnitFraction = 0
    time_shift: float = Field(default=0, ge=0, le=1)
    freq_mixstyle: float = Field(default=0, ge=0, le=1)
