"""A feature set as a frame-level model reads it: on the frame grid of a continuous file."""

from typing import Self

import numpy as np

from scenebench.base.arrays import NamedArrays
from scenebench.base.component import Cost
from scenebench.base.markers import unkeyed
from scenebench.data.frames import count_frames_before
from scenebench.features.chunks import CHUNK_SECONDS
from scenebench.features.contract import Extractor, FrameGrid
from scenebench.features.dsp.resampling import resample_frames
from scenebench.features.embedding import Embedding
from scenebench.features.encoders.frames import FRAME_DIM
from scenebench.features.framed import FramedFeature
from scenebench.features.wrapper import FeatureWrapper

MIN_WINDOW_MS, WINDOW_HOPS = 16, 1.6
MAX_ENCODER_FRAME_RATE = 50  # no supported encoder resolves more
MARGIN_SECONDS, ENCODER_MARGIN_SECONDS = 0.2, 1


class ContinuousFeature(FeatureWrapper):
    kind = "continuous"
    is_continuous = True

    frames_per_second: float = 100

    def adapt_to_frame_rate(self, frame_rate: float) -> Self:
        """A `hop_ms` or `window_ms` that the config sets is kept."""
        source = self.source
        if isinstance(source, Embedding):
            frame_rate = min(frame_rate, MAX_ENCODER_FRAME_RATE / source.speed)
        elif isinstance(source, FramedFeature):
            configured = source.model_dump(exclude_unset=True)
            hop_ms = configured.get("hop_ms", 1000 / frame_rate)
            window_ms = configured.get(
                "window_ms", min(1000, max(MIN_WINDOW_MS, WINDOW_HOPS * hop_ms))
            )
            source = source.model_copy(update={"hop_ms": hop_ms, "window_ms": window_ms})
            frame_rate = source.frame_rate
        return self.model_copy(update={"source": source, "frames_per_second": frame_rate})

    @property
    def frame_rate(self) -> float:
        return self.frames_per_second

    def get_hop(self, sample_rate: int) -> int:
        """Return the number of samples per frame."""
        if isinstance(self.source, FramedFeature):
            return self.source.get_frame_sizes(sample_rate).hop
        return max(1, round(sample_rate / self.frames_per_second))

    @property
    def margin_seconds(self) -> float:
        return ENCODER_MARGIN_SECONDS if self.weights_source else MARGIN_SECONDS

    def get_frame_grid(self, sample_rate: int) -> FrameGrid:
        context_seconds = self.margin_seconds + (CHUNK_SECONDS if self.weights_source else 0)
        return FrameGrid(
            self.get_hop(sample_rate) / sample_rate, self.margin_seconds, context_seconds
        )

    @property
    def feature_dim(self) -> int | None:
        return FRAME_DIM if isinstance(self.source, Embedding) else self.source.feature_dim

    def build_extractor(self, arrays: NamedArrays) -> Extractor:
        source = self.source
        if isinstance(source, Embedding):
            embed_frames = source.build_frame_extractor(arrays)
        else:
            compute_source = source.build_extractor(arrays)

        def compute_frames(signal: np.ndarray, sample_rate: int) -> np.ndarray:
            hop = self.get_hop(sample_rate)
            frame_count = max(1, int(count_frames_before(len(signal), hop)))
            if isinstance(source, Embedding):
                return embed_frames(signal, sample_rate, frame_count)
            if not isinstance(source, FramedFeature):
                return resample_frames(next(compute_source([signal], sample_rate)), frame_count)
            # The source centres frame k on sample k * hop, which is the start of our frame k.
            frames = next(compute_source([signal[min(hop // 2, len(signal) - 1) :]], sample_rate))
            return frames[np.minimum(np.arange(frame_count), len(frames) - 1)]

        return lambda signals, sample_rate: (
            compute_frames(signal, sample_rate) for signal in signals
        )

    @unkeyed
    def describe(self, sample_rate: int) -> str:
        if not isinstance(self.source, Embedding):
            return self.source.describe(sample_rate)
        return (
            f"the hidden states of the frozen encoder {self.source.describe_source()}, randomly"
            f" projected to {FRAME_DIM} values at {self.frames_per_second:g} frames per second"
        )

    @unkeyed
    def estimate_cost(self, seconds: float, sample_rate: int) -> Cost:
        cost = self.source.estimate_cost(CHUNK_SECONDS + 2 * self.margin_seconds, sample_rate)
        chunk_count = seconds / CHUNK_SECONDS
        return Cost(cost.seconds * chunk_count, cost.megabytes, cost.host_seconds * chunk_count)
