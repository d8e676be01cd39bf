"""Thresholds at prediction time, for models that store no curves or few positives."""

import numpy as np
import pytest
from support.every_kind import DETECTOR

import scenebench
from scenebench.base.errors import InputError
from scenebench.commands.operating_point import apply_operating_point
from scenebench.serving.diagnostics import PredictionWarning
from scenebench.serving.operating_point import ThresholdOverrides, validate_label_thresholds
from scenebench.targets.decisions.operating_curve import compute_operating_curve
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.single import SINGLE


@pytest.fixture(scope="module")
def model():
    """A multi-label model of format 2."""
    return scenebench.load(DETECTOR)


def test_a_class_threshold_leaves_the_other_classes_and_the_original(model):
    saved = model.thresholds
    changed = model.with_operating_point({"owl": 0.35})
    assert changed.thresholds == saved | {"owl": 0.35} != model.thresholds == saved
    assert changed.checksum != model.checksum  # so that a directory of detections is redone
    mixed = apply_operating_point(model, {"threshold": ["0.8", "owl=0.35"]})
    assert mixed.thresholds == {"frog": 0.8, "owl": 0.35, "wren": 0.8}


def test_an_older_model_says_why_it_takes_no_minimum(model):
    with pytest.raises(InputError, match=r"stores no out-of-fold curves.*Run its study again"):
        model.with_operating_point(min_recall=0.9)


def test_an_older_two_class_model_needs_the_positive_class_named():
    def apply_threshold(classes):
        parameters = ThresholdOverrides(SINGLE, classes, 0.3, None, None).apply(
            DecisionParameters(), "clips"
        )
        validate_label_thresholds(SINGLE, classes, parameters)
        return parameters

    assert apply_threshold(["Abnormal", "Normal"]).positive_class == 0
    with pytest.raises(InputError, match=r"--threshold dog=0\.3"):
        apply_threshold(["cat", "dog"])


@pytest.mark.parametrize(
    ("minimums", "message"),
    [
        ((None, 0.9), r"No threshold reaches min_precision 0.9 for 'b' \(at most 0.67\)"),
        ((0.9, None), r"too few out-of-fold clips to confirm min_recall 0.9 for 'b' \(2 positives"),
    ],
)
def test_a_doubtful_minimum_gives_a_warning(minimums, message):
    curve = compute_operating_curve(np.array([0.9, 0.8, 0.7, 0.1]), np.array([0, 1, 1, 0], bool))
    parameters = DecisionParameters(positive_class=1, curves={1: curve})
    with pytest.warns(PredictionWarning, match=message):
        changed = ThresholdOverrides(SINGLE, ["a", "b"], None, *minimums).apply(parameters, "clips")
    assert changed.thresholds == [0, 0.4]
