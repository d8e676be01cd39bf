"""Merging windows into events, and scoring them against annotations."""

import numpy as np
import pytest
from support.timed_events import create_truth, create_windows

from scenebench.data.events import WindowArrays, merge_windows
from scenebench.scoring.detection import DetectionSummary, score_detections


def score_decisions(windows, decisions, events) -> DetectionSummary:
    truth = create_truth(windows, events, decisions.shape[2]).event_truth
    detections = [merge_windows(windows, seed, seed) for seed in decisions]
    return score_detections(truth, detections, [], decisions[0])


@pytest.mark.parametrize("length, hop", [(3, 3), (3, 1), (0.1, 0.1), (1, 2)])
def test_merging_shuffled_windows_matches_a_sequential_reference(length, hop):
    rng, windows = np.random.default_rng(0), create_windows(3, 60, length, hop)
    probabilities, expected = rng.random((180, 4)), []
    for label in range(4):
        for file, start, end, peak in zip(*windows, probabilities[:, label], strict=True):
            last = expected[-1] if expected else [None] * 5
            if peak > 0.7 and last[:2] == [file, label] and start <= last[3] + 1e-9:
                last[3:] = end, max(peak, last[4])
            elif peak > 0.7:
                expected.append([file, label, start, end, peak])
    order = rng.permutation(180)
    shuffled = WindowArrays(*(column[order] for column in windows))
    actual = merge_windows(shuffled, probabilities[order], probabilities[order] > 0.7)
    expected.sort(key=lambda event: (event[0], event[2], event[1]))
    assert list(map(list, zip(*actual, strict=True))) == expected
    assert not any(map(len, merge_windows(windows, probabilities, probabilities > 1)))


def test_recall_precision_and_false_alarms_on_a_worked_example():
    windows, decisions = create_windows(2, 600), np.zeros((1, 1200, 3), bool)
    decisions[0, [0, 1, 10, 620], 0] = decisions[0, 630, 1] = True
    events = (
        (0, 0, 1, 2),
        (0, 0, 4, 4),  # zero length, in the same detection
        (0, 0, 33, 34),  # adjacent to a detection
        (0, 1, 0, 2),  # detected as another class
        (1, 0, 59, 61),
        (1, 0, 5000, 5001),  # beyond the windows
        (2, 0, 1, 2),  # in a file that was not tested
    )
    overall, (first, second, third), hours, *_ = score_decisions(windows, decisions, events)
    assert hours == 1
    assert (overall.event_count, *(rate.value for rate in overall[1:4])) == (5, 60, 50, 2)
    assert (first.event_count, first.recall.value, first.false_alarms_per_hour.value) == (4, 75, 1)
    assert second.recall == second.precision == (0, None, None)
    assert third[:3] == (0, None, None)
    assert third.false_alarms_per_hour.high > third.false_alarms_per_hour.low == 0
    with_empty_seed = np.vstack([decisions, np.zeros_like(decisions)])
    overall = score_decisions(windows, with_empty_seed, events).overall
    assert (overall.recall.value, overall.precision.value) == (30, 50)


def test_constant_positive_has_low_precision_and_overlapping_windows_count_once():
    windows = create_windows(1, 3598, hop=1)
    events = ((0, 0, 100, 101), (0, 0, 103, 104), (0, 0, 900, 901), (0, 0, 3597, 3598))
    overall, _, hours, *_ = score_decisions(windows, np.ones((1, 3598, 1), bool), events)
    assert hours == 1
    assert overall[1:4] == ((100, None, None), (25, None, None), (3, None, None))


def test_audio_without_events_has_only_false_alarms():
    decisions = (np.arange(1200) % 100 == 0).reshape(1, -1, 1)
    overall = score_decisions(create_windows(2, 600), decisions, []).overall
    assert overall.recall is None
    assert (overall.precision.value, overall.false_alarms_per_hour.value) == (0, 12)


@pytest.mark.parametrize("group_count", [3, 20])
@pytest.mark.parametrize("false_positive_rate", [0.005, 0.1])
def test_coverage_with_heterogeneous_groups(group_count, false_positive_rate):
    rng, windows = np.random.default_rng(0), create_windows(group_count, 100, 3, 6)
    expected = 80, 8 / (0.08 + 0.9 * false_positive_rate), 1200 * 0.9 * false_positive_rate
    is_covered = []
    for _ in range(80):
        has_event = rng.random(group_count * 100) < 0.1
        recalls = rng.beta(8, 2, group_count)
        false_positive_rates = false_positive_rate * rng.gamma(2, 0.5, group_count)
        rates = np.where(has_event, recalls[windows.files], false_positive_rates[windows.files])
        decisions = (rng.random(len(rates)) < rates).reshape(1, -1, 1)
        files, starts, ends = (column[has_event] for column in windows)
        events = np.c_[files, np.zeros_like(files), starts, ends]
        pairs = zip(score_decisions(windows, decisions, events).overall[1:4], expected, strict=True)
        is_covered.append([rate.low <= value <= rate.high for rate, value in pairs])
    assert np.mean(is_covered, axis=0).min() >= 0.88


def test_onset_matches_marked_time_and_error_flags_on_a_worked_example():
    windows, decisions = create_windows(2, 10, 1, 1), np.zeros((1, 20, 2), bool)
    decisions[0, [1, 2, 3, 15], 0] = decisions[0, [3, 4], 1] = True
    events = [(0, 0, 1.1, 1.6), (0, 0, 3, 3.5), (0, 1, 8, 9), (1, 0, 0, 1)]
    summary = score_decisions(windows, decisions, events)
    overall, (first, second) = summary.overall, summary.by_class
    assert (overall.recall.value, overall.event_recall.value) == (50, 25)
    assert overall.event_f1.value == pytest.approx(100 * 2 / 7)
    assert overall.unmatched_per_hour.value == pytest.approx(2 * 3600 / 20)
    assert (overall.marked_time, overall.annotated_time) == pytest.approx((25, 15))
    assert (first.marked_time, second.marked_time) == pytest.approx((20, 10))
    assert (first.segment_f1, second.segment_f1) == pytest.approx((100 * 4 / 7, 0))
    assert summary.detection_indices.tolist() == [0, -1, -1, -1]
    assert summary.annotated.peaks.tolist() == [1, 1, 0, 0]
    assert summary.is_false_alarm.tolist() == [False, True, True]
