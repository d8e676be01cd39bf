"""Temperature scaling and votes."""

import numpy as np
import pytest
from scipy import special

from scenebench.targets.decisions.calibration import apply_temperature, fit_temperature
from scenebench.targets.decisions.combination import combine_single_label


def get_vote(*members):
    members = np.array(members, np.float32)[:, None]
    return combine_single_label(members, members.argmax(axis=2), [1] * len(members), "vote")[
        1
    ].item()


def test_vote_decides_by_count_then_probability_then_index():
    confident, uncertain = [0, 1, 0], [0.4, 0.3, 0.3]
    assert get_vote(confident, uncertain, uncertain) == 0
    assert get_vote(confident, uncertain) == 1
    assert get_vote(confident, [1, 0, 0]) == 0
    assert get_vote([0.6, 0.4, 0], [0, 0.4, 0.6]) == 0


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_fit_recovers_a_known_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((10_000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    miscalibrated = special.softmax(logits * temperature, axis=1).astype(np.float32)
    fitted = fit_temperature(miscalibrated, labels)
    assert fitted == pytest.approx(temperature, rel=0.06)
    assert fit_temperature(np.stack([miscalibrated] * 2), labels) == pytest.approx(fitted, rel=1e-3)
    expected = special.softmax(logits, axis=1)
    np.testing.assert_allclose(apply_temperature(miscalibrated, fitted), expected, atol=0.03)


@pytest.mark.parametrize("row_count", [0, 1, 4, 200])
@pytest.mark.parametrize("confidence", [0.6, 1])
def test_data_without_errors_does_not_raise_the_confidence_to_1(row_count, confidence):
    labels = np.arange(row_count) % 2
    outputs = np.array([[confidence, 1 - confidence], [1 - confidence, confidence]])
    temperature = fit_temperature(outputs[labels], labels)
    laplace_limit = (row_count + 1) / (row_count + 2)
    assert apply_temperature(outputs, temperature).max() <= max(confidence, laplace_limit)


def test_one_hot_outputs_are_calibrated_to_their_accuracy():
    labels = np.arange(1000) % 4
    outputs = np.eye(4)[np.where(np.arange(1000) < 200, (labels + 1) % 4, labels)]
    confidence = apply_temperature(outputs, fit_temperature(outputs, labels)).max()
    assert confidence == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("temperature", [0.01, 1, 140])
def test_calibration_keeps_decisions_between_near_ties(temperature):
    steps = np.random.default_rng(0).integers(3, size=(500, 3))
    outputs = (np.float32(1 / 3) + steps * np.spacing(np.float32(1 / 3))).astype(np.float32)
    actual = apply_temperature(outputs, temperature)
    assert (actual.argmax(axis=1) == outputs.argmax(axis=1)).all()
    np.testing.assert_allclose(actual.sum(axis=1), 1, rtol=1e-5)
