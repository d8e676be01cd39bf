"""Cepstral coefficients from evenly spaced filters."""

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.features.dsp import filter_banks
from scenebench.features.framed import CepstralFeature


class Lfcc(CepstralFeature):
    kind = "lfcc"

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self.compute_voicebox_cepstra(signal, sample_rate, filter_banks.get_linear_bank)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return self.describe_cepstra("evenly spaced", sample_rate)
