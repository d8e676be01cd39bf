"""Studies that fine-tune an encoder or train a user's own network."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from support.helpers import create_config, read_result, run_in_process
from support.tiny_encoders import write_tiny_encoder

import scenebench as api
from scenebench.serving.export import export_onnx

CLIP = "data/audio/r1x0_0.wav"
CUSTOM_NETWORK = """
from torch import nn

class Peak(nn.Module):
    def __init__(self, values, classes, max_input):
        super().__init__()
        self.max_input, self.filters = max_input, nn.Conv1d(values, classes, 9)

    def forward(self, clips):
        assert clips.max() < self.max_input, "standardised"
        return self.filters(clips.transpose(1, 2)).square().mean(2).add(1e-6).log()
"""


def test_a_finetune_grid_saves_a_self_contained_model(clips):
    write_tiny_encoder("whisper")
    params = {"max_epochs": 12, "batch_size": 6, "learning_rate": 0.02}
    finetune_system = {"features": ["embedding"], "model": "finetune", "params": params}
    run_in_process(
        create_config(
            {"t": finetune_system | {"grid": {"frozen_layers": [1, 5]}}},
            encoder="whisper",
            final=True,
        )
    )
    assert list(read_result("candidates").status) == [
        "ok",
        "frozen_layers is 5, and this encoder has 2 layers",
    ]
    assert read_result("scores").accuracy[0] > 60
    shutil.rmtree("whisper")
    (member,) = (model := api.load("results/data/s/models/t")).members
    assert model.predict(CLIP).predicted == "park" and list(member.front_end_weights) == ["config"]
    with pytest.raises(api.InputError, match="on mfcc: finetune takes one encoder"):
        run_in_process(create_config({"t": finetune_system | {"features": ["mfcc"]}}))


def test_a_custom_network_receives_unstandardised_samples_or_features(clips):
    Path("peak.py").write_text(CUSTOM_NETWORK)
    params = {
        "max_epochs": 25,
        "learning_rate": 0.05,
        "batch_size": 8,
        "spec_augment": 0.1,
        "max_input": 1.5,
    }
    raw_system = {"features": ["samples"], "model": "peak:Peak", "params": params}
    logmel_system = raw_system | {
        "features": ["logmel"],
        "params": {"max_epochs": 1, "max_input": 1.5, "standardise": False},
    }
    run_in_process(create_config({"raw": raw_system, "logmel_system": logmel_system}, final=True))
    assert read_result("scores").set_index("system").accuracy["raw"] > 60
    export_onnx(model := api.load("results/data/s/models/raw", ["peak:Peak"]), Path("raw.onnx"))
    samples = soundfile.read(CLIP, dtype="float32")[0]
    actual, _ = onnxruntime.InferenceSession("raw-samples.onnx").run(
        None, {"samples": samples[None]}
    )
    np.testing.assert_allclose(
        actual[0], list(model.predict(CLIP).probabilities.values()), atol=1e-3
    )
