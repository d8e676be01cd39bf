"""Probability tracks: a system's class probabilities over time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scenebench.data.events import WindowArrays
from scenebench.data.frames import count_frames_before


class Track(NamedTuple):
    """The frames of several windows, in their order. A frame belongs to its centre's window."""

    probabilities: np.ndarray  # (frames, classes)
    frame_seconds: float | None = None  # None for one frame per window


def count_window_frames(windows: WindowArrays, frame_seconds: float | None) -> np.ndarray:
    """Return the (windows,) number of frames that a track has for each window."""
    if frame_seconds is None:
        return np.ones(len(windows.starts), int)
    return count_frames_before(windows.ends, frame_seconds) - count_frames_before(
        windows.starts, frame_seconds
    )


def pool_track(track: Track, windows: WindowArrays) -> np.ndarray:
    """Return each window's float32 maximum, as (windows, classes)."""
    if track.frame_seconds is None:
        return track.probabilities
    frame_counts = count_window_frames(windows, track.frame_seconds)
    # A window that contains no frame's centre takes the next frame.
    offsets = np.minimum(frame_counts.cumsum() - frame_counts, len(track.probabilities) - 1)
    # Non-negative floats sort as their bits do, and NumPy compares float16 slowly.
    bits = track.probabilities.view(f"u{track.probabilities.itemsize}")
    return np.maximum.reduceat(bits, offsets).view(track.probabilities.dtype).astype(np.float32)


def average_tracks(
    tracks: Sequence[Track], weights: Sequence[float], windows: WindowArrays
) -> Track:
    """Return the weighted mean of tracks of the same `windows`, at the highest frame rate."""
    frame_seconds = min(filter(None, (track.frame_seconds for track in tracks)), default=None)
    mean = sum(
        _upsample_track(track, windows, frame_seconds) * np.float32(weight / sum(weights))
        for track, weight in zip(tracks, weights, strict=True)
    )
    return Track(np.asarray(mean, np.float16 if frame_seconds else np.float32), frame_seconds)


def _upsample_track(track: Track, windows: WindowArrays, frame_seconds: float | None) -> np.ndarray:
    """Give each frame of `frame_seconds` the value of the track's frame at its centre."""
    if track.frame_seconds == frame_seconds or frame_seconds is None:
        return track.probabilities
    frame_counts = count_window_frames(windows, frame_seconds)
    rows = np.repeat(np.arange(len(frame_counts)), frame_counts)
    if track.frame_seconds is None:
        return track.probabilities[rows]

    def get_index_offsets(seconds: float) -> np.ndarray:
        """Return, per window, a frame's index in its file minus its index in the track."""
        counts = count_window_frames(windows, seconds)
        return count_frames_before(windows.starts, seconds) - (counts.cumsum() - counts)

    centres = (np.arange(len(rows)) + get_index_offsets(frame_seconds)[rows] + 0.5) * frame_seconds
    indices = (centres / track.frame_seconds).astype(int)
    indices -= get_index_offsets(track.frame_seconds)[rows]
    return track.probabilities[indices.clip(0, len(track.probabilities) - 1)]
