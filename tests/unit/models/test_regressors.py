"""Every kind of model on numeric labels."""

from dataclasses import replace

import numpy as np
import pytest
from support.training_tasks import MODEL_SETTINGS

from scenebench.base.errors import InputError
from scenebench.data.splits import TEST, TRAIN, VALIDATE, Splits
from scenebench.features.store import FeatureStore
from scenebench.models import resolve_model
from scenebench.training import FoldTrainer, Learner

MODELS = [
    *("ridge", "logistic", "svm", "forest", "dnn", "fnn", "compact"),
    "sklearn.neighbors.KNeighborsRegressor",
]


def create_problem(noise=0.5):
    """Return splits and features, of which every value follows a latent one."""
    rng, indices = np.random.default_rng(0), np.arange(80)
    latent, direction = rng.uniform(-1, 1, 80), rng.normal(size=16)
    clips = latent[:, None, None] * direction + rng.normal(0, noise, (80, 16, 16))
    roles = np.select([indices < 20, indices < 28], [TEST, VALIDATE], TRAIN)[None].repeat(2, 0)
    splits = Splits(["value"], ["1"], 5e4 + 300 * latent, indices // 2, roles, "regression")
    return splits, FeatureStore.from_arrays(list(clips.astype(np.float32)))


def compute_relative_mae(name, splits, store, **settings):
    model = resolve_model(name, MODEL_SETTINGS.get(name, {}) | settings, name)
    predictions = FoldTrainer(splits, 0).train_and_predict(Learner(model, store)).predictions
    labels = splits.labels[predictions.clips]
    constant = np.median(splits.labels[splits.get_training_indices(0)])
    return np.abs(predictions.decisions - labels).mean() / np.abs(constant - labels).mean()


@pytest.mark.parametrize("name", MODELS)
def test_models_learn_labels_with_a_large_offset(name):
    assert compute_relative_mae(name, *create_problem()) < 0.6


@pytest.mark.parametrize(
    ("name", "settings"), [("ridge", {"alpha": 0.001}), ("logistic", {"C": 100})]
)
def test_the_selected_penalty_fits_less_noise_than_a_weak_one(name, settings):
    splits, store = create_problem()
    splits = replace(splits, labels=np.random.default_rng(1).normal(size=80))
    selected = compute_relative_mae(name, splits, store)
    assert selected < compute_relative_mae(name, splits, store, **settings)


def test_irrelevant_columns_do_not_hide_the_relevant_ones():
    splits, _ = create_problem()
    vectors = np.random.default_rng(1).normal(size=(80, 1, 200))
    vectors[:, 0, :3] = splits.labels[:, None]
    assert compute_relative_mae("ridge", splits, FeatureStore.from_arrays(list(vectors))) < 0.5


def test_only_an_unset_penalty_is_selected():
    def adapt(target, **settings):
        return resolve_model("ridge", settings, "").adapt_to_target(target).alpha

    assert (adapt("regression"), adapt("regression", alpha=0.03)) == ("auto", 0.03)
    assert adapt("single") == adapt("single", alpha="auto") == 0.03


@pytest.mark.parametrize("name", ["gmm", "sklearn.naive_bayes.GaussianNB"])
def test_classifiers_are_refused_before_training(name):
    with pytest.raises(InputError, match="a number per clip"):
        resolve_model(name, {}, name).adapt_to_target("regression")
