"""The interface of a feature set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from scenebench.base.arrays import NamedArrays
from scenebench.base.component import Component, Cost
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.data.audio import resample
from scenebench.data.precomputed.clip import ClipInput, get_signal
from scenebench.features.store import FeatureStore

# Maps signals and their sample rate to each signal's frames. It may read ahead to form batches.
Extractor = Callable[[Iterable[np.ndarray], int], Iterator[np.ndarray]]


class FrameGrid(NamedTuple):
    """The timing of frames that are computed on a continuous file. See `data.frames`."""

    frame_seconds: float
    margin_seconds: float  # of audio that is read on either side of a chunk
    context_seconds: float  # audio farther than this from a frame does not affect it


class Feature(Component):
    """A feature set, whose fields are its settings. `compute` and `describe` are required."""

    is_continuous: ClassVar[bool] = False  # it is computed on whole files, not on clips

    def select_input(self, clip: ClipInput, sample_rate: int) -> Any:
        """Return what its extractor takes: by default, the samples at `sample_rate`."""
        if (signal := get_signal(clip)) is None:
            raise InputError(f"The feature set {self.kind} needs the audio.")
        return resample(signal.samples, signal.rate, sample_rate)

    def compute(self, signal: np.ndarray, sample_rate: int) -> np.ndarray:
        """Convert mono float32 samples to an array of (frames, feature_dim)."""
        raise NotImplementedError

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        """Return a noun phrase for a paper's methods section."""
        raise NotImplementedError

    @property
    def frame_rate(self) -> float:
        """Frames per second, or 0 for one vector per clip."""
        return 50

    @property
    def supports_continuous(self) -> bool:
        """Whether it can give frames for any part of a file, as a frame-level model needs."""
        return bool(self.frame_rate)

    def get_frame_grid(self, sample_rate: int) -> FrameGrid | None:
        """Return None unless it is continuous."""
        return None

    def adapt_to_frame_rate(self, frame_rate: float) -> Self:
        """Return it with the data's frames per second, if it is continuous."""
        return self

    def estimate_frame_count(self, seconds: float, sample_rate: int) -> int:
        """Estimate the number of frames in a clip of `seconds`."""
        return 1 + int(seconds * self.frame_rate)

    def estimate_example_count(self, seconds: float) -> int:
        """Estimate the number of training examples in a clip of `seconds`."""
        return 1

    @property
    def feature_dim(self) -> int | None:
        """The number of values per frame, or None if the settings do not determine it."""
        return None

    @property
    def vector_dim(self) -> int | None:
        """The length of `pool_frames`'s result, or None if the settings do not determine it."""
        return self.feature_dim and self.feature_dim * (2 if self.frame_rate else 1)

    def pool_frames(self, frames: np.ndarray) -> np.ndarray:
        """Reduce frames to their mean and standard deviation, or unwrap a single vector."""
        frames = np.asarray(frames, np.float32)
        return np.r_[frames.mean(axis=0), frames.std(axis=0)] if self.frame_rate else frames[0]

    @unkeyed
    def describe_vector(self, sample_rate: int) -> str:
        """As `describe`, for the result of `pool_frames`."""
        prefix = "the mean and deviation over time of " if self.frame_rate else ""
        return prefix + self.describe(sample_rate)

    @property
    def column_groups(self) -> list[int]:
        """The widths of consecutive column ranges that vector models weight equally, if any."""
        return []

    @property
    def precisions(self) -> list[str]:
        """The `precision` setting of each network that it runs."""
        return []

    def simplify(self, sample_rate: int) -> Self:
        """Reset settings that have no effect at `sample_rate`, so that equal work is shared."""
        return self

    def get_key_settings(self) -> dict[str, Any]:
        """Return the settings that can change its output, for the cache key."""
        return self.serialize()

    @property
    def weights_source(self) -> "Feature | None":
        """For a pretrained feature set, the minimal one that fetches the same weights."""
        return None

    def fetch_weights(self) -> NamedArrays:
        """Fetch its pretrained weights, so that jobs and saved models need no download."""
        return {}

    def get_filter_banks(self, sample_rate: int) -> NamedArrays:
        """Return the filter banks to save with a model, so that predicting needs no librosa."""
        return {}

    def build_extractor(self, arrays: NamedArrays) -> Extractor:
        """Build a batch version of `compute` from its weights and any saved filter banks."""
        return self.compute_many

    def compute_many(self, signals: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
        return (self.compute(signal, sample_rate) for signal in signals)

    @property
    def parts(self) -> "list[Feature]":
        """The feature sets that must be extracted for it: itself, unless it joins others."""
        return [self]

    def combine_stores(self, stores: Sequence[FeatureStore]) -> FeatureStore:
        """Combine the stores of its `parts` into one."""
        stores[0].group_dims = self.column_groups or stores[0].part_dims
        return stores[0]

    def combine_arrays(self, part_arrays: Sequence[NamedArrays]) -> NamedArrays:
        """Combine the arrays of its `parts` into those that its extractor is built from."""
        return part_arrays[0]

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        """Estimate the resources for one clip of `seconds`."""
        sample_count = seconds * sample_rate
        return Cost(3e-4 + 1e-8 * sample_count, 2e-5 * sample_count)
