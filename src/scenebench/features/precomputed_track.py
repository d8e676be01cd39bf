"""Precomputed frames as a frame-level model reads them: on the frame grid of a whole file."""

import numpy as np

from scenebench.data.frames import count_frames_before
from scenebench.data.precomputed.clip import TimedFrames
from scenebench.features.contract import FrameGrid
from scenebench.features.precomputed import Precomputed

ASSUMED_CONTEXT_SECONDS = 1.0  # the files do not say how much audio each frame depends on


class PrecomputedTrack(Precomputed):
    """Frame k describes the time from k to k + 1 frames."""

    kind = "precomputed_track"
    is_continuous = True

    def get_frame_grid(self, sample_rate: int) -> FrameGrid:
        return FrameGrid(1 / self.frame_rate, 0, ASSUMED_CONTEXT_SECONDS)

    def cut_clip(self, array: np.ndarray, start: float, end: float) -> TimedFrames:
        """Return the frames whose centres lie in the window, repeating the last past the end."""
        first, stop = count_frames_before(np.array([start, end]), 1 / self.frame_rate)
        return self.attach_frame_rate(array.take(np.arange(first, stop), 0, mode="clip"))
