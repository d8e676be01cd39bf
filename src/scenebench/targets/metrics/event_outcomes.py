"""Hits, misses and false alarms for each window, from which the event metrics follow.

An event counts in the row whose window contains its onset, and a matched detection in the row of
its annotated event. Counts are averaged over the seeds.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scenebench.data.events import EventArrays, Timeline
from scenebench.targets.metrics.event_matching import (
    Counts,
    convert_to_segments,
    match_events,
    measure_activity,
)
from scenebench.targets.metrics.influence import Score, Strata

MAX_LEVERAGE = 0.9


class EventMatches(NamedTuple):
    """One seed's detections that start in the windows."""

    detected: EventArrays
    rows: np.ndarray  # (detections,)
    detection_indices: np.ndarray  # (annotated events,); -1 for a miss

    @property
    def is_false_alarm(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.rows)), self.detection_indices)


class EventTruth:
    """The annotated events that start in the windows of `timeline`. `groups` is per window."""

    def __init__(self, timeline: Timeline, groups: np.ndarray, class_count: int) -> None:
        self.timeline, self.scales, self.class_count = timeline, timeline.scales, class_count
        self.groups = np.unique(groups, return_inverse=True)[1]
        rows = timeline.locate_onsets(timeline.events)
        self.annotated, self.rows = timeline.events.select_events(rows >= 0), rows[rows >= 0]

    def select_rows(self, rows: np.ndarray) -> "EventTruth":
        return EventTruth(self.timeline.select_rows(rows), self.groups[rows], self.class_count)

    @cached_property
    def pooled(self) -> Strata:
        """All annotated events as one stratum, or all windows if there is no event."""
        if not len(self.rows):
            return Strata.pool_rows(self.groups)
        return Strata(self.groups, self.rows, np.zeros(len(self.rows), int))

    @cached_property
    def by_class(self) -> Strata:
        return Strata(self.groups, self.rows, self.annotated.labels)

    @cached_property
    def always_positive(self) -> "EventOutcomes":
        """The outcomes of marking every class at all times."""
        covered = self.timeline.covered
        labels, spans = np.indices((self.class_count, len(covered.files))).reshape(2, -1)
        files, starts, ends = covered.select_rows(spans)
        return EventOutcomes(self, [EventArrays(files, labels, starts, ends)])

    def match_detections(self, detected: EventArrays) -> EventMatches:
        rows = self.timeline.locate_onsets(detected)
        detected = detected.select_events(rows >= 0)
        indices = match_events(self.annotated, detected, self.scales)
        return EventMatches(detected, rows[rows >= 0], indices)

    def score_ratio(self, numerators: np.ndarray, denominators: np.ndarray) -> Score:
        """Return the ratio of the sums of two (rows,) arrays, or 0 for a denominator of 0."""
        total = denominators.sum() or np.inf
        value = float(numerators.sum() / total)
        by_row = (numerators - value * denominators) / total
        # Bell and McCaffrey's bias reduction, as in `Strata`.
        leverages = np.minimum(np.bincount(self.groups, denominators) / total, MAX_LEVERAGE)
        by_group = np.bincount(self.groups, by_row) / np.sqrt(1 - leverages)
        return Score(value, by_row, by_group - by_group.mean())


class EventOutcomes:
    """A system's detections, one `EventArrays` per seed, counted for each row of `truth`."""

    def __init__(self, truth: EventTruth, detections: Sequence[EventArrays]) -> None:
        self.truth, self._detections, self._row_count = truth, detections, len(truth.groups)

    @cached_property
    def matches(self) -> list[EventMatches]:
        return list(map(self.truth.match_detections, self._detections))

    @cached_property
    def hits(self) -> np.ndarray:
        """(annotated events,): the fraction of the seeds that match each."""
        return np.mean([seed.detection_indices >= 0 for seed in self.matches], axis=0)

    @cached_property
    def false_alarms(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and labels of the unmatched detections of all seeds."""
        pairs = [
            np.array([seed.rows, seed.detected.labels], int)[:, seed.is_false_alarm]
            for seed in self.matches
        ]
        rows, labels = np.hstack(pairs)
        return rows, labels

    @cached_property
    def event_counts(self) -> Counts:
        matched = np.bincount(self.truth.rows, self.hits, self._row_count)
        unmatched = np.bincount(self.false_alarms[0], minlength=self._row_count) / len(self.matches)
        annotated = np.bincount(self.truth.rows, minlength=self._row_count)
        return Counts(matched, matched + unmatched, annotated)

    @cached_property
    def _segment_sums(self) -> np.ndarray:
        """(4, rows): the fields of `Counts`, and the errors."""
        timeline, scales, by_seed = self.truth.timeline, self.truth.scales, []
        windows = convert_to_segments(timeline.windows, scales)
        annotated = convert_to_segments(timeline.events, scales)
        for detected in self._detections:
            detected = convert_to_segments(detected, scales)
            activity = measure_activity(windows, annotated, detected)
            counts = activity.class_counts
            # A miss and a false alarm in one segment are one substitution.
            errors = np.maximum(counts.detected, counts.annotated) - counts.matched
            by_seed.append(
                [activity.sum_by_row(values, self._row_count) for values in (*counts, errors)]
            )
        return np.mean(by_seed, axis=0)

    @property
    def segment_counts(self) -> Counts:
        return Counts(*self._segment_sums[:3])

    def score_f1(self, counts: Counts) -> Score:
        return self.truth.score_ratio(2 * counts.matched, counts.detected + counts.annotated)

    def score_precision(self, counts: Counts) -> Score:
        return self.truth.score_ratio(counts.matched, counts.detected)

    def score_recall(self, counts: Counts) -> Score:
        return self.truth.score_ratio(counts.matched, counts.annotated)

    def score_error_rate(self) -> Score:
        return self.truth.score_ratio(self._segment_sums[3], self.segment_counts.annotated)

    def score_macro_f1(self) -> Score:
        """Return the mean event-based F1 of the classes that have annotated events."""
        truth, hits, seed_count = self.truth, self.hits, len(self.matches)
        labels, (false_rows, false_labels) = truth.annotated.labels, self.false_alarms
        annotated = np.bincount(labels, minlength=truth.class_count)
        matched = np.bincount(labels, hits, truth.class_count)
        unmatched = np.bincount(false_labels, minlength=truth.class_count) / seed_count
        denominators = np.maximum(annotated + matched + unmatched, 1)
        f1 = 2 * matched / denominators
        costs = (f1 / denominators)[false_labels] / seed_count
        return truth.by_class.average_terms(
            np.where(annotated, f1, np.nan),
            (2 * hits - f1[labels] * (1 + hits)) / denominators[labels],
            -np.bincount(false_rows, costs, self._row_count),
        )
