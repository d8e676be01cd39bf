"""A pretrained encoder with a new output layer, fine-tuned on the clips."""

import math
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count, Positive, UnitFraction
from scenebench.features.contract import Feature
from scenebench.features.embedding import DEFAULT_NETWORK_SIZE, MULTIPLY_ADDS_PER_SECOND, Embedding
from scenebench.features.encoders.families import NetworkSize
from scenebench.features.prepared import EncoderInputFeature
from scenebench.models.contract import ProblemSize, TrainingTask, Weights
from scenebench.models.networks.clip_network import ClipNetwork
from scenebench.models.networks.clip_settings import Monitor

if TYPE_CHECKING:
    from scenebench.models.networks.encoder_classifier import EncoderClassifier
    from scenebench.models.networks.finetuning import FinetuneModule


class Finetune(ClipNetwork):
    kind = "finetune"
    is_pretrained = True
    libraries = ("torch", "lightning", "transformers")
    frozen_layers: int = Field(default=0, ge=0)
    pretrained_learning_rate: Positive = 5e-5
    dropout: UnitFraction = 0.2
    max_epochs: Count = 10
    batch_size: int = Field(default=16, ge=2)
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: float = Field(default=0.01, ge=0)
    monitor: Monitor = "none"
    time_shift: float = Field(default=1, ge=0, le=1)
    size: NetworkSize = Field(
        default=DEFAULT_NETWORK_SIZE, exclude=True
    )  # the encoder's, for cost estimates

    @property
    def standardises(self) -> bool:
        return False

    def adapt_to_feature(self, feature: Feature) -> tuple[Self, Feature]:
        """Replace the embedding by the encoder's input, since the encoder is part of the model."""
        if not isinstance(feature, Embedding) or feature.is_onnx:
            raise InputError(
                "finetune takes one encoder from transformers as its features, such as"
                " [whisper-tiny]"
            )
        model = self.model_copy(update={"size": feature.size or DEFAULT_NETWORK_SIZE})
        return model, EncoderInputFeature(encoder=feature)

    def create_training_module(self, task: TrainingTask) -> "FinetuneModule":
        from scenebench.models.networks.encoder_classifier import EncoderClassifier
        from scenebench.models.networks.finetuning import FinetuneModule

        network = EncoderClassifier(
            task.pretrained, task.class_count, self.frozen_layers, self.dropout
        )
        return FinetuneModule(network, task, self, self.pretrained_learning_rate)

    def load_network(
        self, weights: Weights, feature_dim: int, class_count: int
    ) -> "EncoderClassifier":
        from scenebench.models.networks.encoder_classifier import EncoderClassifier

        return EncoderClassifier.from_packed(weights, class_count)

    @unkeyed
    def describe_layers(self) -> str:
        frozen = f", its first {self.frozen_layers} layers frozen" if self.frozen_layers else ""
        return (
            f"a pretrained encoder (learning rate {self.pretrained_learning_rate:g}{frozen}) under"
            " a linear layer on each of its layers' mean and standard deviation over time"
        )

    @unkeyed
    def estimate_cost(self, shape: ProblemSize) -> Cost:
        size, clip_seconds = self.size, shape.frame_count / 100
        if size.padded_to:
            clip_seconds = size.padded_to * math.ceil(clip_seconds / size.padded_to)
        frozen_fraction = min(1, self.frozen_layers / max(1, len(size.widths) - 1))
        multiply_adds = (3 - 2 * frozen_fraction) * size.multiply_adds * clip_seconds
        # The backward pass stores about one activation per 100 multiply-adds of the forward pass.
        activation_bytes = 4 * min(self.batch_size, shape.clip_count) * multiply_adds / 300
        return Cost(
            self.max_epochs * shape.clip_count * multiply_adds / MULTIPLY_ADDS_PER_SECOND,
            400 + (activation_bytes + 32 * size.parameters) / 1e6,
        )
