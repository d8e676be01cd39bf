"""Decoding a probability track into events, for scoring and for prediction alike.

Each class is smoothed by a moving average. Its runs of frames at or above the edge threshold are
joined over short gaps, and a run is an event if it is long enough and its peak reaches the class's
threshold. With separate thresholds, a stricter operating point drops events without moving edges.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from scenebench.data.frames import FrameBuffer

BLOCK_FRAMES = 8192


class Runs(NamedTuple):
    """(runs,) arrays of one class, in order of time."""

    starts: np.ndarray  # frame indices
    ends: np.ndarray  # exclusive
    peaks: np.ndarray

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, indices: np.ndarray | slice) -> "Runs":
        return Runs(self.starts[indices], self.ends[indices], self.peaks[indices])

    def close_gaps(self, min_gap_frames: int) -> "Runs":
        """Join the runs that touch, or that have fewer than `min_gap_frames` between them."""
        if len(self.starts) < 2:
            return self
        is_break = self.starts[1:] - self.ends[:-1] >= max(1, min_gap_frames)
        (first,) = np.append(True, is_break).nonzero()
        ends = self.ends[np.append(is_break, True)]
        return Runs(self.starts[first], ends, np.maximum.reduceat(self.peaks, first))


NO_RUNS = Runs(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))


class EventDecoder(NamedTuple):
    """One class's parameters besides its threshold. Saved models store them in this order."""

    smoothing_seconds: float = 0
    edge_threshold: float = 1  # the class's threshold applies instead where that is lower
    min_gap_seconds: float = 0
    min_event_seconds: float = 0
    median_event_seconds: float = 1  # of the annotations; only overlapping windows need it

    def get_smoothing_radius(self, frame_seconds: float) -> int:
        return int(self.smoothing_seconds / frame_seconds / 2 + 1e-6)

    def find_candidates(self, smoothed: np.ndarray, threshold: float, frame_seconds: float) -> Runs:
        """Return the joined runs of one class's (frames,) smoothed probabilities."""
        runs = find_runs_above(smoothed, min(self.edge_threshold, threshold))
        return runs.close_gaps(round(self.min_gap_seconds / frame_seconds))

    def select_events(self, candidates: Runs, threshold: float, frame_seconds: float) -> Runs:
        is_long = candidates.ends - candidates.starts >= round(
            self.min_event_seconds / frame_seconds
        )
        return candidates.select(is_long & (candidates.peaks >= threshold))


def smooth_frames(probabilities: np.ndarray, radius: int) -> np.ndarray:
    """Return the mean of (frames,) over `radius` frames on each side, with zero padding."""
    if not radius:
        return probabilities
    sums = np.pad(probabilities, (radius + 1, radius)).cumsum(dtype=float)
    width = 2 * radius + 1
    return ((sums[width:] - sums[:-width]) / width).astype(np.float32)


def find_runs_above(probabilities: np.ndarray, threshold: float) -> Runs:
    """Return the runs of (frames,) probabilities that are at least `threshold`."""
    (indices,) = (probabilities >= threshold).nonzero()
    return Runs(indices, indices + 1, probabilities[indices]).close_gaps(0)


def decode_stream(
    blocks: Iterable[np.ndarray],
    frame_seconds: float,
    decoders: Sequence[EventDecoder],
    thresholds: Sequence[float],
) -> tuple[list[Runs], int]:
    """Return each class's events in one file's (frames, classes) blocks, and the frame count.

    Only one block and the events are held in memory.
    """
    radii = [decoder.get_smoothing_radius(frame_seconds) for decoder in decoders]
    margin, buffer, start = max(radii), FrameBuffer(blocks), 0
    events: list[list[Runs]] = [[] for _ in decoders]
    open_runs = [NO_RUNS] * len(decoders)  # the latest of each class, which may continue
    while (available := buffer.count_frames(start + BLOCK_FRAMES + margin)) > start:
        first, end = max(0, start - margin), min(start + BLOCK_FRAMES, available)
        columns = np.ascontiguousarray(buffer.take_frames(np.arange(first, available)).T)
        for index, (decoder, threshold) in enumerate(zip(decoders, thresholds, strict=True)):
            smoothed = smooth_frames(columns[index], radii[index])[start - first : end - first]
            runs = decoder.find_candidates(smoothed, threshold, frame_seconds)
            if len(runs.starts):
                runs = Runs(runs.starts + start, runs.ends + start, runs.peaks)
                runs = Runs.concatenate([open_runs[index], runs])
                runs = runs.close_gaps(round(decoder.min_gap_seconds / frame_seconds))
                closed, open_runs[index] = runs.select(slice(-1)), runs.select(slice(-1, None))
                events[index].append(decoder.select_events(closed, threshold, frame_seconds))
        start = end
    for index, (decoder, threshold) in enumerate(zip(decoders, thresholds, strict=True)):
        events[index].append(decoder.select_events(open_runs[index], threshold, frame_seconds))
    return list(map(Runs.concatenate, events)), start
