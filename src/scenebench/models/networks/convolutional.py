"""The settings that the CNN and the CRNN share."""

import math
from typing import Annotated, Literal

from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import OneOrMany, UnitFraction
from scenebench.models.networks.clip_network import ClipNetwork


class ConvolutionalNetwork(ClipNetwork):
    preload_modules = (*ClipNetwork.preload_modules, "scenebench.models.kernels.fused")
    width: int = Field(default=96, ge=1, le=1024)
    pools: OneOrMany[Annotated[int, Field(ge=1, le=128)]] = Field(
        [2, 2, 2], min_length=1, max_length=16
    )
    depth: int = Field(default=2, ge=1, le=16)
    dropout: UnitFraction = 0.25
    momentum: float = Field(default=0.1, gt=0, le=1)
    loss: Literal["binary", "categorical"] = "binary"

    def get_band_counts(self, feature_dim: int) -> list[int]:
        """Return the number of bands at the input of each convolution, and after the last."""
        return [feature_dim // math.prod(self.pools[:n]) for n in range(len(self.pools) + 1)]

    def check_feature_dim(self, feature_dim: int) -> None:
        if not self.get_band_counts(feature_dim)[-1]:
            raise InputError(f"pools {self.pools} leave nothing of {feature_dim} values per frame")

    @unkeyed
    def describe_convolutions(self) -> str:
        return (
            f"{len(self.pools)} layers of {self.width} 5 x 5 convolutions with batch norm, dropout"
            f" of {self.dropout:g} and max-pooling over {', '.join(map(str, self.pools))} bands"
        )

    @unkeyed
    def estimate_frame_cost(self, feature_dim: int) -> Cost:
        inner_bands = sum(self.get_band_counts(feature_dim)[1:-1])
        channel_seconds = (
            2.2e-9 * feature_dim + inner_bands * (1.5e-8 + 1.3e-10 * self.width) + 3e-8 * self.depth
        )
        channel_bytes = 14 * feature_dim + 28 * inner_bands + 100 * self.depth
        return Cost(self.width * channel_seconds, 1e-6 * self.width * channel_bytes)
