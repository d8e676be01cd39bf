"""Event-based and segment-based metrics against a plain reference and worked examples."""

import numpy as np
import pytest
from plain_events import compute_metrics
from support.timed_events import (
    SCALES,
    create_predictions,
    create_truth,
    create_windows,
    simulate_detections,
    simulate_events,
)

from scenebench.scoring.selection import beats_chance, compare_systems
from scenebench.scoring.systems import CandidatePool, assess_system

SECONDS, CLASS_COUNT = 20, 3


def simulate_truth(rng, file_count, events_per_file, scales=SCALES):
    annotated = simulate_events(rng, file_count, SECONDS, events_per_file, CLASS_COUNT)
    windows = create_windows(file_count, 50, 0.4, 0.4)
    shuffled = windows.select_rows(rng.permutation(len(windows.files)))
    return annotated, create_truth(shuffled, annotated, CLASS_COUNT, scales)


def assess_detections(truth, *candidates):
    pool = CandidatePool([create_predictions(truth, detected) for detected in candidates])
    return assess_system(truth, [pool], "mean", "event_f1")


def to_reported_units(fractions):
    return {name: value * (1 if "error" in name else 100) for name, value in fractions.items()}


@pytest.mark.parametrize("offset_tolerance", [None, 0, 0.5])
@pytest.mark.parametrize("onset_tolerance, segment_seconds", [(0.02, 0.1), (0.2, 1), (0.7, 3)])
def test_scores_and_chance_match_the_reference(onset_tolerance, segment_seconds, offset_tolerance):
    rng, settings = np.random.default_rng(0), (onset_tolerance, segment_seconds, offset_tolerance)
    annotated, truth = simulate_truth(rng, 5, 40, type(SCALES)(0.4, 50, *settings))
    detected = simulate_detections(rng, annotated, SECONDS, CLASS_COUNT, [0.9, 0.5, 0, 1, 0.7])
    expected = to_reported_units(compute_metrics(annotated, detected, *settings))
    assert truth.compute_values(create_predictions(truth, detected)) == pytest.approx(expected)

    everything = [(file, label, 0, SECONDS) for file in range(5) for label in range(CLASS_COUNT)]
    chance = to_reported_units(compute_metrics(annotated, everything, *settings))
    chance["segment_error_rate"] = min(chance["segment_error_rate"], 1)
    assert {name: truth.compute_chance(name) for name in chance} == pytest.approx(chance)


def test_matching_is_maximal_and_one_to_one():
    # The nearest detection of the first event is the only one within reach of the second.
    annotated = [(0, 0, 1.0, 1.1), (0, 0, 1.2, 1.3), (0, 0, 5, 6), (1, 0, 2, 3)]
    detected = [(0, 0, 1.05, 1.1), (0, 0, 0.85, 0.9), (0, 0, 5, 6), (0, 0, 5.1, 6), (0, 0, 2, 3)]
    truth = create_truth(create_windows(2, 3), annotated, 1)
    scores = truth.compute_values(create_predictions(truth, detected))
    assert (scores["event_recall"], scores["event_precision"]) == pytest.approx((75, 60))


def test_only_tested_windows_count_and_seeds_are_pooled():
    annotated = [(0, 0, 1, 2), (0, 0, 4, 5), (0, 0, 7, 8), (0, 0, 9, 9), (1, 0, 1, 2)]
    truth = create_truth(create_windows(1, 3).select_rows([0, 2]), annotated, 1)
    scores = truth.compute_values(create_predictions(truth, [(0, 0, 1, 2), (0, 0, 3, 4)], []))
    assert scores["event_recall"] == pytest.approx(100 * 0.5 / 3)
    assert (scores["event_precision"], scores["segment_recall"]) == (100, 25)


def test_marking_everything_loses_to_a_poor_detector_of_dense_events():
    annotated = [
        (file, 0, start + 0.5, start + 4.9) for file in range(8) for start in (0, 5, 10, 15)
    ]
    truth = create_truth(create_windows(8, 20, 1, 1), annotated, 1)
    everything = [(file, 0, 0, 20) for file in range(8)]
    constant, poor = assess_detections(truth, everything), assess_detections(truth, annotated[::2])
    assert constant.estimates["segment_f1"].value > poor.estimates["segment_f1"].value
    assert constant.estimates["event_f1"].value == truth.compute_chance("event_f1") == 0
    assert beats_chance(poor, "event_f1") and not beats_chance(constant, "event_f1")
    assert compare_systems(poor, constant, "event_f1").low > 0


def test_intervals_cover_and_equal_systems_rarely_differ():
    rng = np.random.default_rng(0)

    def simulate_trial(file_count):
        annotated, truth = simulate_truth(rng, file_count, 12)
        skills = rng.beta(6, 2, file_count)
        return [
            assess_detections(
                truth, simulate_detections(rng, annotated, SECONDS, CLASS_COUNT, skills)
            )
            for _ in range(2)
        ]

    population, trials = simulate_trial(800)[0].estimates, [simulate_trial(8) for _ in range(60)]
    for name, (expected, *_) in population.items():
        _, low, high, _ = np.array([one.estimates[name] for trial in trials for one in trial]).T
        assert np.mean((low <= expected) & (expected <= high)) >= 0.9, name
        assert np.mean(high - low) < 1.5 * expected, name
    differences = [compare_systems(*trial, "event_f1") for trial in trials]
    assert np.mean([one.low > 0 or one.high < 0 for one in differences]) <= 0.08


def test_the_best_of_equal_candidates_is_corrected_downwards():
    rng = np.random.default_rng(0)
    annotated, truth = simulate_truth(rng, 10, 10)
    candidates = [
        simulate_detections(rng, annotated, SECONDS, CLASS_COUNT, [0.6] * 10) for _ in range(30)
    ]
    mean_f1 = 100 * np.mean([compute_metrics(annotated, c, 0.2, 1)["event_f1"] for c in candidates])
    estimate = assess_detections(truth, *candidates).estimates["event_f1"]
    assert estimate.low < mean_f1 < estimate.as_selected - 5
    assert abs(estimate.value - mean_f1) < abs(estimate.as_selected - mean_f1) - 2
