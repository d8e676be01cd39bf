"""Computing a continuous feature set on a file of any length.

The chunks lie on a fixed grid, in training and in prediction alike. A file's frames therefore do
not depend on the windows that it is cut into.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

import numpy as np

from scenebench.data.audio import AudioReader, Channel, Signal
from scenebench.data.clips import Clip, check_file_unchanged
from scenebench.data.frames import FrameBuffer, count_frames_before
from scenebench.features.contract import Extractor
from scenebench.features.frontend import FrontEnd

CHUNK_SECONDS = 8  # with both margins, a chunk fits one forward pass of every encoder


class Chunk(NamedTuple):
    first_frame: int
    frames: np.ndarray  # (frames, feature_dim)
    signal: Signal  # the audio of those frames


def read_chunks(
    reader: AudioReader, front_end: FrontEnd, compute: Extractor, first_frame: int = 0
) -> Iterator[Chunk]:
    """Yield a file's frames from `first_frame` to its end, and at least one."""
    grid = front_end.frame_grid
    assert grid
    frame_seconds = grid.frame_seconds
    size, margin = (max(1, round(s / frame_seconds)) for s in (CHUNK_SECONDS, grid.margin_seconds))
    frame_count = max(1, int(count_frames_before(reader.duration, frame_seconds)))
    first_frame = min(first_frame, frame_count - 1)
    for start in range(first_frame // size * size, frame_count, size):
        origin, end = max(0, start - margin), min(start + size, frame_count)
        signal = reader.read_segment(
            origin * frame_seconds,
            min((end + margin) * frame_seconds, reader.duration),
            max(0, end - margin) * frame_seconds,
        )
        first = max(start, first_frame)
        frames = front_end(signal, compute).take(np.arange(first, end) - origin, 0, mode="clip")
        low, high = (round((n - origin) * frame_seconds * signal.rate) for n in (first, end))
        yield Chunk(first, frames, Signal(signal.samples[low:high], signal.rate))


def extract_window_frames(
    root: str, windows: Iterable[Clip], channel: Channel, front_end: FrontEnd, compute: Extractor
) -> Iterator[np.ndarray]:
    """Yield the frames whose centres lie in each window. `windows` are sorted by file and start."""
    grid = front_end.frame_grid
    assert grid
    for (filename, digest), group in groupby(windows, lambda clip: (clip.filename, clip.digest)):
        check_file_unchanged(path := os.path.join(root, filename), digest)
        times = np.array([(window.start, window.end) for window in group])
        bounds = count_frames_before(times, grid.frame_seconds)
        with closing(AudioReader(path, channel)) as reader:
            chunks = read_chunks(reader, front_end, compute, int(bounds[0, 0]))
            buffer = FrameBuffer(chunk.frames for chunk in chunks)
            for start, end in (bounds - bounds[0, 0]).tolist():
                yield buffer.take_frames(np.arange(start, end))
