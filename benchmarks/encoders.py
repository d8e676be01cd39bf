"""Embeddings against a plain transformers loop, on one core: `encoders.py AUDIO_DIRECTORY`.

The loop takes one clip at a time through the published network in float32, and pools the same
layers. For the image network it is given scenebench's spectrogram, since transformers has none.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

from scenebench.base import devices
from scenebench.data.audio import read_audio, resample
from scenebench.features.embedding import Embedding
from scenebench.features.encoders.packing import load_family

CLIPS = 12


def build_plain_encoder(feature: Embedding) -> Callable[[np.ndarray, int], torch.Tensor]:
    network = transformers.AutoModel.from_pretrained(feature.model).eval()
    is_image, family = network.config.model_type == "resnet", load_family(feature.fetch_weights())
    network = network.encoder if network.config.model_type == "whisper" else network

    @torch.inference_mode()
    def embed(signal: np.ndarray, rate: int) -> torch.Tensor:
        if is_image:
            inputs = torch.from_numpy(family.preprocess_window(signal, rate)).T.expand(1, 3, -1, -1)
        else:
            options = {"sampling_rate": 16000, "return_tensors": "pt"}
            result = family.extractor(resample(signal, rate, 16000), **options)
            inputs = result[family.extractor.model_input_names[0]]
        states = network(inputs, output_hidden_states=True).hidden_states
        states = [state[0].mean(1).T if is_image else state[0] for state in states]
        return torch.cat([part for state in states for part in (state.mean(0), state.std(0))])

    return embed


def measure_ms_per_clip(
    function: Callable[[list[np.ndarray]], object], signals: list[np.ndarray]
) -> float:
    function(signals[:4])
    start_time = time.process_time()
    function(signals)
    return 1000 * (time.process_time() - start_time) / len(signals)


def compare_encoder(name: str, signals: list[np.ndarray], rate: int) -> dict[str, float]:
    def time_scenebench(precision: str) -> float:
        feature = Embedding.model_validate({"model": name, "precision": precision})
        compute = feature.build_extractor(feature.fetch_weights())
        return measure_ms_per_clip(lambda batch: list(compute(batch, rate)), signals)

    embed = build_plain_encoder(Embedding(model=name))
    loop = measure_ms_per_clip(lambda batch: [embed(signal, rate) for signal in batch], signals)
    precisions = dict.fromkeys(
        ["float32", devices.resolve_precision("auto")]
    )  # bf16 only where native
    return {"plain": loop} | {precision: time_scenebench(precision) for precision in precisions}


if __name__ == "__main__":
    torch.set_num_threads(1)
    clips = [read_audio(path) for path in sorted(Path(sys.argv[1]).iterdir())[:CLIPS]]
    for name in sys.argv[2:] or ["whisper-tiny", "resnet-50", "wav2vec2"]:
        result = compare_encoder(name, [clip.samples for clip in clips], clips[0].rate)
        print(
            f"ms per clip, {name}:",
            ", ".join(f"{variant} {ms:.0f}" for variant, ms in result.items()),
        )
