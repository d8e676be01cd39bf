"""Tiny random networks of each family, saved in the published layout.

As a script, it checks saved encoders under the installed transformers, and saves new ones.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers as hf

import scenebench
from scenebench.base import arrays
from scenebench.features.embedding import Embedding
from scenebench.features.encoders.packing import export_weights, load_family, load_network
from support.every_kind import FIXTURES
from support.helpers import synthesize_tone, write_clips

TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
WAV2VEC2 = TRANSFORMER | {
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
CONVOLUTIONAL = {"hidden_sizes": [8, 12, 16, 20], "depths": [1, 2, 1, 1]}
SWIN = {
    "patch_embeds_hidden_size": 8,
    "hidden_size": 64,
    "depths": [1, 1, 1, 1],
    "num_attention_heads": [1, 1, 2, 2],
}
VIT = TRANSFORMER | {"image_size": 64}
BUILDERS = {
    "ast": lambda: (
        hf.ASTForAudioClassification(hf.ASTConfig(**TRANSFORMER, max_length=100)),
        hf.ASTFeatureExtractor(max_length=100),
    ),
    "whisper": lambda: (
        hf.WhisperForConditionalGeneration(
            hf.WhisperConfig.from_pretrained(FIXTURES / "encoders/whisper")
        ),
        hf.WhisperFeatureExtractor(),
    ),
    "wav2vec2": lambda: (
        hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**WAV2VEC2)),
        hf.Wav2Vec2FeatureExtractor(),
    ),
    "hubert": lambda: (hf.HubertModel(hf.HubertConfig(**WAV2VEC2)), hf.Wav2Vec2FeatureExtractor()),
    "wavlm": lambda: (hf.WavLMModel(hf.WavLMConfig(**WAV2VEC2)), hf.Wav2Vec2FeatureExtractor()),
    "clap": lambda: (
        hf.ClapModel(hf.ClapConfig(text_config=TRANSFORMER | {"vocab_size": 8}, audio_config=SWIN)),
        hf.ClapFeatureExtractor(truncation="rand_trunc"),
    ),
    "resnet": lambda: (
        hf.ResNetForImageClassification(hf.ResNetConfig(**CONVOLUTIONAL, embedding_size=8)),
    ),
    "convnext": lambda: (hf.ConvNextForImageClassification(hf.ConvNextConfig(**CONVOLUTIONAL)),),
    "dinov2": lambda: (hf.Dinov2Model(hf.Dinov2Config(**VIT, patch_size=14)),),
    "vit": lambda: (hf.ViTForImageClassification(hf.ViTConfig(**VIT)),),
}


def write_tiny_encoder(name):
    """Write the directory `name`, and return the network."""
    torch.manual_seed(0)
    parts = BUILDERS[name]()
    for part in parts:
        part.save_pretrained(name)
    return parts[0].eval()


def write_endpoint_graph(path="net.onnx", samples=4000, clips="clips", indices=(0, -1)):
    """Write an ONNX encoder whose embedding is a window's samples at `indices`."""
    helper, float32 = onnx.helper, onnx.TensorProto.FLOAT
    output_shape = [clips, *np.shape(indices)]
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["inputs", "indices"], ["embedding"], axis=1),
            helper.make_node("Neg", ["embedding"], ["label"]),
        ],
        "net",
        [helper.make_tensor_value_info("inputs", float32, [clips, samples])],
        [
            helper.make_tensor_value_info(name, float32, output_shape)
            for name in ("label", "embedding")
        ],
        [onnx.numpy_helper.from_array(np.array(indices), "indices")],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)


def synthesize_signal(label=1, seconds=0.7, rate=16000):
    return np.float32(synthesize_tone(label, np.random.default_rng(label), seconds, rate))


def compute_vector(packed):
    return next(Embedding().build_extractor(packed)([synthesize_signal()], 16000))


def save_all(directory):
    Path(directory).mkdir()
    for name in BUILDERS:
        packed = Embedding(model=name).fetch_weights()
        arrays.save_npz(Path(directory, name), **packed, vector=(vector := compute_vector(packed)))
        # The round trip that fine-tuning makes.
        repacked_weights = export_weights(
            load_network(packed, family := load_family(packed)), family
        )
        arrays.save_npz(
            Path(directory, f"{name}-repacked"),
            **repacked_weights,
            config=packed["config"],
            vector=vector,
        )


def check_all(directory):
    for name in (base + suffix for base in BUILDERS for suffix in ("", "-repacked")):
        vector = (packed := arrays.load_npz(Path(directory, name))).pop("vector")
        np.testing.assert_allclose(compute_vector(packed), vector, atol=1e-4, err_msg=name)


if __name__ == "__main__":
    check_all(sys.argv[1])
    save_all(sys.argv[2])
    write_clips(level=0.012)
    for name in ("ast", "whisper"):
        model = scenebench.load(FIXTURES / "format1/models" / name)
        expected = json.loads((FIXTURES / "format1-answers.json").read_text())[name][0]
        actual = list(model.predict("data/audio/r0x0_0.wav").probabilities.values())
        np.testing.assert_allclose(actual, expected["probabilities"], atol=1e-4, err_msg=name)
    print(hf.__version__)
