"""Training with any number of labels per clip."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from support.helpers import TINY

from scenebench.data.splits import TEST, TRAIN, VALIDATE, Splits
from scenebench.features.store import FeatureStore
from scenebench.models import resolve_model
from scenebench.targets.multiple import MULTIPLE, subsample_rows
from scenebench.training import FoldTrainer, Learner


def make_problem(clip_count=360):
    """Return splits and features with three imbalanced, overlapping classes, and background."""
    rng = np.random.default_rng(0)
    labels = rng.random((clip_count, 3)) < [0.35, 0.2, 0.1]
    clips = labels[:, None] @ rng.standard_normal((3, 16)) + rng.normal(0, 2.5, (clip_count, 8, 16))
    roles = np.array([TRAIN] * 5 + [VALIDATE] + [TEST] * 3)[np.arange(clip_count) % 9]
    return Splits(
        list("abc"), ["1"], labels, np.arange(clip_count), roles[None], target="multiple"
    ), np.float32(clips)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("logistic", {}),
        ("ridge", {}),
        ("svm", {}),
        ("forest", {"trees": 60}),
        ("sklearn.svm.SVC", {}),
        ("sklearn.naive_bayes.GaussianNB", {}),
        ("dnn", {"hidden": [16], "steps": 200, "batch_size": 64}),
        ("fnn", {"max_epochs": 4, "learning_rate": 0.01, "batch_size": 64}),
        ("cnn", TINY | {"pools": [1], "width": 16, "max_epochs": 10}),
        ("crnn", TINY | {"pools": [1], "width": 16, "max_epochs": 10}),
        ("compact", {"width": 8, "max_epochs": 25, "learning_rate": 0.01, "spec_augment": 0}),
    ],
)
def test_every_multilabel_model_learns(name, settings):
    splits, clips = make_problem()
    fold_result = FoldTrainer(splits, 0).train_and_predict(
        Learner(resolve_model(name, settings, name), FeatureStore.from_arrays(clips))
    )
    truth, probabilities = (
        splits.labels[fold_result.predictions.clips],
        fold_result.predictions.probabilities,
    )
    assert metrics.average_precision_score(truth, probabilities) > 0.65  # chance is 0.22
    assert np.ptp(probabilities.sum(axis=1)) > 0.2  # no softmax


def test_per_class_logistic_and_svm_match_scikit_learn():
    splits, clips = make_problem()
    clips, train_indices, test_indices = (
        clips[:, :1],
        splits.get_training_indices(0),
        splits.get_test_indices(0),
    )
    vectors = (clips[:, 0] - clips[train_indices, 0].mean(0)) / clips[train_indices, 0].std(0)
    for name, reference in {
        "logistic": LogisticRegression(C=0.1),
        "svm": SVC(C=10, gamma=0.5 / 16),
    }.items():
        fold_result = FoldTrainer(splits, 0).train_and_predict(
            Learner(resolve_model(name, {}, name), FeatureStore.from_arrays(clips))
        )
        for labels, probabilities in zip(
            splits.labels.T, fold_result.predictions.probabilities.T, strict=True
        ):
            margins = reference.fit(
                vectors[train_indices], labels[train_indices]
            ).decision_function(vectors[test_indices])
            scale = 1 if name == "logistic" else np.median(np.geomspace(1, 8, 10))
            np.testing.assert_allclose(probabilities, 1 / (1 + np.exp(-scale * margins)), atol=0.01)


def test_background_and_common_classes_are_subsampled_and_rare_ones_kept():
    labels = np.zeros((60_000, 2), bool)
    labels[:5000, 0], labels[4990:5010, 1] = True, True
    is_selected = MULTIPLE.select_training_rows(labels, 0)
    assert is_selected[:5010].all() and is_selected.sum() == 4 * 5010
    rows = subsample_rows(labels, 600, 0)
    assert len(rows) == 600 and labels[rows, 1].sum() == 20 and 300 < (rows >= 5010).sum() < 450


def test_the_training_size_estimate_excludes_subsampled_background():
    assert MULTIPLE.count_training_rows(80_000, 76_000) == 4_000 + 3 * 4_000
    assert MULTIPLE.count_training_rows(800, 760) == 800
