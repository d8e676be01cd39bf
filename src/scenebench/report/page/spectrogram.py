"""An excerpt's spectrogram: a small greyscale image with a warped frequency axis."""

import io

import numpy as np
from PIL import Image
from scipy.fft import rfft

from scenebench.data.audio import Signal

COLUMN_COUNT, ROW_COUNT = 288, 72
# Height is proportional to log1p(FREQUENCY_WARP * frequency / Nyquist frequency), which resembles
# the mel scale at any sample rate.
FREQUENCY_WARP = 10
MIN_FFT_SIZE, MAX_FFT_SIZE, MAX_FRAMES_PER_COLUMN = 256, 1024, 8
MIN_RANGE_DB, MAX_RANGE_DB, WHITE_PERCENTILE = 22, 50, 50
NOISE_PERCENTILE, WHITENING = 20, 0.6
WEBP_QUALITY = 30


def compute_levels(signal: Signal, seconds: float) -> np.ndarray:
    """Return (rows, columns) decibels, the lowest frequency first, for `seconds` of time.

    Columns past the end of `signal` are omitted.
    """
    samples = signal.samples - signal.samples.mean()
    column_length = seconds * signal.rate / COLUMN_COUNT
    fft_size = int(np.clip(2 ** np.ceil(np.log2(2 * column_length)), MIN_FFT_SIZE, MAX_FFT_SIZE))
    frames_per_column = int(min(np.ceil(2 * column_length / fft_size), MAX_FRAMES_PER_COLUMN))
    column_count = int(np.clip(round(len(samples) / column_length), 1, COLUMN_COUNT))
    centres = (np.arange(column_count * frames_per_column) + 0.5) / frames_per_column
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, fft_size // 2), fft_size)
    frames = frames[np.minimum(centres * column_length, len(samples)).astype(int)]
    spectra = rfft(frames * np.hanning(fft_size).astype(np.float32))
    power = spectra.real**2 + spectra.imag**2
    power = power.reshape(column_count, frames_per_column, -1).mean(axis=1)

    edges = np.expm1(np.linspace(0, np.log1p(FREQUENCY_WARP), ROW_COUNT + 1)) / FREQUENCY_WARP
    bins = np.round(edges * fft_size / 2).astype(int)
    bands = np.add.reduceat(power, bins[:-1], axis=1) / np.diff(bins).clip(1).astype(np.float32)
    bands[1:-1] += (bands[:-2] + bands[2:] - 2 * bands[1:-1]) / 5  # smooths the noise
    return 10 * np.log10(bands.T + 1e-20)


def _select_percentile(values: np.ndarray, percent: int) -> np.ndarray:
    """Along the last axis. Sorting is several times as fast as `np.percentile`."""
    return np.sort(values)[..., values.shape[-1] * percent // 100]


def encode_spectrogram(signal: Signal, seconds: float) -> bytes:
    """Return a WebP image, whose contrast does not depend on the signal's gain."""
    levels = compute_levels(signal, seconds)
    levels = np.maximum(levels, levels.max() - 100)
    # Partial whitening keeps a faint call visible above low-frequency noise.
    levels -= WHITENING * _select_percentile(levels, NOISE_PERCENTILE)[:, None]
    floor = max(_select_percentile(levels.ravel(), WHITE_PERCENTILE), levels.max() - MAX_RANGE_DB)
    darkness = np.clip((levels - floor) / max(levels.max() - floor, MIN_RANGE_DB), 0, 1)
    pixels = np.full((ROW_COUNT, COLUMN_COUNT), 255, np.uint8)
    pixels[::-1, : levels.shape[1]] = 255 * (1 - darkness)
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "WEBP", quality=WEBP_QUALITY, method=1)
    return buffer.getvalue()
