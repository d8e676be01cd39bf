"""Mel-frequency cepstral coefficients, as in the DCASE 2016 baseline."""

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.features.dsp.cepstra import append_deltas, compute_cepstrum
from scenebench.features.dsp.spectra import (
    EPS,
    HAMMING,
    compute_band_energies,
    convert_to_decibels,
    make_cosine_window,
    split_centred_frames,
)
from scenebench.features.framed import CepstralFeature, MelBandFeature


class Mfcc(CepstralFeature, MelBandFeature):
    kind = "mfcc"

    def get_window_length(self, sample_rate: int) -> int:
        """The baseline's window has the FFT's length, regardless of its window setting."""
        return self.get_frame_sizes(sample_rate).fft

    def compute_with_bank(
        self, signal: np.ndarray, sample_rate: int, bank: np.ndarray
    ) -> np.ndarray:
        _, hop, fft_size = self.get_frame_sizes(sample_rate)
        frames = split_centred_frames(signal, fft_size, hop, EPS)
        power = compute_band_energies(
            frames, make_cosine_window(fft_size, HAMMING), bank, power=True
        )
        return append_deltas(
            compute_cepstrum(convert_to_decibels(power), self.coefficients), self.delta_width
        )

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return self.describe_cepstra("mel", sample_rate)
