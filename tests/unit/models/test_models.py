"""Properties of all models, and the classical models against scikit-learn."""

import numpy as np
import plain_mixture
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from support.training_tasks import MODEL_SETTINGS, SMALL_CONVNET, create_task, train_model

from scenebench.base.errors import InputError
from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.features.store import FeatureStore
from scenebench.models import MODELS, resolve_model, svm
from scenebench.models.contract import TrainingOptions
from scenebench.models.examples import Normaliser
from scenebench.models.kernels.mixture import DiagonalMixture
from scenebench.models.kernels.rbf import compute_rbf_kernel
from scenebench.models.vector import compute_training_vectors, compute_vectors
from scenebench.training import FoldTrainer, Learner


@pytest.mark.parametrize("name", MODEL_SETTINGS)
def test_model_learns_and_predicts_each_clip_independently(name):
    task, clips = create_task()
    model = train_model(name, task)
    batched = model.predict_probabilities(clips)
    assert (batched.argmax(1) == task.examples.labels).mean() > 0.8
    separate = [model.predict_probabilities([clip])[0] for clip in clips]
    np.testing.assert_allclose(batched, separate, atol=2e-5)
    batched_with_outlier = model.predict_probabilities([clips[0], 100 * clips[1]])[0]
    np.testing.assert_allclose(batched_with_outlier, batched[0], atol=2e-5)
    assert np.isfinite(model.predict_probabilities([clips[0][:1]])).all()


@pytest.mark.parametrize("kind", MODELS)
def test_model_declares_its_kind_and_rejects_unsupported_targets(kind):
    model = resolve_model(kind, {}, kind)
    assert model.kind == kind
    for target in ("single", "multiple"):
        if (kind, target) == ("gmm", "multiple"):
            with pytest.raises(InputError, match="gmm supports only one label per clip"):
                model.adapt_to_target(target)
        else:
            assert model.adapt_to_target(target).kind == kind


def test_normaliser_uses_all_frames_and_does_not_scale_constants():
    _, clips = create_task()
    store = FeatureStore.from_arrays(
        [np.c_[clip, np.full(len(clip), -36.04365, np.float32)] for clip in clips]
    )
    normaliser = Normaliser.from_store(store, np.arange(10))
    frames = np.concatenate(clips[:10]).astype(float)
    np.testing.assert_allclose(normaliser.mean[:-1], frames.mean(0), rtol=1e-6)
    np.testing.assert_allclose(normaliser.deviation, [*frames.std(0, ddof=1), 1], rtol=1e-6)


def test_rbf_kernel_matches_scikit_learn():
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((5, 7), np.float32), rng.standard_normal((4, 7), np.float32)
    right[0], right[1] = left[0], 1000
    expected = rbf_kernel(left, right, gamma=0.3 / 7)
    np.testing.assert_allclose(compute_rbf_kernel(left, right, 0.3), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("iterations", [3, 40])
def test_mixture_matches_scikit_learn(iterations):
    rng = np.random.default_rng(0)
    frames = np.float32(rng.standard_normal((5000, 6)) + 2 * rng.integers(3, size=(5000, 1)))
    initial_means = frames[:4].astype(float)
    actual = DiagonalMixture(4, iterations, means_init=initial_means).fit(frames)
    expected = plain_mixture.fit_mixture(frames.astype(float), 4, iterations, initial_means)
    for name in ("weights_", "means_", "covariances_"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-3)
    np.testing.assert_allclose(
        actual.score_samples(frames), expected.score_samples(frames), atol=1e-3
    )


def test_mixture_accepts_fewer_frames_than_components():
    frames = np.full((3, 4), 20, np.float32)
    assert np.isfinite(DiagonalMixture(8).fit(frames).score_samples(frames + 1)).all()


@pytest.mark.parametrize("class_count", [2, 4])
def test_vector_models_match_scikit_learn(class_count, monkeypatch):
    task, clips = create_task(class_count, lengths=[3], feature_dim=5, separation=0.4)
    (vectors, scaling), labels = compute_training_vectors(task), task.examples.labels
    test_clips = np.stack(clips)[::-1] + np.float32(0.3)
    test_vectors = compute_vectors(task.examples.normaliser(test_clips), scaling)

    expected = LogisticRegression(C=0.1).fit(vectors, labels).predict_proba(test_vectors)
    actual = train_model("logistic", task).predict_probabilities(test_clips)
    np.testing.assert_allclose(actual, expected, atol=1e-3)

    for cuts, forest_class in [("best", RandomForestClassifier), ("random", ExtraTreesClassifier)]:
        forest = forest_class(30, max_leaf_nodes=4096, random_state=0).fit(vectors, labels)
        smoothed = (30 * forest.predict_proba(test_vectors) + 1 / class_count) / 31
        actual = train_model("forest", task, cuts=cuts).predict_probabilities(test_clips)
        np.testing.assert_allclose(actual, smoothed, atol=1e-5)

    reference = SVC(C=10, gamma=0.5 / vectors.shape[1], decision_function_shape="ovo")
    decisions = reference.fit(vectors, labels).decision_function(test_vectors)
    expected = -decisions[:, None] if class_count == 2 else decisions
    for limit in (8000, 0):
        monkeypatch.setattr(svm, "MAX_PRECOMPUTED_CLIPS", limit)
        margins = svm._compute_margins(test_vectors, train_model("svm", task).weights, 0.5)
        actual = margins[:, *np.triu_indices(class_count, 1)]
        np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("logistic", {"C": 0.003}),
        ("svm", {}),
        ("forest", {"trees": 100}),
        ("sklearn.svm.SVC", {"C": 10}),
        ("sklearn.neighbors.KNeighborsClassifier", {"n_neighbors": 15}),
        ("dnn", {"hidden": [8], "steps": 60, "batch_size": 64}),
        ("fnn", {"max_epochs": 3, "learning_rate": 0.003, "batch_size": 64}),
        # No dropout: a GPU draws other masks, which can move the recall across the threshold.
        (
            "cnn",
            SMALL_CONVNET
            | {"max_epochs": 3, "batch_size": 32, "learning_rate": 0.01, "dropout": 0},
        ),
    ],
)
def test_balanced_class_weights_raise_minority_recall_on_test_clips(name, settings):
    rng, labels = np.random.default_rng(0), (np.arange(1200) % 20 == 1).astype(int)
    clips = rng.standard_normal((1200, 1, 40)) + 0.38 * labels[:, None, None]
    roles = np.where(np.arange(1200) < 600, TRAIN, TEST)[None]
    splits = Splits(["large", "small"], ["1"], labels, np.arange(1200), roles)
    learner = Learner(
        resolve_model(name, settings, name), FeatureStore.from_arrays(np.float32(clips))
    )

    def compute_recalls(balanced):
        result = FoldTrainer(splits, 0, TrainingOptions(balanced=balanced)).train_and_predict(
            learner
        )
        predicted = result.predictions.decisions
        return np.array([(predicted[labels[600:] == label] == label).mean() for label in (0, 1)])

    unweighted, weighted = compute_recalls(False), compute_recalls(True)
    assert weighted[1] > unweighted[1] + 0.2 and weighted.mean() > unweighted.mean() + 0.08
