"""One vector per clip: the statistics of `summary`, and of the spectrogram's texture."""

import math

import numpy as np

from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.features.dsp.spectra import convert_to_decibels
from scenebench.features.dsp.time_series import Array, SeriesOperations
from scenebench.features.summary import (
    BAND_COUNT,
    COEFFICIENT_COUNT,
    SummaryFeature,
    compute_summary_statistics,
)

# The widths of: spectral envelope; dynamics; correlations and contour; modulation and harmonics.
COLUMN_GROUPS = [104, 245, 222, 81]
FRAME_RATE = 100  # of the default hop, at which the lags below are multiples of 10 ms
ACTIVE_RANGE_DB = 35  # a frame's weight falls linearly to 0 at this level below the loudest frame
COARSE_BAND_COUNT = 12
FOREGROUND_PERCENTS = [5, 25, 75, 95, 99.5]
CONTOUR_ORDER, CONTOUR_COEFFICIENT_COUNT = 3, 8
MODULATION_LAGS = [1, 2, 4, 8, 16]  # frames
SCALE_STARTS = [0, 1, 2, 4, 7, 11, 16, 24, 34]  # the first cepstral coefficient of each scale
PERSISTENCE_LAG = 3  # frames
POWER_FLOOR = 0.01  # in squared dB

_IDENTITY = np.eye(BAND_COUNT, dtype=np.float32)
_SCALE_SUMS = np.add.reduceat(_IDENTITY, SCALE_STARTS)
# Each band minus the mean of its two neighbours, and the gradient of that across bands.
_RIPPLE = np.pad(-np.diff(_IDENTITY, 2, axis=0) / 2, ((1, 1), (0, 0)))
_RIPPLE_GRADIENT = np.gradient(_RIPPLE, axis=0)


class TextureFeature(SummaryFeature):
    kind = "texture"

    @property
    def feature_dim(self) -> int:
        return sum(COLUMN_GROUPS)

    @property
    def column_groups(self) -> list[int]:
        return COLUMN_GROUPS

    def summarize_levels(self, levels: Array, operations: SeriesOperations) -> Array:
        all_cepstra = operations.compute_cepstra(levels, BAND_COUNT)
        cepstra = all_cepstra[:, :COEFFICIENT_COUNT]
        summary = compute_summary_statistics(levels, cepstra, operations)._asdict()
        envelope = [summary.pop(n) for n in ("cepstral_mean", "louder_half_mean", "band_maximum")]
        weights = _compute_activity_weights(levels, operations)
        active_mean, active_deviation = operations.compute_moments(cepstra, weights)
        coarse_levels = operations.average_rows(levels, COARSE_BAND_COUNT)
        percentiles = operations.compute_percentiles(coarse_levels, [50, *FOREGROUND_PERCENTS])
        return operations.flatten_values(
            [
                *envelope,
                active_mean,
                active_deviation,
                *summary.values(),
                percentiles[..., 1:] - percentiles[..., :1],
                operations.compute_correlations(coarse_levels),
                operations.compute_correlations(operations.compute_differences(coarse_levels)),
                operations.compute_correlations(cepstra[:, :COARSE_BAND_COUNT], weights),
                _compute_contour(cepstra - active_mean, weights, operations),
                *_compute_modulation(all_cepstra, weights, operations),
                *_compute_harmonic_structure(levels, weights, operations),
            ]
        )

    @unkeyed
    def describe_statistics(self) -> str:
        return (
            "mel spectrogram, in four equally weighted groups (spectral envelope; dynamics;"
            " correlations and contour; spectro-temporal modulation and harmonic structure)"
        )


def compute_texture_statistics(levels: np.ndarray, frame_rate: float) -> np.ndarray:
    """Return the `texture` vector of a mel spectrogram of (frames, bands) in dB.

    The spectrogram is first interpolated to BAND_COUNT bands and FRAME_RATE frames per second.
    """
    levels = np.asarray(levels, float)
    if levels.ndim != 2 or not levels.size or not np.isfinite(levels).all():
        raise InputError(
            f"`levels` must be a finite, non-empty array of (frames, bands); got {levels.shape}."
        )
    if not 0 < frame_rate < math.inf:
        raise InputError(f"`frame_rate` must be positive and finite, not {frame_rate}.")
    band_count = levels.shape[1]
    # The centres of n mel bands divide the mel scale into n + 1 equal intervals.
    centres = np.arange(1, band_count + 1) * (BAND_COUNT + 1) / (band_count + 1)
    half_width = max(1, (BAND_COUNT + 1) / (band_count + 1))
    bank = np.maximum(0, half_width - np.abs(centres - np.arange(1, BAND_COUNT + 1)[:, None]))
    bands = convert_to_decibels(bank / bank.sum(axis=1, keepdims=True) @ 10 ** (levels.T / 10))
    frames = np.arange(len(levels))
    positions = np.linspace(0, frames[-1], 1 + round(frames[-1] * FRAME_RATE / frame_rate))
    series = np.array([[np.interp(positions, frames, band) for band in bands]], np.float32)
    return TextureFeature().summarize_levels(series, SeriesOperations())[0]


def _compute_activity_weights(levels: Array, operations: SeriesOperations) -> Array:
    """Return (clips, 1, frames) weights with a sum of 1, which ignore pauses and padding."""
    xp, nepers_per_decibel = operations.xp, math.log(10) / 10
    totals = xp.log(xp.exp(levels * nepers_per_decibel).sum(1, keepdims=True)) / nepers_per_decibel
    relative_levels = totals - xp.amax(totals, -1)[..., None]
    return operations.normalise_weights(xp.clip(1 + relative_levels / ACTIVE_RANGE_DB, 0, 1))


def _compute_contour(centred_cepstra: Array, weights: Array, operations: SeriesOperations) -> Array:
    """Return the lowest cosine components of the cepstra over the clip's active duration."""
    positions = weights.cumsum(-1) - weights / 2
    frequencies = np.pi * np.arange(1, CONTOUR_ORDER + 1, dtype=np.float32)[:, None]
    basis = operations.xp.cos(operations.convert_constant(frequencies) * positions) * weights
    return basis @ operations.transpose(centred_cepstra[:, :CONTOUR_COEFFICIENT_COUNT])


def _compute_modulation(
    cepstra: Array, weights: Array, operations: SeriesOperations
) -> list[Array]:
    """Return each spectral scale's log squared change at the middle lag, and its growth per lag."""
    xp, max_lag, powers = operations.xp, MODULATION_LAGS[-1], []
    padded_cepstra, padded_weights = (operations.pad_edges(x, max_lag) for x in (cepstra, weights))
    for lag in MODULATION_LAGS:
        earlier = slice(max_lag - lag, -lag)
        pair_weights = operations.normalise_weights(
            xp.maximum(weights, padded_weights[..., earlier])
        )
        power = operations.compute_mean((cepstra - padded_cepstra[..., earlier]) ** 2, pair_weights)
        powers.append(xp.log(operations.mix_rows(_SCALE_SUMS, power) + POWER_FLOOR))
    log_powers = xp.concatenate(powers, -1)
    return [powers[len(powers) // 2], log_powers[..., 1:] - log_powers[..., :-1]]


def _compute_harmonic_structure(
    levels: Array, weights: Array, operations: SeriesOperations
) -> list[Array]:
    """Return the spectral ripple's power and persistence, and its velocity across bands."""
    xp = operations.xp
    ripple, gradient = (operations.mix_rows(rows, levels) for rows in (_RIPPLE, _RIPPLE_GRADIENT))
    delayed = operations.pad_edges(ripple, PERSISTENCE_LAG)[..., :-PERSISTENCE_LAG]
    power, covariance = (
        operations.average_rows(operations.compute_mean(ripple * other, weights), COARSE_BAND_COUNT)
        for other in (ripple, delayed)
    )
    # A regularised least-squares optical flow along the frequency axis, as in Lucas-Kanade.
    flow = operations.average_rows(gradient * operations.compute_differences(ripple), 6)
    velocity = flow / (operations.average_rows(gradient**2, 6) + 1)
    return [
        xp.log(power + POWER_FLOOR),
        covariance / (power + POWER_FLOOR),
        operations.compute_mean(velocity, weights),
        xp.sqrt(operations.compute_mean(velocity**2, weights)),
    ]
