"""One-versus-rest scores and curves for each class."""

from typing import NamedTuple

import numpy as np

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.metrics.ranking import ClassRanking

MAX_CURVE_POINTS = 200


class ClassScores(NamedTuple):
    """Percentages over all seeds. An undefined value is None."""

    clips: int
    precision: float | None
    recall: float | None
    f1: float | None
    average_precision: float | None  # needs probabilities
    auroc: float | None  # needs probabilities


class Curve(NamedTuple):
    """(points,) percentages at descending thresholds, for ROC and precision-recall plots."""

    false_positive_rate: np.ndarray  # the false positive rate
    recall: np.ndarray
    precision: np.ndarray


def score_classes(truth: GroundTruth, predictions: PredictionArrays) -> list[ClassScores]:
    return [_score_class(truth, predictions, label) for label in range(truth.class_count)]


def compute_curve(
    truth: GroundTruth,
    predictions: PredictionArrays,
    label: int,
    max_points: int = MAX_CURVE_POINTS,
) -> Curve | None:
    """Return the curve of the pooled seeds, subsampled evenly along its length.

    It is None without probabilities, or unless the class has both positives and negatives.
    """
    if not (rankings := _rank_rows(truth, predictions, label, pool_seeds=True)):
        return None
    vertices = _compute_vertices(rankings[0])
    if len(vertices.recall) <= max_points:
        return vertices
    arc_lengths = np.append(0, np.abs(np.diff(vertices)).sum(axis=0).cumsum())
    indices = np.unique(arc_lengths.searchsorted(np.linspace(0, arc_lengths[-1], max_points)))
    return Curve(*(values[indices] for values in vertices))


def compute_recall_at(
    truth: GroundTruth, predictions: PredictionArrays, label: int, false_positive_rate: float
) -> float | None:
    """Return the highest recall within a false positive rate, both in percent, over the seeds."""
    curves = [_compute_vertices(ranking) for ranking in _rank_rows(truth, predictions, label)]
    recalls = [roc.recall[roc.false_positive_rate <= false_positive_rate].max() for roc in curves]
    return float(np.mean(recalls)) if recalls else None


def _score_class(truth: GroundTruth, predictions: PredictionArrays, label: int) -> ClassScores:
    is_positive = truth.target.mark_class(truth.labels, label)
    predicted = truth.target.mark_class(predictions.decisions, label).mean(axis=0)
    positive_count, true_positives = int(is_positive.sum()), predicted[is_positive].sum()
    rankings = _rank_rows(truth, predictions, label)
    precisions = [ranking.compute_average_precision().value for ranking in rankings]
    areas = [ranking.compute_roc_area().value for ranking in rankings]
    return ClassScores(
        positive_count,
        _to_percent(true_positives, predicted.sum()),
        _to_percent(true_positives, positive_count),
        _to_percent(2 * true_positives, positive_count + predicted.sum()),
        _to_percent(sum(precisions), len(rankings)),
        _to_percent(sum(areas), len(rankings)),
    )


def _to_percent(numerator: float, denominator: float) -> float | None:
    return float(100 * numerator / denominator) if denominator else None


def _rank_rows(
    truth: GroundTruth, predictions: PredictionArrays, label: int, pool_seeds: bool = False
) -> list[ClassRanking]:
    is_positive = truth.target.mark_class(truth.labels, label)
    if predictions.probabilities is None or is_positive.all() or not is_positive.any():
        return []
    by_seed = predictions.probabilities[..., label]
    if pool_seeds:
        by_seed, is_positive = by_seed.reshape(1, -1), np.tile(is_positive, len(by_seed))
    return [ClassRanking(column, np.flatnonzero(is_positive)) for column in by_seed]


def _compute_vertices(ranking: ClassRanking) -> Curve:
    """The curves change direction only just above and at a positive's probability."""
    positives_above = ranking.true_positives - ranking.positives_at
    predicted = np.column_stack([ranking.rows_above, ranking.predicted_counts]).ravel()
    hits = np.column_stack([positives_above, ranking.true_positives]).ravel()
    predicted, indices = np.unique(np.r_[0, predicted, len(ranking.order)], return_index=True)
    hits = np.r_[0, hits, ranking.positive_count][indices]
    return Curve(
        100 * (predicted - hits) / ranking.negative_count,
        100 * hits / ranking.positive_count,
        np.append(100, 100 * hits[1:] / predicted[1:]),
    )
