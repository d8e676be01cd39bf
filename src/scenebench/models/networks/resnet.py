"""The layers of the compact CNN."""

import torch
from torch import Tensor, nn


def build_conv_norm(input_channels: int, output_channels: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(input_channels, output_channels, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels))


class ResidualStage(nn.Module):
    """Halves time and frequency, doubles the channels, and adds a residual convolution."""

    def __init__(self, input_channels: int) -> None:
        super().__init__()
        self.reduce = build_conv_norm(input_channels, 2 * input_channels, stride=2)
        self.refine = build_conv_norm(2 * input_channels, 2 * input_channels)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.reduce(maps).relu_()
        return self.refine(maps).add_(maps).relu_()


class ResNet(nn.Module):
    """Maps (clips, frames, bands) to (clips, classes) logits."""

    def __init__(self, feature_dim: int, class_count: int, width: int, dropout: float) -> None:
        super().__init__()
        band_count = -(-feature_dim // 16)  # after four strides of 2
        stem = build_conv_norm(1, width, stride=2), nn.ReLU(inplace=True)
        self.stages = nn.Sequential(*stem, *(ResidualStage(factor * width) for factor in (1, 2, 4)))
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(2 * 8 * width * band_count, class_count)
        nn.init.zeros_(self.output.weight)

    def forward(self, clips: Tensor) -> Tensor:
        maps = self.stages(clips[..., None].permute(0, 3, 1, 2))
        # Pool over time only, to keep pitch: the mean suits textures, the maximum short events.
        pooled = torch.cat([maps.mean(2), maps.max(2).values], 1).flatten(1)
        return self.output(self.dropout(pooled) / 4)
