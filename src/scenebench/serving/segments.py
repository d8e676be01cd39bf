"""Audio cut into segments of the length that a model was trained on, and batches of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scenebench.data import audio
from scenebench.data.audio import AudioError, Signal
from scenebench.data.precomputed.clip import ClipInput, PrecomputedClip
from scenebench.models.examples import MAX_BATCH_CLIPS
from scenebench.serving.input_reader import InputReader

BATCH_SECONDS = 160
ERROR_WINDOW_INDEX = -1


class Segment(NamedTuple):
    """Consecutive segments with the same `prediction_id` are pooled into one prediction."""

    prediction_id: tuple[int, int]  # file index, window index
    signal: ClipInput | AudioError
    filename: str = ""
    start: float = 0  # of the window, in seconds
    end: float = 0

    @property
    def seconds(self) -> float:
        if isinstance(self.signal, AudioError):
            return 0
        if isinstance(self.signal, PrecomputedClip):
            return self.signal.seconds
        return len(self.signal.samples) / self.signal.rate


def split_signal(signal: ClipInput, segment_seconds: float) -> Sequence[ClipInput]:
    """Split as `clip_seconds` does in training: the last segment takes the remainder."""
    if isinstance(signal, PrecomputedClip):
        if not signal.is_divisible:
            return [signal]
        spans = audio.iterate_spans(signal.seconds, segment_seconds, None)
        return [signal.cut(start, end) for start, end in spans]
    segment_length = segment_seconds * signal.rate
    segment_count = int(len(signal.samples) / segment_length + 0.5)
    if segment_count < 2:
        return [signal]
    boundaries = (np.arange(1, segment_count) * segment_length).round().astype(int)
    return [Signal(samples, signal.rate) for samples in np.split(signal.samples, boundaries)]


def read_segments(
    paths: Iterable[str],
    segment_seconds: float,
    reader: InputReader,
    window: float | None,
    hop: float | None,
) -> Iterator[Segment]:
    """Yield segments with one prediction id per window, or per file if `window` is None.

    A file that cannot be decoded ends with a segment that holds its error.
    """
    for file_index, path in enumerate(paths):
        try:
            windows = reader.read_windows(path, window or segment_seconds, hop, bool(window))
            for window_index, (start, end, signal) in enumerate(windows):
                prediction_id = file_index, window_index if window else 0
                for segment_signal in split_signal(signal, segment_seconds):
                    yield Segment(prediction_id, segment_signal, path, start, end)
        except AudioError as error:
            yield Segment((file_index, ERROR_WINDOW_INDEX if window else 0), error)


def batch_segments(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    batch, batch_seconds = [], 0.0
    for segment in segments:
        batch.append(segment)
        batch_seconds += segment.seconds
        if batch_seconds >= BATCH_SECONDS or len(batch) == MAX_BATCH_CLIPS:
            yield batch
            batch, batch_seconds = [], 0.0
    if batch:
        yield batch
