"""Sensitivity, specificity and precision of each class's decisions, with intervals."""

from typing import Literal, NamedTuple

import numpy as np

from scenebench.base.arrays import Array
from scenebench.scoring.detection import Rate, score_detections
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import Assessment
from scenebench.scoring.threshold_policy import (
    ThresholdPolicy,
    add_operating_curves,
    fit_event_parameters,
)
from scenebench.targets.decisions.operating_curve import OperatingCurve, Requirement
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.thresholds import DEFAULT_THRESHOLD
from scenebench.targets.metrics.influence import GroupSizes
from scenebench.targets.metrics.intervals import compute_proportion_interval

# A lower bound that is further below the minimum, in points, leaves the result inconclusive.
MAX_SHORTFALL = 15
RATE_NAMES = "sensitivity", "specificity", "precision"  # fields of `ClassRates`

Verdict = Literal["met", "inconclusive", "missed", "unreachable"]


class ClassRates(NamedTuple):
    """In percent. An undefined rate is None."""

    class_index: int
    positive_count: int
    sensitivity: Rate | None
    specificity: Rate | None
    precision: Rate | None
    threshold: float | None = None  # that of a saved model; None without probabilities
    requirement: Requirement | None = None
    verdict: Verdict | None = None  # on `requirement`
    # For timed events, which have no specificity:
    false_alarms_per_hour: Rate | None = None
    event_curve: Array | None = None  # of `tabulate_curve`; it cannot be recomputed from windows


def score_operating_points(assessment: Assessment) -> list[ClassRates]:
    """Score a system's cross-fitted decisions, and add the thresholds that a saved model gets."""
    truth, predictions = assessment.truth, assessment.predictions
    target, outputs = truth.target, predictions.probabilities
    if not target.supports_operating_points(truth.class_count):
        return []
    if truth.event_detector:
        return _score_event_operating_points(assessment)
    # The lower bounds allow for the selection bias of the F1, which combines these rates.
    f1 = assessment.estimates.get("macro_f1")
    optimism = f1.as_selected - f1.value if f1 else 0
    results = compute_class_rates(truth, predictions.decisions, optimism)
    if outputs is None:
        return results
    parameters = target.fit_decision_parameters(outputs, truth.labels, truth.groups)
    parameters = add_operating_curves(parameters, target, outputs, truth.labels, truth.policy)
    results = [_add_threshold(rates, parameters, truth.policy) for rates in results]
    if not parameters.thresholds:
        return results
    deciding = {rates.class_index: parameters.thresholds[rates.class_index] for rates in results}
    saved_decisions = target.apply_thresholds(outputs, predictions.decisions, deciding)
    return list(map(widen_intervals, results, compute_class_rates(truth, saved_decisions)))


def _score_event_operating_points(assessment: Assessment) -> list[ClassRates]:
    """Count events, matched one to one as for the event F1."""
    truth, predictions = assessment.truth, assessment.predictions
    if not (truth.event_truth and truth.event_detector and predictions.events):
        return []
    summary = score_detections(
        truth.event_truth, predictions.events, [], None, truth.grouping_margin
    )
    results = [
        ClassRates(
            index,
            score.event_count,
            sensitivity=score.event_recall,
            specificity=None,
            precision=score.event_precision,
            false_alarms_per_hour=score.unmatched_per_hour,
        )
        for index, score in enumerate(summary.by_class)
    ]
    if predictions.probabilities is None or not predictions.tracks:
        return results
    parameters = fit_event_parameters(truth.event_detector.rows, predictions.tracks, truth.policy)
    curves = {index: tabulate_curve(curve) for index, curve in (parameters.curves or {}).items()}
    return [
        _add_threshold(rates, parameters, truth.policy)._replace(event_curve=curves.get(index))
        for index, rates in enumerate(results)
    ]


def _add_threshold(
    rates: ClassRates, parameters: DecisionParameters, policy: ThresholdPolicy
) -> ClassRates:
    index, thresholds = rates.class_index, parameters.thresholds
    rates = rates._replace(threshold=thresholds[index] if thresholds else DEFAULT_THRESHOLD)
    if not (requirement := policy.requirements.get(index)):
        return rates
    verdict = judge_requirement(requirement, rates, (parameters.curves or {}).get(index))
    return rates._replace(requirement=requirement, verdict=verdict)


def tabulate_curve(curve: OperatingCurve) -> np.ndarray:
    """Return (points, 5): the threshold, `RATE_NAMES` in percent, and false positives per hour.

    An undefined value is NaN.
    """
    false_positives = curve.false_positives
    has_predictions = curve.true_positives + false_positives > 0
    return np.c_[
        curve.thresholds,
        100 * curve.compute_rates("recall"),
        100 - 100 * false_positives / (curve.negative_count or np.nan),
        np.where(has_predictions, 100 * curve.compute_rates("precision"), np.nan),
        false_positives / (curve.hours or np.nan),
    ]


def widen_intervals(cross_fitted: ClassRates, saved: ClassRates) -> ClassRates:
    """Extend the intervals to include those at the saved threshold. The values stay cross-fitted.

    On little data, the partitions' thresholds can all differ much from the saved one.
    """
    widened = {}
    for name in RATE_NAMES:
        rate, other = getattr(cross_fitted, name), getattr(saved, name)
        if rate and other and rate.low is not None and other.low is not None:
            widened[name] = Rate(rate.value, min(rate.low, other.low), max(rate.high, other.high))
    return cross_fitted._replace(**widened)  # type: ignore[arg-type]


def compute_class_rates(
    truth: GroundTruth, decisions: np.ndarray, optimism: float = 0
) -> list[ClassRates]:
    """Score (seeds, rows, ...) `decisions` for the positive class, or else for every class.

    `optimism` is the selection bias, in points, that the lower bounds allow for.
    """
    positive_class, results = truth.policy.positive_class, []
    group_sizes = np.bincount(truth.groups)

    def compute_rate(hits: np.ndarray, sizes: np.ndarray) -> Rate | None:
        return estimate_proportion(hits, sizes, truth.grouping_margin, optimism)

    for index in range(truth.class_count) if positive_class is None else [positive_class]:
        is_positive = truth.target.mark_class(truth.labels, index)
        predicted = truth.target.mark_class(decisions, index).mean(axis=0)
        positives, predictions, hits = (
            np.bincount(truth.groups, values)
            for values in (is_positive, predicted, predicted * is_positive)
        )
        negatives = group_sizes - positives
        results.append(
            ClassRates(
                index,
                int(is_positive.sum()),
                sensitivity=compute_rate(hits, positives),
                specificity=compute_rate(negatives - (predictions - hits), negatives),
                precision=compute_rate(hits, predictions),
            )
        )
    return results


def estimate_proportion(
    hits: np.ndarray, sizes: np.ndarray, grouping_margin: float = 0, optimism: float = 0
) -> Rate | None:
    """Return the percentage of hits from the (groups,) counts, or None if all `sizes` are 0."""
    hits, sizes = hits[sizes > 0], sizes[sizes > 0]
    if len(sizes) < 2:
        return Rate(float(100 * hits[0] / sizes[0]), None, None) if len(sizes) else None
    strata = GroupSizes(sizes)
    score = strata.average_hits(hits)
    low, high = compute_proportion_interval(score, strata, grouping_margin)
    return Rate(100 * score.value, max(100 * low - optimism, 0), 100 * high)


def judge_requirement(
    requirement: Requirement, rates: ClassRates, curve: OperatingCurve | None
) -> Verdict:
    """`met` means that the rate's interval is narrow, and reaches the minimum."""
    if curve and not curve.can_reach(requirement):
        return "unreachable"
    rate = rates.sensitivity if requirement.rate == "recall" else rates.precision
    minimum = 100 * requirement.minimum
    if rate is None or rate.low is None or rate.high is None:
        return "inconclusive"
    if rate.high < minimum:
        return "missed"
    return "met" if rate.low >= minimum - MAX_SHORTFALL else "inconclusive"
