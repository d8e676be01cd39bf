"""Log mel-band magnitudes, as in the DCASE 2017 baseline."""

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.features.dsp.spectra import (
    EPS,
    HAMMING,
    compute_band_energies,
    make_cosine_window,
    split_centred_frames,
)
from scenebench.features.framed import MelBandFeature


class Logmel(MelBandFeature):
    kind = "logmel"

    floor: float | None = None

    @property
    def feature_dim(self) -> int:
        return self.bands

    def compute_with_bank(
        self, signal: np.ndarray, sample_rate: int, bank: np.ndarray
    ) -> np.ndarray:
        length, hop, fft_size = self.get_frame_sizes(sample_rate)
        frames = split_centred_frames(signal, fft_size, hop, EPS)
        window = make_cosine_window(length, HAMMING, fft_size)
        levels = np.log(compute_band_energies(frames, window, bank, power=False) + EPS)
        return levels if self.floor is None else np.maximum(levels, self.floor)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        floor = "" if self.floor is None else f", floored at {self.floor:g}"
        return f"{self.bands} log-mel bands, from {self.describe_frames(sample_rate)}{floor}"
