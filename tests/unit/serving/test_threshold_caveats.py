"""A detector whose thresholds mark most audio says so."""

from pathlib import Path

import numpy as np
import pytest
from support.every_kind import DETECTOR

import scenebench
from scenebench.features.store import FeatureStore
from scenebench.serving import serialization
from scenebench.serving.diagnostics import PredictionWarning
from scenebench.serving.tuning import sample_training_outputs, tune_classifier

ROW_COUNT = 500
LABELS = np.arange(ROW_COUNT)[:, None] % [5, 25, 10] == 0  # frog, owl, wren


@pytest.fixture
def model():
    detector = scenebench.load(DETECTOR)
    detector.members = detector.members[:1]
    return detector


def make_separable_outputs():
    return np.where(LABELS, 0.9, 0.1) + np.random.default_rng(0).uniform(0, 0.05, LABELS.shape)


def test_a_good_detector_has_no_caveat_also_for_a_class_that_is_nearly_always_present(model):
    labels = LABELS ^ [True, False, False]
    outputs = np.where(labels, 0.9, 0.1)
    model.members[0] = model.members[0]._replace(training_outputs=outputs)
    assert tune_classifier(model, [outputs[None]], labels, np.arange(len(labels))).caveats == []


def test_thresholds_that_mark_everything_out_of_fold_give_a_saved_caveat(model):
    outputs = np.random.default_rng(0).uniform(0.001, 0.003, LABELS.shape)
    outputs[LABELS] = 0.001
    serialization.save_model(
        tune_classifier(model, [outputs[None]], LABELS, np.arange(len(LABELS))), Path("model")
    )
    (caveat,) = serialization.read_caveats("model")
    assert "'owl' in 100% of the training audio (labelled in 4.0%" in caveat
    with pytest.warns(PredictionWarning, match="marks most audio"):
        assert scenebench.load("model").caveats == [caveat]


def test_a_threshold_below_all_outputs_of_the_final_model_gives_a_caveat(model):
    out_of_fold = make_separable_outputs() * [1, 0.002, 1]
    model.members[0] = model.members[0]._replace(training_outputs=make_separable_outputs())
    serialization.save_model(model, Path("final"))
    fitted = tune_classifier(
        serialization.read_model("final")[0], [out_of_fold[None]], LABELS, np.arange(len(LABELS))
    )
    (caveat,) = fitted.caveats
    assert "'owl' in 100%" in caveat and "frog" not in caveat
    assert fitted.members[0].training_outputs is None


def test_the_training_sample_is_bounded(model):
    trained = model.members[0].model
    store = FeatureStore.from_arrays(np.zeros((1000, 1, trained.dimensions[0]), np.float32))
    assert sample_training_outputs(trained, store).shape == (400, 3)
