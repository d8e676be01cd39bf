"""The precomputed features of one clip, which a model reads instead of or beside its audio."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenebench.data.audio import Signal

# Frames per second for cost estimates, where `frame_rate` is not set.
NOMINAL_FRAME_RATE = 50
MAX_DURATION_ERROR_SECONDS, MAX_DURATION_ERROR_FRAMES, MAX_DURATION_ERROR_FRACTION = 1.0, 2, 0.05


class TimedFrames(NamedTuple):
    frames: np.ndarray  # (frames, values)
    frame_rate: float | None  # per second; None if the frames cannot be located in time

    @property
    def seconds(self) -> float:
        return len(self.frames) / (self.frame_rate or NOMINAL_FRAME_RATE)

    def cut(self, start: float, end: float) -> "TimedFrames":
        """Return at least one frame. `start` and `end` are seconds, or NaN for the array's bounds.

        Centred framing gives one frame more than the duration holds, which the last segment keeps.
        """
        if not self.frame_rate:
            return self
        frame_count = len(self.frames)
        first = 0 if math.isnan(start) else min(round(start * self.frame_rate), frame_count - 1)
        stop = frame_count if math.isnan(end) else max(round(end * self.frame_rate), first + 1)
        is_last = stop == frame_count - 1 and stop - first > 1
        return self._replace(frames=self.frames[first : frame_count if is_last else stop])


@dataclass(frozen=True)
class PrecomputedClip:
    arrays: dict[str, TimedFrames]  # by the `array_key` of their feature set
    signal: Signal | None = None  # for a model that also reads the audio

    @property
    def seconds(self) -> float:
        if self.signal:
            return len(self.signal.samples) / self.signal.rate
        return min(array.seconds for array in self.arrays.values())

    @property
    def is_divisible(self) -> bool:
        return all(array.frame_rate for array in self.arrays.values())

    def cut(self, start: float, end: float) -> "PrecomputedClip":
        """Return the part from `start` to `end` seconds."""
        signal = self.signal
        if signal:
            samples = signal.samples[round(start * signal.rate) : round(end * signal.rate)]
            signal = Signal(samples, signal.rate)
        arrays = {key: array.cut(start, end) for key, array in self.arrays.items()}
        return PrecomputedClip(arrays, signal)


# What a model reads of one clip.
ClipInput = Signal | PrecomputedClip


def get_signal(clip: ClipInput) -> Signal | None:
    return clip.signal if isinstance(clip, PrecomputedClip) else clip


def get_duration_tolerance(seconds: float, frame_rate: float) -> float:
    """Return the seconds by which padding and framing can make frames and audio differ."""
    framing_seconds = MAX_DURATION_ERROR_SECONDS + MAX_DURATION_ERROR_FRAMES / frame_rate
    return framing_seconds + MAX_DURATION_ERROR_FRACTION * seconds
