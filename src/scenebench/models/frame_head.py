"""A frame-level head for the frames of a frozen encoder."""

from typing import TYPE_CHECKING

from pydantic import Field

from scenebench.base.markers import unkeyed
from scenebench.base.settings import UnitFraction
from scenebench.models.networks.detection_network import DetectionNetwork

if TYPE_CHECKING:
    from torch import nn


class FrameHead(DetectionNetwork):
    kind = "frame_head"
    width: int = Field(default=64, ge=1, le=1024)
    depth: int = Field(default=4, ge=0, le=10)
    dropout: UnitFraction = 0.3

    @property
    def context_frames(self) -> int:
        return 2**self.depth - 1

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        from scenebench.models.networks.detection_layers import DilatedNetwork

        return DilatedNetwork(feature_dim, self.width, self.depth, self.dropout, class_count)

    @unkeyed
    def describe_layers(self) -> str:
        return (
            f"a projection of each frame to {self.width} values, then {self.depth} residual dilated"
            " convolutions over time"
        )

    @unkeyed
    def estimate_frame_seconds(self, feature_dim: int) -> float:
        return 2e-10 * self.width * feature_dim + 5e-10 * self.depth * self.width**2
