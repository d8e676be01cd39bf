"""The learning curve, on problems with a known answer."""

import numpy as np
import pytest

from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.features.store import FeatureStore
from scenebench.report import learning_curve
from scenebench.report.learning_curve import compute_learning_curve


def build_problem(group_count, distances, clips_per_group=2, fold_count=3):
    """Three classes of unequal size in noise. `distances` are of their centres from the origin."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(group_count), clips_per_group))
    labels = np.array([0, 0, 1, 2])[groups % 4]
    centres = np.eye(3, 60) * np.array(distances)[:, None]
    table = centres[labels] + rng.normal(size=(group_count, 60))[groups]
    roles = [
        np.where(groups // 4 % fold_count == fold, TEST, TRAIN) for fold in range(fold_count + 1)
    ]
    splits = Splits(list("abc"), list(map(str, range(fold_count))), labels, groups, np.array(roles))
    return splits, FeatureStore.from_arrays(table[:, None])


def test_a_hard_problem_gains_and_its_hard_classes_gain_most():
    curve = compute_learning_curve(*build_problem(240, [12, 1.5, 1.5]), "balanced_accuracy", True)
    assert [point.group_count for point in curve.points] == [20, 40, 80, 160]
    half, full = curve.points[-2:]
    assert curve.gain.lead == pytest.approx(full.score.value - half.score.value)
    assert full.score.value > curve.points[0].score.value + 5
    assert np.argmax(np.subtract(full.class_scores, curve.points[0].class_scores)) > 0


def test_an_easy_problem_gains_nothing_and_repeated_clips_do_not_leak():
    assert (
        abs(compute_learning_curve(*build_problem(240, [20, 20, 20]), "accuracy", False).gain.lead)
        < 0.5
    )
    curve = compute_learning_curve(
        *build_problem(240, [0, 0, 0], clips_per_group=4), "balanced_accuracy", True
    )
    assert curve.points[-1].score.low < curve.chance == pytest.approx(100 / 3)


def test_large_data_is_subsampled_and_tiny_data_has_no_curve(monkeypatch):
    for name, limit in {
        "MAX_TRAINING_CLIPS": 400,
        "MAX_EXACT_ROWS": 150,
        "LANDMARK_COUNT": 100,
    }.items():
        monkeypatch.setattr(learning_curve, name, limit)
    curve = compute_learning_curve(
        *build_problem(2400, [4, 4, 4], clips_per_group=1), "log_loss", False
    )
    assert curve.points[-1].group_count == 400 and curve.points[-1].score.value > 90
    splits, store = build_problem(8, [4, 4, 4], fold_count=2)
    splits.groups[splits.labels == 0] = splits.groups[splits.labels == 0] // 4 * 4
    assert compute_learning_curve(splits, store, "accuracy", False).points == []
