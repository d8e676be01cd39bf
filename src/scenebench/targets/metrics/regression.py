"""Metrics for numeric labels. With several seeds, a score is the mean of the seeds' scores."""

from collections.abc import Callable
from functools import partial

import numpy as np

from scenebench.targets.metrics.influence import Score
from scenebench.targets.metrics.metric import LabelledRows, Metric, PredictionArrays
from scenebench.targets.metrics.regression_intervals import (
    FISHER_SCALE,
    MAE_ALLOWANCE,
    RMSE_ALLOWANCE,
    UNEXPLAINED_SCALE,
    IntervalScale,
    compute_error_interval,
)

MIN_VARIANCE = 1e-12  # relative to that of all labels; a smaller one is rounding error
UNDEFINED_SHIFT = 3  # on an `IntervalScale`, for a group without which the labels are constant
# From the labels' variance, the predictions' variance, their covariance and the mean squared error.
Statistic = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _compute_mae(truth: LabelledRows, predictions: PredictionArrays) -> Score:
    return truth.pooled.average_entries(np.abs(predictions.decisions - truth.labels).mean(axis=0))


def _compute_rmse(truth: LabelledRows, predictions: PredictionArrays) -> Score:
    scores = []
    for errors in predictions.decisions - truth.labels:
        mse = truth.pooled.average_entries(np.square(errors))
        rmse = float(np.sqrt(mse.value))
        slope = 0.5 / rmse if rmse else 0
        scores.append(Score(rmse, slope * mse.by_row, slope * mse.by_group))
    return _average_scores(scores)


def _compute_pearson_r(
    label_variance: np.ndarray, variance: np.ndarray, covariance: np.ndarray, mse: np.ndarray
) -> np.ndarray:
    """A constant prediction scores 0."""
    product = label_variance * np.where(variance > MIN_VARIANCE, variance, np.inf)
    return (covariance / np.sqrt(product)).clip(-1, 1)


def _compute_ccc(
    label_variance: np.ndarray, variance: np.ndarray, covariance: np.ndarray, mse: np.ndarray
) -> np.ndarray:
    return 2 * covariance / (2 * covariance + mse)


def _compute_r2(
    label_variance: np.ndarray, variance: np.ndarray, covariance: np.ndarray, mse: np.ndarray
) -> np.ndarray:
    return 1 - mse / label_variance


def _jackknife_statistic(
    statistic: Statistic, scale: IntervalScale, truth: LabelledRows, predictions: PredictionArrays
) -> Score | None:
    """Return the score with jackknife influences, or None if the labels are constant.

    On few groups, a linearisation understates the variance of these ratios. The jackknife is taken
    on `scale`, and converted back by the slope at the score.
    """
    if not np.ptp(truth.labels):
        return None
    centre, deviation = truth.labels.mean(), truth.labels.std()
    labels, scores = (truth.labels - centre) / deviation, []
    for decisions in predictions.decisions.astype(float):
        values = (decisions - decisions.mean()) / deviation
        errors = (decisions - truth.labels) / deviation
        by_row = np.array(
            [np.ones(len(labels)), labels, values, labels**2, values**2, labels * values, errors**2]
        )
        by_group = np.array([np.bincount(truth.groups, moment) for moment in by_row])
        totals = by_group.sum(axis=1, keepdims=True)
        value = float(_evaluate_sums(statistic, totals)[0])
        influences = []
        for parts in (by_row, by_group):
            shifts = scale.transform(value) - scale.transform(
                _evaluate_sums(statistic, totals - parts)
            )
            shifts = np.where(np.isnan(shifts), UNDEFINED_SHIFT, shifts)
            factor = np.sqrt(1 - 1 / len(shifts)) * scale.compute_slope(value)
            influences.append(factor * (shifts - shifts.mean()))
        scores.append(Score(value, influences[0], influences[1]))
    return _average_scores(scores)


@np.errstate(invalid="ignore", divide="ignore")
def _evaluate_sums(statistic: Statistic, sums: np.ndarray) -> np.ndarray:
    """Evaluate each column of (moments, samples) `sums`; NaN where the labels are constant."""
    labels, values, label_squares, squares, products, mse = sums[1:] / sums[0]
    label_variance = label_squares - labels**2
    result = statistic(label_variance, squares - values**2, products - labels * values, mse)
    return np.where(label_variance > MIN_VARIANCE, result, np.nan)


def _average_scores(scores: list[Score]) -> Score:
    values, by_row, by_group, _ = zip(*scores, strict=True)
    return Score(float(np.mean(values)), np.mean(by_row, axis=0), np.mean(by_group, axis=0))


def _define_error(
    name: str,
    compute: Callable[[LabelledRows, PredictionArrays], Score],
    compute_chance: Callable[[LabelledRows], float],
    allowance: float,
) -> Metric:
    return Metric(
        name,
        name.upper(),
        compute,
        compute_chance,
        sign=-1,
        is_percent=False,
        is_class_mean=False,
        bounds=(0, np.inf),
        compute_interval=partial(compute_error_interval, allowance=allowance),
        interval_method=", on a logarithmic scale",
    )


def _define_agreement(name: str, title: str, statistic: Statistic, scale: IntervalScale) -> Metric:
    return Metric(
        name,
        title,
        partial(_jackknife_statistic, statistic, scale),
        lambda truth: 0,
        is_percent=False,
        is_class_mean=False,
        bounds=scale.bounds,
        compute_interval=scale.compute_interval,
        interval_method=f", from a jackknife on {scale.description}",
    )


def compute_constant_mae(labels: np.ndarray) -> float:
    """Return the MAE of the best constant, which is the median."""
    return float(np.abs(labels - np.median(labels)).mean())


ERROR_METRICS = (
    _define_error(
        "mae", _compute_mae, lambda truth: compute_constant_mae(truth.labels), MAE_ALLOWANCE
    ),
    _define_error("rmse", _compute_rmse, lambda truth: truth.labels.std(), RMSE_ALLOWANCE),
)
METRICS = (
    *ERROR_METRICS,
    _define_agreement("pearson_r", "Pearson's r", _compute_pearson_r, FISHER_SCALE),
    _define_agreement("ccc", "CCC", _compute_ccc, FISHER_SCALE),
    _define_agreement("r2", "R\N{SUPERSCRIPT TWO}", _compute_r2, UNEXPLAINED_SCALE),
)
