"""A small, fast frame-level network for spectrograms."""

from typing import TYPE_CHECKING

from pydantic import Field

from scenebench.base.markers import unkeyed
from scenebench.models.networks.detection_network import DetectionNetwork

if TYPE_CHECKING:
    from torch import nn


class FrameCnn(DetectionNetwork):
    kind = "frame_cnn"
    width: int = Field(default=64, ge=4, le=1024)
    depth: int = Field(default=5, ge=1, le=10)
    gain: float = Field(default=0.7, ge=0)
    background_mix: float = Field(default=0.7, ge=0, le=1)
    band_shift: int = Field(default=1, ge=0)

    @property
    def context_frames(self) -> int:
        return 2**self.depth + 1

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        from torch import nn

        from scenebench.models.networks.detection_layers import DilatedNetwork, SpectrogramStem

        stem = SpectrogramStem(feature_dim, self.width // 2)
        return nn.Sequential(
            stem, DilatedNetwork(stem.output_dim, self.width, self.depth, self.dropout, class_count)
        )

    @unkeyed
    def describe_layers(self) -> str:
        return (
            f"two 2-D convolutions that pool frequency only, then {self.depth} residual dilated"
            f" convolutions over time, {self.width} wide"
        )

    @unkeyed
    def estimate_frame_seconds(self, feature_dim: int) -> float:
        return 3e-9 * self.width * feature_dim + 5e-10 * self.depth * self.width**2
