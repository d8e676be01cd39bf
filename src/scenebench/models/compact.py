"""A small residual CNN for spectrograms, trained from scratch."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count, Positive, UnitFraction
from scenebench.models.networks.clip_network import ClipNetwork
from scenebench.models.networks.clip_settings import Monitor

if TYPE_CHECKING:
    from torch import nn


class Compact(ClipNetwork):
    kind = "compact"
    width: int = Field(default=24, ge=1, le=256)
    dropout: UnitFraction = 0.2
    max_epochs: Count = 80
    patience: Count = 80
    batch_size: Count = 16
    learning_rate: Positive = 0.003
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: float = Field(default=0.05, ge=0)
    monitor: Monitor = "none"
    mixup: float = Field(default=0.2, ge=0)
    spec_augment: UnitFraction = 0.15
    time_shift: float = Field(default=1, ge=0, le=1)
    freq_mixstyle: float = Field(default=0.2, ge=0, le=1)

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        from scenebench.models.networks.resnet import ResNet

        return ResNet(feature_dim, class_count, self.width, self.dropout)

    @unkeyed
    def describe_layers(self) -> str:
        return f"a residual CNN of a stem and three stages, {self.width} to {8 * self.width} wide"

    @unkeyed
    def estimate_frame_cost(self, feature_dim: int) -> Cost:
        activation_count = feature_dim * self.width
        return Cost(activation_count * (2.5e-9 + 1.7e-10 * self.width), 12e-6 * activation_count)
