"""The frame DNN: plain SGD for a fixed number of steps, and a sum of log posteriors per clip."""

import math
from typing import TYPE_CHECKING, Any

from pydantic import model_validator

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count, Positive
from scenebench.models.contract import ProblemSize, TrainingTask
from scenebench.models.networks.frame_network import FrameNetwork, HiddenSizes

if TYPE_CHECKING:
    from scenebench.models.networks.frame_modules import SgdFrameModule
    from scenebench.models.networks.perceptron import FrameClassifier


class Dnn(FrameNetwork):
    kind = "dnn"
    hidden: HiddenSizes = [100, 100, 100]
    batch_size: Count = 1024
    learning_rate: Positive = 0.05
    steps: Count = 2000
    decay: bool = False
    decay_steps: Count = 5000

    @model_validator(mode="before")
    @classmethod
    def _expand_decay_schedule(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """`learning_rate: decay` is shorthand for the paper's schedule."""
        is_shorthand = settings.get("learning_rate") == "decay"
        return settings | {"learning_rate": 0.1, "decay": True} if is_shorthand else settings

    def build(self, feature_dim: int, class_count: int) -> "FrameClassifier":
        from torch import nn

        from scenebench.models.networks.perceptron import (
            MeanLogitPooling,
            MeanProbabilityPooling,
            build_perceptron,
        )

        def initialise(layer: nn.Linear) -> None:
            limit = math.sqrt(3 / layer.in_features)
            nn.init.uniform_(layer.weight, -limit, limit)
            nn.init.zeros_(layer.bias)

        layers = build_perceptron(self.get_layer_sizes(feature_dim, class_count), initialise)
        output_bias = layers.get_parameter(f"{len(layers) - 1}.bias")
        nn.init.uniform_(output_bias, -math.sqrt(3), math.sqrt(3))
        pooling_class = MeanProbabilityPooling if self.pooling == "presence" else MeanLogitPooling
        return pooling_class(layers, self.context)

    def create_training_module(self, task: TrainingTask) -> "SgdFrameModule":
        from scenebench.models.networks.frame_modules import SgdFrameModule

        network = self.build(task.shape.feature_dim, task.class_count)
        decay_steps = self.decay_steps if self.decay else None
        return SgdFrameModule(network, task, self, step_count=self.steps, decay_steps=decay_steps)

    @unkeyed
    def describe(self) -> str:
        decay = f" that falls a hundredfold over {self.decay_steps:,} steps" if self.decay else ""
        return (
            f"{self.describe_layers()}, trained by {self.steps:,} steps of SGD on batches of"
            f" {self.batch_size:,} frames with a learning rate of {self.learning_rate:g}{decay}"
        )

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        return self.estimate_steps_cost(shape, self.steps)
