"""The networks of the frame-level models, from (clips, frames, values) to logits per frame.

Feature maps are (clips, channels, frames, bands) in channels-last order, which is the fastest on
a CPU and the order of the input.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

INITIAL_LOGIT = -3.0  # most frames are background


def create_output_layer(input_dim: int, class_count: int) -> nn.Linear:
    layer = nn.Linear(input_dim, class_count)
    nn.init.constant_(layer.bias, INITIAL_LOGIT)
    return layer


class BandPairMaximum(nn.Module):
    """Max-pooling over pairs of bands. `max_pool2d` also finds the indices, which is slower."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training or torch.jit.is_tracing() or maps.shape[3] % 2:
            return functional.max_pool2d(maps, (1, 2), ceil_mode=True)
        return torch.maximum(maps[..., 0::2], maps[..., 1::2])


class SpectrogramStem(nn.Module):
    """Two 2-D convolutions that reduce the bands 16 times and keep every frame."""

    def __init__(self, band_count: int, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, channels // 2, (3, 5), (1, 2), (1, 2), bias=False),
            BandPairMaximum(),
            nn.BatchNorm2d(channels // 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels // 2, channels, 3, (1, 2), 1, bias=False),
            BandPairMaximum(),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
        )
        self.output_dim = channels * -(-band_count // 16)

    def forward(self, clips: Tensor) -> Tensor:
        return self.layers(clips[..., None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(2)


class DilatedNetwork(nn.Module):
    """A projection of each frame, then residual convolutions with dilations 1, 2, 4 and so on."""

    def __init__(
        self, input_dim: int, width: int, depth: int, dropout: float, class_count: int
    ) -> None:
        super().__init__()
        self.dropout, self.projection = nn.Dropout(dropout), nn.Linear(input_dim, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, (3, 1), 1, (2**n, 0), (2**n, 1), bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
            )
            for n in range(depth)
        )
        self.output = create_output_layer(width, class_count)

    def forward(self, clips: Tensor) -> Tensor:
        if self.training:  # one mask for all frames of a crop, which is cheaper and stronger
            clips = clips * self.dropout(clips.new_ones(len(clips), 1, clips.shape[2]))
        maps = self.projection(clips)[:, :, None].permute(0, 3, 1, 2)
        for block in self.blocks:
            maps = maps + block(maps)
        return self.output(maps.permute(0, 2, 3, 1).flatten(2))


class RecurrentNetwork(nn.Module):
    """Convolutional blocks on (clips, frames, bands, channels), then GRU layers."""

    def __init__(self, blocks: Sequence[nn.Module], gru: nn.GRU, class_count: int) -> None:
        super().__init__()
        self.blocks, self.gru = nn.Sequential(*blocks), gru
        self.output = create_output_layer(gru.hidden_size * (1 + gru.bidirectional), class_count)

    def forward(self, clips: Tensor) -> Tensor:
        return self.output(self.gru(self.blocks(clips[..., None]).flatten(2).float())[0])
