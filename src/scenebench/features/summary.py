"""One vector per clip: statistics of MFCCs, of log-mel bands and of their modulation."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.features.dsp import filter_banks
from scenebench.features.dsp.power_spectrogram import iterate_power_blocks
from scenebench.features.dsp.spectra import HANN, convert_to_decibels, make_cosine_window
from scenebench.features.dsp.time_series import Array, SeriesOperations
from scenebench.features.framed import MelFeature

BAND_COUNT, BAND_GROUP_COUNT, COEFFICIENT_COUNT = 48, 8, 20
MODULATION_FRAMES, MODULATION_OCTAVES = 128, 6
DELTA_RADIUS = 4  # frames


class SummaryStatistics(NamedTuple):
    """Arrays of (clips, ...), in the order of the feature vector."""

    cepstral_mean: Array
    cepstral_deviation: Array
    delta_deviation: Array
    louder_half_mean: Array
    louder_half_deviation: Array
    band_maximum: Array
    band_crest: Array
    flux: Array
    onset_percentiles: Array
    loudness_percentiles: Array
    roughness: Array
    modulation_spectrum: Array


class SummaryFeature(MelFeature):
    kind = "summary"

    window_ms: float = Field(default=23, ge=1, le=1000)
    hop_ms: float = Field(default=10, ge=1, le=1000)
    top_hz: float | None = Field(default=None, ge=500)

    @property
    def frame_rate(self) -> float:
        return 0

    @property
    def feature_dim(self) -> int:
        return 249

    def simplify(self, sample_rate: int) -> Self:
        if self.top_hz and self.top_hz >= sample_rate / 2:
            return self.model_copy(update={"top_hz": None})
        return self

    def get_mel_bank(self, sample_rate: int) -> np.ndarray:
        return filter_banks.get_mel_bank(
            sample_rate, self.get_frame_sizes(sample_rate).fft, BAND_COUNT, self.top_hz
        )

    def compute_with_bank(
        self, signal: np.ndarray, sample_rate: int, bank: np.ndarray
    ) -> np.ndarray:
        blocks = iterate_power_blocks(signal, self.get_frame_sizes(sample_rate))
        levels = convert_to_decibels(np.concatenate([power @ bank for power in blocks]))
        return self.summarize_levels(np.ascontiguousarray(levels.T)[None], SeriesOperations())

    def summarize_levels(self, levels: Array, operations: SeriesOperations) -> Array:
        """Map (clips, BAND_COUNT, frames) in dB to (clips, feature_dim)."""
        cepstra = operations.compute_cepstra(levels, COEFFICIENT_COUNT)
        return operations.flatten_values(compute_summary_statistics(levels, cepstra, operations))

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        top_hz = self.simplify(sample_rate).top_hz
        limit = f", below {top_hz:,g} Hz" if top_hz else ""
        return (
            f"{self.feature_dim} statistics of each clip's {self.describe_statistics()}, from"
            f" {self.describe_frames(sample_rate)}{limit}"
        )

    @unkeyed
    def describe_statistics(self) -> str:
        return "mel cepstra, band levels and their modulation"

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        base_cost = super().estimate_cost(seconds, sample_rate)
        return base_cost._replace(seconds=2 * base_cost.seconds)


def compute_summary_statistics(
    levels: Array, cepstra: Array, operations: SeriesOperations
) -> SummaryStatistics:
    """Summarize (clips, BAND_COUNT, frames) `levels` in dB, and their `cepstra`."""
    xp = operations.xp
    loudness = levels.mean(1, keepdims=True)
    percentiles = operations.compute_percentiles(loudness, [10, 25, 50, 75, 90])
    is_louder = xp.ones_like(loudness) * (loudness >= percentiles[..., 2:3])
    coarse_levels = operations.average_rows(levels, 24)
    band_maximum = xp.amax(coarse_levels, -1)
    time_differences = operations.compute_differences(levels)
    onsets = operations.average_rows(time_differences, BAND_GROUP_COUNT)
    band_differences = levels - xp.concatenate([levels[:, :1], levels[:, :-1]], 1)
    return SummaryStatistics(
        *operations.compute_moments(cepstra),
        operations.compute_moments(_compute_slopes(cepstra, operations))[1],
        *operations.compute_moments(cepstra, operations.normalise_weights(is_louder)),
        band_maximum,
        band_maximum - coarse_levels.mean(-1),
        operations.average_rows(operations.compute_mean(abs(time_differences)), 24),
        operations.transpose(operations.compute_percentiles(onsets, [1, 99])),
        percentiles - xp.amax(loudness, -1)[..., None],
        operations.average_rows(operations.compute_mean(abs(band_differences)), BAND_GROUP_COUNT),
        _compute_modulation_spectrum(operations.average_rows(levels, BAND_GROUP_COUNT), operations),
    )


def _compute_slopes(series: Array, operations: SeriesOperations) -> Array:
    """Return the regression slope over the frames within DELTA_RADIUS of each frame."""
    padded, lags = operations.pad_edges(series, DELTA_RADIUS, DELTA_RADIUS), range(DELTA_RADIUS + 1)

    def shift_frames(lag: int) -> Array:
        return padded[..., DELTA_RADIUS + lag : lag - DELTA_RADIUS or None]

    slopes = sum(lag * (shift_frames(lag) - shift_frames(-lag)) for lag in lags[1:])
    return slopes / sum(2 * lag**2 for lag in lags)


@cache
def _build_modulation_matrices() -> tuple[np.ndarray, np.ndarray]:
    """Return a windowed DFT of (frames, 2 * bins), and (2 * bins, octaves) summing weights."""
    dft = np.fft.rfft(np.diag(make_cosine_window(MODULATION_FRAMES, HANN)))
    octave_starts = 2 ** np.arange(MODULATION_OCTAVES)
    octaves = np.add.reduceat(np.eye(dft.shape[1], dtype=np.float32), octave_starts, axis=1)
    return np.hstack([dft.real, dft.imag]), np.vstack([octaves, octaves])


def _compute_modulation_spectrum(levels: Array, operations: SeriesOperations) -> Array:
    """Return each band's log power per octave of modulation frequency: (clips, bands, octaves)."""
    dft, octaves = map(operations.convert_constant, _build_modulation_matrices())
    centred = levels - operations.compute_mean(levels)
    segments = operations.split_segments(centred, MODULATION_FRAMES, MODULATION_FRAMES // 4)
    return operations.xp.log1p(((segments @ dft) ** 2).mean(2) @ octaves)
