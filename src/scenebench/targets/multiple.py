"""Any number of labels per clip, encoded as (clips, classes) bools."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.data import labels as label_cells
from scenebench.targets.contract import LabelSuggestions, Target
from scenebench.targets.decisions.combination import EnsembleRule, average_outputs
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.pooling import reduce_by_subject
from scenebench.targets.decisions.thresholds import (
    DEFAULT_THRESHOLD,
    cross_fit_decisions,
    fit_thresholds,
    partition_rows,
)
from scenebench.targets.encoding import EncodedLabels
from scenebench.targets.metrics.multilabel import METRICS

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor

BACKGROUND_RATIO, BACKGROUND_CLIPS = 3, 10_000
TEXT_SEPARATOR = "; "


def _get_background_limit(labelled_count: int) -> int:
    """Return the maximum number of unlabelled clips in a training set."""
    return max(BACKGROUND_RATIO * labelled_count, BACKGROUND_CLIPS)


def subsample_rows(labels: np.ndarray, max_count: int, seed: int) -> np.ndarray:
    """Return the sorted indices of at most `max_count` clips, keeping rare classes first."""
    if len(labels) <= max_count:
        return np.arange(len(labels))
    order = np.random.default_rng(seed).permutation(len(labels))
    is_background = ~labels[order].any(axis=1)
    # Priority is the clip's minimum within-class rank over its labels.
    priorities = np.where(labels[order], labels[order].cumsum(axis=0), np.inf).min(axis=1)
    priorities[is_background] = np.arange(1, is_background.sum() + 1) / labels.shape[1]
    return np.sort(order[np.argsort(priorities, kind="stable")[:max_count]])


class MultiLabelTarget(Target):
    name = "multiple"
    description = "multiple labels per clip"
    is_exclusive = False
    min_class_count = 1
    label_column = "labels"
    # The papers' pooling rules and accuracy assume mutually exclusive classes.
    network_settings = {"loss": "binary", "monitor": "loss", "pooling": "presence"}

    metrics = {metric.name: metric for metric in METRICS}
    decision_metric = "macro_f1"
    operating_point_metric: str | None = "map"
    class_metric = "average_precision"
    fits_thresholds = True

    report_sections = (
        "label_review",
        "class_curves",
        "precision_recall",
        "always_wrong",
        "operating_points",
        "weakest_classes",
        "class_ranking_metrics",
    )
    scoring_method = (
        "Each class's threshold maximised its F1, shrunk towards the best common threshold of all"
        " classes, and was chosen on recordings other than those that it was scored on.",
    )
    pooling_method = (
        "The probability of a class for each {subject} is the maximum over its clips. It has every"
        " label that any of its clips has."
    )

    def parse_labels(self, cells: Iterable[str]) -> EncodedLabels:
        cells = list(cells)
        classes = label_cells.collect_classes(cells)
        return EncodedLabels(classes, self.encode_labels(cells, classes))

    def encode_labels(self, cells: Iterable[str], classes: Sequence[str]) -> np.ndarray:
        """Labels that are not in `classes` are ignored."""
        return label_cells.encode_multi_hot(cells, classes)

    def format_labels(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        names = np.array(classes, object)
        return np.array([TEXT_SEPARATOR.join(names[row]) for row in labels], object)

    def convert_text_to_cell(self, text: str) -> str:
        return text.replace(TEXT_SEPARATOR, "\n")

    def count_text_differences(self, first: str, second: str) -> int:
        return len(({*first.split(TEXT_SEPARATOR)} ^ {*second.split(TEXT_SEPARATOR)}) - {""})

    def match_labels(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first == second).all(axis=-1)

    def encode_indicators(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        return labels

    def mark_class(self, labels: np.ndarray, class_index: int) -> np.ndarray:
        return labels[..., class_index]

    def mark_clips_with(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        return labels @ class_mask

    def count_classes(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        return labels.sum(axis=0)

    def list_positives(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes, clips = np.nonzero(labels.T)
        return clips, classes

    def select_classes(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        return labels[:, class_mask]

    def assign_strata(self, labels: np.ndarray) -> np.ndarray:
        """A clip's stratum is its rarest class. Unlabelled clips form one more."""
        by_rarity = np.argsort(labels.sum(axis=0), kind="stable")
        rarest = np.c_[labels[:, by_rarity], np.ones(len(labels), bool)].argmax(axis=1)
        return np.unique(rarest, return_inverse=True)[1]

    def count_strata_per_group(self, groups: np.ndarray, labels: np.ndarray) -> "csr_array":
        """The last column counts the unlabelled clips."""
        from scipy.sparse import coo_array

        clips, strata = np.nonzero(np.c_[labels, ~labels.any(axis=1)])
        shape = groups.max() + 1, labels.shape[1] + 1
        return coo_array((np.ones(len(clips)), (groups[clips], strata)), shape).tocsr()

    def drop_unscored_classes(self, encoded: EncodedLabels, is_scored: np.ndarray) -> EncodedLabels:
        classes = [encoded.classes[index] for index in np.flatnonzero(is_scored)]
        return EncodedLabels(classes, encoded.labels[:, is_scored])

    def select_training_rows(self, labels: np.ndarray, seed: int) -> np.ndarray:
        """Subsample the unlabelled clips, since hours of background add little but time."""
        is_selected = labels.sum(axis=1) > 0
        background = np.random.default_rng(seed).permutation(np.flatnonzero(~is_selected))
        is_selected[background[: _get_background_limit(is_selected.sum())]] = True
        return is_selected

    def count_training_rows(self, clip_count: int, unlabelled_count: int) -> int:
        labelled_count = clip_count - unlabelled_count
        return min(clip_count, labelled_count + _get_background_limit(labelled_count))

    def compute_loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None") -> "Tensor":
        from torch.nn import functional

        return functional.binary_cross_entropy_with_logits(
            logits.float(), truth.float(), pos_weight=weights
        )

    def compute_outputs(self, logits: np.ndarray) -> np.ndarray:
        from scipy.special import expit

        return expit(logits)

    def activate_tensor(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def decide_tensors(
        self, mean: "Tensor", members: "Tensor", rule: EnsembleRule, parameters: DecisionParameters
    ) -> tuple["Tensor", "Tensor"]:
        import torch

        return mean, mean >= torch.tensor(parameters.thresholds or DEFAULT_THRESHOLD)

    def make_decisions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs >= DEFAULT_THRESHOLD

    def decide_out_of_fold(
        self, outputs: np.ndarray, labels: np.ndarray, groups: np.ndarray, folds: np.ndarray | None
    ) -> np.ndarray:
        return cross_fit_decisions(outputs, labels, partition_rows(groups, folds))

    def combine_members(
        self,
        outputs: Sequence[np.ndarray],
        decisions: Sequence[np.ndarray],
        weights: Sequence[float],
        rule: EnsembleRule,
        decide: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = average_outputs(outputs, weights, rule)
        return mean, decide(mean)

    def fit_decision_parameters(
        self, outputs: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> DecisionParameters:
        return DecisionParameters(thresholds=fit_thresholds(outputs, labels).tolist())

    def pool_segments(
        self,
        segments: Iterable[tuple[float, np.ndarray]],
        weights: Sequence[float],
        rule: EnsembleRule,
        parameters: DecisionParameters,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Combine the members, and then take each class's maximum over the segments."""
        means = (average_outputs(list(outputs), weights, rule) for _, outputs in segments)
        peaks = reduce(np.maximum, means)[None]
        return peaks, peaks >= np.asarray(parameters.thresholds or DEFAULT_THRESHOLD)

    def supports_operating_points(self, class_count: int) -> bool:
        return True

    def apply_thresholds(
        self, outputs: np.ndarray, decisions: np.ndarray, thresholds: Mapping[int, float]
    ) -> np.ndarray:
        decisions, columns = decisions.copy(), list(thresholds)
        decisions[..., columns] = outputs[..., columns] >= np.array(list(thresholds.values()))
        return decisions

    def pool_clip_outputs(self, outputs: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        return reduce_by_subject(np.maximum, outputs, subjects)

    def pool_clip_labels(self, labels: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        return reduce_by_subject(np.logical_or, labels, subjects)

    def compute_uncertainty(
        self, outputs: np.ndarray, decisions: np.ndarray, parameters: DecisionParameters
    ) -> np.ndarray:
        return outputs.max(axis=1, keepdims=True)

    def suggest_labels(self, labels: np.ndarray, outputs: np.ndarray) -> LabelSuggestions:
        """Flip the one class on which the label and the outputs disagree most."""
        agreement = np.where(labels, outputs, 1 - outputs)
        suggested, label_probability = labels.copy(), agreement.min(axis=1)
        suggested[np.arange(len(labels)), agreement.argmin(axis=1)] ^= True
        return LabelSuggestions(suggested, label_probability, 1 - label_probability)

    def get_learning_curve_metric(self, rank_by: str) -> str:
        return "map"

    @unkeyed
    def describe_classes(self, counted_classes: str) -> str:
        return f"and {counted_classes}, which can occur together"


MULTIPLE = MultiLabelTarget()
