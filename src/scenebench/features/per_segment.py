"""A feature set that is computed on each of a clip's segments, as if each were a clip."""

from collections.abc import Iterable, Iterator
from itertools import chain, tee

import numpy as np

from scenebench.base.arrays import NamedArrays
from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Positive
from scenebench.features.contract import Extractor
from scenebench.features.wrapper import FeatureWrapper


def count_segments(clip_seconds: float, segment_seconds: float) -> int:
    """Return the number of equal segments, which is the rounded ratio, and at least 1."""
    return max(1, int(clip_seconds / segment_seconds + 0.5))


class PerSegmentFeature(FeatureWrapper):
    """It has one row per segment, which is the `source`'s vector of that segment."""

    kind = "per_segment"

    seconds: Positive

    @property
    def frame_rate(self) -> float:
        return 0

    @property
    def feature_dim(self) -> int | None:
        return self.source.vector_dim

    @property
    def column_groups(self) -> list[int]:
        return self.source.column_groups

    def estimate_frame_count(self, seconds: float, sample_rate: int) -> int:
        return count_segments(seconds, self.seconds)

    def build_extractor(self, arrays: NamedArrays) -> Extractor:
        compute_source = self.source.build_extractor(arrays)

        def extract_rows(signals: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
            # The source reads ahead, so that an encoder's batches can span clips.
            inputs, clips = tee(self._split_signal(signal, sample_rate) for signal in signals)
            outputs = compute_source(chain.from_iterable(inputs), sample_rate)
            for segments in clips:
                yield np.stack([self.source.pool_frames(next(outputs)) for _ in segments])

        return extract_rows

    def _split_signal(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        """Return (segments, samples), without the remainder of fewer than `segments` samples."""
        count = count_segments(len(signal) / sample_rate, self.seconds)
        return signal[: len(signal) // count * count].reshape(count, -1)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        return self.source.describe_vector(sample_rate)

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        count = count_segments(seconds, self.seconds)
        cost = self.source.estimate_cost(seconds / count, sample_rate)
        return Cost(count * cost.seconds, cost.megabytes, count * cost.host_seconds)
