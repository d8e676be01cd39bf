"""The short names of well-known encoders, and the settings that each stands for."""

from typing import Any

# Perch's reference wrapper (perch-hoplite) scales each window to this peak amplitude.
PERCH_PEAK_LEVEL = 0.25
# Matches the lower-case `model` of encoders whose training data includes audio from Freesound.
FREESOUND_ENCODER_PATTERN = r"(?<![a-z])(clap|perch)(?![a-z])"

ENCODER_PRESETS: dict[str, dict[str, Any]] = {
    "ast": {"model": "MIT/ast-finetuned-audioset-10-10-0.4593"},
    "clap": {"model": "laion/clap-htsat-fused"},
    "whisper-tiny": {"model": "openai/whisper-tiny"},
    "whisper-base": {"model": "openai/whisper-base"},
    "whisper-small": {"model": "openai/whisper-small"},
    "wav2vec2": {"model": "facebook/wav2vec2-base-960h"},
    "resnet-18": {"model": "microsoft/resnet-18"},
    "resnet-50": {"model": "microsoft/resnet-50"},
    "dinov2": {"model": "facebook/dinov2-small"},
    "perch": {
        "model": "justinchuby/Perch-onnx/perch_v2.onnx",
        "input_rate": 32000,
        "window_seconds": 5,
    },
    "birdnet": {"model": "birdnet.onnx", "input_rate": 32000, "window_seconds": 3},
}
