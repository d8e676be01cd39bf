"""Labelled clips as a model reads them: loaded from the feature store, and normalised."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from scenebench.features.store import FeatureStore

GATHER_CHUNK_VALUES = 1 << 17  # normalised at once, while they are in the CPU cache
MAX_BATCH_CLIPS = 256  # upper limit on the clips in an inference batch


class Normaliser(NamedTuple):
    """Standardises frames. The field names are tensor keys in saved models."""

    mean: np.ndarray  # float32 (feature_dim,)
    deviation: np.ndarray  # the standard deviation, or 1 for a constant value

    @classmethod
    def from_store(cls, store: FeatureStore, clips: np.ndarray) -> Self:
        """Compute the statistics of all frames of `clips`, accumulating in float64."""
        # Subtracting one of the frames makes the variance of a constant exactly zero.
        origin = store[clips[0]][0].astype(float)
        sums, square_sums, count = np.zeros(store.feature_dim), np.zeros(store.feature_dim), 0
        for clip in clips:
            frames = store[clip] - origin
            sums += np.ones(len(frames)) @ frames
            square_sums += np.einsum("ij,ij->j", frames, frames)
            count += len(frames)
        variance = np.maximum(square_sums - sums**2 / count, 0) / max(1, count - 1)
        deviation = np.sqrt(variance).astype(np.float32)
        deviation[deviation == 0] = 1
        return cls((origin + sums / count).astype(np.float32), deviation)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        normalised = frames - self.mean
        normalised /= self.deviation
        return normalised


@dataclass(frozen=True)
class Examples:
    """Labelled clips, loaded from the store and normalised on demand."""

    store: FeatureStore
    normaliser: Normaliser
    clip_indices: np.ndarray  # indices into the store
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.clip_indices)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.normaliser(self.store[self.clip_indices[index]])

    def select(self, mask: np.ndarray) -> Self:
        return replace(self, clip_indices=self.clip_indices[mask], labels=self.labels[mask])

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of frames in each example."""
        return self.store.lengths[self.clip_indices]

    @property
    def total_frames(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each example's first frame, counting over all examples."""
        return np.cumsum(self.lengths) - self.lengths

    def locate_frames(
        self, frame_indices: np.ndarray, context: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's example index, and the (n, 2 * context + 1) times around it.

        `frame_indices` count over all examples. Times are clamped to the example's frames.
        """
        indices = np.searchsorted(self.starts, frame_indices, side="right") - 1
        times = (frame_indices - self.starts[indices])[:, None] + np.arange(-context, context + 1)
        return indices, np.clip(times, 0, self.lengths[indices, None] - 1)

    def gather_frames(self, example_indices: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return (n, frames, feature_dim): for each of n examples, its row of `times`."""
        times = np.broadcast_to(times, (len(example_indices), times.shape[1]))
        frames = np.empty((*times.shape, self.store.feature_dim), np.float32)
        # Tiling the statistics over time gives NumPy's inner loops longer rows.
        mean, deviation = (np.tile(statistic, (times.shape[1], 1)) for statistic in self.normaliser)
        chunk_size = max(1, GATHER_CHUNK_VALUES // mean.size)
        for start in range(0, len(frames), chunk_size):
            rows = slice(start, start + chunk_size)
            chunk = self.store.gather_frames(self.clip_indices[example_indices[rows]], times[rows])
            chunk -= mean
            np.divide(chunk, deviation, out=frames[rows])
        return frames

    def take_frames(self, frame_indices: np.ndarray) -> np.ndarray:
        """Return (n, feature_dim) for `frame_indices`, which count over all examples."""
        return self.gather_frames(*self.locate_frames(frame_indices, 0))[:, 0]


def split_equal_length_batches(
    lengths: Sequence[int] | np.ndarray, batch_frames: int
) -> Iterator[list[int]]:
    """Yield batches of indices that need no padding, so that no clip can affect another."""
    indices_by_length = defaultdict(list)
    for index, length in enumerate(lengths):
        indices_by_length[int(length)].append(index)
    for length, indices in indices_by_length.items():
        size = min(MAX_BATCH_CLIPS, max(1, batch_frames // length))
        yield from (indices[start : start + size] for start in range(0, len(indices), size))
