"""Several feature sets concatenated into one vector per clip."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, tee
from typing import Any

import numpy as np
from pydantic import Field

from scenebench.base.arrays import NamedArrays
from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.data.precomputed.clip import ClipInput, PrecomputedClip
from scenebench.features import AnyFeature
from scenebench.features.contract import Extractor, Feature
from scenebench.features.precomputed import list_precomputed
from scenebench.features.store import FeatureStore


class JoinedFeature(Feature):
    kind = "joined"

    sets: list[AnyFeature] = Field(min_length=2)

    @property
    def parts(self) -> list[Feature]:
        return [part for feature in self.sets for part in feature.parts]

    @property
    def frame_rate(self) -> float:
        return 0

    @property
    def feature_dim(self) -> int | None:
        widths = [part.vector_dim or 0 for part in self.parts]
        return sum(widths) if all(widths) else None

    @property
    def precisions(self) -> list[str]:
        return [precision for part in self.parts for precision in part.precisions]

    def select_input(self, clip: ClipInput, sample_rate: int) -> Any:
        """Return the samples, or a list with each part's input if some are precomputed."""
        if not (isinstance(clip, PrecomputedClip) and list_precomputed(self)):
            return super().select_input(clip, sample_rate)
        return [part.select_input(clip, sample_rate) for part in self.parts]

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        return self.join_frames([part.compute(signal, sample_rate) for part in self.parts])

    def count_rows(self, frame_counts: Sequence[int]) -> int:
        """Return the number of vectors of a clip whose parts have `frame_counts`."""
        return 1

    def join_frames(self, part_frames: Sequence[np.ndarray]) -> np.ndarray:
        """Return (rows, feature_dim). A row pools an equal share of each part's frames."""
        row_count = self.count_rows([len(frames) for frames in part_frames])
        return np.hstack(
            [
                [part.pool_frames(share) for share in _split_frames(frames, row_count)]
                for part, frames in zip(self.parts, part_frames, strict=True)
            ]
        )

    def combine_arrays(self, part_arrays: Sequence[NamedArrays]) -> NamedArrays:
        return {
            f"{index}/{name}": array
            for index, arrays in enumerate(part_arrays)
            for name, array in arrays.items()
        }

    def get_filter_banks(self, sample_rate: int) -> NamedArrays:
        return self.combine_arrays([part.get_filter_banks(sample_rate) for part in self.parts])

    def build_extractor(self, arrays: NamedArrays) -> Extractor:
        extractors = [
            part.build_extractor(_select_prefixed(arrays, f"{index}/"))
            for index, part in enumerate(self.parts)
        ]

        def extract_joined(signals: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
            streams = map(
                _select_part_inputs, tee(signals, len(extractors)), range(len(extractors))
            )
            pairs = zip(extractors, streams, strict=True)
            outputs = [extract(part_signals, sample_rate) for extract, part_signals in pairs]
            return map(self.join_frames, zip(*outputs, strict=True))

        return extract_joined

    def combine_stores(self, stores: Sequence[FeatureStore]) -> FeatureStore:
        stores = [part.combine_stores([s]) for part, s in zip(self.parts, stores, strict=True)]
        return JoinedStore(self, stores)

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        descriptions = [part.describe_vector(sample_rate) for part in self.parts]
        count = len(descriptions)
        return f"{count} feature sets, joined with equal weight ({'; '.join(descriptions)})"

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        costs = [part.estimate_cost(seconds, sample_rate) for part in self.parts]
        return Cost(*map(sum, zip(*costs, strict=True)))


def _split_frames(frames: np.ndarray, count: int) -> list[np.ndarray]:
    """Return `count` consecutive ranges of `frames`. If they are too few, some are repeated."""
    bounds = (index * len(frames) // count for index in range(count + 1))
    return [frames[start : max(stop, start + 1)] for start, stop in pairwise(bounds)]


def _select_part_inputs(inputs: Iterable[Any], part_index: int) -> Iterator[np.ndarray]:
    return (value[part_index] if isinstance(value, list) else value for value in inputs)


def _select_prefixed(arrays: NamedArrays, prefix: str) -> NamedArrays:
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


class JoinedStore(FeatureStore):
    """Reads its parts' stores on demand, so that each is extracted and held only once."""

    def __init__(self, feature: JoinedFeature, stores: Sequence[FeatureStore]) -> None:
        self._feature, self._stores = feature, stores
        groups = [
            store.group_dims * (2 if part.frame_rate else 1)
            for part, store in zip(feature.parts, stores, strict=True)
        ]
        self.part_dims, self.group_dims = list(map(sum, groups)), list(chain.from_iterable(groups))
        self.feature_dim = sum(self.part_dims)
        frame_counts = np.transpose([store.lengths for store in stores]).tolist()
        self.lengths = np.array([feature.count_rows(counts) for counts in frame_counts])

    def __getitem__(self, clip_index: int) -> np.ndarray:
        return self._feature.join_frames([store[clip_index] for store in self._stores])

    def gather_frames(self, clip_indices: np.ndarray, frame_indices: np.ndarray) -> np.ndarray:
        pairs = zip(clip_indices, frame_indices, strict=True)
        return np.stack([self[clip_index][rows] for clip_index, rows in pairs])
