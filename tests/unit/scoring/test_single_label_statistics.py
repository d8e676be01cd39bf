"""Metrics, ensembles, intervals and selection bias with one label per clip."""

import numpy as np
import pandas as pd
import pytest
from intervals import SINGLE_LABEL_SCENARIOS, SingleLabelScenario, simulate_single_label
from scipy import special, stats
from sklearn import metrics
from support.helpers import SHARED, needs_shared
from support.simulation import assess_best, sample_single_label

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import beats_chance, compare_systems, select_best_system
from scenebench.scoring.systems import CandidatePool, assess_system, rank_candidates
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.metrics.multiclass import compute_fold_recalls
from scenebench.targets.single import SINGLE

REPEATS, RESAMPLES = 200, 50
DEFAULT = SingleLabelScenario()


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(6, 200, p=[0.5, 0, 0.3, 0.18, 0.01, 0.01])
    probabilities = rng.dirichlet(np.ones(7), 200) + 0.3 * np.eye(7)[labels]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(1)
    truth = GroundTruth(labels, rng.integers(40, size=200), 7, target=SINGLE)
    expected = {
        "accuracy": 100 * metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": 100 * metrics.balanced_accuracy_score(labels, predicted),
        "macro_f1": 100 * metrics.f1_score(labels, predicted, average="macro"),
        "log_loss": metrics.log_loss(labels, probabilities, labels=range(7)),
    }
    assert truth.compute_values(
        PredictionArrays(predicted[None], probabilities[None])
    ) == pytest.approx(expected)
    assert list(truth.compute_values(PredictionArrays(predicted[None]))) == list(expected)[:3]


@needs_shared
def test_patiyal_saved_results_give_the_published_scores():
    directory = SHARED / "predictions/patiyal"
    confusion = pd.read_csv(directory / "dev2016_confusion_97p6.csv", index_col=0)
    labels, predicted = (
        np.repeat(axis.ravel(), confusion.to_numpy().ravel()) for axis in np.indices((15, 15))
    )
    truth = GroundTruth(labels, np.arange(1170), 15, target=SINGLE)
    assert round(truth.compute_values(PredictionArrays(predicted[None]))["accuracy"], 2) == 97.52
    # Each logged recall determines how many of a fold's 18 to 23 clips were correct.
    rows, recalls = [], pd.read_csv(directory / "dev2016_class_fold_recall_97p6.csv")
    for scene, fold, recall in recalls.to_numpy():
        size = min(range(18, 24), key=lambda n: abs(round(recall * n / 100) * 100 / n - recall))
        label, hit_count = confusion.index.get_loc(scene), round(recall * size / 100)
        rows += [(label, label if n < hit_count else (label + 1) % 15, fold) for n in range(size)]
    labels, predicted, folds = np.transpose(rows)
    assert compute_fold_recalls(labels, predicted[None], folds, 15).mean().round(2) == 97.58


def test_vote_of_identical_models_scores_as_one_member():
    truth, (member,) = sample_single_label(DEFAULT, 20)
    vote = assess_system(truth, [CandidatePool([member] * 3, select_count=3)], "vote", "accuracy")
    assert truth.compute_values(vote.predictions) == pytest.approx(
        truth.compute_values(member), rel=1e-5
    )


def test_fusion_weights_members_with_unequal_seed_counts_or_no_probabilities():
    truth, (first, second, worse, other) = sample_single_label(DEFAULT, 20, [0, 0, -2, 0])
    two_seeds = PredictionArrays(
        np.vstack([first.decisions, second.decisions]),
        np.vstack([first.probabilities, second.probabilities]),
    )
    pools = [CandidatePool([worse, two_seeds], weight=3), CandidatePool([other])]
    fused = assess_system(truth, pools, "mean", "accuracy")
    assert fused.choice == (1, 2)
    expected = 0.75 * two_seeds.probabilities + 0.25 * other.probabilities
    np.testing.assert_allclose(fused.predictions.probabilities, expected, rtol=1e-5)
    pools = [
        CandidatePool([two_seeds], weight=3),
        CandidatePool([PredictionArrays(other.decisions)]),
    ]
    fused = assess_system(truth, pools, "mean", "accuracy")
    expected = 3 * two_seeds.probabilities + np.eye(3)[other.decisions]
    assert (fused.predictions.decisions == expected.argmax(axis=2)).all()
    assert "log_loss" not in fused.estimates


def test_ranking_is_stable_and_puts_undefined_scores_last():
    truth, (worse, better) = sample_single_label(DEFAULT, 20, [0, 1])
    candidates = [PredictionArrays(better.decisions), worse, better, worse]
    assert rank_candidates(truth, candidates, "macro_f1") == [0, 2, 1, 3]
    assert rank_candidates(truth, candidates, "log_loss") == [2, 1, 3, 0]
    systems = [assess_best(truth, candidate) for candidate in candidates]
    assert select_best_system(systems, "log_loss")[0] == 2


def test_near_identical_candidate_adds_no_correction_on_small_classes():
    scenario = SingleLabelScenario((1,) * 50, clips_per_group=1, separation=3)
    truth, (original,) = sample_single_label(scenario, 500)
    altered = original.decisions.copy()
    is_correct = altered[0] == truth.labels
    hit, miss = is_correct.argmax(), is_correct.argmin()
    altered[0, [hit, miss]] = (truth.labels[hit] + 1) % 50, truth.labels[miss]
    for name, estimate in assess_best(truth, original, PredictionArrays(altered)).estimates.items():
        assert estimate.as_selected - estimate.value < 0.3, name


@pytest.mark.parametrize("metric_name", ["balanced_accuracy", "macro_f1", "log_loss"])
def test_best_of_equal_candidates_is_corrected_to_their_mean(metric_name):
    scenario, errors = SingleLabelScenario((1,) * 20, False, 4, separation=2.6), []
    for seed in range(60):
        truth, candidates = sample_single_label(scenario, 60, [0] * 8, seed, 100)
        expected = np.mean(
            [truth.compute_values(candidate)[metric_name] for candidate in candidates]
        )
        estimate = assess_best(truth, *candidates, metric_name=metric_name).estimates[metric_name]
        errors.append([estimate.value - expected, estimate.as_selected - expected])
    corrected_bias, uncorrected_bias = np.abs(np.mean(errors, axis=0))
    assert corrected_bias < uncorrected_bias / 4


def test_one_group_gives_no_interval():
    truth, (worse, better) = sample_single_label(
        SingleLabelScenario(clips_per_group=500), 1, [0, 2]
    )
    system = assess_best(truth, worse, better)
    for name, value in truth.compute_values(better).items():
        assert system.estimates[name] == (value, None, None, value)
        assert compare_systems(system, assess_best(truth, worse), name)[1:] == (None, None)


@pytest.mark.parametrize("group_count", [2, 6, 60])
@pytest.mark.parametrize("shift", [0, 1], ids=["all correct", "all wrong"])
def test_interval_has_width_without_observed_variance(group_count, shift):
    truth, _ = sample_single_label(DEFAULT, group_count)
    predicted = (truth.labels[None] + shift) % 3
    for estimate in assess_best(
        truth, PredictionArrays(predicted, np.eye(3)[predicted])
    ).estimates.values():
        assert estimate.low <= estimate.value <= estimate.high
        assert estimate.high - estimate.low > 0.5


def test_equal_groups_give_the_paired_t_test():
    scenario = SingleLabelScenario(clips_per_group=500, separation_sd=1)
    truth, systems = sample_single_label(scenario, 6, [0, 0])
    accuracies = [100 * (s.decisions == truth.labels).reshape(6, -1).mean(axis=1) for s in systems]
    actual = compare_systems(*(assess_best(truth, system) for system in systems), "accuracy")
    assert actual[1:] == pytest.approx(tuple(stats.ttest_rel(*accuracies).confidence_interval()))


def list_coverage_cases():
    """The longest simulation, with 10 groups, is slow for all but two of the scenarios."""
    always_run = "Unequal classes, one in each recording", "Near-perfect, but for a few recordings"
    cases = []
    for name in SINGLE_LABEL_SCENARIOS:
        cases += [(name, 2, 100), (name, 3, 200), (name, 6, 400)]
        marks = () if name in always_run else pytest.mark.slow
        cases.append(pytest.param(name, 10, 700, marks=marks))
    return cases


@pytest.mark.parametrize("name, group_count, repeats", list_coverage_cases())
def test_coverage_and_false_positive_rate_with_few_groups(name, group_count, repeats):
    scenario = SINGLE_LABEL_SCENARIOS[name]
    coverage, significant = simulate_single_label(scenario, group_count, repeats)
    assert min(coverage.values()) >= 90, coverage
    assert max(significant.values()) <= 7, significant


@pytest.mark.parametrize("group_count, offset", [(3, 3), (6, 1.5), (10, 1), (60, 0.4)])
def test_comparison_detects_a_better_system(group_count, offset):
    scenario = SingleLabelScenario(clips_per_group=100, separation=1, separation_sd=0.4)
    _, power = simulate_single_label(scenario, group_count, 100, offset)
    assert min(power.values()) >= 75, power


@pytest.mark.parametrize(
    "scenario",
    [
        DEFAULT,
        SingleLabelScenario((1, 1), False, 4),
        SingleLabelScenario((30, 8, 2), size_sd=0.5),
        SingleLabelScenario(separation_sd=0),
    ],
)
def test_width_with_60_groups_is_close_to_the_percentile_bootstrap(scenario):
    ratios = []
    for seed in range(20):
        truth, (predictions,) = sample_single_label(scenario, 60, seed=seed)
        confusions = np.zeros((60, truth.class_count, truth.class_count))
        np.add.at(confusions, (truth.groups, truth.labels, predictions.decisions[0]), 1)
        losses = -np.log(predictions.probabilities[0, np.arange(len(truth.labels)), truth.labels])
        draws = np.random.default_rng(seed).multinomial(60, [1 / 60] * 60, 2000)
        counts = np.tensordot(draws, confusions, 1)
        hits, actual, predicted = counts.diagonal(axis1=1, axis2=2), counts.sum(2), counts.sum(1)
        resampled = [
            100 * hits.sum(1) / actual.sum(1),
            100 * (hits / actual).mean(1),
            100 * (2 * hits / (actual + predicted)).mean(1),
            draws @ np.bincount(truth.groups, losses) / actual.sum(1),
        ]
        estimates = assess_best(truth, predictions).estimates
        metric_names = "accuracy", "balanced_accuracy", "macro_f1", "log_loss"
        widths = [estimates[name].high - estimates[name].low for name in metric_names]
        ratios.append(widths / np.ptp(np.percentile(resampled, [2.5, 97.5], axis=1), axis=0))
    assert np.mean(ratios, axis=0).max() <= 1.1


def test_chance_is_the_best_score_of_any_guess():
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 100_000, p=[0.7, 0, 0.25, 0.05])
    truth, by_guess = GroundTruth(labels, np.arange(len(labels)), 4, target=SINGLE), []
    for guess in [0.7, 0, 0.25, 0.05], [1, 0, 0, 0], [0.4, 0, 0.3, 0.3], [0.5, 0, 0.4, 0.1]:
        predicted = rng.choice(4, (1, len(labels)), p=guess)
        probabilities = np.tile(guess, (1, len(labels), 1)).astype(float)
        by_guess.append(truth.compute_values(PredictionArrays(predicted, probabilities)))
    for name in SINGLE.metrics.keys() - {"macro_auroc"}:  # which needs two classes
        best = (min if name == "log_loss" else max)(scores[name] for scores in by_guess)
        assert truth.compute_chance(name) == pytest.approx(best, rel=0.01)


def is_above_chance(truth, candidates, metric_name):
    return beats_chance(assess_best(truth, *candidates, metric_name=metric_name), metric_name)


@pytest.mark.parametrize("metric_name", ["accuracy", "balanced_accuracy", "macro_f1"])
@pytest.mark.parametrize("group_count", [3, 6, 40])
@pytest.mark.parametrize("is_mixed", [True, False])
def test_best_of_random_candidates_rarely_beats_chance(metric_name, group_count, is_mixed):
    scenario = SingleLabelScenario((1, 1), is_mixed, separation=0)
    samples = (sample_single_label(scenario, group_count, [0] * 8, seed, 100) for seed in range(60))
    assert sum(is_above_chance(*sample, metric_name) for sample in samples) <= 3


@pytest.mark.parametrize("group_count, is_mixed", [(3, True), (6, True), (20, False)])
def test_accurate_system_beats_chance(group_count, is_mixed):
    scenario = SingleLabelScenario((1, 1), is_mixed, clips_per_group=200, separation=5)
    truth, candidates = sample_single_label(scenario, group_count, [0] * 3)
    assert all(is_above_chance(truth, candidates, name) for name in SINGLE.metrics)


def test_one_group_or_the_majority_class_does_not_beat_chance():
    scenario = SingleLabelScenario(clips_per_group=200, separation=5)
    assert not is_above_chance(*sample_single_label(scenario, 1), "accuracy")
    truth, _ = sample_single_label(SingleLabelScenario((84, 8, 8)), 50)
    priors = np.tile(truth.prevalences, (1, len(truth.labels), 1))
    majority = PredictionArrays(np.zeros_like(truth.labels)[None], priors)
    assert not any(is_above_chance(truth, [majority], name) for name in SINGLE.metrics)


def sample_hits(rng, group_count, clips_per_group, offsets):
    """Return (candidates, rows) bools that cluster by group, with correlated group effects."""
    logits = 1.65 + np.array(offsets)[:, None] + 1.2 * rng.standard_normal(group_count)
    logits += rng.standard_normal(logits.shape)
    hits = rng.random((*logits.shape, clips_per_group)) < special.expit(logits[..., None])
    return hits.reshape(len(offsets), -1)


def assess_hits(truth, hits, voter_count=1):
    candidates = [
        PredictionArrays(row[None]) for row in np.where(hits, truth.labels, 1 - truth.labels)
    ]
    return assess_system(truth, [CandidatePool(candidates, voter_count)], "vote", "accuracy")


def make_binary_truth(group_count, clips_per_group):
    groups = np.repeat(np.arange(group_count), clips_per_group)
    return GroundTruth(groups % 2, groups, 2, RESAMPLES, target=SINGLE)


@pytest.mark.parametrize(
    "size, candidate_count, offset, voter_count",
    [
        ((6, 50), 10, 0, 1),
        ((195, 8), 30, 0, 1),
        ((60, 4), 30, 0, 1),
        ((195, 8), 30, 0.3, 1),
        ((100, 4), 10, 0, 7),
    ],
    ids=["six recordings", "30 equal", "30 equal on little data", "one of 30 better", "vote"],
)
def test_coverage_and_bias_after_selection(size, candidate_count, offset, voter_count):
    rng, truth = np.random.default_rng(1), make_binary_truth(*size)
    population = sample_hits(rng, 300_000, 2, [offset, *[0] * voter_count])
    baseline = 100 * (population[1:].sum(axis=0) > voter_count / 2).mean()
    is_covered, errors, uncorrected_errors = [], [], []
    for _ in range(REPEATS):
        hits = sample_hits(rng, *size, [offset, *[0] * (candidate_count - 1)])
        system = assess_hits(truth, hits, voter_count)
        expected = 100 * population[0].mean() if offset and system.choice == (0,) else baseline
        estimate = system.estimates["accuracy"]
        is_covered.append(estimate.low <= expected <= estimate.high)
        errors.append(estimate.value - expected)
        uncorrected_errors.append(estimate.as_selected - expected)
    print(
        f"coverage {np.mean(is_covered):.3f}, bias {np.mean(errors):+.2f}, as selected"
        f" {np.mean(uncorrected_errors):+.2f}"
    )
    assert np.mean(is_covered) >= 0.91
    assert -2 < np.mean(errors) <= 0.5 + 2 * np.std(errors) / REPEATS**0.5
    if voter_count == 1 and not offset:
        assert np.mean(uncorrected_errors) > 2


@pytest.mark.parametrize("counts, offset", [((1, 1), 0), ((20, 1), 0), ((1, 1), 0.8)])
def test_false_positive_rate_and_power_after_selection(counts, offset):
    rng, truth, is_significant = np.random.default_rng(2), make_binary_truth(195, 8), []
    for _ in range(REPEATS):
        hits = sample_hits(rng, 195, 8, [offset] * counts[0] + [0] * counts[1])
        systems = (assess_hits(truth, part) for part in np.split(hits, counts[:1]))
        _, low, high = compare_systems(*systems, "accuracy")
        is_significant.append(not low <= 0 <= high)
    print(f"significant {np.mean(is_significant):.3f}")
    assert np.mean(is_significant) > 0.9 if offset else np.mean(is_significant) <= 0.07


def test_best_system_is_corrected_over_all_candidates():
    truth, hits = make_binary_truth(60, 4), sample_hits(np.random.default_rng(3), 60, 4, [0] * 12)
    systems = [assess_hits(truth, part) for part in np.split(hits, [1, 5])]
    actual = select_best_system(systems, "accuracy")[1].estimates["accuracy"]
    expected = assess_hits(truth, hits).estimates["accuracy"]
    assert actual.value == pytest.approx(expected.value)
    assert actual.value < expected.as_selected - 1
    single, corrected = (compare_systems(*systems[:2], "accuracy", count) for count in (1, 10))
    assert corrected.low < single.low < single.high < corrected.high
