"""CLAP with its published weights, against transformers' `ClapModel`."""

import numpy as np
import pytest
import torch
import transformers
from support.encoders import extract_vectors, require_hub_model
from support.tiny_encoders import synthesize_signal


@pytest.mark.slow
def test_last_layer_mean_is_the_pooled_output_of_clap_model():
    name = require_hub_model("laion/clap-htsat-fused")
    extractor = transformers.ClapFeatureExtractor.from_pretrained(name)
    model = transformers.ClapModel.from_pretrained(name).eval()
    rng = np.random.default_rng(0)
    short_clip, long_clip = synthesize_signal(1, 2.3, 48000), synthesize_signal(2, 20, 48000)
    long_clip[480_000:] += rng.normal(0, 0.05, 480_000)
    inputs = extractor([short_clip, *np.split(long_clip, 2)], sampling_rate=48000)
    with torch.no_grad():
        # The extractor marks a random clip as long when none is, so its `is_longer` is not used.
        pooled = model.audio_model(
            torch.tensor(np.array(inputs["input_features"]), dtype=torch.float32),
            is_longer=torch.zeros(3, 1, dtype=torch.bool),
        ).pooler_output
    actual = extract_vectors(
        [short_clip, long_clip], 48000, model="clap", layers="last", pooling="mean"
    )
    np.testing.assert_allclose(actual, [pooled[0], pooled[1:].mean(0)], atol=1e-4)
