"""Saved models of every format open whole, and damaged or untrusted ones are refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open
from support.every_kind import (
    DETECTOR,
    ESTIMATOR,
    FIXTURES,
    FORMAT_2_SYSTEMS,
    RECORDED_CLIPS,
    SYSTEMS,
    TRUSTED,
    predict_probabilities,
    read_fixture,
    remove_calibration,
    write_every_kind_study,
)
from support.helpers import write_clips
from support.nights import write_night

import scenebench
from scenebench.serving import serialization

FORMAT_1_MODELS, FORMAT_2_MODELS = FIXTURES / "format1/models", FIXTURES / "format2/models"


@pytest.fixture
def recorded_clips(monkeypatch):
    """The clips and user code of the fixtures. The encoders must come from the model files."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write_every_kind_study()
    shutil.rmtree("encoders")


def read_model_file(path):
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["scenebench"])
    return header, safetensors.numpy.load_file(path)


@pytest.mark.parametrize("name", SYSTEMS)
def test_format_1_models_give_their_recorded_predictions(recorded_clips, name):
    model = scenebench.load(FORMAT_1_MODELS / name, TRUSTED)
    expected = read_fixture("format1-answers.json")[name]
    actual = [(row.predicted, row.unfamiliar) for row in model.label(RECORDED_CLIPS)]
    assert actual == [(row["predicted"], None) for row in expected]
    if model.rule != "vote":  # format 1 reported vote counts as probabilities
        probabilities = [row["probabilities"] for row in expected]
        np.testing.assert_allclose(predict_probabilities(model), probabilities, atol=1e-4)


def test_a_format_1_fusion_of_all_its_kinds_gives_its_recorded_predictions():
    write_clips()
    actual = predict_probabilities(remove_calibration(scenebench.load(FIXTURES / "format1.model")))
    np.testing.assert_allclose(actual, read_fixture("format1.json"), atol=1e-4)


@pytest.mark.parametrize("name", SYSTEMS | FORMAT_2_SYSTEMS)
def test_format_2_models_give_their_recorded_predictions_also_after_saving(recorded_clips, name):
    expected = read_fixture("format2-answers.json")[name]
    serialization.save_model(scenebench.load(FORMAT_2_MODELS / name, TRUSTED), Path("resaved"))
    for path in (FORMAT_2_MODELS / name, "resaved"):
        model = scenebench.load(path, TRUSTED)
        actual = list(model.label(RECORDED_CLIPS))
        assert [(row.predicted, row.unfamiliar) for row in actual] == [
            (row["predicted"], row["unfamiliar"]) for row in expected
        ]
        np.testing.assert_allclose(
            [list(row.probabilities.values()) for row in actual],
            [row["probabilities"] for row in expected],
            atol=2e-4,
        )
        assert (model.provenance.system, model.provenance.study) == (name, "s")


def test_a_format_2_detector_gives_its_recorded_detections():
    write_night("new.wav", 99)
    model, expected = scenebench.load(DETECTOR), read_fixture("format2-detector.json")
    actual = model.detect("new.wav")
    assert model.provenance.is_timed
    assert [list(row[:3]) for row in actual] == [row[:3] for row in expected["detections"]]
    confidences = [row[3] for row in expected["detections"]]
    np.testing.assert_allclose([row.confidence for row in actual], confidences, atol=1e-4)
    windows = [list(row.probabilities.values()) for row in model.timeline("new.wav")]
    np.testing.assert_allclose(windows, expected["windows"], atol=1e-4)


@pytest.mark.parametrize("path", [DETECTOR, FORMAT_2_MODELS / "own"], ids=["detector", "own"])
def test_saving_keeps_the_stored_names_of_format_2(recorded_clips, path):
    serialization.save_model(scenebench.load(path, TRUSTED), Path("resaved"))
    (old_header, old_tensors), (header, tensors) = map(read_model_file, (path, "resaved"))
    assert header["format"] == 3 and header.keys() == old_header.keys()
    for description in (old_header["description"], header["description"]):
        for member in description["members"]:
            assert member.pop("packed_under")  # an arbitrary prefix
    old, new = old_header["description"], header["description"]
    assert old.pop("provenance").items() <= new["provenance"].items()
    for member in new["members"]:  # format 3 adds this setting to vector models
        assert member["model"]["settings"].pop("example_seconds", None) is None
    assert old.items() <= new.items()
    assert old_tensors.keys() <= tensors.keys()


def test_a_newer_format_is_refused():
    header, tensors = read_model_file(FORMAT_2_MODELS / "gmm")
    safetensors.numpy.save_file(
        tensors, "newer", {"scenebench": json.dumps(header | {"format": 4})}
    )
    with pytest.raises(scenebench.InputError, match="format 4, which needs a newer scenebench"):
        scenebench.load("newer")


def test_user_code_needs_trust():
    with pytest.raises(scenebench.InputError, match=f"--trust {ESTIMATOR}"):
        scenebench.load(FORMAT_2_MODELS / "estimator")


def test_other_files_are_refused(clips):
    Path("truncated").write_bytes((FORMAT_2_MODELS / "gmm").read_bytes()[:-9])
    for path in ("truncated", "absent", RECORDED_CLIPS[0], "data"):
        with pytest.raises(scenebench.InputError, match="not a saved scenebench model"):
            scenebench.load(path)
    with pytest.raises(
        scenebench.InputError, match=r"is a directory.*such as .*format2/models/ast"
    ):
        scenebench.load(FIXTURES / "format2")


def test_a_flipped_bit_in_the_header_or_the_tensors_is_detected():
    serialization.save_model(scenebench.load(FORMAT_2_MODELS / "gmm"), Path("model"))
    content = Path("model").read_bytes()
    tensor_offsets = np.linspace(len(content) - 3000, len(content) - 1, 9, dtype=int)
    for offset in (content.index(b"park"), *tensor_offsets):
        damaged = bytearray(content)
        damaged[offset] ^= 1
        Path("damaged").write_bytes(damaged)
        with pytest.raises(scenebench.InputError, match="damaged"):
            scenebench.load("damaged")
