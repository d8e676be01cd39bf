"""The `Target` contract: everything that depends on what is predicted.

`outputs` are (clips, classes) floats. A numeric target's only output is the predicted value. See
`targets.encoding` for labels and decisions.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.targets.decisions.combination import EnsembleRule
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.pooling import average_by_subject
from scenebench.targets.encoding import LabelEncoding
from scenebench.targets.label_scaling import LabelScaling
from scenebench.targets.metrics.metric import LabelledRows, Metric

if TYPE_CHECKING:
    from torch import Tensor


class StudyDefaults(NamedTuple):
    """The values of the study settings that are `auto`."""

    rank_by: str
    class_weight: Literal["none", "balanced"] = "none"


class LabelSuggestions(NamedTuple):
    """For each clip, the most plausible alternative to its label."""

    suggested: np.ndarray  # encoded as labels are
    label_probability: np.ndarray  # (clips,)
    suggested_probability: np.ndarray  # (clips,)


class Target(LabelEncoding):
    name: str  # the config value of `target`, which saved models store
    description: str  # for messages, such as "one label per clip"
    label_column: str  # the column of a clip table that holds such labels
    label_type: type = str  # converts a label text to its value in the Python interface

    has_probabilities: bool = True  # whether outputs are class probabilities
    output_name: str = "probabilities"  # of the outputs, in exported graphs and in text
    decision_name: str = "decisions"  # of the second result of `decide_tensors`, in exported graphs
    uncertainty_columns: tuple[str, ...] = ("confidence",)  # beside `predicted` in result files
    # The values that replace the settings of a network that has these fields.
    network_settings: Mapping[str, str] = {}
    selects_penalties: bool = False  # whether a model's default penalty is `auto`

    metrics: Mapping[str, Metric]  # by name; the first is the primary metric
    decision_metric: str  # the metric to use where only decisions are available
    operating_point_metric: str | None = None  # the default `rank_by` with an operating point
    class_metric: str | None  # the field of `ClassScores` that summarises one class
    fits_thresholds: bool  # whether decisions depend on thresholds that are fitted to labels

    report_sections: tuple[str, ...]  # the sections that only some targets have
    scoring_method: tuple[str, ...] = ()  # sentences for the methods text
    # How `pool_clip_outputs` and `pool_clip_labels` work. `{subject}` is the `aggregate_by` value.
    pooling_method: str = (
        "The prediction for each {subject} is the mean over its clips, and so is its label."
    )

    @property
    def primary_metric(self) -> str:
        return next(iter(self.metrics))

    @property
    def model_target(self) -> "Target":
        """The target of the models that are trained for this one."""
        return self

    def scale_metrics(self, labels: np.ndarray) -> Mapping[str, Metric]:
        """Return `metrics`, each with the `magnitude` that it has for `labels`."""
        return self.metrics

    # Training

    def get_study_defaults(self, is_imbalanced: bool) -> StudyDefaults:
        return StudyDefaults(self.primary_metric)

    def select_training_rows(self, labels: np.ndarray, seed: int) -> np.ndarray:
        """Return a mask of the clips of a training set that a model is trained on."""
        return np.ones(len(labels), bool)

    def fit_label_scaling(self, labels: np.ndarray) -> LabelScaling | None:
        """Fit on a training set's labels, or return None if models take them as they are."""
        return None

    def compute_column_weights(self, vectors: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
        """Return a positive factor for each column of centred training vectors, or None for 1."""
        return None

    def count_training_rows(self, clip_count: int, unlabelled_count: int) -> int:
        """Return how many of `clip_count` clips are trained on, for cost estimates."""
        return clip_count

    @abstractmethod
    def compute_loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None") -> "Tensor":
        """Return the mean loss. `truth` is labels or (clips, classes) soft labels.

        `weights` are per class.
        """

    def compute_validation_metrics(
        self, outputs: np.ndarray, labels: np.ndarray, class_weights: np.ndarray
    ) -> dict[str, float]:
        """Return the metrics, besides the loss, that early stopping may monitor."""
        return {}

    def compute_frame_accuracy(
        self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor"
    ) -> tuple[float, dict[str, float]]:
        """Return the total weight of a block of validation frames, and any `accuracy` on it."""
        return float(len(labels)), {}

    # Prediction

    @abstractmethod
    def compute_outputs(self, logits: np.ndarray) -> np.ndarray:
        """Return the outputs for a model's (clips, classes) logits."""

    @abstractmethod
    def activate_tensor(self, logits: "Tensor") -> "Tensor":
        """Compute the outputs in PyTorch, for export."""

    @abstractmethod
    def decide_tensors(
        self, mean: "Tensor", members: "Tensor", rule: EnsembleRule, parameters: DecisionParameters
    ) -> tuple["Tensor", "Tensor"]:
        """Return an exported system's outputs and decisions.

        `members` has the (clips, classes, members) outputs, and `mean` their weighted mean.
        """

    @abstractmethod
    def make_decisions(self, outputs: np.ndarray) -> np.ndarray:
        """Return the decisions for (..., clips, classes) outputs, without fitted parameters."""

    def decide_out_of_fold(
        self, outputs: np.ndarray, labels: np.ndarray, groups: np.ndarray, folds: np.ndarray | None
    ) -> np.ndarray:
        """Return the decisions that are scored. No group's labels affect its own decisions."""
        return self.make_decisions(outputs)

    @abstractmethod
    def combine_members(
        self,
        outputs: Sequence[np.ndarray],
        decisions: Sequence[np.ndarray],
        weights: Sequence[float],
        rule: EnsembleRule,
        decide: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return an ensemble's outputs and decisions. `decide` applies fitted parameters."""

    @abstractmethod
    def fit_decision_parameters(
        self, outputs: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> DecisionParameters:
        """Fit on (seeds, clips, classes) out-of-fold outputs."""

    @abstractmethod
    def pool_segments(
        self,
        segments: Iterable[tuple[float, np.ndarray]],
        weights: Sequence[float],
        rule: EnsembleRule,
        parameters: DecisionParameters,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (1, classes) outputs and (1, ...) decisions for one file or window.

        `segments` yields at least one (seconds, (members, classes) outputs), and is consumed in
        constant memory. `weights` and `rule` combine the members.
        """

    def fit_temperature(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        """Return the temperature that calibrates (seeds, clips, classes) out-of-fold outputs."""
        return 1.0

    def supports_operating_points(self, class_count: int) -> bool:
        """Return whether a threshold on a class's output can decide that class."""
        return False

    def apply_thresholds(
        self, outputs: np.ndarray, decisions: np.ndarray, thresholds: Mapping[int, float]
    ) -> np.ndarray:
        """Return `decisions`, with the classes in `thresholds` decided anew from `outputs`.

        Only a target that supports operating points needs this.
        """
        raise NotImplementedError(f"{self.description} has no operating points")

    def pool_clip_outputs(self, outputs: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """Return (subjects, classes) outputs. `subjects` are (clips,) indices, with none unused."""
        return average_by_subject(outputs, subjects)

    def pool_clip_labels(self, labels: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """Return one label per subject, also where its clips disagree."""
        return average_by_subject(labels, subjects)

    @abstractmethod
    def compute_uncertainty(
        self, outputs: np.ndarray, decisions: np.ndarray, parameters: DecisionParameters
    ) -> np.ndarray:
        """Return (clips, columns) values for `uncertainty_columns`."""

    def compute_out_of_fold_uncertainty(
        self, outputs: np.ndarray, decisions: np.ndarray, truth: LabelledRows, folds: np.ndarray
    ) -> np.ndarray:
        """As `compute_uncertainty`. No group's labels affect its own values."""
        return self.compute_uncertainty(outputs, decisions, DecisionParameters())

    def validate_detection(self) -> None:
        """Raise InputError if windows cannot be merged into events."""
        return

    def mark_detected_classes(
        self,
        outputs: np.ndarray,
        decisions: np.ndarray,
        parameters: DecisionParameters,
        is_unfamiliar: bool,
    ) -> np.ndarray:
        """Return (classes,) bools for one window, from its (1, classes) outputs and decisions.

        By default an unfamiliar window is kept, since a rare call can be an outlier too.
        """
        return self.encode_indicators(decisions, outputs.shape[1])[0]

    def round_outputs(self, values: np.ndarray, decimals: int) -> np.ndarray:
        """Round outputs or uncertainties for a file that shows a probability to `decimals`."""
        return values.astype(float).round(decimals)

    # Reporting

    def suggest_labels(self, labels: np.ndarray, outputs: np.ndarray) -> LabelSuggestions:
        """Compare `labels` with out-of-fold `outputs`, for the section `label_review`."""
        raise NotImplementedError

    @abstractmethod
    def get_learning_curve_metric(self, rank_by: str) -> str:
        """Return the metric for the learning curve's probe, whose outputs are uncalibrated."""

    def get_breakdown_metric(self, rank_by: str) -> str:
        """Return the metric for tables that score subsets of the clips."""
        return rank_by

    @unkeyed
    def summarize_labels(self, labels: np.ndarray, classes: Sequence[str]) -> dict[str, str]:
        """Return the audit's facts about the labels, by heading."""
        if not len(sizes := self.count_classes(labels, len(classes))):
            return {"Classes": "none"}
        bounds = dict.fromkeys(f"{size:,}" for size in (sizes.min(), sizes.max()))
        return {"Classes": f"{len(sizes)}, of {' to '.join(bounds)} clips"}

    @abstractmethod
    def describe_classes(self, counted_classes: str) -> str:
        """Complete "400 clips ..." for `counted_classes` such as "10 classes"."""
