"""Metrics for one label per clip. Labels and decisions are class indices."""

from functools import partial

import numpy as np

from scenebench.targets.metrics.influence import Score
from scenebench.targets.metrics.intervals import compute_loss_interval
from scenebench.targets.metrics.metric import LabelledRows, Metric, PredictionArrays
from scenebench.targets.metrics.ranking import ClassRanking

MIN_PROBABILITY = float(np.finfo(np.float32).eps)
MAX_LOG_LOSS = -float(np.log(MIN_PROBABILITY))


def _compute_hit_rates(truth: LabelledRows, predictions: PredictionArrays) -> np.ndarray:
    """Return (rows,): the fraction of seeds whose decision is correct."""
    return (predictions.decisions == truth.labels).mean(axis=0)


def _compute_accuracy(truth: LabelledRows, predictions: PredictionArrays) -> Score:
    return truth.pooled.average_entries(_compute_hit_rates(truth, predictions))


def _compute_balanced_accuracy(truth: LabelledRows, predictions: PredictionArrays) -> Score:
    return truth.by_class.average_entries(_compute_hit_rates(truth, predictions))


def _compute_macro_f1(truth: LabelledRows, predictions: PredictionArrays) -> Score:
    labels, decisions = truth.labels, predictions.decisions
    hits = _compute_hit_rates(truth, predictions)
    predicted_counts = np.bincount(decisions.ravel(), minlength=truth.class_count) / len(decisions)
    denominators = predicted_counts + np.bincount(labels, minlength=truth.class_count)
    with np.errstate(invalid="ignore"):
        f1 = 2 * np.bincount(labels, hits, truth.class_count) / denominators
    within_class = (2 * hits - f1[labels] * (1 + hits)) / denominators[labels]
    false_positive_costs = np.where(decisions != labels, (f1 / denominators)[decisions], 0)
    return truth.by_class.average_terms(f1, within_class, -false_positive_costs.mean(axis=0))


def _compute_log_loss(truth: LabelledRows, predictions: PredictionArrays) -> Score | None:
    if (probabilities := predictions.probabilities) is None:
        return None
    totals = probabilities @ np.ones(probabilities.shape[2], probabilities.dtype)
    likelihoods = probabilities[:, np.arange(len(truth.labels)), truth.labels]
    likelihoods = np.clip(likelihoods / np.maximum(totals, MIN_PROBABILITY), MIN_PROBABILITY, 1)
    return truth.pooled.average_entries(-np.log(likelihoods).mean(axis=0, dtype=float))


def _compute_roc_area(truth: LabelledRows, predictions: PredictionArrays) -> Score | None:
    """It is defined for two classes, which have the same area."""
    probabilities = predictions.probabilities
    if probabilities is None or not truth.class_count == len(truth.prevalences) == 2:
        return None
    positives = np.flatnonzero(truth.labels == 1)
    area, influences = 0.0, np.zeros(len(truth.labels))
    for outputs in probabilities:
        # The log odds keep the order where a float32 probability rounds to 1.
        logits = np.log(np.maximum(outputs, np.finfo(np.float32).tiny, dtype=float))
        ranking = ClassRanking(logits[:, 1] - logits[:, 0], positives)
        term, by_row = ranking.compute_roc_area(), np.empty(len(influences))
        by_row[ranking.order] = term.as_negative
        by_row[positives] = term.of_positives
        area += term.value / len(probabilities)
        influences += by_row / len(probabilities)
    return truth.by_class.average_terms(np.full(2, area), 2 * influences)


METRICS = (
    Metric(
        "accuracy",
        "accuracy",
        _compute_accuracy,
        lambda truth: truth.prevalences.max(),
        is_class_mean=False,
    ),
    Metric(
        "balanced_accuracy",
        "balanced accuracy",
        _compute_balanced_accuracy,
        lambda truth: 1 / len(truth.prevalences),
    ),
    # Chance: predict each class at its prevalence.
    Metric("macro_f1", "macro F1", _compute_macro_f1, lambda truth: truth.prevalences.mean()),
    Metric(
        "log_loss",
        "log loss",
        _compute_log_loss,
        lambda truth: truth.prevalences @ np.log(1 / truth.prevalences),
        sign=-1,
        is_percent=False,
        is_class_mean=False,
        needs_probabilities=True,
        bounds=(0, MAX_LOG_LOSS),
        compute_interval=partial(compute_loss_interval, max_loss=MAX_LOG_LOSS),
        interval_method=", on a logarithmic scale",
    ),
    Metric(
        "macro_auroc",
        "ROC area",
        _compute_roc_area,
        lambda _: 0.5,
        needs_probabilities=True,
        max_class_count=2,
    ),
)


def compute_recalls(labels: np.ndarray, predicted: np.ndarray, class_count: int) -> np.ndarray:
    """Return each class's recall in percent over (seeds, rows); NaN for a class without rows."""
    hits = np.bincount(labels, (predicted == labels).mean(axis=0), class_count)
    with np.errstate(invalid="ignore"):
        return 100 * hits / np.bincount(labels, minlength=class_count)


def compute_fold_recalls(
    labels: np.ndarray, predicted: np.ndarray, folds: np.ndarray, class_count: int
) -> np.ndarray:
    """Return (folds, classes) recalls. Their mean is the overall score of DCASE 2016."""
    masks = (folds == fold for fold in np.unique(folds))
    return np.stack(
        [compute_recalls(labels[mask], predicted[:, mask], class_count) for mask in masks]
    )
