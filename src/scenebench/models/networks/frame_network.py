"""The base class of networks that classify single frames."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import OneOrMany
from scenebench.models.contract import ProblemSize
from scenebench.models.networks.network import Network

HiddenSizes = Annotated[
    OneOrMany[Annotated[int, Field(ge=1, le=16384)]], Field(min_length=1, max_length=32)
]
ContextFrames = Annotated[int, Field(ge=0, le=50)]  # on either side of a frame


class FrameNetwork(Network):
    preload_modules = (
        *Network.preload_modules,
        "scenebench.models.kernels.perceptron_steps",
        "scenebench.models.networks.frame_modules",
    )
    hidden: HiddenSizes
    context: ContextFrames = 0
    pooling: Literal["paper", "presence", "mean"] = "paper"  # of frame scores into the clip's score

    def select_precision(self, requested: str) -> str:
        """Narrow layers are no faster in bf16."""
        return "float32" if requested == "auto" and max(self.hidden) <= 64 else requested

    def get_layer_sizes(self, feature_dim: int, class_count: int) -> list[tuple[int, int]]:
        """Return the input and output size of each linear layer."""
        return list(pairwise([feature_dim * (2 * self.context + 1), *self.hidden, class_count]))

    @unkeyed
    def describe_layers(self) -> str:
        frames = f"{2 * self.context + 1} frames at a time" if self.context else "single frames"
        return f"a network on {frames} with ReLU layers of {', '.join(map(str, self.hidden))} units"

    @unkeyed
    def estimate_steps_cost(self, shape: ProblemSize, step_count: float) -> Cost:
        layer_sizes = self.get_layer_sizes(shape.feature_dim, shape.class_count)
        weight_count = sum(input_dim * output_dim for input_dim, output_dim in layer_sizes)
        step_seconds = 5e-4 + self.batch_size * (4e-11 * weight_count + 5e-9 * sum(self.hidden))
        activation_count = max(8192, self.batch_size, shape.frame_count) * max(self.hidden)
        byte_count = (
            20 * weight_count + 12 * activation_count + 8 * shape.clip_count * shape.frame_count
        )
        launch_seconds = step_count * (1e-3 + 2e-4 * len(self.hidden))
        return Cost(step_count * step_seconds, 100 + 1e-6 * byte_count, launch_seconds)
