"""Adapters for each family of pretrained audio network: its input and its hidden states."""

import math
import warnings
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from scenebench.data.audio import resample

AST_HOP_SAMPLES = 160


class NetworkFamily:
    """An architecture, configured by its published settings. Methods receive the network."""

    extractor_class: ClassVar[str | None] = None  # the name of a class in transformers
    weight_prefix: ClassVar[str] = ""  # a pattern to strip from the published weight names
    optional_weights: ClassVar[str] = r"^pooler\.|num_batches_tracked$"  # may be missing
    is_traceable: ClassVar[bool] = True  # one traced forward pass is valid for any length
    is_time_ordered: ClassVar[bool] = True  # `pool_by_time` keeps a time axis
    max_seconds: float = 20  # per forward pass
    foreground = False  # the setting of `embedding`, which only image networks read

    def __init__(self, config: dict[str, Any], preprocessing: dict[str, Any]) -> None:
        self.preprocessing = preprocessing
        settings, config_class = self.select_settings(config), self.get_config_class(config)
        # Only the architecture's keys are kept. Others, such as an attention kernel, can name code.
        keys = config_class().to_dict().keys() - transformers.PretrainedConfig().to_dict().keys()
        self.config = config_class(
            **{key: settings[key] for key in keys & settings.keys() if not key.startswith("_")}
        )

    def get_config_class(self, config: dict[str, Any]) -> Any:
        return transformers.CONFIG_MAPPING[config["model_type"]]

    def select_settings(self, config: dict[str, Any]) -> dict[str, Any]:
        """Return the settings of the subnetwork that serves as the encoder."""
        return config

    @property
    def network_class(self) -> Any:
        return transformers.MODEL_MAPPING[type(self.config)]

    @cached_property
    def extractor(self) -> Any:
        with warnings.catch_warnings(action="ignore"):  # AST's published bank has an empty band
            extractor_class = getattr(transformers, str(self.extractor_class))
            return extractor_class.from_dict(dict(self.preprocessing))

    def get_input_rate(self, audio_rate: float) -> int:
        return self.extractor.sampling_rate

    def split_windows(self, signal: np.ndarray, sample_rate: float) -> list[np.ndarray]:
        """Split the signal into equal parts, and preprocess each to (frames, values)."""
        input_rate = self.get_input_rate(sample_rate)
        samples = resample(signal, round(sample_rate), input_rate)
        min_length, max_length = input_rate // 10, round(self.max_seconds * input_rate)
        return [
            self.preprocess_window(np.pad(part, (0, max(0, min_length - len(part)))), input_rate)
            for part in np.array_split(samples, math.ceil(len(samples) / max_length))
        ]

    @cached_property
    def max_frame_count(self) -> int:
        """The number of input frames in a window of `max_seconds`."""
        input_rate = self.get_input_rate(16000)
        silence = np.zeros(round(self.max_seconds * input_rate), np.float32)
        return len(self.preprocess_window(silence, input_rate))

    def preprocess_window(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        """Preprocess one window at the input rate to the network's (frames, values)."""
        raise NotImplementedError

    def compute_states(self, network: Any, frames: Tensor) -> list[Tensor]:
        """Map (clips, frames, values) to each layer's hidden states, (clips, positions, width)."""
        raise NotImplementedError

    def pool_by_time(self, state: Tensor) -> Tensor:
        """Reduce one window's (positions, width) hidden state to (times, width)."""
        return state if self.is_time_ordered else state.mean(0, keepdim=True)

    def get_blocks(self, network: Any) -> list[nn.Module]:
        """Return the layers that follow the input embedding, in order."""
        module_lists = (module for module in network.modules() if isinstance(module, nn.ModuleList))
        largest = max(module_lists, key=_count_parameters)
        return list(largest)

    def _run_extractor(self, signal: np.ndarray, sample_rate: int, **options: Any) -> np.ndarray:
        inputs = self.extractor(signal, sampling_rate=sample_rate, return_tensors="np", **options)
        return inputs[self.extractor.model_input_names[0]][0].astype(np.float32)


def _count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def compute_hidden_states(network: Any, inputs: Tensor, **options: Any) -> list[Tensor]:
    """Return every layer's output. The last includes the network's final normalisation."""
    output = network(inputs, output_hidden_states=True, **options)
    return [*output.hidden_states[:-1], output.last_hidden_state]


class WhisperFamily(NetworkFamily):
    extractor_class = "WhisperFeatureExtractor"
    weight_prefix = r"(model\.)?encoder\."

    def __init__(self, config: dict[str, Any], preprocessing: dict[str, Any]) -> None:
        super().__init__(config, preprocessing)
        self.max_seconds = self.config.max_source_positions / 50

    @property
    def network_class(self) -> Any:
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        return WhisperEncoder

    def preprocess_window(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self._run_extractor(signal, sample_rate, padding="longest").T

    def compute_states(self, network: Any, frames: Tensor) -> list[Tensor]:
        """Bypass the encoder's `forward`, which requires 30 s, mostly of padding."""
        state = functional.gelu(network.conv1(frames.transpose(1, 2)))
        state = functional.gelu(network.conv2(state)).transpose(1, 2)
        states = [state + network.embed_positions.weight[: state.shape[1]]]
        for layer in network.layers:
            output = layer(states[-1], None)  # a tuple in older versions of transformers
            states.append(output[0] if isinstance(output, tuple) else output)
        return [*states[:-1], network.layer_norm(states[-1])]


class AstFamily(NetworkFamily):
    extractor_class = "ASTFeatureExtractor"
    is_traceable = False

    def __init__(self, config: dict[str, Any], preprocessing: dict[str, Any]) -> None:
        super().__init__(config, preprocessing)
        self.max_seconds = self.config.max_length / 100

    def preprocess_window(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self._run_extractor(signal, sample_rate)[: len(signal) // AST_HOP_SAMPLES]

    def compute_states(self, network: Any, frames: Tensor) -> list[Tensor]:
        config, frame_count = self.config, frames.shape[1]
        pad_value = float(self.extractor.normalize(0)) if self.extractor.do_normalize else 0
        padded = functional.pad(frames, (0, 0, 0, config.max_length - frame_count), value=pad_value)
        # Two class tokens precede the patches, which are ordered by band and then by time.
        column_count = (config.max_length - config.patch_size) // config.time_stride + 1
        unpadded_count = max(1, frame_count // config.time_stride)
        return [
            state[:, 2:].unflatten(1, (-1, column_count))[:, :, :unpadded_count].flatten(1, 2)
            for state in compute_hidden_states(network, padded)
        ]

    def pool_by_time(self, state: Tensor) -> Tensor:
        config = self.config
        row_count = (config.num_mel_bins - config.patch_size) // config.frequency_stride + 1
        return state.unflatten(0, (row_count, -1)).mean(0)


class Wav2vec2Family(NetworkFamily):
    extractor_class = "Wav2Vec2FeatureExtractor"

    def select_settings(self, config: dict[str, Any]) -> dict[str, Any]:
        """Disable the masking of pretraining, whose embedding is not always published."""
        return config | {"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "layerdrop": 0.0}

    def preprocess_window(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self._run_extractor(signal, sample_rate)[:, None]

    def compute_states(self, network: Any, frames: Tensor) -> list[Tensor]:
        return compute_hidden_states(network, frames[:, :, 0])

    def get_blocks(self, network: Any) -> list[nn.Module]:
        return list(network.encoder.layers)


class ClapFamily(NetworkFamily):
    extractor_class = "ClapFeatureExtractor"
    weight_prefix = r"audio_model\."
    is_traceable = False
    is_time_ordered = False  # it folds time onto both axes of a square image

    def __init__(self, config: dict[str, Any], preprocessing: dict[str, Any]) -> None:
        super().__init__(config, preprocessing)
        self.max_seconds = self.extractor.max_length_s  # it crops longer input at random

    def select_settings(self, config: dict[str, Any]) -> dict[str, Any]:
        return config["audio_config"]

    def get_config_class(self, config: dict[str, Any]) -> Any:
        return transformers.ClapAudioConfig

    @property
    def network_class(self) -> Any:
        return transformers.ClapAudioModel

    def preprocess_window(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self._run_extractor(signal, sample_rate)[0]

    def compute_states(self, network: Any, frames: Tensor) -> list[Tensor]:
        """No window exceeds `max_seconds`, so a fused model's long-audio branch is never used."""
        is_longer = torch.zeros(len(frames), 1, dtype=torch.bool, device=frames.device)
        states = compute_hidden_states(network, frames[:, None], is_longer=is_longer)
        return [state.flatten(2).transpose(1, 2) for state in states]
