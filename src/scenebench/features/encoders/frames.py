"""An encoder's hidden states over time, as frames of a fixed dimension."""

import math
from functools import cache

import numpy as np

from scenebench.features.dsp.resampling import resample_frames
from scenebench.features.encoders.contract import Encoder

FRAME_DIM = 512
PIECE_SECONDS = 1  # the resolution of an encoder whose states are not ordered by time


def embed_frames(
    encoder: Encoder, signal: np.ndarray, sample_rate: float, frame_count: int
) -> np.ndarray:
    """Return (frame_count, FRAME_DIM): a random projection of the normalised layers."""
    piece_count = 1 if encoder.is_time_ordered else len(signal) / sample_rate / PIECE_SECONDS
    states_by_window = [
        encoder.compute_frames(window)
        for piece in np.array_split(signal, max(1, round(piece_count)))
        for window in encoder.split_windows(piece, sample_rate)
    ]
    frames = np.zeros((frame_count, FRAME_DIM), np.float32)
    for layer_index, window_states in enumerate(zip(*states_by_window, strict=True)):
        states = np.concatenate(window_states)
        states = resample_frames(states, min(len(states), frame_count))
        states /= np.sqrt(np.square(states).mean(axis=1, keepdims=True)) + 1e-6
        frames += resample_frames(
            states @ _get_projection(layer_index, states.shape[1]), frame_count
        )
    return frames


@cache
def _get_projection(layer_index: int, width: int) -> np.ndarray:
    """Saved models depend on this matrix, and NumPy never changes `RandomState`'s stream."""
    matrix = np.random.RandomState(layer_index).standard_normal((width, FRAME_DIM))
    return (matrix / math.sqrt(width)).astype(np.float32)
