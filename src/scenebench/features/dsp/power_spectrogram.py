"""A clip's power spectrogram, which the audit and the clip statistics compute once between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
from scipy.fft import rfft

from scenebench.features.dsp.spectra import (
    BLOCK_FRAMES,
    HANN,
    make_cosine_window,
    split_centred_frames,
)
from scenebench.features.framed import FrameSizes

MAX_BLOCK_VALUES = 1 << 22  # 16 MB; a spectrogram of several blocks is streamed and not shared

_shared_spectrograms: ContextVar[tuple[np.ndarray | None, dict[FrameSizes, np.ndarray]]] = (
    ContextVar("shared_spectrograms")
)
_get_window = cache(make_cosine_window)


@contextmanager
def share_spectrograms(samples: np.ndarray) -> Iterator[None]:
    """Cache the spectrograms of the array `samples`, which must not change within the context."""
    token = _shared_spectrograms.set((samples, {}))
    try:
        yield
    finally:
        _shared_spectrograms.reset(token)


def iterate_power_blocks(
    samples: np.ndarray, sizes: FrameSizes, frame_indices: slice = slice(None)
) -> Iterator[np.ndarray]:
    """Yield the power of centred Hann windows in blocks of (frames, bins). Do not modify them."""
    shared_samples, spectrograms = _shared_spectrograms.get((None, {}))
    is_shared = samples is shared_samples
    if is_shared and sizes in spectrograms:
        yield spectrograms[sizes][frame_indices]
        return
    all_frames = split_centred_frames(samples, sizes.fft, sizes.hop)
    frames, block_size = all_frames[frame_indices], max(1, 2 * MAX_BLOCK_VALUES // sizes.fft)
    for start in range(0, len(frames), block_size):
        power = _compute_power(frames[start : start + block_size], sizes)
        if is_shared and len(power) == len(all_frames):
            spectrograms[sizes] = power
        yield power


def _compute_power(frames: np.ndarray, sizes: FrameSizes) -> np.ndarray:
    window = _get_window(sizes.window, HANN, sizes.fft)
    power = np.empty((len(frames), sizes.fft // 2 + 1), np.float32)
    for start in range(0, len(frames), BLOCK_FRAMES):
        rows = slice(start, start + BLOCK_FRAMES)
        np.abs(rfft(frames[rows] * window, overwrite_x=True), out=power[rows])
        power[rows] **= 2
    return power
