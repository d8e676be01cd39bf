"""What a detector finds, overall and by class: counts, rates and the time that it marks."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scenebench.base.arrays import Array
from scenebench.data.events import (
    TIME_TOLERANCE,
    EventArrays,
    WindowArrays,
    encode_file_and_class,
    encode_times,
    merge_events,
)
from scenebench.targets.metrics.event_matching import convert_to_segments, measure_activity
from scenebench.targets.metrics.event_outcomes import EventMatches, EventTruth
from scenebench.targets.metrics.influence import Strata
from scenebench.targets.metrics.intervals import compute_proportion_interval, compute_rate_interval

# Windows can overhang the events on both sides of a gap. A longer gap must end a detection.
MAX_GAP_IN_WINDOWS = 2


class Rate(NamedTuple):
    """A value with its 95 % interval, which is None if all that it counts is in one group."""

    value: float
    low: float | None
    high: float | None


class DetectionScore(NamedTuple):
    """Uncorrected scores, averaged over the seeds. Each fraction is in percent.

    A recall is None without annotated events, and a precision without detections.
    """

    event_count: int  # the number of annotated events
    # Any overlap is a match:
    recall: Rate | None
    precision: Rate | None
    false_alarms_per_hour: Rate
    # Events are matched one to one, within the tolerances:
    event_recall: Rate | None
    event_precision: Rate | None
    unmatched_per_hour: Rate
    event_f1: Rate | None

    segment_f1: float | None
    marked_time: float  # in which any class is detected
    annotated_time: float


class DetectionSummary(NamedTuple):
    """The arrays are for the first seed."""

    overall: DetectionScore
    by_class: list[DetectionScore]
    hours: float
    filenames: list[str]  # by the events' file index
    annotated: EventArrays  # `peaks` is the highest window probability of its class, if known
    detected: EventArrays
    detection_indices: Array  # (annotated,): the matching detection, or -1 for a miss
    is_false_alarm: Array  # (detected,): it matches no annotated event


class _Matches(NamedTuple):
    """(events,) arrays, for annotated events or for detections."""

    groups: np.ndarray
    labels: np.ndarray
    is_matched: np.ndarray


class _SeedMatches(NamedTuple):
    annotated_by_overlap: _Matches
    detected_by_overlap: _Matches
    annotated_by_onset: _Matches
    detected_by_onset: _Matches


def score_detections(
    truth: EventTruth,
    detections: Sequence[EventArrays],
    filenames: list[str],
    probabilities: np.ndarray | None = None,
    grouping_margin: float = 0,
) -> DetectionSummary:
    """Score each seed's `detections`. `probabilities` is (rows, classes), for the first seed."""
    windows, annotated = truth.timeline.windows, truth.annotated
    covered, durations = truth.timeline.covered, windows.ends - windows.starts
    hours = float((covered.ends - covered.starts).sum()) / 3600
    group_hours = np.bincount(truth.groups, durations) * hours / durations.sum()
    matches = list(map(truth.match_detections, detections))
    by_seed = [_collect_matches(truth, seed) for seed in matches]

    def score_class(label: int | None) -> DetectionScore:
        """Score all classes if `label` is None."""

        def select_class(events: EventArrays) -> EventArrays:
            return events if label is None else events.select_events(events.labels == label)

        selected = [_SeedMatches(*(_select_label(one, label) for one in seed)) for seed in by_seed]
        overlap_pairs, onset_pairs = (
            [seed[:2] for seed in selected],
            [seed[2:] for seed in selected],
        )
        # F1 is the fraction of the annotated and detected events together that are matched.
        pooled = [_Matches(*map(np.append, *pair)) for pair in onset_pairs]
        return DetectionScore(
            len(selected[0].annotated_by_onset.groups),
            *_summarize_matches(overlap_pairs, group_hours, grouping_margin),
            *_summarize_matches(onset_pairs, group_hours, grouping_margin),
            _average_match_rates(pooled, grouping_margin),
            *_measure_time(
                truth, covered, select_class(truth.timeline.events), map(select_class, detections)
            ),
        )

    overall, *by_class = map(score_class, (None, *range(truth.class_count)))
    first = matches[0]
    peaks = None if probabilities is None else _find_peaks(windows, annotated, probabilities)
    return DetectionSummary(
        overall,
        by_class,
        hours,
        filenames,
        annotated._replace(peaks=peaks),
        first.detected,
        first.detection_indices,
        first.is_false_alarm,
    )


def _collect_matches(truth: EventTruth, matches: EventMatches) -> _SeedMatches:
    """By overlap, each long gap between the events within a detection is a false alarm too.

    Otherwise a constant positive would be perfect.
    """
    annotated, detected = truth.annotated, matches.detected
    annotated_groups, detected_groups = truth.groups[truth.rows], truth.groups[matches.rows]
    is_correct, windows = _mark_overlaps(detected, annotated), truth.timeline.windows
    max_gap = MAX_GAP_IN_WINDOWS * float((windows.ends - windows.starts).max())
    gap_counts = np.where(is_correct, _count_long_gaps(detected, annotated, max_gap), 0)
    indices = np.arange(len(is_correct))
    indices = np.append(indices, np.repeat(indices, gap_counts))
    is_correct = np.append(is_correct, np.zeros(gap_counts.sum(), bool))
    return _SeedMatches(
        _Matches(annotated_groups, annotated.labels, _mark_overlaps(annotated, detected)),
        _Matches(detected_groups[indices], detected.labels[indices], is_correct),
        _Matches(annotated_groups, annotated.labels, matches.detection_indices >= 0),
        _Matches(detected_groups, detected.labels, ~matches.is_false_alarm),
    )


def _encode_spans(events: EventArrays) -> np.ndarray:
    """Return (2, events) sort keys. A point gets enough duration to overlap."""
    ends = np.maximum(events.ends, events.starts + 3 * TIME_TOLERANCE)
    return encode_times(encode_file_and_class(events), np.array([events.starts, ends]))


def _encode_union(events: EventArrays) -> np.ndarray:
    """Return the keys of sorted disjoint spans, with a sentinel at infinity."""
    return np.append(_encode_spans(merge_events(events)), [[np.inf], [np.inf]], axis=1)


def _mark_overlaps(events: EventArrays, others: EventArrays) -> np.ndarray:
    """Return whether each event overlaps any of `others` of its class. Adjacent ones do not."""
    (starts, ends), (other_starts, other_ends) = _encode_spans(events), _encode_union(others)
    margin = 1j * TIME_TOLERANCE
    return other_starts[other_ends.searchsorted(starts + margin)] < ends - margin


def _count_long_gaps(detected: EventArrays, annotated: EventArrays, max_gap: float) -> np.ndarray:
    """Count the spans without an event and over `max_gap` in each detection that overlaps one."""
    (starts, ends), (detected_starts, detected_ends) = (
        _encode_union(annotated),
        _encode_spans(detected),
    )
    first, last = ends.searchsorted(detected_starts), starts.searchsorted(detected_ends)
    starts, gap_starts = starts.imag, np.append(0, ends.imag[:-1])
    limit = max_gap + TIME_TOLERANCE
    cumulative_gaps = np.append(0, np.cumsum(starts - gap_starts > limit))
    has_leading_gap = starts[first] - detected.starts > limit
    has_trailing_gap = detected.ends - gap_starts[last] > limit
    inner_gaps = np.maximum(cumulative_gaps[last] - cumulative_gaps[first + 1], 0)
    return has_leading_gap + inner_gaps + has_trailing_gap


def _measure_time(
    truth: EventTruth,
    covered: WindowArrays,
    annotated: EventArrays,
    detections: Iterable[EventArrays],
) -> tuple[float | None, float, float]:
    """Return `segment_f1`, `marked_time` and `annotated_time`."""
    by_seed = []
    for detected in detections:
        _, seconds, active = measure_activity(covered, annotated, detected)
        _, lengths, counts = measure_activity(
            convert_to_segments(covered, truth.scales),
            *(convert_to_segments(events, truth.scales) for events in (annotated, detected)),
        )
        fractions = [seconds @ (values > 0) / seconds.sum() for values in active[1:]]
        totals = 2 * lengths @ counts.matched, lengths @ (counts.detected + counts.annotated)
        by_seed.append([*totals, *fractions])
    matched, total, marked_time, annotated_time = np.mean(by_seed, axis=0).tolist()
    return 100 * matched / total if total else None, 100 * marked_time, 100 * annotated_time


def _find_peaks(
    windows: WindowArrays, events: EventArrays, probabilities: np.ndarray
) -> np.ndarray:
    """Return the highest probability of each event's class in the windows that it overlaps."""
    order = np.lexsort((windows.starts, windows.files))
    keys = encode_times(windows.files, windows.starts)[order]
    first = keys.searchsorted(encode_times(events.files, events.starts + TIME_TOLERANCE)) - 1
    stop = keys.searchsorted(encode_times(events.files, events.ends - TIME_TOLERANCE))
    bounds = events.labels * len(order) + np.array([first, np.maximum(stop, first + 1)])
    # `reduceat` also reduces between consecutive events, which is cheap only in sorted order.
    by_start, peaks = np.argsort(bounds[0]), np.empty(len(first))
    values = np.append(probabilities[order].T, 0)
    peaks[by_start] = np.maximum.reduceat(values, bounds.T[by_start].ravel())[::2]
    return peaks


def _select_label(matches: _Matches, label: int | None) -> _Matches:
    if label is None:
        return matches
    return _Matches(*(column[matches.labels == label] for column in matches))


def _summarize_matches(
    by_seed: list[tuple[_Matches, _Matches]], hours: np.ndarray, grouping_margin: float
) -> tuple[Rate | None, Rate | None, Rate]:
    """Return the recall, the precision and the false alarms per hour. `hours` is per group."""
    annotated, detected = zip(*by_seed, strict=True)
    false_alarms = []
    for matches in detected:
        counts = np.bincount(matches.groups[~matches.is_matched], minlength=len(hours))
        low, high = (
            compute_rate_interval(counts, hours, grouping_margin)
            if len(hours) > 1
            else (None, None)
        )
        false_alarms.append(Rate(counts.sum() / hours.sum(), low, high))
    return (
        _average_match_rates(annotated, grouping_margin),
        _average_match_rates(detected, grouping_margin),
        _average_rates(false_alarms),
    )


def _average_match_rates(by_seed: Sequence[_Matches], grouping_margin: float) -> Rate | None:
    rates = [_compute_match_rate(one, grouping_margin) for one in by_seed if len(one.groups)]
    return _average_rates(rates) if rates else None


def _compute_match_rate(matches: _Matches, grouping_margin: float) -> Rate:
    strata = Strata.pool_rows(np.unique(matches.groups, return_inverse=True)[1])
    score = strata.average_entries(matches.is_matched.astype(float))
    if not strata.groups.any():
        return Rate(100 * score.value, None, None)
    low, high = compute_proportion_interval(score, strata, grouping_margin)
    return Rate(100 * score.value, 100 * low, 100 * high)


def _average_rates(rates: list[Rate]) -> Rate:
    value, low, high = np.array(rates, float).mean(axis=0).tolist()
    return Rate(value, None, None) if np.isnan(low) else Rate(value, low, high)
