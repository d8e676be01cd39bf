"""Features that were computed elsewhere, from a directory of .npy files or from one table."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from scenebench.base.component import Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Count, Positive
from scenebench.data.precomputed.arrays import ArraySource, open_array_source
from scenebench.data.precomputed.clip import (
    NOMINAL_FRAME_RATE,
    ClipInput,
    PrecomputedClip,
    TimedFrames,
    get_duration_tolerance,
)
from scenebench.data.readers.options import Encoding, UserPath
from scenebench.features.contract import Feature

Headers = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
]


class Precomputed(Feature):
    """Planning fills in `values`, `is_framed` and `columns`, which a saved model then requires."""

    kind = "precomputed"
    model_config = ConfigDict(serialize_by_alias=True)

    path: UserPath
    evaluation_path: UserPath | None = None  # defaults to `path`
    frames_per_second: Positive | None = Field(default=None, alias="frame_rate")
    ignore: Headers = ()  # a table's numeric columns that are not features
    columns: Headers | None = None  # a table's feature columns, in order
    encoding: Encoding | None = None  # of a table; defaults to the config's
    values: Count | None = None  # per frame
    group_sizes: tuple[Count, ...] = Field(default=(), alias="column_groups")
    is_framed: bool = False  # otherwise each clip has one vector

    @property
    def frame_rate(self) -> float:
        return self.frames_per_second or (NOMINAL_FRAME_RATE if self.is_framed else 0)

    @property
    def feature_dim(self) -> int | None:
        return self.values

    @property
    def column_groups(self) -> list[int]:
        return list(self.group_sizes)

    @property
    def array_key(self) -> str:
        """Identifies its frames in a PrecomputedClip."""
        return repr((self.path, self.frames_per_second, self.columns))

    def get_key_settings(self) -> dict[str, Any]:
        return self.model_copy(update={"evaluation_path": None}).serialize()

    def select_input(self, clip: ClipInput, sample_rate: int) -> np.ndarray:
        if not isinstance(clip, PrecomputedClip):
            raise InputError("A precomputed feature set is read from its files, not from audio.")
        return clip.arrays[self.array_key].frames

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        """`signal` is the frames that `select_input` returned."""
        return signal

    def open_source(self, path: str) -> ArraySource:
        """Open a directory or table of such features, which need not be its own `path`."""
        return open_array_source(path, self.ignore, self.columns, self.encoding)

    def attach_frame_rate(self, array: np.ndarray) -> TimedFrames:
        return TimedFrames(np.atleast_2d(array), self.frames_per_second)

    def cut_clip(self, array: np.ndarray, start: float, end: float) -> TimedFrames:
        """Return a clip's part of its file's array. The times are seconds, or NaN."""
        return self.attach_frame_rate(array).cut(start, end)

    @unkeyed
    def find_shape_error(self, shape: tuple[int, ...], seconds: float = 0) -> str | None:
        """Return why an array of `shape` is unusable. `seconds` is its audio's duration, or 0."""
        frame_count, value_count = (1, *shape)[-2:]
        expected = f"(frames, {self.values})" if self.frame_rate else f"({self.values},)"
        if value_count != self.values:
            cause = "transposed" if len(shape) == 2 and frame_count == self.values else "ragged"
            return f"{cause}: its shape is {shape}, not {expected}"
        if len(shape) == 1 if self.frame_rate else frame_count > 1:
            return f"ragged: its shape is {shape}, not {expected}"
        if seconds and (rate := self.frames_per_second):
            tolerance = get_duration_tolerance(seconds, rate)
            if abs(frame_count / rate - seconds) > tolerance:
                is_transposed = abs(value_count / rate - seconds) <= tolerance
                return (
                    f"{'transposed' if is_transposed else 'wrong length'}: its shape is {shape},"
                    f" but {seconds:.2f} s at frame_rate {rate:g} are {seconds * rate:.0f} frames"
                )
        return None

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        unit = "frame" if self.frame_rate else "clip"
        rate = f", at {rate:g} frames a second" if (rate := self.frames_per_second) else ""
        return f"{self.values} precomputed values per {unit} from {Path(self.path).name}{rate}"

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        value_count = self.estimate_frame_count(seconds, sample_rate) * (self.values or 1)
        return Cost(3e-4 + 1e-8 * value_count, 2e-5 * value_count)


def list_precomputed(*features: Feature) -> list[Precomputed]:
    """Return the distinct precomputed parts of `features`."""
    parts = (part for feature in features for part in feature.parts)
    return list(dict.fromkeys(part for part in parts if isinstance(part, Precomputed)))


def reads_audio(*features: Feature) -> bool:
    return any(not isinstance(part, Precomputed) for feature in features for part in feature.parts)
