"""Cepstral coefficients from filters that narrow towards high frequencies."""

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.features.dsp import filter_banks
from scenebench.features.framed import CepstralFeature


class Antimfcc(CepstralFeature):
    kind = "antimfcc"

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self.compute_voicebox_cepstra(signal, sample_rate, filter_banks.get_antimel_bank)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return self.describe_cepstra("mirrored mel", sample_rate)
