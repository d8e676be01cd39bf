"""Assign the labels of timed events to fixed-length windows."""

from collections import defaultdict

import numpy as np
import pandas as pd

from scenebench.base.errors import raise_if_errors
from scenebench.data.events import MIN_OVERLAP_SECONDS
from scenebench.data.labels import join_labels

TIME_TOLERANCE = 1e-6  # seconds; annotation times are rounded to six decimals


def match_windows_to_events(
    windows: pd.DataFrame, events: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return (window indices, event indices) of the pairs that overlap sufficiently.

    The overlap must reach 0.5 s, half of the event or half of the window, so that a short event on
    a window boundary is never lost. `windows` must be sorted by `filename` and `start`.
    """
    window_rows_by_file = windows.groupby("filename").indices
    window_spans = windows[["start", "end"]].to_numpy(float)
    event_spans = events[["start", "end"]].to_numpy(float)
    pairs = [np.zeros((2, 0), int)]
    for filename, event_rows in events.groupby("filename").indices.items():
        if (window_rows := window_rows_by_file.get(filename)) is not None:
            window_indices, event_indices = _match_spans(
                window_spans[window_rows], event_spans[event_rows]
            )
            pairs.append(np.stack([window_rows[window_indices], event_rows[event_indices]]))
    window_indices, event_indices = np.concatenate(pairs, axis=1)
    return window_indices, event_indices


def _match_spans(
    window_spans: np.ndarray, event_spans: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Match the (start, end) rows of one file."""
    running_end = np.maximum.accumulate(window_spans[:, 1])
    onsets, offsets = event_spans[:, 0], np.minimum(event_spans[:, 1], running_end[-1])
    # Each event intersects a contiguous range of windows; expand the ranges into index pairs.
    first_window = np.searchsorted(running_end, onsets)
    counts = (np.searchsorted(window_spans[:, 0], offsets, "right") - first_window).clip(0)
    event_indices = np.repeat(np.arange(len(event_spans)), counts)
    index_in_range = np.arange(len(event_indices)) - np.repeat(counts.cumsum() - counts, counts)
    window_indices = first_window[event_indices] + index_in_range

    starts, ends = window_spans[window_indices].T
    onsets, offsets = onsets[event_indices], offsets[event_indices]
    overlap = np.minimum(ends, offsets) - np.maximum(starts, onsets)
    min_overlap = np.minimum(MIN_OVERLAP_SECONDS, np.minimum(offsets - onsets, ends - starts) / 2)
    is_match = overlap >= min_overlap - TIME_TOLERANCE
    return window_indices[is_match], event_indices[is_match]


def label_windows(windows: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """Return `windows` with a `label` column.

    `windows.length` is the file duration in seconds. It is 0 for an unreadable file, which the
    audit reports.
    """
    file_seconds = events.filename.map(windows.groupby("filename").length.first())
    is_past_end = (file_seconds > 0) & (events.start > file_seconds + TIME_TOLERANCE)
    raise_if_errors(
        "These events start after the end of their audio file:",
        [
            f"{event.filename}: {event.label!r} at {event.start:,.1f} s, of {seconds:,.1f} s"
            for event, seconds in zip(
                events[is_past_end].itertuples(), file_seconds[is_past_end], strict=True
            )
        ],
        "Check that the annotations belong to this audio, in seconds from the start of each file.",
    )
    window_indices, event_indices = match_windows_to_events(windows, events)
    event_labels = events.label.to_numpy(object)[event_indices]
    labels_by_window = defaultdict(list)
    for window_index, label in zip(window_indices.tolist(), event_labels, strict=True):
        labels_by_window[window_index].append(label)
    return windows.assign(
        label=[join_labels(labels_by_window.get(index, ())) for index in range(len(windows))]
    )
