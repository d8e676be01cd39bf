"""The raw waveform, for a network that has its own front end."""

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.features.contract import Feature


class WaveformFeature(Feature):
    kind = "samples"

    @property
    def feature_dim(self) -> int:
        return 1

    def estimate_frame_count(self, seconds: float, sample_rate: int) -> int:
        return 1 + int(seconds * sample_rate)

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return signal[:, None]

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return "the raw samples"
