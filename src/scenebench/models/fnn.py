"""The DCASE 2017 baseline: a small network on five frames, and a majority vote per clip."""

from typing import TYPE_CHECKING, Self

from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count, Positive, UnitFraction
from scenebench.models.contract import ProblemSize, TrainingTask
from scenebench.models.networks.frame_network import ContextFrames, FrameNetwork, HiddenSizes

if TYPE_CHECKING:
    from scenebench.models.networks.frame_modules import AdamFrameModule
    from scenebench.models.networks.perceptron import FrameClassifier


class Fnn(FrameNetwork):
    kind = "fnn"
    hidden: HiddenSizes = [50, 50]
    batch_size: Count = 256
    learning_rate: Positive = 0.001
    context: ContextFrames = 2
    dropout: UnitFraction = 0.2
    max_epochs: Count = 200
    warmup_epochs: int = Field(default=101, ge=0)
    patience: Count = 11

    def build(self, feature_dim: int, class_count: int) -> "FrameClassifier":
        from torch import nn

        from scenebench.models.networks.perceptron import (
            MajorityVotePooling,
            MeanLogitPooling,
            MeanProbabilityPooling,
            build_perceptron,
        )

        def initialise(layer: nn.Linear) -> None:
            nn.init.uniform_(layer.weight, -0.05, 0.05)
            nn.init.zeros_(layer.bias)

        layer_sizes = self.get_layer_sizes(feature_dim, class_count)
        pooling_class = {
            "paper": MajorityVotePooling,
            "presence": MeanProbabilityPooling,
            "mean": MeanLogitPooling,
        }[self.pooling]
        return pooling_class(build_perceptron(layer_sizes, initialise, self.dropout), self.context)

    def create_training_module(self, task: TrainingTask) -> "AdamFrameModule":
        from scenebench.models.networks.frame_modules import AdamFrameModule

        return AdamFrameModule(
            self.build(task.shape.feature_dim, task.class_count),
            task,
            self,
            max_epochs=self.max_epochs,
            warmup_epochs=self.warmup_epochs,
            patience=self.patience,
        )

    def adapt_to_halving(self) -> Self:
        return self

    @unkeyed
    def describe(self) -> str:
        return (
            f"{self.describe_layers()} and dropout of {self.dropout:g}, trained by Adam with a"
            f" learning rate of {self.learning_rate:g} for up to {self.max_epochs} epochs"
        )

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        steps_per_epoch = 1 + shape.clip_count * shape.frame_count // self.batch_size
        return self.estimate_steps_cost(shape, self.max_epochs * steps_per_epoch)
