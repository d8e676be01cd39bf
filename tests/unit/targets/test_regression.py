"""Regression's metrics, intervals, strata and label scaling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from regression_coverage import SCENARIOS, measure_coverage
from scipy import stats
from sklearn import metrics

from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import compare_systems
from scenebench.scoring.systems import CandidatePool, assess_system
from scenebench.splitting.folds import assign_roles
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import SplitOptions
from scenebench.targets.label_scaling import LabelScaling
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.regression import REGRESSION


def compute_ccc(labels, predicted):
    numerator = 2 * stats.pearsonr(labels, predicted)[0] * labels.std() * predicted.std()
    return numerator / (labels.var() + predicted.var() + (labels.mean() - predicted.mean()) ** 2)


REFERENCES = {
    "mae": metrics.mean_absolute_error,
    "rmse": metrics.root_mean_squared_error,
    "pearson_r": lambda labels, predicted: stats.pearsonr(labels, predicted)[0],
    "ccc": compute_ccc,
    "r2": metrics.r2_score,
}


def create_truth(labels, groups):
    return GroundTruth(labels, groups, 1, 200, target=REGRESSION)


def assess(truth, *candidates):
    pool = CandidatePool([PredictionArrays(values[None]) for values in candidates])
    return assess_system(truth, [pool], "mean", "mae")


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (0.01, 50), (1e9, -1e9)])
def test_metrics_agree_with_scikit_learn_and_scipy(scale, offset):
    rng = np.random.default_rng(0)
    labels = rng.gamma(2, size=200)
    by_seed = offset + scale * (0.6 * labels + rng.normal(0.3, [[0.5], [1]], (2, 200)))
    labels = offset + scale * labels
    truth = create_truth(labels, rng.geometric(0.1, 200))
    expected = {
        name: np.mean([reference(labels, predicted) for predicted in by_seed])
        for name, reference in REFERENCES.items()
    }
    assert truth.compute_values(PredictionArrays(by_seed)) == pytest.approx(expected, 1e-8, 0)
    for name, constant in {"mae": np.median(labels), "rmse": labels.mean()}.items():
        chance = REFERENCES[name](labels, np.full(200, constant))
        assert truth.compute_chance(name) == pytest.approx(chance, 1e-8, 0)


def test_degenerate_data_gives_finite_estimates():
    labels, groups = np.repeat([1.0, 5], 3), np.repeat([0, 1], 3)
    for predicted in (labels, np.full(6, 2.0)):
        estimates = assess(create_truth(labels, groups), predicted).estimates
        assert np.isfinite(list(estimates.values())).all() and len(estimates) == 5
    assert estimates["pearson_r"].value == 0
    assert list(assess(create_truth(np.ones(6), groups), labels).estimates) == ["mae", "rmse"]


def test_selection_is_corrected_and_comparisons_are_paired():
    rng = np.random.default_rng(0)
    labels = rng.normal(1500, 300, 120)
    truth, candidates = create_truth(labels, np.arange(120) // 4), rng.normal(labels, 99, (20, 120))
    estimate = assess(truth, *candidates).estimates["mae"]
    assert estimate.as_selected == pytest.approx(np.abs(candidates - labels).mean(axis=1).min())
    assert estimate.value > estimate.as_selected + 3
    worse = assess(truth, labels + 1.1 * (candidates[0] - labels))
    assert compare_systems(assess(truth, candidates[0]), worse, "mae").low > 0
    assert compare_systems(assess(truth, candidates[1]), worse, "mae").low < 0


def test_intervals_hold_with_six_recordings():
    coverage = measure_coverage(SCENARIOS["one label per recording"], (6,), 150).loc[6]
    assert coverage[list(REFERENCES)].min() >= 91
    assert 87 <= coverage.prediction <= 93


def test_prediction_intervals_follow_a_relative_error():
    rng = np.random.default_rng(0)
    predicted = rng.lognormal(size=(2, 3000))
    labels = predicted * rng.lognormal(0, 0.2, predicted.shape)
    interval = REGRESSION.fit_decision_parameters(
        predicted[:1, :, None], labels[0], np.arange(3000) // 5
    ).interval
    low, high = interval.compute_bounds(predicted[1]).T
    is_inside = (low <= labels[1]) & (labels[1] <= high)
    for half in (predicted[1] < 1, predicted[1] > 1):
        assert 0.85 < is_inside[half].mean() < 0.95
    assert low.min() >= 0


@pytest.mark.parametrize("level_count", [3, 1000])
def test_folds_keep_groups_whole_and_spread_the_values(level_count):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(100), rng.integers(2, 9, 100)))
    values = rng.choice(rng.lognormal(size=level_count), 100)[groups]
    roles = assign_roles(groups, ClipLabels.parse(map(str, values), REGRESSION), SplitOptions())
    assert len(roles) == 5 and ((roles == TEST).sum(axis=0) == 1).all()
    for row in roles:
        assert not np.intersect1d(groups[row == TEST], groups[row == TRAIN]).size
        assert stats.ks_2samp(values[row == TEST], values).statistic < 0.12


def test_a_patient_column_is_a_recording_although_each_age_has_one_patient():
    clips = pd.DataFrame({"label": ["1.5", "1.5", "7", "9.2"], "by:patient": list("aabc")})
    assert REGRESSION.find_recording_columns(clips) == ["by:patient"]


def test_a_fractional_change_of_a_label_changes_the_digest():
    roles = np.array([[TRAIN, TEST]] * 2)
    splits = Splits(["value"], ["1"], np.array([0.2, 0.4]), np.arange(2), roles, "regression")
    changed = replace(splits, labels=np.array([0.3, 0.4]))
    assert changed.compute_digest(0) != splits.compute_digest(0)


@pytest.mark.parametrize("offset", [0, -1, -100])
def test_label_scaling_removes_skew_and_is_invertible(offset):
    labels = np.random.default_rng(0).lognormal(0, 1.5, 500) + offset
    scaling = LabelScaling.fit(labels)
    scaled = scaling.scale_labels(labels)
    assert abs(stats.skew(scaled)) < 1 and scaled.std() == pytest.approx(1)
    np.testing.assert_allclose(scaling.unscale_outputs(scaled), labels, atol=1e-4)
    assert scaling.unscale_outputs(np.array([1e4])) < labels.max() + np.ptp(labels)
