"""A whole saved model as one module, from samples to decisions."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from scenebench.models.trained_model import TrainedModel
from scenebench.serving.classifier import Classifier
from scenebench.serving.graphs.models import ModelGraph
from scenebench.targets.decisions.calibration import apply_tensor_temperature
from scenebench.targets.decisions.combination import resolve_weights


class MemberGraph(ModelGraph):
    """One member, from features to probabilities at `temperature`."""

    def __init__(self, model: TrainedModel, temperature: float) -> None:
        super().__init__(model)
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        return apply_tensor_temperature(super().forward(features), self.temperature)


class SystemGraph(nn.Module):
    """All members with their front ends, which `front_ends` holds by `repr(member.front_end)`."""

    def __init__(
        self, classifier: Classifier, front_ends: dict[str, Callable[[Tensor], Tensor]]
    ) -> None:
        super().__init__()
        self.classifier, self.front_ends = classifier, front_ends
        self.members = nn.ModuleList(ModelGraph(member.model) for member in classifier.members)

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Return the results of `Target.decide_tensors`.

        Frame-level members give (clips, frames, classes), before any decoding into events.
        """
        classifier, parameters = self.classifier, self.classifier.decision_parameters
        features = {key: front_end(samples) for key, front_end in self.front_ends.items()}
        member_outputs = torch.stack(
            [
                graph(features[repr(member.front_end)])
                for graph, member in zip(self.members, classifier.members, strict=True)
            ],
            dim=3 if classifier.is_frame_level else 2,
        )
        weights = torch.tensor(resolve_weights(classifier.member_weights, classifier.rule))
        mean = (member_outputs * (weights / weights.sum())).sum(-1)
        return classifier.target.decide_tensors(mean, member_outputs, classifier.rule, parameters)
