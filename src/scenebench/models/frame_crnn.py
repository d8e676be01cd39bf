"""The CRNN with an output for each frame, in place of the maximum over time."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from scenebench.base.markers import unkeyed
from scenebench.base.settings import OneOrMany
from scenebench.models.crnn import Crnn
from scenebench.models.networks.detection_network import DetectionNetwork

if TYPE_CHECKING:
    from torch import nn


class FrameCrnn(DetectionNetwork):
    kind = "frame_crnn"
    width: int = Field(default=32, ge=1, le=1024)
    pools: OneOrMany[Annotated[int, Field(ge=1, le=128)]] = Field(
        [4, 2, 2], min_length=1, max_length=16
    )
    depth: int = Field(default=1, ge=1, le=16)
    bidirectional: bool = True
    gain: float = Field(default=0.7, ge=0)
    background_mix: float = Field(default=0.7, ge=0, le=1)
    band_shift: int = Field(default=1, ge=0)

    @property
    def context_frames(self) -> int:
        return self.crop_frames // 2

    def get_batch_frames(self) -> int:
        """The recurrent state must not run far beyond the length that it was trained on."""
        return 2 * self.crop_frames

    def _get_clip_model(self) -> Crnn:
        return Crnn(**self.model_dump(include={"width", "pools", "depth", "dropout"}))

    def check_feature_dim(self, feature_dim: int) -> None:
        self._get_clip_model().check_feature_dim(feature_dim)

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        from torch import nn

        from scenebench.models.networks.convnet import ConvBlock
        from scenebench.models.networks.detection_layers import RecurrentNetwork

        self.check_feature_dim(feature_dim)
        settings, width = self._get_clip_model(), self.width
        blocks = [ConvBlock(width if n else 1, pool, settings) for n, pool in enumerate(self.pools)]
        input_dim = width * settings.get_band_counts(feature_dim)[-1]
        gru = nn.GRU(
            input_dim, width, self.depth, batch_first=True, bidirectional=self.bidirectional
        )
        return RecurrentNetwork(blocks, gru, class_count)

    @unkeyed
    def describe_layers(self) -> str:
        direction = "bidirectional " if self.bidirectional else ""
        convolutions = self._get_clip_model().describe_convolutions()
        return f"a CRNN of {convolutions}, then {self.depth} {direction}GRU layers"

    @unkeyed
    def estimate_frame_seconds(self, feature_dim: int) -> float:
        return self._get_clip_model().estimate_frame_cost(feature_dim).seconds + 4e-5 * self.depth
