"""Metrics, thresholds, ensembles and intervals with any number of labels per clip."""

from functools import partial

import numpy as np
import pytest
from intervals import MULTILABEL_SCENARIOS, MultiLabelScenario, simulate_multilabel
from sklearn import metrics
from support.simulation import assess_best, sample_multilabel

from scenebench.scoring import systems
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import Assessment, beats_chance, select_best_system
from scenebench.scoring.systems import CandidatePool, assess_system, rank_candidates
from scenebench.targets.decisions.thresholds import fit_thresholds
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.multiple import MULTIPLE

DEFAULT = MultiLabelScenario()


def assess_probabilities(truth: GroundTruth, candidates, voter_count=1) -> Assessment:
    pool = CandidatePool(
        [truth.build_predictions(outputs[None]) for outputs in candidates], voter_count
    )
    return assess_system(truth, [pool], "vote", "map")


@pytest.mark.parametrize("decimals", [0, 1, 7])
@pytest.mark.parametrize("prevalences", [(0.9, 0.01, 0.3), (0.5, 0.5)])
def test_metrics_match_scikit_learn_with_ties_seeds_and_an_absent_class(decimals, prevalences):
    truth, by_seed = sample_multilabel(MultiLabelScenario(prevalences), 15, [0, -1])
    labels, by_seed = truth.labels, by_seed.round(decimals)
    expected = {
        "map": np.mean([metrics.average_precision_score(labels, outputs) for outputs in by_seed]),
        "macro_auroc": np.mean([metrics.roc_auc_score(labels, outputs) for outputs in by_seed]),
        "macro_f1": metrics.f1_score(
            np.vstack([labels] * 2), np.vstack(by_seed > 0.4), average="macro"
        ),
    }
    labels, by_seed = np.insert(labels, 1, False, axis=1), np.insert(by_seed, 1, 0.7, axis=2)
    truth = GroundTruth(labels, truth.groups, labels.shape[1], target=MULTIPLE)
    actual = truth.compute_values(PredictionArrays(by_seed > 0.4, by_seed))
    assert actual == pytest.approx({name: 100 * value for name, value in expected.items()})
    assert list(truth.compute_values(PredictionArrays(by_seed > 0.4))) == ["macro_f1"]


def test_influence_is_the_derivative_by_sample_weight():
    truth, (outputs,) = sample_multilabel(DEFAULT, 4)
    outputs, step = outputs.round(1), 1e-5
    references = {
        "map": partial(metrics.average_precision_score, truth.labels, outputs),
        "macro_auroc": partial(metrics.roc_auc_score, truth.labels, outputs),
        "macro_f1": partial(metrics.f1_score, truth.labels, outputs > 0.4, average="macro"),
    }
    for name, score in truth.compute_scores(
        PredictionArrays(outputs[None] > 0.4, outputs[None])
    ).items():
        for row in range(0, len(outputs), 7):
            weights = np.ones(len(outputs))
            weights[row] += step
            derivative = (references[name](sample_weight=weights) - score.value) / step
            assert score.by_row[row] == pytest.approx(derivative, abs=1e-6)


@pytest.mark.parametrize("folds", [None, np.zeros(360), np.arange(360) // 90, np.arange(360) % 7])
def test_labels_of_a_group_do_not_affect_its_decisions(folds):
    truth, (outputs,) = sample_multilabel(DEFAULT, 12, folds=folds)
    expected, affects_others = truth.decide(outputs), False
    for group in range(12):
        rows = truth.groups == group
        flipped = GroundTruth(
            truth.labels ^ rows[:, None], truth.groups, 3, folds=folds, target=MULTIPLE
        )
        actual = flipped.decide(outputs)
        assert (actual[rows] == expected[rows]).all()
        affects_others |= (actual != expected).any()
    assert affects_others


def test_thresholds_adapt_to_each_class_scale_and_need_no_positives():
    rng = np.random.default_rng(0)
    labels = rng.random((2000, 4)) < [0.3, 0.02, 0.1, 0]
    outputs = np.float32((labels + 0.5 * rng.random(labels.shape)) * [0.6, 0.01, 0.6, 0.01])
    fitted = fit_thresholds(outputs, labels)
    assert ((outputs >= fitted) == labels).all()
    assert fitted[1] == pytest.approx(0.0075, rel=0.05)
    assert fit_thresholds(np.stack([outputs, outputs]), labels) == pytest.approx(fitted, rel=0.02)
    assert (fit_thresholds(outputs, np.zeros_like(labels)) == 0.5).all()


def test_class_with_one_outlying_positive_gets_the_common_threshold():
    truth, (outputs,) = sample_multilabel(MultiLabelScenario((1, 1, 1, 0)), 50)
    outputs[truth.labels[:, 3], 3] = 0.001
    fitted = fit_thresholds(outputs, truth.labels)
    assert fitted[3] == pytest.approx(fitted[:3].mean(), abs=0.1)


def test_one_group_or_no_positives_raises_no_error():
    truth, outputs = sample_multilabel(DEFAULT, 1)
    assert (truth.build_predictions(outputs).decisions == (outputs >= 0.5)).all()
    estimates = assess_probabilities(truth, outputs).estimates
    assert [estimate.low for estimate in estimates.values()] == [None] * 3
    unlabelled = GroundTruth(np.zeros_like(truth.labels), np.arange(30), 3, target=MULTIPLE)
    assert assess_probabilities(unlabelled, outputs).estimates == {}


def test_ensemble_fits_thresholds_on_its_mean():
    truth, candidates = sample_multilabel(DEFAULT, 20, [0, -2, 0])
    vote = assess_probabilities(truth, candidates, voter_count=2)
    assert sorted(vote.choice) == [0, 2]
    mean = (candidates[[0]] + candidates[[2]]) / 2
    np.testing.assert_allclose(vote.predictions.probabilities, mean)
    assert (vote.predictions.decisions == truth.build_predictions(mean).decisions).all()
    pools = [
        CandidatePool([truth.build_predictions(candidates[:1])]),
        CandidatePool([PredictionArrays(candidates[2:] > 0.5)]),
    ]
    assert list(assess_system(truth, pools, "mean", "map").estimates) == ["macro_f1"]
    predictions = [truth.build_predictions(outputs[None]) for outputs in candidates]
    assert rank_candidates(truth, predictions, "map")[-1] == 1


def test_correction_applies_with_the_minimum_number_of_ensembles(monkeypatch):
    truth, candidates = sample_multilabel(DEFAULT, 30, [0] * 10)
    monkeypatch.setattr(systems, "ENSEMBLE_LABEL_BUDGET", 0)
    vote = assess_probabilities(truth, candidates, voter_count=3)
    assert 7 <= np.isfinite(vote.reselected["map"].out_of_bag).sum() < 30
    _, best = select_best_system([vote, assess_probabilities(truth, candidates)], "map")
    estimate = best.estimates["map"]
    assert estimate.low < estimate.value < estimate.as_selected


def test_chance_is_the_score_of_constant_predictions():
    truth, outputs = sample_multilabel(DEFAULT, 30)
    constant = PredictionArrays(np.ones(outputs.shape, bool), np.zeros_like(outputs))
    for name, score in truth.compute_values(constant).items():
        assert truth.compute_chance(name) == pytest.approx(score)
        assert not beats_chance(assess_best(truth, constant, metric_name=name), name)
        assert beats_chance(assess_probabilities(truth, outputs), name)


def test_random_predictions_on_rare_classes_rarely_beat_chance():
    scenario = MultiLabelScenario((0.02,) * 40, 1, 1, separation=0, separation_sd=0)
    samples = (sample_multilabel(scenario, 500, seed=seed, resample_count=1) for seed in range(40))
    assert sum(beats_chance(assess_probabilities(*sample), "map") for sample in samples) <= 2


@pytest.mark.parametrize("name", list(MULTILABEL_SCENARIOS)[1::2])
def test_coverage_false_positive_rate_and_f1_bias(name):
    coverage, significant, bias = simulate_multilabel(*MULTILABEL_SCENARIOS[name], 150)
    assert min(coverage.values()) >= 91, coverage
    assert max(significant.values()) <= 7, significant
    assert bias <= 1


@pytest.mark.parametrize("metric_name", MULTIPLE.metrics)
def test_best_of_equal_candidates_is_corrected_to_their_mean(metric_name):
    scenario, errors = MultiLabelScenario((0.04,) * 10, 1, 1), []
    for seed in range(30):
        truth, by_system = sample_multilabel(scenario, 300, [0] * 6, seed)
        candidates = [truth.build_predictions(outputs[None]) for outputs in by_system]
        expected = np.mean(
            [truth.compute_values(candidate)[metric_name] for candidate in candidates]
        )
        estimate = assess_best(truth, *candidates, metric_name=metric_name).estimates[metric_name]
        errors.append([estimate.value - expected, estimate.as_selected - expected])
    corrected_bias, uncorrected_bias = np.mean(errors, axis=0)
    assert abs(corrected_bias) < min(1, uncorrected_bias / 3)


def test_comparison_detects_a_better_system():
    _, power, _ = simulate_multilabel(DEFAULT, 20, 40, offset=1.5)
    assert min(power.values()) >= 85, power
