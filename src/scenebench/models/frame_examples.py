"""Continuous frames with timed events, as frame-level models train on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from scenebench.data.events import TIME_TOLERANCE, EventArrays, Timeline, encode_times
from scenebench.data.frames import count_frames_before, mark_span_starts
from scenebench.features.contract import FrameGrid
from scenebench.features.store import FeatureStore
from scenebench.models.examples import Normaliser

SEPARATION_FRAMES = 2  # of background before an onset that follows an event of the same class
MAX_NORMALISER_FRAMES = 100_000


def list_spans(timeline: Timeline, clips: np.ndarray) -> list[tuple[int, int]]:
    """Return the first and last clip of each run of contiguous windows among ascending `clips`."""
    is_start = mark_span_starts(timeline.select_rows(clips).windows)
    is_start[1:] |= np.diff(clips) != 1
    bounds = pairwise([*np.flatnonzero(is_start), len(clips)])
    return [(int(clips[start]), int(clips[end - 1])) for start, end in bounds]


def get_span_frames(store: FeatureStore, first_clip: int, last_clip: int) -> np.ndarray:
    """Return a view of the frames of consecutive clips of one file, which share a shard."""
    end = store.starts[last_clip] + store.lengths[last_clip]
    return store.shards[store.clip_shards[first_clip]][store.starts[first_clip] : end]


@dataclass(frozen=True)
class FrameExamples:
    """Spans of contiguous frames. An event's `file` is its span, and its times are frames there."""

    spans: list[np.ndarray]  # each (frames, feature_dim), not normalised
    events: EventArrays  # sorted by span
    frame_seconds: float

    @classmethod
    def from_clips(
        cls, store: FeatureStore, timeline: Timeline, clips: np.ndarray, grid: FrameGrid
    ) -> Self:
        """Use only the frames that depend on no audio of a window outside `clips`."""
        windows, parts = timeline.windows, []
        spans: list[np.ndarray] = []
        is_continued = np.append(~mark_span_starts(windows), False)
        margin = int(np.ceil(grid.context_seconds / grid.frame_seconds))
        order = np.lexsort((timeline.events.starts, timeline.events.files))
        events = timeline.events.select_events(order)
        for first, last in list_spans(timeline, clips):
            frames = get_span_frames(store, first, last)
            skipped_count = margin * is_continued[first]
            frames = frames[skipped_count : max(0, len(frames) - margin * is_continued[last + 1])]
            if not len(frames):
                continue
            origin = count_frames_before(windows.starts[first], grid.frame_seconds) + skipped_count
            in_file = slice(*events.files.searchsorted(windows.files[first] + np.arange(2)))
            starts, ends = (
                count_frames_before(times[in_file], grid.frame_seconds) - origin
                for times in (events.starts, events.ends)
            )
            ends = np.maximum(ends, starts + 1)  # a point label gets one frame
            is_inside = (ends > 0) & (starts < len(frames))
            columns = np.full(len(starts), len(spans)), events.labels[in_file], starts, ends
            parts.append(np.array(columns, int)[:, is_inside].clip(0))
            parts[-1][3] = parts[-1][3].clip(max=len(frames))
            spans.append(frames)
        return cls(
            spans, EventArrays(*np.hstack([np.zeros((4, 0), int), *parts])), grid.frame_seconds
        )

    def select_classes(self, class_mask: np.ndarray) -> Self:
        """Renumber the labels. `class_mask` includes every class that has an event."""
        labels = (class_mask.cumsum() - 1)[self.events.labels]
        return replace(self, events=self.events._replace(labels=labels))

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(span) for span in self.spans])

    def fit_normaliser(self) -> Normaliser:
        """Compute the statistics of evenly spaced frames."""
        step = -(-self.lengths.sum() // MAX_NORMALISER_FRAMES)
        frames = np.concatenate([span[::step] for span in self.spans])
        deviation = frames.std(axis=0, dtype=float).astype(np.float32)
        deviation[deviation < 1e-6] = 1
        return Normaliser(frames.mean(axis=0, dtype=float).astype(np.float32), deviation)

    def read_frames(self, span: int, start: int, count: int) -> np.ndarray:
        """Return (count, feature_dim), repeating the span's first and last frame beyond it."""
        return self.spans[span].take(np.arange(start, start + count), axis=0, mode="clip")

    def find_events(self, span: int, start: int, count: int) -> np.ndarray:
        """Return the indices of the events that overlap `count` frames from `start`."""
        low = self._reach_keys.searchsorted(encode_times(span, start + TIME_TOLERANCE))
        high = self._start_keys.searchsorted(encode_times(span, start + count))
        return low + np.flatnonzero(self.events.ends[low:high] > start)

    def encode_targets(self, span: int, start: int, targets: np.ndarray) -> None:
        """Mark the events from frame `start` in zeroed (frames, classes) `targets`."""
        events = self.events
        for index in self.find_events(span, start, len(targets)).tolist():
            onset, column = events.starts[index] - start, targets[:, events.labels[index]]
            # Without a gap, adjacent or overlapping calls could only be decoded as one event.
            gap = slice(max(0, onset - SEPARATION_FRAMES), max(0, onset))
            if gap.start and column[gap.start - 1]:
                column[gap] = 0
            column[max(0, onset) : events.ends[index] - start] = 1

    @cached_property
    def _start_keys(self) -> np.ndarray:
        return encode_times(self.events.files, self.events.starts)

    @cached_property
    def _reach_keys(self) -> np.ndarray:
        return np.maximum.accumulate(encode_times(self.events.files, self.events.ends))
