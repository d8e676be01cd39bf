"""A CRNN: convolutions, then GRU layers, then the maximum over time."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from scenebench.base.component import Cost
from scenebench.base.devices import MAX_GRU_KERNEL_UNITS
from scenebench.base.markers import unkeyed
from scenebench.models.networks.convolutional import ConvolutionalNetwork

if TYPE_CHECKING:
    from torch import nn


class Crnn(ConvolutionalNetwork):
    kind = "crnn"
    cell: Literal["paper", "torch"] = "paper"

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        from scenebench.models.kernels.gru import Gru, TorchGru
        from scenebench.models.networks.convnet import ConvNet

        layer_class = Gru if self.cell == "paper" else TorchGru
        build_layer = partial(layer_class, units=self.width, dropout=self.dropout)
        return ConvNet(self, feature_dim, class_count, build_layer)

    @unkeyed
    def describe_layers(self) -> str:
        cell = "Keras 2.0" if self.cell == "paper" else "PyTorch"
        return f"a CRNN of {self.describe_convolutions()}, then {self.depth} GRU layers ({cell}'s)"

    @unkeyed
    def estimate_frame_cost(self, feature_dim: int) -> Cost:
        convolutions = super().estimate_frame_cost(feature_dim)
        seconds = convolutions.seconds + 6e-5 * self.depth / self.batch_size
        is_python_loop = self.cell == "paper" and self.width > MAX_GRU_KERNEL_UNITS
        launch_seconds = self.depth * (3e-4 if is_python_loop else 2e-5)
        return Cost(seconds, convolutions.megabytes, launch_seconds)
