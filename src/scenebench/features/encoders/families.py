"""The supported network architectures, and estimates of their size. It imports no torch."""

import math
from itertools import accumulate
from operator import mul
from typing import Any

from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings

FAMILY_BY_MODEL_TYPE = {
    "audio-spectrogram-transformer": "ast",
    "whisper": "whisper",
    **dict.fromkeys(["wav2vec2", "hubert", "wavlm", "data2vec-audio"], "wav2vec2"),
    "clap": "clap",
    **dict.fromkeys(["resnet", "convnext", "convnextv2"], "convolutional"),
    **dict.fromkeys(["dinov2", "vit"], "vision_transformer"),
}
CONFIG_KEY = "config"  # the key of a network's published JSON settings among its weights

# How an image network receives a spectrogram.
IMAGE_BAND_COUNT, IMAGE_FRAME_RATE = 128, 100
IMAGE_BAND_GROUPS = 2  # each layer is averaged to this many frequency ranges
IMAGE_STAGE_COUNT = 3  # later convolutional stages represent objects rather than textures


class NetworkSize(Settings):
    """For resource estimates only. Its field names are stored in saved models."""

    parameters: float
    multiply_adds: float  # per second of audio
    padded_to: float = 0  # seconds; shorter audio costs as much as this
    widths: list[int] = []  # of each layer's hidden states
    is_image_network: bool = False


def get_family_name(config: dict[str, Any], model: str) -> str:
    model_type = config.get("model_type")
    if model_type not in FAMILY_BY_MODEL_TYPE:
        raise InputError(
            f"{model} is a model of the type {model_type!r}. An encoder is an ONNX file, or has one"
            f" of the types {', '.join(FAMILY_BY_MODEL_TYPE)}."
        )
    return FAMILY_BY_MODEL_TYPE[model_type]


@unkeyed
def estimate_network_size(config: dict[str, Any], model: str) -> NetworkSize:
    """Estimate the size from config.json. Missing keys default to a base-sized network."""
    width, depth = config.get("hidden_size", 768), config.get("num_hidden_layers", 12)
    match get_family_name(config, model):
        case "whisper":
            width, depth = config.get("d_model", 384), config.get("encoder_layers", 4)
            return _estimate_transformer(width, depth, tokens_per_second=50, context_seconds=10)
        case "ast":
            seconds = config.get("max_length", 1024) / 100
            rows = config.get("num_mel_bins", 128) / config.get("frequency_stride", 10)
            patches_per_second = rows * 100 / config.get("time_stride", 10)
            size = _estimate_transformer(width, depth, patches_per_second, seconds)
            return size.model_copy(update={"padded_to": seconds})
        case "wav2vec2":
            size = _estimate_transformer(width, depth, tokens_per_second=50, context_seconds=10)
            strides = accumulate(config.get("conv_stride", [5, 2, 2, 2, 2, 2, 2]), mul)
            layers = list(zip(config.get("conv_dim", [512] * 7), strides, strict=True))
            convolutions = sum(3 * channels**2 * 16000 / stride for channels, stride in layers[1:])
            return size.model_copy(update={"multiply_adds": size.multiply_adds + convolutions})
        case "vision_transformer":
            patch_pixels = config.get("patch_size", 16) ** 2
            patches_per_second = IMAGE_BAND_COUNT * IMAGE_FRAME_RATE / patch_pixels
            size = _estimate_transformer(width, depth, patches_per_second, context_seconds=5)
            return _split_band_groups(size)
        case "clap":
            return _estimate_clap(config.get("audio_config") or {})
    return _estimate_convolutional(config)


@unkeyed
def _estimate_transformer(
    width: int, depth: int, tokens_per_second: float, context_seconds: float
) -> NetworkSize:
    parameters = 12 * width**2 * depth
    attention = 2 * tokens_per_second * context_seconds * width * depth
    return NetworkSize(
        parameters=parameters,
        multiply_adds=tokens_per_second * (parameters + attention),
        widths=[width] * (depth + 1),
    )


@unkeyed
def _estimate_clap(audio_config: dict[str, Any]) -> NetworkSize:
    depths = audio_config.get("depths", [2, 2, 6, 2])
    first_width = audio_config.get("patch_embeds_hidden_size", 96)
    widths = [first_width << stage for stage in range(len(depths))]
    size = _estimate_stages(widths, depths, block_factor=12, positions_per_second=4096 / 10)
    return size.model_copy(update={"padded_to": 10, "widths": [*widths, widths[-1]]})


@unkeyed
def _estimate_convolutional(config: dict[str, Any]) -> NetworkSize:
    widths = config.get("hidden_sizes", [96, 192, 384])[:IMAGE_STAGE_COUNT]
    depths = config.get("depths", [3, 3, 9])[:IMAGE_STAGE_COUNT]
    block_factor = {"bottleneck": 1.3, "basic": 18}.get(config.get("layer_type", ""), 8)
    size = _estimate_stages(widths, depths, block_factor, IMAGE_BAND_COUNT * IMAGE_FRAME_RATE / 16)
    stem_width = config.get("embedding_size", widths[0])
    return _split_band_groups(size.model_copy(update={"widths": [stem_width, *widths]}))


@unkeyed
def _estimate_stages(
    widths: list[int], depths: list[int], block_factor: float, positions_per_second: float
) -> NetworkSize:
    """A block has `block_factor * width**2` parameters, and each stage halves both axes."""
    counts = [block_factor * width**2 * depth for width, depth in zip(widths, depths, strict=True)]
    multiply_adds = (count * positions_per_second / 4**stage for stage, count in enumerate(counts))
    return NetworkSize(parameters=sum(counts), multiply_adds=math.fsum(multiply_adds))


@unkeyed
def _split_band_groups(size: NetworkSize) -> NetworkSize:
    widths = [IMAGE_BAND_GROUPS * width for width in size.widths]
    return size.model_copy(update={"widths": widths, "is_image_network": True})
