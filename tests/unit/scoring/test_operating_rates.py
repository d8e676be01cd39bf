"""Thresholds for a minimum recall or precision, their rates, and scores per subject."""

import numpy as np
import pytest
from operating_points import ScreeningScenario, simulate_coverage
from sklearn.metrics import precision_recall_curve, roc_auc_score
from support.simulation import assess_best

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.operating_rates import estimate_proportion, score_operating_points
from scenebench.scoring.subjects import Subjects
from scenebench.scoring.systems import CandidatePool, assess_system
from scenebench.scoring.threshold_policy import ThresholdPolicy, create_policy
from scenebench.targets.decisions.operating_curve import Requirement, compute_operating_curve
from scenebench.targets.decisions.operating_point import OperatingPoint
from scenebench.targets.metrics.influence import Strata
from scenebench.targets.metrics.intervals import compute_proportion_interval
from scenebench.targets.multiple import MULTIPLE
from scenebench.targets.single import SINGLE

RECALL, PRECISION = Requirement("recall", 0.9), Requirement("precision", 0.8)


def sample_clips(group_count=40, seed=0, **settings):
    rng = np.random.default_rng(seed)
    return ScreeningScenario(**settings).sample_clips(rng, rng.integers(5, 40, group_count))


def build_two_class_truth(labels, groups, requirement):
    policy = ThresholdPolicy({1: requirement}, 1)
    return GroundTruth(labels.astype(int), groups, 2, 100, target=SINGLE, policy=policy)


def stack_two_classes(probabilities):
    return np.c_[1 - probabilities, probabilities][None]


@pytest.mark.parametrize("decimals", [2, 7])
def test_the_curve_agrees_with_scikit_learn_also_with_ties(decimals):
    labels, _, probabilities = sample_clips(200)
    probabilities = probabilities.round(decimals)
    curve = compute_operating_curve(probabilities, labels)
    precision, recall, levels = precision_recall_curve(labels, probabilities)
    indices = levels.searchsorted(curve.thresholds)
    assert len(indices) <= 201
    assert curve.compute_rates("recall") == pytest.approx(recall[indices])
    assert curve.compute_rates("precision") == pytest.approx(precision[indices])


def test_the_mean_recall_on_new_data_reaches_the_minimum_with_few_positives():
    rng, labels = np.random.default_rng(0), np.arange(220) < 20
    curves = (compute_operating_curve(rng.random(220), labels) for _ in range(300))
    # For uniform probabilities, the true recall is 1 - threshold.
    assert 0.9 < np.mean([1 - curve.select_threshold(RECALL) for curve in curves]) < 0.93


def test_separable_classes_lose_no_recall():
    labels = np.arange(100) < 40
    probabilities = np.where(labels, 0.8, 0.1) + np.linspace(0, 0.1, 100)
    assert compute_operating_curve(probabilities, labels).select_threshold(RECALL) == 0.5


@pytest.mark.parametrize("requirement", [RECALL, PRECISION])
def test_a_groups_labels_do_not_affect_its_decisions(requirement):
    labels, groups, probabilities = sample_clips(10)
    is_changed = groups == 3
    before, after = (
        build_two_class_truth(values, groups, requirement)
        .build_predictions(stack_two_classes(probabilities))
        .decisions[0]
        for values in (labels, labels ^ is_changed)
    )
    assert (before == after)[is_changed].all() and (before != after).any()


def test_an_interval_from_group_counts_equals_that_from_rows():
    hits, groups, _ = sample_clips(12, group_prevalence=0.7)
    strata = Strata.pool_rows(groups)
    expected = compute_proportion_interval(strata.average_entries(hits.astype(float)), strata, 0.1)
    rate = estimate_proportion(np.bincount(groups, hits), np.bincount(groups), 0.1)
    assert np.divide(rate, 100) == pytest.approx([hits.mean(), *expected])


def test_intervals_cover_the_true_rates_with_six_recordings():
    coverage, means = simulate_coverage(ScreeningScenario(size_sd=0.5), 6, RECALL, 150)
    assert coverage.min() >= 91 and means[0] == pytest.approx(90, abs=2.5)


@pytest.mark.parametrize(
    ("group_count", "separation", "requirement", "verdict"),
    [(100, 2, RECALL, "met"), (3, 2, RECALL, "inconclusive"), (40, -2, PRECISION, "unreachable")],
)
def test_the_verdict_on_a_minimum(group_count, separation, requirement, verdict):
    labels, groups, probabilities = sample_clips(group_count, separation=separation)
    truth = build_two_class_truth(labels, groups, requirement)
    assessment = assess_best(truth, truth.build_predictions(stack_two_classes(probabilities)))
    assert [rates.verdict for rates in score_operating_points(assessment)] == [verdict]


@pytest.mark.parametrize(
    ("classes", "counts", "expected"),
    [(["cough", "speech"], [9, 3], 1), (["cough", "no_cough"], [9, 3], 0), (["0", "1"], [3, 9], 1)],
)
def test_one_fraction_applies_to_the_positive_class(classes, counts, expected):
    labels = np.repeat([0, 1], counts)
    policy = create_policy(OperatingPoint(min_recall=0.9), SINGLE, classes, labels)
    assert policy == ({expected: RECALL}, expected)


def test_a_named_class_overrides_the_fraction_and_others_keep_their_decisions():
    labels, groups, probabilities = sample_clips()
    labels, outputs = np.tile(labels[:, None], 2), np.tile(probabilities[:, None], (1, 1, 2))
    point = OperatingPoint(min_precision=0.8, min_recall={"owl": 0.9})
    policy = create_policy(point, MULTIPLE, ["frog", "owl"], labels)
    assert policy == ({0: PRECISION, 1: RECALL}, None)
    default, changed = (
        GroundTruth(labels, groups, 2, target=MULTIPLE, policy=policy).build_predictions(outputs)
        for policy in (None, ThresholdPolicy({1: RECALL}))
    )
    assert (default.decisions == changed.decisions)[..., 0].all()
    assert changed.decisions[0, labels[:, 1], 1].mean() == pytest.approx(0.9, abs=0.02)


def test_roc_area_of_two_classes_has_the_influences_of_one_label():
    labels, groups, probabilities = sample_clips()
    truth = GroundTruth(labels.astype(int), groups, 2, target=SINGLE)
    score = truth.compute_scores(truth.build_predictions(stack_two_classes(probabilities)))
    assert score["macro_auroc"].value == pytest.approx(roc_auc_score(labels, probabilities))
    truth = GroundTruth(labels[:, None], groups, 1, target=MULTIPLE)
    expected = truth.compute_scores(truth.build_predictions(probabilities[None, :, None]))
    assert score["macro_auroc"].by_row == pytest.approx(expected["macro_auroc"].by_row, abs=1e-6)


def test_multiple_labels_pool_by_maximum_and_union():
    labels = np.array([[1, 0], [0, 0], [0, 1], [0, 0], [0, 0]], bool)
    truth = GroundTruth(labels, np.array([0, 1, 2, 1, 3]), 2, target=MULTIPLE)
    subjects = Subjects(truth, np.array(["b", "a", "b", "a", "c"], object))
    assert subjects.truth.labels.tolist() == [[False, False], [True, True], [False, False]]
    assert (subjects.mixed_count, subjects.are_nested, subjects.truth.group_count) == (1, False, 3)
    outputs = np.array([[[0.9, 0.1], [0.2, 0.3], [0.4, 0.6], [0.1, 0.5], [0, 0]]])
    assert subjects.pool_outputs(outputs).tolist() == [[[0.2, 0.5], [0.9, 0.6], [0, 0]]]


def test_scores_per_subject_are_corrected_for_the_selection_on_clips():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    truth = GroundTruth(groups % 2, groups, 2, 200, target=SINGLE)
    guesses = [truth.build_predictions(stack_two_classes(rng.random(180))) for _ in range(30)]
    by_clip = assess_system(truth, [CandidatePool(guesses)], "mean", "accuracy")
    estimate = Subjects(truth, groups).assess_system(by_clip).estimates["accuracy"]
    assert estimate.value < estimate.as_selected - 3 and estimate.low < 50
