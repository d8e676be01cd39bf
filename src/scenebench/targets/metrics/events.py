"""Event-based and segment-based metrics, from `truth.event_truth` and `predictions.events`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from scenebench.targets.metrics.event_outcomes import EventOutcomes
from scenebench.targets.metrics.influence import Score, Strata
from scenebench.targets.metrics.intervals import MIN_RETAINED_FRACTION, compute_half_width
from scenebench.targets.metrics.metric import LabelledRows, Metric, PredictionArrays
from scenebench.targets.metrics.multilabel import THRESHOLD_ERROR_FACTOR

# All metrics share one matching of the events and one sweep over the segments.
_outcome_cache: WeakKeyDictionary[PredictionArrays, EventOutcomes] = WeakKeyDictionary()


@dataclass(frozen=True)
class EventMetric(Metric):
    """A metric whose sample size is that of the events, not of the windows."""

    is_class_mean: bool = False
    needs_events: bool = True

    def get_strata(self, truth: LabelledRows) -> Strata:
        assert truth.event_truth
        return truth.event_truth.by_class if self.is_class_mean else truth.event_truth.pooled


def _compute_error_interval(
    score: Score, strata: Strata, grouping_margin: float
) -> tuple[float, float]:
    """Return Student's interval, skewed upwards, since errors come in bursts."""
    half_width = compute_half_width(score._replace(value=0), strata, True, 1)
    high = score.value + half_width * (1 + half_width / max(score.value, half_width))
    retained = max(1 - grouping_margin, MIN_RETAINED_FRACTION)
    return max(score.value - half_width, 0), high / retained


def _create_metric(
    name: str, title: str, score_outcomes: Callable[[EventOutcomes], Score], **fields: Any
) -> EventMetric:
    def compute_score(truth: LabelledRows, predictions: PredictionArrays) -> Score | None:
        event_truth, outcomes = truth.event_truth, _outcome_cache.get(predictions)
        if predictions.events is None or not event_truth or not len(event_truth.rows):
            return None
        if not outcomes or outcomes.truth is not event_truth:
            outcomes = _outcome_cache[predictions] = EventOutcomes(event_truth, predictions.events)
        score = score_outcomes(outcomes)
        return score._replace(by_group=THRESHOLD_ERROR_FACTOR * score.by_group)

    def compute_chance(truth: LabelledRows) -> float:
        if not truth.event_truth or not len(truth.event_truth.rows):
            return np.nan
        # Marking nothing has an error rate of 1, which may be better than marking everything.
        return min(score_outcomes(truth.event_truth.always_positive).value, 1)

    return EventMetric(name, title, compute_score, compute_chance, **fields)


METRICS = (
    _create_metric("event_f1", "event F1", lambda it: it.score_f1(it.event_counts)),
    _create_metric(
        "event_precision", "event precision", lambda it: it.score_precision(it.event_counts)
    ),
    _create_metric("event_recall", "event recall", lambda it: it.score_recall(it.event_counts)),
    _create_metric(
        "event_macro_f1", "macro event F1", EventOutcomes.score_macro_f1, is_class_mean=True
    ),
    _create_metric("segment_f1", "segment F1", lambda it: it.score_f1(it.segment_counts)),
    _create_metric(
        "segment_precision", "segment precision", lambda it: it.score_precision(it.segment_counts)
    ),
    _create_metric(
        "segment_recall", "segment recall", lambda it: it.score_recall(it.segment_counts)
    ),
    _create_metric(
        "segment_error_rate",
        "segment error rate",
        EventOutcomes.score_error_rate,
        sign=-1,
        is_percent=False,
        bounds=(0, np.inf),
        compute_interval=_compute_error_interval,
        interval_method=", skewed upwards",
    ),
)
