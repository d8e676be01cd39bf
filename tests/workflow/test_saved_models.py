"""Training gives the recorded predictions, and a saved model is the model that was trained."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.every_kind import (
    FORMAT_2_SYSTEMS,
    RECORDED_CLIPS,
    SYSTEMS,
    TRUSTED,
    predict_probabilities,
    read_fixture,
    remove_calibration,
    write_every_kind_study,
)
from support.helpers import (
    RATE,
    concatenate_probabilities,
    create_config,
    load_fold_results,
    read_result,
    run_in_process,
    run_scenebench,
)
from support.tiny_encoders import write_endpoint_graph, write_tiny_encoder

import scenebench as api
from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.config.file import read_config_file

MODELS = Path("results/data/s/models")


def test_every_kind_of_model_trains_to_its_recorded_predictions(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the fixtures were recorded on a CPU
    # The fast step for narrow frame networks draws other dropout masks than the recorded ones.
    monkeypatch.setattr("scenebench.models.networks.frame_modules.MAX_STEPPER_WIDTH", 0)
    settings = write_every_kind_study() | {"gpu": False}
    write_tiny_encoder("resnet")
    write_endpoint_graph("net.onnx")
    settings["studies"]["s"]["systems"] = SYSTEMS | FORMAT_2_SYSTEMS
    settings["features"] |= {
        "resnet": {"base": "embedding", "model": "resnet"},
        "graph": {
            "base": "embedding",
            "model": "net.onnx",
            "input_rate": RATE,
            "pooling": ["mean", "deviation", "maximum"],
        },
        "summary-2k": {"base": "summary", "top_hz": 2000},
    }
    fold_results = load_fold_results(run_in_process(settings))
    errors = {
        f"{name} folds": np.abs(concatenate_probabilities(fold_results[name]) - expected).max()
        for name, expected in read_fixture("format2-trained.json").items()
    }
    for name, expected in read_fixture("format2-answers.json").items():
        actual = predict_probabilities(api.load(MODELS / name, TRUSTED))
        errors[f"{name} saved"] = np.abs(actual - [row["probabilities"] for row in expected]).max()
    assert {name: error for name, error in errors.items() if not error < 2e-3} == {}

    def predict_uncalibrated(name):
        return predict_probabilities(remove_calibration(api.load(MODELS / name)))

    members = [predict_uncalibrated(name) for name in ("gmm", "logistic", "forest")]
    for name, weights in {"fusion": [1, 2, 0], "vote": [1, 1, 1]}.items():
        expected = np.average(members, axis=0, weights=weights)
        np.testing.assert_allclose(predict_uncalibrated(name), expected, atol=1e-5)


def test_a_change_in_the_behaviour_of_user_code_is_detected(clips):
    source = (WORKFLOW_ROOT / "examples/own.py").read_text()
    Path("own.py").write_text(source)
    run_in_process(create_config({"own": SYSTEMS["own"]}, final=True))
    trust = [argument for import_path in TRUSTED for argument in ("--trust", import_path)]
    for old, new, is_harmless in [
        ("+ 1e-8)", "+ 1e-8) + 1", False),
        (".mean(1)", ".amax(1)", False),
        ("units=32", "units=8", False),
        ("class Pooled", "UNUSED = 1\n\n\nclass Pooled", True),
    ]:
        assert old in source
        Path("own.py").write_text(source.replace(old, new))
        process = run_scenebench(
            "predict", MODELS / "own", RECORDED_CLIPS[0], *trust, ok=is_harmless
        )
        assert ("has changed since" in process.text) != is_harmless
        assert "Traceback" not in process.text


@pytest.mark.usefixtures("skip_figure_rendering")
def test_a_model_keeps_its_channel(clips):
    for name in clips.filename:
        samples = soundfile.read(f"data/{name}")[0]
        soundfile.write(f"data/{name}", np.c_[-samples, samples], RATE)
    with pytest.raises(api.InputError, match="`channel: 1`"):
        run_in_process(create_config(final=True))
    run_in_process(create_config(final=True, channel=2), until="report")
    assert api.load(MODELS / "gmm").predict(RECORDED_CLIPS[1]).predicted == "park"


@pytest.mark.usefixtures("skip_figure_rendering")
def test_the_example_of_user_code_trains_and_an_edit_retrains_only_its_system(clips):
    shutil.copy(WORKFLOW_ROOT / "examples/own.py", ".")
    settings = read_config_file(WORKFLOW_ROOT / "examples/own.yaml") | {
        "dataset": "data/meta.csv",
        "final": True,
    }
    before = load_fold_results(run_in_process(settings, until="report"))
    assert read_result("scores", "results/data/own").accuracy.min() > 60
    multiply_adds = read_result("candidates", "results/data/own").multiply_adds
    assert float(multiply_adds[0]) == 13 * 8 * 16 + 16 * 3
    model = api.load("results/data/own/models/pooled", ["own:octaves", "own:Pooled"])
    assert model.predict(RECORDED_CLIPS[0]).predicted == "bus"

    Path("own.py").write_text(Path("own.py").read_text() + "EDITED = 1\n")
    after = load_fold_results(run_in_process(settings))
    # A fold's result includes its training time, so equal results come from the cache.
    is_cached = {name: repr(before[name]) == repr(after[name]) for name in before}
    assert not is_cached["pooled"] and is_cached["neighbours"]
