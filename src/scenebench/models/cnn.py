"""The CRNN with each recurrent layer replaced by a dense layer that is shared across frames."""

from typing import TYPE_CHECKING

from scenebench.base.markers import unkeyed
from scenebench.models.networks.convolutional import ConvolutionalNetwork

if TYPE_CHECKING:
    from torch import nn


class Cnn(ConvolutionalNetwork):
    kind = "cnn"

    def build(self, feature_dim: int, class_count: int) -> "nn.Module":
        from torch import nn

        from scenebench.models.kernels.product import Linear
        from scenebench.models.networks.convnet import ConvNet, initialise_he_normal

        def build_dense_layer(input_dim: int) -> nn.Module:
            initialise_he_normal(layer := Linear(input_dim, self.width))
            return nn.Sequential(layer, nn.ReLU(), nn.Dropout(self.dropout))

        return ConvNet(self, feature_dim, class_count, build_dense_layer)

    @unkeyed
    def describe_layers(self) -> str:
        return f"a CNN of {self.describe_convolutions()}, then {self.depth} dense layers per frame"
