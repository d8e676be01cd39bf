"""Timed events, and the windows of the files that contain them. Times are in seconds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scenebench.base.arrays import Array

TIME_TOLERANCE = 1e-4  # spans with a shorter gap are contiguous
MIN_OVERLAP_SECONDS = 0.5  # with a window, for an event to label it; see `data.windows`
LABEL_BITS = 16  # enough for `limits.MAX_CLASSES`


class WindowArrays(NamedTuple):
    """(rows,) arrays, in any order. A file is an index."""

    files: Array
    starts: Array
    ends: Array

    def select_rows(self, rows: np.ndarray) -> "WindowArrays":
        return WindowArrays._make(column[rows] for column in self)


class EventArrays(NamedTuple):
    """(events,) arrays. A file and a label are indices."""

    files: Array
    labels: Array
    starts: Array
    ends: Array
    peaks: Array | None = None  # a detection's highest probability

    def select_events(self, indices: np.ndarray) -> "EventArrays":
        """`indices` may be a mask."""
        return EventArrays._make(None if column is None else column[indices] for column in self)


class EventScales(NamedTuple):
    """The time resolutions at which events are detected and scored."""

    window_seconds: float
    frame_rate: float  # of frame-level models, per second
    onset_tolerance: float  # sed_eval's `t_collar`
    segment_seconds: float  # sed_eval's `time_resolution`
    # sed_eval's `percentage_of_length`, as a fraction. With None, offsets are not compared.
    offset_tolerance: float | None = None


@dataclass(frozen=True, eq=False)
class Timeline:
    """A window for each row, with the events that are annotated in the windows' files."""

    windows: WindowArrays
    events: EventArrays
    scales: EventScales

    def select_rows(self, rows: np.ndarray) -> "Timeline":
        """Keep the windows `rows`. Scoring ignores the events and time outside them."""
        return replace(self, windows=self.windows.select_rows(rows))

    def locate_onsets(self, events: EventArrays) -> np.ndarray:
        """Return the row whose window contains each event's start, or -1 if there is none."""
        rows = locate_times(self.windows, events.files, events.starts + TIME_TOLERANCE)
        # A point label may lie at the very end of its file.
        (points,) = np.nonzero((rows < 0) & (events.ends - events.starts < TIME_TOLERANCE))
        rows[points] = locate_times(
            self.windows, events.files[points], events.starts[points] - TIME_TOLERANCE
        )
        return rows

    @cached_property
    def covered(self) -> WindowArrays:
        """The union of the windows as disjoint spans, sorted by file and start."""
        files, starts, ends = self.windows
        merged = merge_events(EventArrays(files, np.zeros(len(files), int), starts, ends))
        return WindowArrays(merged.files, merged.starts, merged.ends)


def concatenate_events(parts: list[EventArrays]) -> EventArrays:
    """The result has `peaks` only if all of the one or more `parts` do."""
    column_count = 4 if any(part.peaks is None for part in parts) else 5
    return EventArrays(*map(np.concatenate, list(zip(*parts, strict=True))[:column_count]))


def encode_times(series: np.ndarray | int, times: np.ndarray | float) -> np.ndarray:
    """Return exact keys that sort by series (a file, or its class) and then by time."""
    return series + 1j * np.asarray(times, float)


def encode_file_and_class(events: EventArrays) -> np.ndarray:
    """Return a number for each event that identifies its file and class."""
    return events.files.astype(np.int64) << LABEL_BITS | events.labels.astype(np.int64)


def locate_times(windows: WindowArrays, files: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the last-starting row whose window contains each time, or -1 if there is none."""
    order = np.lexsort((windows.starts, windows.files))
    keys = encode_times(windows.files, windows.starts)[order]
    indices = keys.searchsorted(encode_times(files, times), "right") - 1
    rows = order[indices]
    is_inside = (indices >= 0) & (windows.files[rows] == files) & (times < windows.ends[rows])
    return np.where(is_inside, rows, -1)


def merge_events(events: EventArrays) -> EventArrays:
    """Merge overlapping or contiguous events of a class, sorted by file, class and start."""
    order = np.lexsort((events.starts, series := encode_file_and_class(events)))
    reach = np.maximum.accumulate(encode_times(series, events.ends + TIME_TOLERANCE)[order])
    previous_reach = np.append(-np.inf, reach)[:-1]
    run_starts = np.flatnonzero(encode_times(series, events.starts)[order] > previous_reach)
    ends = np.maximum.reduceat(events.ends[order], run_starts)
    peaks = None if events.peaks is None else np.maximum.reduceat(events.peaks[order], run_starts)
    return events.select_events(order[run_starts])._replace(ends=ends, peaks=peaks)


def merge_windows(
    windows: WindowArrays, probabilities: np.ndarray, decisions: np.ndarray
) -> EventArrays:
    """Merge each class's contiguous positive windows into events, sorted by file, start and class.

    `probabilities` and the bool `decisions` are (rows, classes).
    """
    rows, labels = np.nonzero(decisions)
    files, starts, ends = windows.select_rows(rows)
    events = merge_events(EventArrays(files, labels, starts, ends, probabilities[rows, labels]))
    return events.select_events(np.lexsort((events.labels, events.starts, events.files)))
