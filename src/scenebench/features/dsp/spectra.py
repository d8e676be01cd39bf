"""Short-time spectra in float32, computed in blocks of frames that fit the CPU cache."""

from collections.abc import Iterator

import numpy as np
import scipy  # loads scipy.fft on first use, which planning never reaches
from numpy.lib.stride_tricks import sliding_window_view

EPS = 2.0**-52
BLOCK_FRAMES = 32
HAMMING, HANN = 0.54, 0.5  # the constant term of each cosine window


def make_cosine_window(
    length: int, constant_term: float, fft_size: int = 0, periodic: bool = True
) -> np.ndarray:
    """Return a `HAMMING` or `HANN` window, zero-padded on both sides to `fft_size`."""
    phase = 2 * np.pi * np.arange(length) / (length if periodic else length - 1)
    padding = max(0, fft_size - length)
    window = constant_term - (1 - constant_term) * np.cos(phase)
    return np.pad(window, (padding // 2, padding - padding // 2)).astype(np.float32)


def split_frames(signal: np.ndarray, length: int, hop: int) -> np.ndarray:
    """Return a (frames, length) view. Only a signal shorter than one frame is padded."""
    if len(signal) < length:
        signal = np.pad(signal, (0, length - len(signal)))
    return sliding_window_view(signal, length)[::hop]


def split_centred_frames(
    signal: np.ndarray, length: int, hop: int, offset: float = 0
) -> np.ndarray:
    """Return a (1 + samples // hop, length) view of the reflect-padded signal plus `offset`."""
    padded = np.pad(signal, length // 2, mode="reflect")
    padded += np.float32(offset)
    return split_frames(padded, length, hop)


def iterate_magnitude_blocks(frames: np.ndarray, window: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the magnitude spectrogram in blocks of (frames, bins)."""
    for start in range(0, len(frames), BLOCK_FRAMES):
        yield np.abs(
            scipy.fft.rfft(frames[start : start + BLOCK_FRAMES] * window, overwrite_x=True)
        )


def compute_band_energies(
    frames: np.ndarray, window: np.ndarray, bank: np.ndarray, power: bool
) -> np.ndarray:
    """Apply a (bins, bands) bank to the power or magnitude spectra, giving (frames, bands)."""
    blocks = iterate_magnitude_blocks(frames, window)
    if power:
        blocks = (np.square(block, out=block) for block in blocks)
    return np.concatenate([block @ bank for block in blocks])


def convert_to_decibels(power: np.ndarray) -> np.ndarray:
    """Convert power to dB, with a floor 80 dB below the clip's maximum."""
    levels = 10 * np.log10(np.maximum(power, 1e-10))
    return np.maximum(levels, levels.max() - 80)
