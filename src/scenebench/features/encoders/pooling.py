"""Batching an encoder's windows, and pooling its outputs into one vector per clip."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from scenebench.features.encoders.contract import Encoder

Statistic = Literal["mean", "deviation", "maximum"]
MAX_BUFFERED_VALUES = 4_000_000  # input values that are read ahead to form batches


def embed_signals(
    encoder: Encoder,
    signals: Iterable[np.ndarray],
    sample_rate: float,
    pooling: Sequence[Statistic],
) -> Iterator[np.ndarray]:
    """Yield an array of (1, feature_dim) for each signal."""
    clips, value_count = [], 0
    for signal in signals:
        clips.append(encoder.split_windows(signal, sample_rate))
        value_count += sum(window.size for window in clips[-1])
        if value_count >= MAX_BUFFERED_VALUES:
            yield from _pool_clips(encoder, clips, pooling)
            clips, value_count = [], 0
    yield from _pool_clips(encoder, clips, pooling)


def _pool_clips(
    encoder: Encoder, clips: list[list[np.ndarray]], pooling: Sequence[Statistic]
) -> Iterator[np.ndarray]:
    outputs = _encode_windows(encoder, [window for windows in clips for window in windows])
    for windows in clips:
        means, variances, maxima = np.stack([next(outputs) for _ in windows], axis=1, dtype=float)
        statistics = {
            "mean": means.mean(axis=0),
            "deviation": np.sqrt(variances.mean(axis=0) + means.var(axis=0)),
            "maximum": maxima.max(axis=0),
        }
        yield np.concatenate([statistics[name] for name in pooling])[None]


def _encode_windows(encoder: Encoder, windows: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Batch only windows of equal size, so that no padding can affect a result."""
    indices_by_size = defaultdict(list)
    for index, window in enumerate(windows):
        indices_by_size[window.size].append(index)
    outputs: dict[int, np.ndarray] = {}
    for size, indices in indices_by_size.items():
        batch_size = max(1, encoder.max_batch_values // size)
        for start in range(0, len(indices), batch_size):
            batch_indices = indices[start : start + batch_size]
            batch = np.stack([windows[index] for index in batch_indices])
            outputs.update(zip(batch_indices, encoder.compute_statistics(batch), strict=True))
    return (outputs[index] for index in range(len(windows)))
