"""The frame grid of a continuous file: frame k covers k to k + 1 times `frame_seconds`."""

from collections.abc import Iterable

import numpy as np

from scenebench.data.events import TIME_TOLERANCE, WindowArrays


def count_frames_before(times: np.ndarray | float, frame_seconds: float) -> np.ndarray:
    """Return the number of frames whose centres precede each time."""
    return np.ceil(np.round(np.divide(times, frame_seconds) - 0.5, 6)).astype(int)


def mark_span_starts(windows: WindowArrays) -> np.ndarray:
    """Return (windows,) bools: False where a window continues the previous one in its file."""
    is_start = np.ones(len(windows.files), bool)
    is_start[1:] = (np.diff(windows.files) != 0) | (
        np.abs(windows.starts[1:] - windows.ends[:-1]) > TIME_TOLERANCE
    )
    return is_start


class FrameBuffer:
    """Random access to a stream of (frames, values) blocks, which only moves forward."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks = filter(len, blocks)
        self._frames = next(self._blocks)
        self._first_index = 0  # of `_frames` in the stream

    def count_frames(self, limit: int) -> int:
        """Return the length of the stream, or `limit` if that is less."""
        blocks, count = [self._frames], self._first_index + len(self._frames)
        while count < limit and (block := next(self._blocks, None)) is not None:
            blocks.append(block)
            count += len(block)
        if len(blocks) > 1:
            self._frames = np.concatenate(blocks)
        return min(count, limit)

    def take_frames(self, indices: np.ndarray) -> np.ndarray:
        """Return the frames at ascending `indices`, repeating the stream's first and last frame.

        Frames before `indices[0]` are discarded.
        """
        if not len(indices):
            return self._frames[:0]
        indices = indices.clip(0, self.count_frames(max(1, indices[-1] + 1)) - 1)
        self._frames, self._first_index = self._frames[indices[0] - self._first_index :], indices[0]
        return self._frames[indices - self._first_index]
