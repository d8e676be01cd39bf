"""Twelve pitch classes, equal to the output of librosa's `chroma_stft`."""

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.features.dsp.cepstra import append_deltas
from scenebench.features.dsp.filter_banks import get_chroma_bank
from scenebench.features.dsp.spectra import (
    HANN,
    iterate_magnitude_blocks,
    make_cosine_window,
    split_centred_frames,
)
from scenebench.features.framed import DeltaFeature

# The defaults of `librosa.piptrack`.
PEAK_RANGE_HZ = (150, 4000)
PEAK_THRESHOLD = 0.1  # as a fraction of the frame's maximum


class Chroma(DeltaFeature):
    kind = "chroma"
    libraries = ("librosa",)
    preload_modules = ("librosa.filters", "librosa.core.pitch", "librosa.util.utils")

    @property
    def feature_dim(self) -> int:
        return 12 * self.order_count

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        import librosa

        length, hop, fft_size = self.get_frame_sizes(sample_rate)
        # The paper's code let librosa assume half the true rate: an error of exactly one octave.
        assumed_rate = sample_rate / 2
        frames = split_centred_frames(signal, fft_size, hop)
        window = make_cosine_window(length, HANN, fft_size)
        power_blocks = [
            np.square(block, out=block) for block in iterate_magnitude_blocks(frames, window)
        ]
        peak_hz = _find_peak_frequencies(power_blocks, assumed_rate / fft_size)
        tuning = float(librosa.pitch_tuning(peak_hz)) if len(peak_hz) else 0.0
        bank = get_chroma_bank(assumed_rate, fft_size, tuning)
        chroma = np.concatenate([block @ bank for block in power_blocks])
        frame_maxima = chroma.max(axis=1, keepdims=True)
        frame_maxima[frame_maxima < np.finfo(np.float32).tiny] = 1
        return append_deltas(chroma / frame_maxima, self.delta_width)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return f"12 chroma values, from {self.describe_frames(sample_rate)}"


def _find_peak_frequencies(power_blocks: list[np.ndarray], bin_hz: float) -> np.ndarray:
    """Return the stronger half of the spectral peaks in Hz, as `librosa.estimate_tuning` does.

    That function interpolates every bin, which takes several times as long as the whole feature.
    """
    first_bin, end_bin = (int(np.ceil(hz / bin_hz)) for hz in PEAK_RANGE_HZ)
    end_bin = min(end_bin, power_blocks[0].shape[1] - 1)
    if first_bin >= end_bin:
        return np.empty(0)
    power = np.concatenate([block[:, first_bin - 1 : end_bin + 1] for block in power_blocks])
    frame_maxima = np.concatenate([block.max(axis=1, keepdims=True) for block in power_blocks])
    inner = power[:, 1:-1]
    is_peak = (
        (inner > PEAK_THRESHOLD * frame_maxima) & (inner > power[:, :-2]) & (inner >= power[:, 2:])
    )
    frame_indices, bin_offsets = np.divmod(np.flatnonzero(is_peak), end_bin - first_bin)
    if not len(frame_indices):
        return np.empty(0)
    # Parabolic interpolation through each peak and its two neighbours.
    below, peak, above = (
        power[frame_indices, bin_offsets + step].astype(float) for step in range(3)
    )
    slope = (above - below) / 2
    shift = slope / (2 * peak - above - below)
    heights = peak + slope * shift / 2
    return ((first_bin + bin_offsets + shift) * bin_hz)[heights >= np.median(heights)]
