"""Changing the frame rate of a feature array."""

import numpy as np


def resample_frames(frames: np.ndarray, frame_count: int) -> np.ndarray:
    """Return `frame_count` frames that cover the same time as (frames, values).

    Downsampling averages, and upsampling interpolates linearly between the frames' centres.
    """
    ratio = len(frames) / frame_count
    if ratio >= 1:
        bounds = np.arange(frame_count + 1) * len(frames) // frame_count
        return np.add.reduceat(frames, bounds[:-1]) / np.diff(bounds)[:, None].astype(np.float32)
    positions = ((np.arange(frame_count) + 0.5) * ratio - 0.5).clip(0, len(frames) - 1)
    lower, upper = frames[positions.astype(int)], frames[np.ceil(positions).astype(int)]
    return lower + (upper - lower) * (positions % 1)[:, None].astype(np.float32)
