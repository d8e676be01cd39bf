import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import average_precision_score, log_loss, recall_score

from scenebench.features.store import FeatureStore
from scenebench.features.summary import SummaryFeature
from scenebench.models.contract import TrainingOptions, TrainingTask
from scenebench.models.examples import Examples, Normaliser
from scenebench.models.least_squares import RidgeProblem
from scenebench.models.ridge import Ridge
from scenebench.targets.multiple import MULTIPLE


def create_blobs(count, priors=(0.5, 0.3, 0.2), group_size=1, seed=0, separation=0.5):
    """Return vectors, labels and groups. The clips of a group are near-duplicates."""
    rng = np.random.default_rng(seed)
    centres = separation * np.random.default_rng(9).standard_normal((len(priors), 12))
    groups = rng.permutation(count) // group_size
    labels = rng.choice(len(priors), count, p=priors)[groups]
    vectors = centres[labels] + rng.standard_normal((count, 12))[groups]
    return np.float32(vectors + 0.05 * rng.standard_normal(vectors.shape)), labels, groups


def fit_predictor(vectors, labels, groups, model=None, **changes):
    """Fit `model`, and return its function from vectors to probabilities."""
    store, clips = FeatureStore.from_arrays(list(vectors[:, None])), np.arange(len(vectors))
    examples = Examples(store, Normaliser.from_store(store, clips), clips, labels)
    class_count = labels.shape[1] if labels.ndim == 2 else labels.max() + 1
    task = replace(
        TrainingTask(examples, groups % 7 == 0, groups, class_count, Path("work")), **changes
    )
    model = model or Ridge()
    score = model.restore(model.fit(task).weights, 12, class_count)
    return lambda vectors: task.target.compute_outputs(score(examples.normaliser(vectors[:, None])))


def test_duals_and_held_out_scores_match_scikit_learn():
    vectors, labels, groups = create_blobs(90, group_size=4)
    targets, reference = (
        np.eye(3, dtype=np.float32)[labels],
        KernelRidge(0.03, kernel="rbf", gamma=0.3 / 12),
    )
    problem = RidgeProblem(vectors, targets, 0.3, 0.03)
    fit = problem.solve_exact(groups)
    for group in range(23):
        is_in_group = groups == group
        expected = reference.fit(vectors[~is_in_group], targets[~is_in_group]).predict(
            vectors[is_in_group]
        )
        np.testing.assert_allclose(fit.held_out_scores[is_in_group], expected, atol=1e-3)
    reference.fit(fit.support, targets[np.argsort(groups, kind="stable")])
    np.testing.assert_allclose(fit.duals, reference.dual_coef_, atol=5e-3)
    is_validation = groups < 5
    approximate = problem.solve_approximate(np.arange(90), is_validation, lambda fraction: None)
    expected = reference.fit(vectors[~is_validation], targets[~is_validation]).predict(
        vectors[is_validation]
    )
    np.testing.assert_allclose(approximate.held_out_scores[is_validation], expected, atol=0.05)


@pytest.mark.parametrize("model", [Ridge(), Ridge(max_exact=100, landmarks=300)])
def test_probabilities_are_calibrated_despite_near_duplicates_in_groups(model):
    vectors, labels, _ = create_blobs(4000, seed=1)
    probabilities = fit_predictor(*create_blobs(2400, group_size=4), model)(vectors)
    accuracy = (probabilities.argmax(axis=1) == labels).mean()
    assert accuracy > 0.65 and abs(probabilities.max(axis=1).mean() - accuracy) < 0.05


@pytest.mark.parametrize("model", [Ridge(), Ridge(max_exact=100, landmarks=200)])
def test_balancing_raises_minority_recall(model):
    vectors, labels, _ = create_blobs(3000, (0.5, 0.5), seed=1)
    recalls = [
        recall_score(
            labels,
            fit_predictor(*create_blobs(1500, (0.95, 0.05)), model, options=options)(
                vectors
            ).argmax(axis=1),
            average=None,
        )
        for options in (TrainingOptions(), TrainingOptions(balanced=True))
    ]
    assert recalls[0][1] < 0.5 and recalls[1].min() > 0.7


@pytest.mark.parametrize("groups", [[0] * 6, [0, 0, 0, 1, 1, 1], range(6)])
def test_very_few_recordings_still_give_a_classifier(groups):
    labels = np.repeat([0, 1], 3)
    vectors = np.float32(4 * labels[:, None] + np.random.default_rng(0).standard_normal((6, 12)))
    probabilities = fit_predictor(vectors, labels, np.array(groups))(vectors)
    assert (probabilities.argmax(axis=1) == labels).all() and probabilities.max(axis=1).mean() > 0.6


@pytest.mark.parametrize("model", [Ridge(), Ridge(max_exact=100, landmarks=300)])
def test_multilabel_outputs_rank_and_are_calibrated(model):
    rng = np.random.default_rng(0)
    labels = rng.random((5000, 3)) < [0.4, 0.1, 0.02]
    vectors = np.float32(labels @ rng.standard_normal((3, 12)) + rng.standard_normal((5000, 12)))
    probabilities = fit_predictor(
        vectors[:2000], labels[:2000], np.arange(2000), model, target=MULTIPLE
    )(vectors[2000:])
    assert average_precision_score(labels[2000:], probabilities) > 0.7
    np.testing.assert_allclose(probabilities.mean(axis=0), labels[2000:].mean(axis=0), rtol=0.3)


def test_memory_beyond_the_exact_limit_is_not_quadratic():
    data = create_blobs(20_001, separation=1)
    tracemalloc.start()
    predict = fit_predictor(*data, Ridge(landmarks=200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    vectors, labels, _ = create_blobs(1000, seed=1, separation=1)
    centres = np.random.default_rng(9).standard_normal((3, 12))
    bayes_optimal = softmax(
        vectors @ centres.T - np.square(centres).sum(axis=1) / 2 + np.log([5, 3, 2]), 1
    )
    assert (
        peak < 30e6 and log_loss(labels, predict(vectors)) < log_loss(labels, bayes_optimal) + 0.03
    )


def test_summary_ignores_frequencies_above_top_hz():
    time, noise = np.arange(44100) / 44100, np.random.default_rng(0).standard_normal(44100)
    noise_only, with_tone = (
        np.float32(0.05 * noise + a * np.sin(2 * np.pi * 15000 * time)) for a in (0, 0.1)
    )
    changes = [
        np.abs(summary.compute(with_tone, 44100) - summary.compute(noise_only, 44100))[0, :20].max()
        for summary in (SummaryFeature(), SummaryFeature(top_hz=11025))
    ]
    assert changes[0] > 1 and changes[1] < 0.1


def test_a_nearly_constant_training_column_does_not_dominate():
    (vectors, labels, groups), (test_vectors, test_labels, _) = (
        create_blobs(300, separation=2),
        create_blobs(200, seed=1, separation=2),
    )
    vectors, test_vectors = np.tile(vectors, 30), np.tile(test_vectors, 30)
    vectors[:, 0] = np.arange(300) == 0
    test_vectors[:, 0] = 1000
    assert (
        fit_predictor(vectors, labels, groups)(test_vectors).argmax(axis=1) == test_labels
    ).mean() > 0.85
