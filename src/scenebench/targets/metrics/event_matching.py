"""Detected events against annotated ones, as sed_eval defines it (Mesaros et al., 2016).

Comparisons and rounding use sed_eval's floating-point expressions, so that ties agree too.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from scenebench.data.events import (
    TIME_TOLERANCE,
    EventArrays,
    EventScales,
    WindowArrays,
    concatenate_events,
    encode_file_and_class,
    encode_times,
    locate_times,
    merge_events,
)

Spans = TypeVar("Spans", EventArrays, WindowArrays)


class Counts(NamedTuple):
    """Numbers of events, segments or classes."""

    matched: np.ndarray
    detected: np.ndarray
    annotated: np.ndarray


class Activity(NamedTuple):
    """(spans,) arrays that divide the windows wherever an event starts or ends."""

    rows: np.ndarray
    lengths: np.ndarray
    class_counts: Counts  # the number of classes that are active in each span

    def sum_by_row(self, values: np.ndarray, row_count: int) -> np.ndarray:
        """Integrate the (spans,) `values` over each row's window."""
        return np.bincount(self.rows, self.lengths * values, row_count)


def match_events(annotated: EventArrays, detected: EventArrays, scales: EventScales) -> np.ndarray:
    """Return each annotated event's index in `detected`, or -1: a maximum one-to-one matching."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    tolerance, series = scales.onset_tolerance, encode_file_and_class(annotated)
    detected_series = encode_file_and_class(detected)
    order = np.lexsort((detected.starts, detected_series))
    keys, radius = encode_times(detected_series, detected.starts)[order], tolerance + TIME_TOLERANCE
    # The candidates of each annotated event are a contiguous range of the sorted detections.
    first = keys.searchsorted(encode_times(series, annotated.starts - radius))
    counts = keys.searchsorted(encode_times(series, annotated.starts + radius)) - first
    rows = np.repeat(np.arange(len(series)), counts)
    columns = order[np.arange(len(rows)) + np.repeat(first - counts.cumsum() + counts, counts)]

    is_hit = np.abs(annotated.starts[rows] - detected.starts[columns]) <= tolerance
    if scales.offset_tolerance is not None:
        limits = np.maximum(
            tolerance, scales.offset_tolerance * (annotated.ends - annotated.starts)
        )
        is_hit &= np.abs(annotated.ends[rows] - detected.ends[columns]) <= limits[rows]
    row_starts = rows[is_hit].searchsorted(np.arange(len(series) + 1))
    graph = csr_array(
        (np.ones(is_hit.sum(), bool), columns[is_hit], row_starts), (len(series), len(order))
    )
    return maximum_bipartite_matching(graph, "column")


def _merge_with_union(annotated: EventArrays, detected: EventArrays) -> list[EventArrays]:
    merged = [merge_events(annotated), merge_events(detected)]
    return [*merged, merge_events(concatenate_events(merged))]


def convert_to_segments(spans: Spans, scales: EventScales) -> Spans:
    """Return `spans` in units of segments, extended to every segment that they touch."""
    return spans._replace(
        starts=np.floor(spans.starts / scales.segment_seconds),
        ends=np.ceil(spans.ends / scales.segment_seconds),
    )


def measure_activity(
    windows: WindowArrays, annotated: EventArrays, detected: EventArrays
) -> Activity:
    """Sweep over the events' boundaries, at a cost that does not depend on their durations."""
    span_sets: list[EventArrays | WindowArrays] = [*_merge_with_union(annotated, detected), windows]
    boundaries = [
        [
            np.sort(encode_times(spans.files, times), kind="stable")
            for times in (spans.starts, spans.ends)
        ]
        for spans in span_sets
    ]
    # A stable sort merges sorted runs in linear time. Equal points give spans of length 0.
    points = np.sort(np.concatenate([keys for pair in boundaries for keys in pair]), kind="stable")
    rows = locate_times(windows, points.real[:-1], points.imag[:-1])
    is_covered = rows >= 0
    span_starts = points[:-1][is_covered]
    annotated_counts, detected_counts, union_counts = (
        starts.searchsorted(span_starts, "right") - ends.searchsorted(span_starts, "right")
        for starts, ends in boundaries[:-1]
    )
    matched_counts = annotated_counts + detected_counts - union_counts
    return Activity(
        rows[is_covered],
        np.diff(points.imag)[is_covered],
        Counts(matched_counts, detected_counts, annotated_counts),
    )
