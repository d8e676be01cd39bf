"""Adapters for image networks, which receive a log-mel spectrogram as their image."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenebench.features.dsp import filter_banks
from scenebench.features.dsp.spectra import (
    HANN,
    compute_band_energies,
    make_cosine_window,
    split_centred_frames,
)
from scenebench.features.encoders.families import (
    IMAGE_BAND_COUNT,
    IMAGE_BAND_GROUPS,
    IMAGE_FRAME_RATE,
    IMAGE_STAGE_COUNT,
)
from scenebench.features.encoders.networks import NetworkFamily, compute_hidden_states

WINDOW_SECONDS = 0.025
DYNAMIC_RANGE = 9  # natural-log units of magnitude below the peak, which is 78 dB
MIN_FRAME_COUNT, MIN_FFT_SIZE = 32, 1024
FOREGROUND_SCALE, FOREGROUND_LIMITS = 1.5, (-3, 4)  # map log power to the range of pixels


def convert_to_foreground_image(log_power: np.ndarray) -> np.ndarray:
    """Subtract each band's median from (frames, bands) natural-log power, and scale like pixels.

    That removes the stationary spectrum, which mostly identifies the microphone and the room.
    """
    foreground = (log_power - np.median(log_power, axis=0)) / FOREGROUND_SCALE
    return foreground.clip(*FOREGROUND_LIMITS).astype(np.float32)


class ImageFamily(NetworkFamily):
    def get_input_rate(self, audio_rate: float) -> int:
        return round(audio_rate)

    def preprocess_window(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        """Return log-mel bands up to the Nyquist frequency, scaled like standardised pixels."""
        length = max(2, round(WINDOW_SECONDS * sample_rate))
        hop = max(1, round(sample_rate / IMAGE_FRAME_RATE))
        fft_size = max(MIN_FFT_SIZE, 1 << (length - 1).bit_length())
        energies = compute_band_energies(
            split_centred_frames(signal, fft_size, hop),
            make_cosine_window(length, HANN, fft_size),
            filter_banks.get_mel_bank(sample_rate, fft_size, IMAGE_BAND_COUNT),
            power=False,
        )
        levels = np.log(np.maximum(energies / max(energies.max(), 1e-10), np.exp(-DYNAMIC_RANGE)))
        padding = max(0, MIN_FRAME_COUNT - len(levels))
        levels = np.pad(levels, ((0, padding), (0, 0)), constant_values=-DYNAMIC_RANGE)
        if self.foreground:
            return convert_to_foreground_image(2 * levels)
        return (2 + 4 * levels / DYNAMIC_RANGE).astype(np.float32)

    def compute_feature_maps(self, network: Any, images: Tensor) -> list[Tensor]:
        """Return each layer's output as (clips, channels, bands, times)."""
        raise NotImplementedError

    def compute_states(self, network: Any, frames: Tensor) -> list[Tensor]:
        images = frames.transpose(1, 2)[:, None].expand(-1, self.config.num_channels, -1, -1)
        images = images.contiguous(memory_format=torch.channels_last)
        return list(map(_average_band_groups, self.compute_feature_maps(network, images)))


def _average_band_groups(feature_map: Tensor) -> Tensor:
    """Reduce (clips, channels, bands, times) to (clips, times, groups * channels)."""
    groups = feature_map.tensor_split(IMAGE_BAND_GROUPS, 2)
    return torch.cat([group.mean(2) for group in groups], 1).transpose(1, 2)


class ConvolutionalFamily(ImageFamily):
    # The final normalisation belongs to the omitted last stage.
    optional_weights = rf"{ImageFamily.optional_weights}|^layernorm\."

    def select_settings(self, config: dict[str, Any]) -> dict[str, Any]:
        stages = {key: config[key][:IMAGE_STAGE_COUNT] for key in ("hidden_sizes", "depths")}
        cleared = dict.fromkeys(["out_features", "out_indices", "stage_names"])
        return config | stages | cleared | {"num_stages": len(stages["depths"])}

    def get_blocks(self, network: Any) -> list[nn.Module]:
        return list(network.encoder.stages)

    def compute_feature_maps(self, network: Any, images: Tensor) -> list[Tensor]:
        return list(network(images, output_hidden_states=True).hidden_states)


class VisionTransformerFamily(ImageFamily):
    max_seconds = 10
    is_traceable = False

    def compute_feature_maps(self, network: Any, images: Tensor) -> list[Tensor]:
        patch_size = self.config.patch_size
        options = {"interpolate_pos_encoding": True} if self.config.model_type == "vit" else {}
        images = functional.pad(images, (0, -images.shape[3] % patch_size), value=-2)
        return [
            state[:, 1:].transpose(1, 2).unflatten(2, (IMAGE_BAND_COUNT // patch_size, -1))
            for state in compute_hidden_states(network, images, **options)
        ]
