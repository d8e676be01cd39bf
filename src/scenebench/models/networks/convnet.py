"""The convolutional blocks and the output layer that the CNN and the CRNN share."""

import math
from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from scenebench.models.kernels import spectral
from scenebench.models.kernels.product import can_use_cpu_kernels
from scenebench.models.networks.convolutional import ConvolutionalNetwork

# With fewer channels, the transforms cost more than the multiplications that they save.
MIN_SPECTRAL_CHANNELS = 32


def initialise_he_normal(layer: nn.Conv2d | nn.Linear) -> None:
    """Keras 2.0's initialiser: truncated at two standard deviations, and not rescaled."""
    std = math.sqrt(2 / layer.weight[0].numel())
    nn.init.trunc_normal_(layer.weight, 0, std, -2 * std, 2 * std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def convolve(inputs: Tensor, weight: Tensor) -> Tensor:
    """Apply a zero-padded 5 x 5 convolution to (clips, frames, bands, channels)."""
    if can_use_cpu_kernels(inputs) and weight.shape[1] >= MIN_SPECTRAL_CHANNELS:
        return spectral.convolve(inputs, weight)
    return functional.conv2d(inputs.permute(0, 3, 1, 2), weight, padding=2).permute(0, 2, 3, 1)


class ConvBlock(nn.Module):
    """Convolution, batch norm, ReLU, dropout and pooling, on (clips, frames, bands, channels)."""

    def __init__(self, input_channels: int, pool: int, settings: ConvolutionalNetwork) -> None:
        super().__init__()
        self.pool, self.dropout = pool, settings.dropout
        # Batch norm cancels the bias, which exists only to match the paper's parameter count.
        self.convolution = nn.Conv2d(input_channels, settings.width, spectral.KERNEL_SIZE)
        self.norm = nn.BatchNorm2d(settings.width, eps=1e-3, momentum=settings.momentum)
        initialise_he_normal(self.convolution)

    def forward(self, inputs: Tensor) -> Tensor:
        maps = convolve(inputs, self.convolution.weight)
        if self.training and maps.is_cpu:
            from scenebench.models.kernels.fused import apply_norm_dropout_pool

            return apply_norm_dropout_pool(maps, self.norm, self.dropout, self.pool)
        maps = functional.dropout(self.norm(maps.permute(0, 3, 1, 2)), self.dropout, self.training)
        # ReLU commutes with max-pooling, and is cheaper after it.
        return functional.max_pool2d(maps, (1, self.pool)).relu().permute(0, 2, 3, 1)


class ConvNet(nn.Module):
    """Maps (clips, frames, bands) to (clips, classes) logits.

    `build_layer(input_dim)` creates each of the layers between the convolutions and the output.
    """

    def __init__(
        self,
        settings: ConvolutionalNetwork,
        feature_dim: int,
        class_count: int,
        build_layer: Callable[[int], nn.Module],
    ) -> None:
        super().__init__()
        settings.check_feature_dim(feature_dim)
        width, band_count = settings.width, settings.get_band_counts(feature_dim)[-1]
        self.blocks = nn.Sequential(
            *(ConvBlock(width if n else 1, pool, settings) for n, pool in enumerate(settings.pools))
        )
        self.layers = nn.Sequential(
            *(build_layer(width if n else width * band_count) for n in range(settings.depth))
        )
        self.output = nn.Linear(width, class_count)
        initialise_he_normal(self.output)

    def forward(self, clips: Tensor) -> Tensor:
        return self.output(self.layers(self.blocks(clips[..., None]).flatten(2)).max(1).values)
