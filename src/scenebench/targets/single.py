"""One label per clip, encoded as (clips,) class indices."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.targets.contract import LabelSuggestions, StudyDefaults, Target
from scenebench.targets.decisions.calibration import (
    apply_temperature,
    apply_tensor_temperature,
    fit_temperature,
)
from scenebench.targets.decisions.combination import (
    EnsembleRule,
    average_segments,
    combine_single_label,
)
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.pooling import reduce_by_subject
from scenebench.targets.encoding import EncodedLabels
from scenebench.targets.metrics.multiclass import METRICS

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor


class SingleLabelTarget(Target):
    name = "single"
    description = "one label per clip"
    is_exclusive = True
    min_class_count = 2
    label_column = "label"

    metrics = {metric.name: metric for metric in METRICS}
    decision_metric = "accuracy"
    operating_point_metric = "balanced_accuracy"
    class_metric = "f1"
    fits_thresholds = False

    report_sections = (
        "label_review",
        "confusion",
        "precision_recall",
        "always_wrong",
        "hard_clips",
        "confused_pair",
        "class_recall",
        "operating_points",
        "binary_curves",
    )
    pooling_method = (
        "The probabilities for each {subject} are the mean over its clips. Its label is that of"
        " most of its clips, and a tie goes to the class that is rarer in the data set."
    )

    def parse_labels(self, cells: Iterable[str]) -> EncodedLabels:
        classes, labels = np.unique(np.array(list(cells), str), return_inverse=True)
        return EncodedLabels(classes.tolist(), labels)

    def encode_labels(self, cells: Iterable[str], classes: Sequence[str]) -> np.ndarray:
        indices = {name: index for index, name in enumerate(classes)}
        return np.array([indices[cell] for cell in cells], np.intp)

    def find_invalid_cells(self, cells: Iterable[str], classes: Sequence[str]) -> list[str]:
        return sorted(set(cells) - {"", *classes})

    def format_labels(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        return np.array(classes, object)[labels]

    def encode_indicators(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        return labels[..., None] == np.arange(class_count)

    def mark_class(self, labels: np.ndarray, class_index: int) -> np.ndarray:
        return labels == class_index

    def mark_clips_with(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        return class_mask[labels]

    def count_classes(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        return np.bincount(labels, minlength=class_count)

    def list_positives(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(labels)), labels.astype(np.intp)

    def select_classes(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        return (np.cumsum(class_mask) - 1)[labels]

    def assign_strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def count_strata_per_group(self, groups: np.ndarray, labels: np.ndarray) -> "csr_array":
        from scipy.sparse import coo_array

        return coo_array((np.ones(len(groups)), (groups, labels))).tocsr()

    def mark_untestable_clips(self, labels: np.ndarray, group_counts: np.ndarray) -> np.ndarray:
        """A class with one group could only be tested on a model that was not trained on it."""
        return group_counts[labels] < 2

    def mark_scorable_classes(self, in_test: np.ndarray, in_training: np.ndarray) -> np.ndarray:
        """A class without training clips still counts, as errors."""
        return in_test

    def is_trainable(self, in_training: np.ndarray) -> bool:
        return bool(in_training.sum() >= self.min_class_count)

    def get_study_defaults(self, is_imbalanced: bool) -> StudyDefaults:
        if is_imbalanced:
            return StudyDefaults("balanced_accuracy", "balanced")
        return StudyDefaults("accuracy")

    def compute_loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None") -> "Tensor":
        from torch.nn import functional

        return functional.cross_entropy(logits.float(), truth, weights)

    def compute_validation_metrics(
        self, outputs: np.ndarray, labels: np.ndarray, class_weights: np.ndarray
    ) -> dict[str, float]:
        weights = class_weights[labels]
        agreement = ((outputs > 0.5) == self.encode_indicators(labels, outputs.shape[1])).mean(
            axis=1
        )
        return {
            "accuracy": float(np.average(outputs.argmax(axis=1) == labels, weights=weights)),
            "binary_accuracy": float(np.average(agreement, weights=weights)),
        }

    def compute_frame_accuracy(
        self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor"
    ) -> tuple[float, dict[str, float]]:
        weights = class_weights[labels]
        total = weights.sum().item()
        return total, {"accuracy": weights[logits.argmax(1) == labels].sum().item() / total}

    def compute_outputs(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import softmax

        return softmax(logits.astype(float), axis=-1)

    def activate_tensor(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(-1)

    def decide_tensors(
        self, mean: "Tensor", members: "Tensor", rule: EnsembleRule, parameters: DecisionParameters
    ) -> tuple["Tensor", "Tensor"]:
        import torch

        class_indices, ranking = torch.arange(mean.shape[1]), mean
        if rule == "vote":
            votes = (members.argmax(1, keepdim=True) == class_indices[:, None]).float()
            ranking = 2 * votes.sum(2) + mean  # the mean is at most 1, so it only breaks ties
        decisions = ranking.argmax(1, keepdim=True) == class_indices
        calibrated = apply_tensor_temperature(mean, parameters.temperature)
        if parameters.thresholds:
            is_above = calibrated >= torch.tensor(parameters.thresholds)
            if (positive := parameters.positive_class) is None:
                return calibrated, decisions & is_above
            # Exclusive or: the other class is predicted where the positive one is not.
            decisions = is_above[:, positive : positive + 1] ^ (class_indices != positive)
        return calibrated, decisions

    def make_decisions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=-1).astype(np.int16)

    def combine_members(
        self,
        outputs: Sequence[np.ndarray],
        decisions: Sequence[np.ndarray],
        weights: Sequence[float],
        rule: EnsembleRule,
        decide: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        return combine_single_label(outputs, decisions, weights, rule)

    def fit_decision_parameters(
        self, outputs: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> DecisionParameters:
        return DecisionParameters(temperature=fit_temperature(outputs, labels))

    def pool_segments(
        self,
        segments: Iterable[tuple[float, np.ndarray]],
        weights: Sequence[float],
        rule: EnsembleRule,
        parameters: DecisionParameters,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take each member's duration-weighted mean, and then combine the members."""
        means = average_segments(segments)
        mean, decisions = combine_single_label(
            means, list(map(self.make_decisions, means)), weights, rule
        )
        calibrated = apply_temperature(mean, parameters.temperature)
        if parameters.thresholds and (positive := parameters.positive_class) is not None:
            thresholds = {positive: parameters.thresholds[positive]}
            decisions = self.apply_thresholds(calibrated, decisions, thresholds)
        return calibrated, decisions

    def fit_temperature(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        return fit_temperature(outputs, labels)

    def supports_operating_points(self, class_count: int) -> bool:
        return class_count == 2

    def apply_thresholds(
        self, outputs: np.ndarray, decisions: np.ndarray, thresholds: Mapping[int, float]
    ) -> np.ndarray:
        ((positive, threshold),) = thresholds.items()
        is_present = outputs[..., positive] >= np.float64(threshold)
        return np.where(is_present, positive, 1 - positive).astype(decisions.dtype)

    def pool_clip_labels(self, labels: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        by_rarity = np.argsort(np.bincount(labels), kind="stable")
        counts = reduce_by_subject(np.add, labels[:, None] == by_rarity, subjects)
        return by_rarity[counts.argmax(axis=1)]

    def compute_uncertainty(
        self, outputs: np.ndarray, decisions: np.ndarray, parameters: DecisionParameters
    ) -> np.ndarray:
        return outputs[np.arange(len(decisions)), decisions, None]

    def mark_detected_classes(
        self,
        outputs: np.ndarray,
        decisions: np.ndarray,
        parameters: DecisionParameters,
        is_unfamiliar: bool,
    ) -> np.ndarray:
        """One class always wins, so an unfamiliar window is the only evidence of background."""
        (is_predicted,) = self.encode_indicators(decisions, outputs.shape[1])
        is_above = outputs[0] >= np.asarray(parameters.thresholds or 0)
        return is_predicted & is_above & (not is_unfamiliar)

    def suggest_labels(self, labels: np.ndarray, outputs: np.ndarray) -> LabelSuggestions:
        label_probability = outputs[np.arange(len(labels)), labels]
        return LabelSuggestions(outputs.argmax(axis=1), label_probability, outputs.max(axis=1))

    def get_learning_curve_metric(self, rank_by: str) -> str:
        return "accuracy" if rank_by == "log_loss" else rank_by

    def get_breakdown_metric(self, rank_by: str) -> str:
        return "accuracy"

    @unkeyed
    def describe_classes(self, counted_classes: str) -> str:
        return f"in {counted_classes}"


SINGLE = SingleLabelTarget()
