"""All-pole group delay: the cosine transform of a linear predictor's group delay."""

from functools import cache
from typing import Literal

import numpy as np
import scipy  # loads scipy.fft on first use, which planning never reaches
from pydantic import Field

from scenebench.base.markers import unkeyed
from scenebench.features.dsp.cepstra import append_deltas, compute_delta
from scenebench.features.dsp.spectra import BLOCK_FRAMES, EPS, split_frames
from scenebench.features.framed import DeltaFeature


class Apgd(DeltaFeature):
    kind = "apgd"

    variant: Literal["code", "paper"] = "code"  # the authors' code differs from their paper
    coefficients: int = Field(default=20, ge=1, le=20)

    @property
    def feature_dim(self) -> int:
        return self.coefficients * self.order_count

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        length, hop, fft_size = self.get_frame_sizes(sample_rate)
        order, bin_count = (8, 20) if self.variant == "code" else (20, fft_size // 2 - 1)
        predictors = solve_levinson(_compute_autocorrelation(signal, length, hop, order))
        dft_basis, dct_basis = _build_bases(order, bin_count, fft_size, self.coefficients)
        blocks = np.split(predictors, range(4 * BLOCK_FRAMES, len(predictors), 4 * BLOCK_FRAMES))
        static = np.concatenate(
            [_compute_group_delay(block, dft_basis) @ dct_basis for block in blocks]
        )
        if self.variant == "paper":
            return append_deltas(static, self.delta_width)
        # The `code` variant repeats the last frame, and derives its third block from the deltas.
        static = np.vstack([static, static[-1:]])
        if not self.delta_width:
            return static
        slopes = compute_delta(static, self.delta_width)
        return np.hstack([static, slopes, compute_delta(slopes, self.delta_width, order=2)])

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return (
            f"{self.coefficients} all-pole group delay coefficients (as in the authors'"
            f" {self.variant}), from {self.describe_frames(sample_rate)}"
        )


def _compute_autocorrelation(signal: np.ndarray, length: int, hop: int, order: int) -> np.ndarray:
    """Return (frames, order + 1), unscaled, in float64 since the recursion amplifies rounding."""
    frame_count = len(split_frames(signal, length, hop))
    autocorrelation = np.zeros((frame_count, order + 1))
    for start in range(0, frame_count, BLOCK_FRAMES):
        segment = signal[start * hop : (start + BLOCK_FRAMES - 1) * hop + length].astype(float)
        segment += EPS
        frames = split_frames(segment, length, hop)
        rows = autocorrelation[start : start + BLOCK_FRAMES]
        for lag in range(min(order + 1, length)):
            rows[:, lag] = np.vecdot(frames[:, lag:], frames[:, : length - lag])
    return autocorrelation


def solve_levinson(autocorrelation: np.ndarray) -> np.ndarray:
    """Return the predictor (1, a_1, ..., a_p) for each row, or (1, 0, ...) if it is unstable."""
    predictors = np.zeros_like(autocorrelation)
    predictors[:, 0] = 1
    error, is_stable = autocorrelation[:, 0].copy(), np.ones(len(autocorrelation), bool)
    with np.errstate(all="ignore"):
        for step in range(1, autocorrelation.shape[1]):
            reflection = -np.vecdot(predictors[:, :step], autocorrelation[:, step:0:-1]) / error
            predictors[:, 1 : step + 1] += reflection[:, None] * predictors[:, step - 1 :: -1]
            error *= 1 - reflection**2
            is_stable &= error > 0
    predictors[~is_stable, 1:] = 0
    return predictors


@cache
def _build_bases(
    order: int, bin_count: int, fft_size: int, coefficient_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the DFT's first `bin_count` + 1 columns as (real, imaginary) pairs, and the DCT's."""
    phases = -2j * np.pi * np.outer(np.arange(order + 1), np.arange(bin_count + 1)) / fft_size
    dct_basis = scipy.fft.dct(np.eye(bin_count, dtype=np.float32))[:, :coefficient_count]
    return np.exp(phases).view(float), dct_basis.copy()


def _compute_group_delay(predictors: np.ndarray, dft_basis: np.ndarray) -> np.ndarray:
    response = (predictors @ dft_basis).view(complex)
    return np.angle((response[:, 1:] * response[:, :-1].conj()).astype(np.complex64))
