"""The cosine transform and the deltas that the papers' front ends share."""

import numpy as np
import scipy  # loads scipy.fft on first use, which planning never reaches


def compute_cepstrum(levels: np.ndarray, coefficient_count: int) -> np.ndarray:
    """Convert log band energies of (frames, bands) to (frames, coefficient_count)."""
    return scipy.fft.dct(levels, norm="ortho")[:, :coefficient_count]


def _compute_causal_slopes(frames: np.ndarray, width: int) -> np.ndarray:
    """Return the regression slope over the `width` frames ending at each frame, zero-padded."""
    half = width // 2
    padded = np.concatenate([np.zeros((2 * half, frames.shape[1]), frames.dtype), frames])
    slopes = np.zeros_like(frames)
    for lag in range(1, half + 1):
        later, earlier = padded[half + lag :], padded[half - lag :]
        slopes += lag * (later[: len(frames)] - earlier[: len(frames)])
    return slopes / (half * (half + 1) * width // 3)


def compute_delta(frames: np.ndarray, width: int, order: int = 1, margin: int = 0) -> np.ndarray:
    """Reproduce librosa 0.4's delta: centred at order 1, and half a width late at order 2.

    `frames` is (frames, values). `margin` keeps that many edge-padded frames at each end.
    """
    padded = frames[np.clip(np.arange(-width, len(frames) + width), 0, len(frames) - 1)]
    for _ in range(order):
        padded = _compute_causal_slopes(padded, width)
    start = width + width // 2
    return padded[start - margin : start + len(frames) + margin]


def append_deltas(static: np.ndarray, width: int) -> np.ndarray:
    """Append first- and second-order deltas as columns, unless `width` is 0."""
    if not width:
        return static
    return np.hstack([static, compute_delta(static, width), compute_delta(static, width, order=2)])
