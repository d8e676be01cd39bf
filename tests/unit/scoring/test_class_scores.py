"""One-versus-rest scores and curves."""

import numpy as np
import pytest
from intervals import SingleLabelScenario
from sklearn import metrics
from support.simulation import sample_single_label

from scenebench.scoring.classes import compute_curve, compute_recall_at, score_classes
from scenebench.scoring.ground_truth import GroundTruth
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.multiple import MULTIPLE
from scenebench.targets.single import SINGLE


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_class_scores_match_scikit_learn(is_multilabel):
    truth, (predictions,) = sample_single_label(SingleLabelScenario((30, 8, 2)), 20)
    one_hot, outputs = np.eye(3, dtype=bool), predictions.probabilities
    labels, predicted = one_hot[truth.labels], one_hot[predictions.decisions]
    if is_multilabel:
        truth = GroundTruth(labels, truth.groups, 3, target=MULTIPLE)
        predictions = PredictionArrays(predicted, outputs)
    *fractions, support = metrics.precision_recall_fscore_support(labels, predicted[0])
    fractions.append(metrics.average_precision_score(labels, outputs[0], average=None))
    fractions.append(metrics.roc_auc_score(labels, outputs[0], average=None))
    expected = np.column_stack([support, *100 * np.array(fractions)])
    np.testing.assert_allclose(score_classes(truth, predictions), expected)


def test_undefined_scores_are_none():
    truth = GroundTruth(np.array([0, 1]), np.arange(2), 3, target=SINGLE)
    predictions = PredictionArrays(np.array([[0, 0]]))
    assert score_classes(truth, predictions)[1:] == [(1, None, 0, 0, None, None), (0, *[None] * 5)]
    assert (
        compute_curve(truth, predictions, 0) is compute_recall_at(truth, predictions, 0, 5) is None
    )


@pytest.mark.parametrize("decimals", [1, 7])
def test_subsampled_curve_matches_scikit_learn_in_points_and_area(decimals):
    truth, (predictions,) = sample_single_label(SingleLabelScenario((4, 1)), 150)
    predictions = PredictionArrays(predictions.decisions, predictions.probabilities.round(decimals))
    column, actual = predictions.probabilities[0, :, 1], compute_curve(truth, predictions, 1)
    false_positive_rate, recall, _ = metrics.roc_curve(
        truth.labels, column, drop_intermediate=False
    )
    precision = metrics.precision_recall_curve(truth.labels, column)[0][::-1]
    expected = 100 * np.column_stack([false_positive_rate, recall, precision])
    assert len(actual.recall) <= 200
    assert all(np.isclose(expected, point).all(axis=1).any() for point in np.transpose(actual))
    area = metrics.auc(actual.false_positive_rate, actual.recall) / 1e4
    assert area == pytest.approx(metrics.auc(false_positive_rate, recall), abs=0.002)
    for percent in 1, 5:
        expected_recall = 100 * recall[false_positive_rate <= percent / 100].max()
        assert compute_recall_at(truth, predictions, 1, percent) == pytest.approx(expected_recall)
