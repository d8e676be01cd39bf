"""A number per clip, encoded as (clips,) floats. Outputs are (clips, 1), in the labels' unit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.data.numbers import format_number_label
from scenebench.targets.contract import Target
from scenebench.targets.decisions.combination import EnsembleRule, average_outputs, average_segments
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.prediction_intervals import (
    cross_fit_bounds,
    fit_prediction_interval,
)
from scenebench.targets.decisions.thresholds import partition_rows
from scenebench.targets.encoding import EncodedLabels
from scenebench.targets.label_scaling import LabelScaling
from scenebench.targets.metrics.metric import LabelledRows, Metric
from scenebench.targets.metrics.regression import ERROR_METRICS, METRICS, compute_constant_mae

if TYPE_CHECKING:
    from pandas import Series
    from scipy.sparse import csr_array
    from torch import Tensor

MAX_STRATA, MIN_CLIPS_PER_STRATUM = 10, 20
HUBER_DELTA = 0.5  # in standard deviations of the labels
MATCH_TOLERANCE = 1e-6  # relative; a label may have passed through float32
COPY_TOLERANCE = 0.005  # relative; a label this close to a prediction was copied from it
SIGNIFICANT_DIGITS = 7
MIN_RELEVANCE = 0.05  # of the mean; a column may depend on the label without correlating with it


class RegressionTarget(Target):
    name = "regression"
    description = "a number per clip"
    is_exclusive = False
    min_class_count = 1
    label_column = "label"
    label_type = float
    stratum_noun = "label's quantile"

    has_probabilities = False
    output_name = "predictions"
    decision_name = "intervals"
    uncertainty_columns = ("low", "high")
    network_settings = {"loss": "huber", "monitor": "loss", "pooling": "mean"}
    selects_penalties = True

    metrics = {metric.name: metric for metric in METRICS}
    decision_metric = "mae"
    class_metric = None
    fits_thresholds = False

    report_sections = ("predicted_values", "largest_errors", "prediction_intervals")
    scoring_method = (
        "Chance is the score of the best constant: the median for MAE, and otherwise the mean.",
    )

    def scale_metrics(self, labels: np.ndarray) -> Mapping[str, Metric]:
        magnitude = compute_constant_mae(labels) or 1
        scaled = {metric.name: replace(metric, magnitude=magnitude) for metric in ERROR_METRICS}
        return {**self.metrics, **scaled}

    def parse_labels(self, cells: Iterable[str]) -> EncodedLabels:
        return EncodedLabels(["value"], self.encode_labels(cells, []))

    def encode_labels(self, cells: Iterable[str], classes: Sequence[str]) -> np.ndarray:
        return np.array([float(cell) for cell in cells])

    def read_predicted_cells(
        self, column: "Series", classes: Sequence[str], errors: list[str]
    ) -> "Series":
        from scenebench.data.readers.numeric_labels import parse_number_cells

        cells, problems = parse_number_cells(column)
        problems |= dict.fromkeys(column.index[column.str.strip() == ""], "the cell is empty")
        errors += [f"row {row}: {problem}" for row, problem in sorted(problems.items())]
        return cells

    def find_label_conflicts(
        self, column: "Series", labels: np.ndarray, classes: Sequence[str]
    ) -> np.ndarray:
        """The other program may have rounded the labels, to the decimals that it wrote."""
        cells = self.read_predicted_cells(column, classes, [])
        is_given = (cells != "").to_numpy()
        values = self.encode_labels(cells.where(is_given, "0"), classes)
        rounding = 0.5 / 10.0 ** cells.str.partition(".")[2].str.len().max()
        return is_given & ~np.isclose(values, labels, MATCH_TOLERANCE, rounding)

    def format_labels(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        values, inverse = np.unique(labels, return_inverse=True)
        return np.array(list(map(format_number_label, values)), object)[inverse]

    def categorize_cells(self, cells: Sequence[str]) -> Sequence[str]:
        return self.assign_strata(self.encode_labels(cells, []), 3).astype(str).tolist()

    def count_text_differences(self, first: str, second: str) -> int:
        return int(not np.isclose(float(first), float(second), COPY_TOLERANCE, 0))

    def mark_errors(self, decisions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """An error counts if it exceeds the mean error of the best constant."""
        return np.abs(decisions - labels) > compute_constant_mae(labels)

    def encode_outputs(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        return labels[..., None].astype(np.float32)

    def encode_indicators(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        return np.ones((*labels.shape, 1), bool)

    def mark_class(self, labels: np.ndarray, class_index: int) -> np.ndarray:
        return np.ones(labels.shape, bool)

    def mark_clips_with(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        return np.full(len(labels), class_mask[0])

    def count_classes(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        return np.array([len(labels)])

    def list_positives(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(labels)), np.zeros(len(labels), np.intp)

    def select_classes(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        return labels

    def assign_strata(self, labels: np.ndarray, max_count: int = MAX_STRATA) -> np.ndarray:
        """A stratum is a value if there are few, and otherwise a range between quantiles."""
        values, strata, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if len(values) <= max_count:
            return strata
        count = np.clip(len(labels) // MIN_CLIPS_PER_STRATUM, 2, max_count)
        midranks = (counts.cumsum() - counts / 2) / len(labels)
        return np.unique((count * midranks).astype(int), return_inverse=True)[1][strata]

    def count_strata_per_group(self, groups: np.ndarray, labels: np.ndarray) -> "csr_array":
        """The first column counts all clips, and the others those of each stratum."""
        from scipy.sparse import coo_array

        columns = np.r_[np.zeros(len(labels), int), 1 + self.assign_strata(labels)]
        return coo_array((np.ones(len(columns)), (np.tile(groups, 2), columns))).tocsr()

    def fit_label_scaling(self, labels: np.ndarray) -> LabelScaling:
        return LabelScaling.fit(labels)

    def compute_column_weights(self, vectors: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
        """Weight by correlation with the label, keeping the total variance.

        One number depends on few of a general feature set's columns, and the rest blur distances.
        """
        energies = np.einsum("ij,ij->j", vectors, vectors, dtype=float)
        relevance = np.square((labels - labels.mean()) @ vectors, dtype=float) / energies.clip(
            1e-12
        )
        if not relevance.any():
            return None
        relevance += MIN_RELEVANCE * relevance.mean()
        return np.sqrt(relevance * energies.sum() / (relevance @ energies)).astype(np.float32)

    def compute_loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None") -> "Tensor":
        from torch.nn import functional

        values = logits.float().flatten()
        return functional.smooth_l1_loss(values, truth.float().flatten(), beta=HUBER_DELTA)

    def compute_outputs(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def activate_tensor(self, logits: "Tensor") -> "Tensor":
        return logits

    def decide_tensors(
        self, mean: "Tensor", members: "Tensor", rule: EnsembleRule, parameters: DecisionParameters
    ) -> tuple["Tensor", "Tensor"]:
        assert parameters.interval
        return mean, parameters.interval.compute_tensor_bounds(mean)

    def make_decisions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[..., 0].astype(np.float32)

    def combine_members(
        self,
        outputs: Sequence[np.ndarray],
        decisions: Sequence[np.ndarray],
        weights: Sequence[float],
        rule: EnsembleRule,
        decide: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = average_outputs(outputs, weights, rule)
        return mean, self.make_decisions(mean)

    def fit_decision_parameters(
        self, outputs: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> DecisionParameters:
        values = outputs.reshape(-1, len(labels)).astype(float)
        return DecisionParameters(interval=fit_prediction_interval(values, labels, groups))

    def pool_segments(
        self,
        segments: Iterable[tuple[float, np.ndarray]],
        weights: Sequence[float],
        rule: EnsembleRule,
        parameters: DecisionParameters,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take the duration-weighted mean of the members' mean."""
        mean = average_outputs(average_segments(segments), weights, rule)
        return mean, self.make_decisions(mean)

    def compute_uncertainty(
        self, outputs: np.ndarray, decisions: np.ndarray, parameters: DecisionParameters
    ) -> np.ndarray:
        if parameters.interval is None:
            return np.full((len(decisions), 2), np.nan)
        return parameters.interval.compute_bounds(decisions.astype(float))

    def compute_out_of_fold_uncertainty(
        self, outputs: np.ndarray, decisions: np.ndarray, truth: LabelledRows, folds: np.ndarray
    ) -> np.ndarray:
        partitions = partition_rows(truth.groups, folds)
        return cross_fit_bounds(decisions.astype(float), truth.labels, truth.groups, partitions)

    def validate_detection(self) -> None:
        raise InputError(
            "This model predicts a number, so it has no events to detect. Omit --format, and give a"
            " .csv file as --output. For a value over time, give --window, or call `timeline`."
        )

    def round_outputs(self, values: np.ndarray, decimals: int) -> np.ndarray:
        """The labels' unit is arbitrary, so keep the significant digits of a float32."""
        rounded = [float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in values.ravel().tolist()]
        return np.reshape(rounded, values.shape)

    def get_learning_curve_metric(self, rank_by: str) -> str:
        return rank_by

    @unkeyed
    def summarize_labels(self, labels: np.ndarray, classes: Sequence[str]) -> dict[str, str]:
        low, median, high = (f"{value:,.6g}" for value in np.quantile(labels, [0, 0.5, 1]))
        count = len(np.unique(labels))
        return {"Labels": f"{count:,} values from {low} to {high}, with a median of {median}"}

    @unkeyed
    def describe_classes(self, counted_classes: str) -> str:
        return "with numeric labels"


REGRESSION = RegressionTarget()
