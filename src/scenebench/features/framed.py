"""Base classes of the feature sets that are computed on short analysis windows."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from scenebench.base.arrays import NamedArrays
from scenebench.base.markers import unkeyed
from scenebench.features.contract import Extractor, Feature
from scenebench.features.dsp import filter_banks
from scenebench.features.dsp.cepstra import compute_cepstrum, compute_delta
from scenebench.features.dsp.spectra import (
    HAMMING,
    iterate_magnitude_blocks,
    make_cosine_window,
    split_frames,
)

MEL_BANK_KEY = "mel_bank"  # a tensor key in saved models

# Maps a sample rate, an FFT size and a band count to a matrix of (bins, bands).
BankBuilder = Callable[[int, int, int], np.ndarray]


class FrameSizes(NamedTuple):
    """In samples."""

    window: int
    hop: int
    fft: int  # the smallest power of two that holds the window


class FramedFeature(Feature):
    window_ms: float = Field(default=40, ge=1, le=1000)
    hop_ms: float = Field(default=20, ge=1, le=1000)

    @property
    def frame_rate(self) -> float:
        return 1000 / self.hop_ms

    def get_frame_sizes(self, sample_rate: int) -> FrameSizes:
        window, hop = (
            max(2, round(ms * sample_rate / 1000)) for ms in (self.window_ms, self.hop_ms)
        )
        return FrameSizes(window, hop, 1 << (window - 1).bit_length())

    def get_window_length(self, sample_rate: int) -> int:
        """Return the number of samples that contribute to one frame."""
        return self.get_frame_sizes(sample_rate).window

    @unkeyed
    def describe_frames(self, sample_rate: int) -> str:
        window_ms = round(1000 * self.get_window_length(sample_rate) / sample_rate, 1)
        hop_ms = round(1000 * self.get_frame_sizes(sample_rate).hop / sample_rate, 1)
        return f"windows of {window_ms:g} ms every {hop_ms:g} ms"


class MelFeature(FramedFeature):
    """A feature set with one mel bank, which a saved model carries with it."""

    libraries = ("librosa",)

    def get_mel_bank(self, sample_rate: int) -> np.ndarray:
        raise NotImplementedError

    def compute_with_bank(
        self, signal: np.ndarray, sample_rate: int, bank: np.ndarray
    ) -> np.ndarray:
        raise NotImplementedError

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self.compute_with_bank(signal, sample_rate, self.get_mel_bank(sample_rate))

    def get_filter_banks(self, sample_rate: int) -> NamedArrays:
        return {MEL_BANK_KEY: self.get_mel_bank(sample_rate)}

    def build_extractor(self, arrays: NamedArrays) -> Extractor:
        if MEL_BANK_KEY not in arrays:
            return self.compute_many
        return lambda signals, sample_rate: (
            self.compute_with_bank(signal, sample_rate, arrays[MEL_BANK_KEY]) for signal in signals
        )


class MelBandFeature(MelFeature):
    """Its bank has `bands` filters, up to the Nyquist frequency."""

    bands: int = Field(default=40, ge=2, le=512)

    def get_mel_bank(self, sample_rate: int) -> np.ndarray:
        fft_size = self.get_frame_sizes(sample_rate).fft
        return filter_banks.get_mel_bank(sample_rate, fft_size, self.bands)


class DeltaFeature(FramedFeature):
    """A feature set that appends two orders of deltas, unless `delta_width` is 0."""

    delta_width: int = Field(default=9, ge=0, le=101)

    @model_validator(mode="after")
    def _validate_delta_width(self) -> Self:
        if self.delta_width and (self.delta_width < 3 or self.delta_width % 2 == 0):
            raise ValueError("delta_width must be odd and at least 3, or 0 for no deltas")
        return self

    @property
    def order_count(self) -> int:
        """The number of output columns per static value."""
        return 3 if self.delta_width else 1

    @unkeyed
    def describe_frames(self, sample_rate: int) -> str:
        description = super().describe_frames(sample_rate)
        if not self.delta_width:
            return description
        return f"{description}, with two orders of deltas over {self.delta_width} frames"


class CepstralFeature(DeltaFeature):
    bands: int = Field(default=40, ge=2, le=512)
    coefficients: int = Field(default=20, ge=1)

    @model_validator(mode="after")
    def _validate_coefficient_count(self) -> Self:
        if self.coefficients > self.bands:
            raise ValueError(f"{self.bands} bands cannot give {self.coefficients} coefficients")
        return self

    @property
    def feature_dim(self) -> int:
        return self.coefficients * self.order_count

    def compute_voicebox_cepstra(
        self, signal: np.ndarray, sample_rate: int, build_bank: BankBuilder
    ) -> np.ndarray:
        """Follow VOICEBOX's `melcepst`, with another filter bank."""
        length, hop, _ = self.get_frame_sizes(sample_rate)
        window = make_cosine_window(length, HAMMING, periodic=False)
        bank = build_bank(sample_rate, length, self.bands)
        energies, max_magnitude = [], 0.0
        for block in iterate_magnitude_blocks(split_frames(signal, length, hop), window):
            energies.append(block @ bank)
            max_magnitude = max(max_magnitude, float(block[:, 1:-1].max(initial=0)))
        levels = np.log(np.maximum(np.concatenate(energies), max(1e-10 * max_magnitude, 1e-30)))
        static = compute_cepstrum(levels, self.coefficients)
        if not self.delta_width:
            return static
        slopes = compute_delta(static, self.delta_width, margin=1)
        return np.hstack([static, slopes[1:-1], (slopes[2:] - slopes[:-2]) / 2])

    @unkeyed
    def describe_cepstra(self, scale: str, sample_rate: int) -> str:
        return (
            f"{self.coefficients} cepstral coefficients of {self.bands} {scale} bands, from"
            f" {self.describe_frames(sample_rate)}"
        )
