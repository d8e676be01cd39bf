import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file
from support.encoders import (
    ALL_STATISTICS,
    extract_vectors,
    pool_states,
    require_hub_model,
)
from support.tiny_encoders import BUILDERS, synthesize_signal, write_tiny_encoder
from torch.utils.flop_counter import FlopCounterMode

import scenebench as api
from scenebench.config.expansion import expand_studies
from scenebench.config.schema import read_config
from scenebench.features import resolve_feature
from scenebench.features.embedding import Embedding
from scenebench.features.encoders.families import estimate_network_size, get_family_name
from scenebench.features.encoders.packing import FAMILY_CLASSES
from scenebench.features.joined import JoinedFeature
from scenebench.features.store import FeatureStore
from scenebench.models.contract import TrainingTask
from scenebench.models.examples import Examples, Normaliser
from scenebench.models.vector import compute_training_vectors


@pytest.mark.parametrize("name", BUILDERS)
def test_vector_has_the_declared_size_and_is_independent_of_its_batch(name):
    write_tiny_encoder(name)
    size = estimate_network_size(json.loads(Path(name, "config.json").read_text()), name)
    feature = Embedding(model=name, pooling=ALL_STATISTICS, size=size)
    compute = feature.build_extractor(feature.fetch_weights())
    signals = [
        synthesize_signal(0),
        synthesize_signal(1, 2.3),
        9 * synthesize_signal(2),
        synthesize_signal(3)[:1],
        np.zeros(11200, np.float32),
    ]
    batched = np.concatenate(list(compute(signals, 16000)))
    assert batched.shape == (5, feature.feature_dim) and np.isfinite(batched).all()
    individual = np.concatenate([next(compute([signal], 16000)) for signal in signals])
    np.testing.assert_allclose(batched, individual, atol=1e-4, rtol=1e-4)
    rounded = extract_vectors(signals[:3], model=name, pooling=ALL_STATISTICS, precision="bf16")
    assert 0 < np.linalg.norm(rounded - batched[:3]) < 0.03 * np.linalg.norm(batched[:3])


@pytest.mark.parametrize("name", ["ast", "whisper", "wav2vec2", "wavlm", "clap"])
def test_last_layer_matches_transformers(name):
    network, extractor = (
        write_tiny_encoder(name),
        transformers.AutoFeatureExtractor.from_pretrained(name),
    )
    rate, options = extractor.sampling_rate, {"padding": "longest"} if name == "whisper" else {}
    signal = synthesize_signal(1, 2 if name == "whisper" else 1, rate)
    inputs = extractor(signal, sampling_rate=rate, return_tensors="pt", **options)
    part = {"whisper": "model.encoder", "clap": "audio_model"}.get(name)
    network = network.get_submodule(part) if part else network.base_model
    states = network(inputs[extractor.model_input_names[0]]).last_hidden_state[0]
    states = states.flatten(1).T if name == "clap" else states[2 if name == "ast" else 0 :]
    actual = extract_vectors([signal], rate, model=name, layers="last", pooling=ALL_STATISTICS)
    np.testing.assert_allclose(actual[0], pool_states(states), atol=1e-4)


def test_the_foreground_ignores_the_microphone_response():
    write_tiny_encoder("resnet")
    rng = np.random.default_rng(0)
    signal = (rng.normal(0, 0.1, 16000) * (1.2 + np.sin(np.arange(16000) / 500))).astype("float32")
    filtered = np.convolve(signal, np.float32([1, 0.8]), "same")

    def measure_change(foreground):
        first, second = extract_vectors([signal, filtered], model="resnet", foreground=foreground)
        return np.linalg.norm(first - second) / np.linalg.norm(first)

    assert measure_change(True) < measure_change(False) / 5


def test_unpadded_whisper_matches_the_reference_on_30_seconds():
    name, signal = require_hub_model("openai/whisper-tiny"), synthesize_signal(1, 30)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    bands = extractor(signal, sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        states = transformers.WhisperModel.from_pretrained(name).encoder(bands).last_hidden_state
    actual = extract_vectors([signal], model="whisper-tiny", layers="last", pooling=ALL_STATISTICS)
    np.testing.assert_allclose(actual[0], pool_states(states[0]), atol=2e-3)


@pytest.mark.parametrize("corruption", ["renamed", "one missing", "reshaped"])
@pytest.mark.parametrize("name", ["ast", "whisper"])
def test_mismatched_weights_are_rejected(name, corruption):
    write_tiny_encoder(name)
    weights = load_file(path := f"{name}/model.safetensors")
    key = next(key for key in weights if "encoder.layer" in key)
    if corruption == "renamed":
        weights = {f"backbone.{key}": value for key, value in weights.items()}
    elif corruption == "reshaped":
        weights[key] = weights[key][:-1]
    else:
        del weights[key]
    save_file(weights, path)
    with pytest.raises(api.InputError, match=f"{name} does not hold the weights"):
        extract_vectors([synthesize_signal()], model=name)


def test_sharded_weights_load_and_unsupported_directories_are_rejected():
    network, whole = write_tiny_encoder("ast"), extract_vectors([synthesize_signal()], model="ast")
    os.rename("ast/model.safetensors", "ast/pytorch_model.bin")
    with pytest.raises(api.InputError, match="other formats can run code"):
        extract_vectors([synthesize_signal()], model="ast")
    network.save_pretrained("ast", max_shard_size="10KB")
    assert len(list(Path("ast").glob("*.safetensors"))) > 1
    settings = json.loads(Path("ast/config.json").read_text())
    code = {"_attn_implementation": "none/kernel", "attn_implementation": "none/kernel"}
    Path("ast/config.json").write_text(json.dumps(settings | code))
    np.testing.assert_array_equal(extract_vectors([synthesize_signal()], model="ast"), whole)
    Path("ast/config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(api.InputError, match="of the type 'bert'"):
        extract_vectors([synthesize_signal()], model="ast")


@pytest.mark.parametrize(
    "config_class, input_shape",
    [
        (transformers.ASTConfig, (500, 128)),
        (transformers.WhisperConfig, (500, 80)),
        (transformers.Wav2Vec2Config, (80000, 1)),
        (transformers.ResNetConfig, (500, 128)),
        (transformers.ConvNextConfig, (500, 128)),
        (transformers.ViTConfig, (500, 128)),
    ],
)
def test_cost_estimate_is_close_to_the_flop_count(config_class, input_shape):
    size = estimate_network_size(settings := config_class().to_dict(), "test")
    family = FAMILY_CLASSES[get_family_name(settings, "test")](settings, {})
    with torch.device("meta"):
        network = family.network_class(family.config).eval()
        with FlopCounterMode(display=False) as counter:
            family.compute_states(network, torch.zeros(1, *input_shape))
    estimated = size.multiply_adds * max(5, size.padded_to)
    assert estimated == pytest.approx(counter.get_total_flops() / 2, rel=0.3)
    assert size.parameters == pytest.approx(network.num_parameters(), rel=0.3)
    if size.padded_to:  # AST takes about 3 s a clip on one core, however short the clip
        assert 2 < Embedding(size=size).estimate_cost(0.5, 16000).seconds < 6


def test_speed_shifts_ultrasound_into_the_encoder_range():
    write_tiny_encoder("whisper")
    slow = extract_vectors([synthesize_signal(1), synthesize_signal(2)], 16000, model="whisper")
    np.testing.assert_allclose(
        extract_vectors(
            [synthesize_signal(1), synthesize_signal(2)], 160000, model="whisper", speed=0.1
        ),
        slow,
    )


def test_joined_sets_have_equal_variance_regardless_of_width():
    rng, clips = np.random.default_rng(0), np.arange(30)
    stores = [
        FeatureStore.from_arrays(
            list(rng.normal(3, scale, (30, frames, values)) * (np.arange(values) > 0))
        )
        for scale, frames, values in [(1, 1, 4), (50, 1, 200), (1, 9, 11)]
    ]
    sets = [resolve_feature({"base": base}, "") for base in ("summary", "embedding", "mfcc")]
    store = JoinedFeature(sets=sets).combine_stores(stores)
    examples = Examples(store, Normaliser.from_store(store, clips), clips, clips % 2)
    table, _ = compute_training_vectors(TrainingTask(examples, clips < 0, clips, 2, Path("work")))
    variances = [part.sum() for part in np.split(table.var(axis=0), [3, 202])]
    np.testing.assert_allclose(variances, [222 / 3] * 3, rtol=1e-4)


def test_modern_uses_ast_only_at_full_size_unless_encoders_are_configured():
    def list_owners(**settings):
        (study,) = expand_studies(read_config({"run": "modern", **settings}))
        (joined,) = next(s for s in study.systems if s.name == "joined").candidates
        return [part.model.split("/")[0] for part in joined.feature.parts[1:]]

    assert list_owners() == ["laion", "openai", "microsoft"]
    assert list_owners(size="full") == ["laion", "openai", "microsoft", "MIT"]
    assert list_owners(size="full", encoder="clap") == ["laion"]
