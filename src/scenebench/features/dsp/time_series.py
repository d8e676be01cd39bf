"""Statistics of time series, which are float32 arrays of (clips, rows, frames).

Extraction runs these operations in NumPy. ONNX export overrides the few that differ in PyTorch,
so each clip statistic is defined once.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scenebench.features.dsp.cepstra import compute_cepstrum

Array = Any  # a NumPy array, or a tensor during export
MIN_DEVIATION = 0.05  # in dB; keeps the rounding noise of constant rows uncorrelated


class SeriesOperations:
    xp: Any = np  # the array namespace

    def convert_constant(self, constant: np.ndarray) -> Array:
        return constant

    def transpose(self, values: Array) -> Array:
        """Swap the last two axes."""
        return values.mT

    def compute_percentiles(self, series: Array, percents: Sequence[float]) -> Array:
        """Return (clips, rows, percents), with linear interpolation."""
        ranked = np.sort(series)  # several times faster than np.percentile
        positions = np.divide(percents, 100) * (series.shape[-1] - 1)
        lower, upper = (ranked[..., bound(positions).astype(int)] for bound in (np.floor, np.ceil))
        return lower + (upper - lower) * (positions % 1).astype(np.float32)

    def pad_edges(self, series: Array, before: int, after: int = 0) -> Array:
        """Repeat the first frame `before` times and the last frame `after` times."""
        edges = series[..., :1].repeat(before, -1), series[..., -1:].repeat(after, -1)
        return np.concatenate([edges[0], series, edges[1]], -1)

    def split_segments(self, series: Array, length: int, hop: int) -> Array:
        """Return (clips, rows, segments, length). Series shorter than `length` are zero-padded."""
        if series.shape[-1] < length:
            series = np.pad(series, ((0, 0), (0, 0), (0, length - series.shape[-1])))
        return np.ascontiguousarray(sliding_window_view(series, length, -1)[..., ::hop, :])

    def mix_rows(self, matrix: np.ndarray, series: Array) -> Array:
        """Apply a constant (output rows, input rows) `matrix` to each frame."""
        return self.convert_constant(matrix) @ series

    def average_rows(self, series: Array, group_count: int) -> Array:
        """Average adjacent rows into `group_count` rows."""
        return self.mix_rows(_build_averaging_matrix(int(series.shape[1]), group_count), series)

    def compute_cepstra(self, levels: Array, coefficient_count: int) -> Array:
        return self.mix_rows(_build_dct_matrix(int(levels.shape[1]), coefficient_count), levels)

    def compute_differences(self, series: Array) -> Array:
        """Subtract from each frame its predecessor. The first frame's difference is 0."""
        return series - self.pad_edges(series, 1)[..., :-1]

    def normalise_weights(self, weights: Array) -> Array:
        """Scale (clips, 1, frames) `weights` to a sum of 1."""
        return weights / weights.sum(-1, keepdims=True)

    def compute_mean(self, series: Array, weights: Array | None = None) -> Array:
        """Return (clips, rows, 1). `weights` is (clips, 1, frames), with a sum of 1."""
        if weights is None:
            return series.mean(-1, keepdims=True)
        return series @ self.transpose(weights)

    def compute_moments(self, series: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """Return the mean and the standard deviation, each as (clips, rows, 1)."""
        mean = self.compute_mean(series, weights)
        return mean, self.xp.sqrt(self.compute_mean((series - mean) ** 2, weights))

    def compute_correlations(self, series: Array, weights: Array | None = None) -> Array:
        """Return the correlation of each pair of rows, as (clips, pairs)."""
        if weights is None:
            weights = self.normalise_weights(self.xp.ones_like(series[:, :1]))
        centred, row_count = series - self.compute_mean(series, weights), int(series.shape[1])
        covariances = self.flatten_values([(centred * weights) @ self.transpose(centred)])
        deviations = self.xp.sqrt(covariances[:, :: row_count + 1]) + MIN_DEVIATION
        first, second = map(self.convert_constant, _list_row_pairs(row_count))
        scales = deviations[:, first] * deviations[:, second]
        return covariances[:, first * row_count + second] / scales

    def flatten_values(self, arrays: Iterable[Array]) -> Array:
        """Concatenate arrays of (clips, ...) into (clips, values)."""
        return self.xp.concatenate([array.reshape(array.shape[0], -1) for array in arrays], 1)


@cache
def _build_averaging_matrix(row_count: int, group_count: int) -> np.ndarray:
    group_size = row_count // group_count
    return np.repeat(np.eye(group_count, dtype=np.float32) / group_size, group_size, axis=1)


@cache
def _build_dct_matrix(band_count: int, coefficient_count: int) -> np.ndarray:
    return compute_cepstrum(np.eye(band_count), coefficient_count).T.astype(np.float32, "C")


@cache
def _list_row_pairs(row_count: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(row_count, 1)
