"""One vector per clip from a pretrained encoder: statistics of its layers over time."""

import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from scenebench.base.arrays import NamedArrays
from scenebench.base.component import Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import OneOrMany
from scenebench.features.contract import Extractor, Feature
from scenebench.features.encoders import files
from scenebench.features.encoders.contract import Encoder
from scenebench.features.encoders.families import NetworkSize
from scenebench.features.encoders.frames import embed_frames
from scenebench.features.encoders.pooling import Statistic, embed_signals
from scenebench.features.encoders.presets import ENCODER_PRESETS, PERCH_PEAK_LEVEL

DEFAULT_NETWORK_SIZE = NetworkSize(parameters=1e8, multiply_adds=4e9)  # a base-sized transformer
MULTIPLY_ADDS_PER_SECOND = 3e10  # on one core, in float32


class Embedding(Feature):
    kind = "embedding"
    libraries = ("torch", "transformers")

    model: str = "ast"
    revision: str | None = None
    layers: Literal["all", "last"] = "all"
    pooling: Annotated[OneOrMany[Statistic], Field(min_length=1)] = ["mean", "deviation"]
    speed: float = Field(default=1, ge=0.01, le=100)
    precision: Literal["auto", "float32", "bf16"] = "float32"
    foreground: bool = False  # whether an image network's input has each band's median removed
    size: NetworkSize | None = None  # set during planning
    # Only for an ONNX file, which does not declare its own preprocessing.
    input_rate: int | None = Field(default=None, ge=1000, le=768_000)
    window_seconds: float | None = Field(default=None, ge=0.01, le=600)
    output: str | None = None
    peak_level: float | None = Field(default=None, gt=0)
    # Whether `deviation` applies to an output with one vector per window. It is zero for a clip
    # that fits one window, which makes every longer clip an outlier.
    window_deviation: bool = False

    @model_validator(mode="before")
    @classmethod
    def _apply_presets(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Expand a short name, unless a local encoder directory has that name."""
        model = str(settings.get("model", "ast"))
        if model in ENCODER_PRESETS and not files.is_encoder_directory(model):
            preset = ENCODER_PRESETS[model]
            model = preset["model"]
            settings = preset | settings | {"model": model}
        if re.fullmatch(r"(.*[^a-z])?perch([^a-z].*)?\.onnx", Path(model).name.lower()):
            return {"peak_level": PERCH_PEAK_LEVEL} | settings
        return settings

    @model_validator(mode="after")
    def _validate_onnx_settings(self) -> Self:
        if self.is_onnx and not self.input_rate:
            raise ValueError(
                f"set `input_rate` to the sample rate that {self.model} expects, in a feature"
                " variant"
            )
        names = "input_rate", "window_seconds", "output", "peak_level"
        if not self.is_onnx and (name := next((n for n in names if getattr(self, n)), None)):
            raise ValueError(f"`{name}` is only for an .onnx file")
        return self

    @property
    def is_onnx(self) -> bool:
        return self.model.endswith(".onnx")

    @property
    def frame_rate(self) -> float:
        return 0

    @property
    def supports_continuous(self) -> bool:
        return True

    @property
    def feature_dim(self) -> int | None:
        if not (self.size and self.size.widths):
            return None
        widths = self.size.widths[-1:] if self.layers == "last" else self.size.widths
        return len(self.pooling) * sum(widths)

    @property
    def precisions(self) -> list[str]:
        return [] if self.is_onnx else [self.precision]

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return next(_load_cached_extractor(self.model_dump_json())([signal], sample_rate))

    def get_key_settings(self) -> dict[str, Any]:
        """A pinned revision identifies the weights, so an encoder's directory can be moved."""
        is_pinned = re.fullmatch(r"[0-9a-f]{16,}", self.revision or "")
        return self.model_copy(
            update={"model": "" if is_pinned else self.model, "size": None}
        ).serialize()

    @property
    def weights_source(self) -> "Embedding":
        ignored = {"layers", "pooling", "speed", "precision", "peak_level", "window_deviation"}
        return Embedding(**self.model_dump(exclude={*ignored, "foreground"}))

    def fetch_weights(self) -> NamedArrays:
        if self.is_onnx:
            arrays = {
                "graph": np.fromfile(
                    files.fetch_definition_file(self.model, self.revision), np.uint8
                )
            }
            self._build_encoder(arrays)  # rejects a graph that does not match the settings
            return arrays
        from scenebench.features.encoders.packing import fetch_pretrained

        return fetch_pretrained(self.model, self.revision)

    def build_extractor(self, arrays: NamedArrays) -> Extractor:
        encoder, pooling = self._build_encoder(arrays), self.pooling
        if not (encoder.has_time_axis or self.window_deviation):
            pooling = [statistic for statistic in pooling if statistic != "deviation"]
        if not pooling:
            raise InputError(
                f"{self.model} gives one vector per window, which has no deviation over time."
                " Add `mean` to `pooling`."
            )
        return lambda signals, sample_rate: embed_signals(
            encoder, signals, sample_rate * self.speed, pooling
        )

    def build_frame_extractor(
        self, arrays: NamedArrays
    ) -> Callable[[np.ndarray, int, int], np.ndarray]:
        """Return a function from a signal, its sample rate and a frame count to its frames."""
        encoder = self._build_encoder(arrays)
        return lambda signal, sample_rate, frame_count: embed_frames(
            encoder, signal, sample_rate * self.speed, frame_count
        )

    def _build_encoder(self, arrays: NamedArrays) -> Encoder:
        if self.input_rate:
            from scenebench.features.encoders.onnx_encoder import OnnxEncoder

            graph = arrays["graph"].tobytes()
            return OnnxEncoder(
                graph, self.input_rate, self.window_seconds, self.output, self.peak_level
            )
        from scenebench.features.encoders.torch_encoder import TorchEncoder

        return TorchEncoder(arrays, self.layers, self.precision, self.foreground)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        pooling, note = self.pooling, ""
        if self.is_onnx and "deviation" in pooling and pooling[1:] and not self.window_deviation:
            pooling = [statistic for statistic in pooling if statistic != "deviation"]
            note = " (and the deviation, if a window gives several vectors)"
        *others, last = pooling
        statistics = f"{', '.join(others)} and {last}" if others else last
        layers = "each layer" if self.layers == "all" else "the last layer"
        return (
            f"the {statistics} over time{note} of {'the output' if self.is_onnx else layers} of"
            f" the frozen encoder {self.describe_source()}"
        )

    @unkeyed
    def describe_source(self) -> str:
        clauses = [self.model]
        if self.speed != 1:
            clauses.append(f"on audio played at {self.speed:g} times its speed")
        if self.foreground and self.size and self.size.is_image_network:
            clauses.append("on the spectrogram minus each band's median over time")
        if self.peak_level:
            clauses.append(f"with each window centred and scaled to a peak of {self.peak_level:g}")
        return ", ".join(clauses)

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        size, input_seconds = self.size or DEFAULT_NETWORK_SIZE, seconds / self.speed
        if window_seconds := self.window_seconds or size.padded_to:
            input_seconds = window_seconds * math.ceil(input_seconds / window_seconds)
        # Every weight is read once per clip, however short the clip is.
        multiply_adds = size.multiply_adds * input_seconds + 10 * size.parameters
        preprocessing_seconds = 2e-3 * input_seconds
        return Cost(
            preprocessing_seconds + multiply_adds / MULTIPLY_ADDS_PER_SECOND,
            400 + 14e-6 * size.parameters,
            preprocessing_seconds,
        )


@cache
def _load_cached_extractor(settings_json: str) -> Extractor:
    feature = Embedding.model_validate_json(settings_json)
    return feature.build_extractor(feature.fetch_weights())
