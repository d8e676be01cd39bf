"""Fitting event decoders to out-of-fold tracks, and cross-fitting them for scoring."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scenebench.data.events import (
    TIME_TOLERANCE,
    EventArrays,
    Timeline,
    WindowArrays,
    concatenate_events,
)
from scenebench.data.frames import count_frames_before, mark_span_starts
from scenebench.targets.decisions.decoder_search import (
    FRAME_GRID,
    WINDOW_GRID,
    ClassAnnotations,
    DecoderSearch,
)
from scenebench.targets.decisions.event_decoding import EventDecoder, Runs, smooth_frames
from scenebench.targets.decisions.operating_curve import OperatingCurve, Requirement
from scenebench.targets.decisions.track import Track, count_window_frames, pool_track

CURVE_THRESHOLDS = np.unique((1 / (1 + np.exp(-np.arange(-42, 43) / 6))).round(4))[::-1]


class DecodedEvents(NamedTuple):
    events: EventArrays  # with peaks, sorted by file and start
    rows: np.ndarray  # (events,) the row that contains each onset
    decisions: np.ndarray  # (rows, classes) bools: the windows that reach the same thresholds


class FittedDecoders(NamedTuple):
    decoders: list[EventDecoder]  # per class
    thresholds: list[float]


class FrameAxis:
    """The frames of all rows on one axis, with padding between spans of contiguous rows."""

    def __init__(
        self, timeline: Timeline, is_new_group: np.ndarray, frame_seconds: float | None
    ) -> None:
        windows, scales = timeline.windows, timeline.scales
        self.frame_seconds = frame_seconds or scales.window_seconds
        self.grid = FRAME_GRID if frame_seconds else WINDOW_GRID
        is_start = mark_span_starts(windows) | is_new_group
        if frame_seconds is None:  # only the last frame of a span can have another length
            lengths = (windows.ends - windows.starts)[:-1]
            is_start[1:] |= np.abs(lengths - self.frame_seconds) > TIME_TOLERANCE
        (self.first_rows,) = is_start.nonzero()
        self.row_spans = is_start.cumsum() - 1
        self.spans = WindowArrays(
            windows.files[is_start], windows.starts[is_start], windows.ends[np.roll(is_start, -1)]
        )
        self.origins = self.spans.starts  # the time at which each span's first frame starts
        if frame_seconds:
            self.origins = count_frames_before(self.origins, frame_seconds) * frame_seconds
        row_counts = count_window_frames(windows, frame_seconds)
        self.counts = np.add.reduceat(row_counts, self.first_rows)
        padding = self.grid.padding + int(scales.onset_tolerance / self.frame_seconds)
        self.offsets = padding + (self.counts + padding).cumsum() - (self.counts + padding)
        self.row_offsets = row_counts.cumsum() - row_counts + padding * (self.row_spans + 1)
        run_lengths = np.append(np.c_[np.full(len(self.counts), padding), self.counts], padding)
        self.is_padding = np.repeat(np.arange(len(run_lengths)) % 2 == 0, run_lengths)

    def pad_column(self, track: Track, class_index: int) -> np.ndarray:
        column = np.zeros(len(self.is_padding), np.float32)
        column[~self.is_padding] = track.probabilities[:, class_index]
        return column

    def smooth_column(self, column: np.ndarray, decoder: EventDecoder) -> np.ndarray:
        smoothed = smooth_frames(column, decoder.get_smoothing_radius(self.frame_seconds))
        return np.where(self.is_padding, np.float32(0), smoothed)

    def locate_times(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the fractional frame of each time, within the span of its row."""
        spans = self.row_spans[rows]
        frames = (times - self.origins[spans]) / self.frame_seconds
        return self.offsets[spans] + frames.clip(0, self.counts[spans] - 1e-6)

    def get_spans(self, runs: Runs) -> np.ndarray:
        return self.offsets.searchsorted(runs.starts, "right") - 1

    def convert_to_events(self, runs: Runs, class_index: int) -> EventArrays:
        spans = self.get_spans(runs)
        first, last = runs.starts - self.offsets[spans], runs.ends - self.offsets[spans]
        starts, ends = self.origins[spans] + np.array([first, last]) * self.frame_seconds
        return EventArrays(
            self.spans.files[spans],
            np.full(len(spans), class_index),
            np.where(first == 0, self.spans.starts[spans], starts),
            np.where(last == self.counts[spans], self.spans.ends[spans], ends),
            runs.peaks,
        )


class TimedRows:
    """The windows that were predicted out of fold, with their annotations.

    `timeline` has a window per row. `partitions` are the rows' cross-fitting partitions, and no
    event continues from one of them, or of `folds`, into another.
    """

    def __init__(
        self,
        timeline: Timeline,
        partitions: np.ndarray,
        class_count: int,
        folds: np.ndarray | None = None,
    ) -> None:
        self.timeline, self.windows, self.class_count = timeline, timeline.windows, class_count
        self.partitions = np.unique(partitions, return_inverse=True)[1]
        self._is_new_group = np.diff(self.partitions, prepend=-1) != 0
        self._annotated_rows, indices = [], []
        folds = np.zeros(len(partitions), int) if folds is None else folds
        self._is_new_group |= np.diff(folds, prepend=-1) != 0
        for fold in np.unique(folds):  # a window may be tested in several folds
            (fold_rows,) = (folds == fold).nonzero()
            rows = timeline.select_rows(fold_rows).locate_onsets(timeline.events)
            self._annotated_rows.append(fold_rows[rows[rows >= 0]])
            indices.append(np.flatnonzero(rows >= 0))
        self._annotated = timeline.events.select_events(np.concatenate(indices))

    def fit(self, tracks: Sequence[Track]) -> FittedDecoders:
        """Fit on all rows. `tracks` has one track for each seed."""
        axis = self._build_axis(tracks[0])
        search = self._search(axis, tracks, np.ones((1, self.partitions.max() + 1), bool))
        decoders, thresholds = search.select_decoders(0, axis.frame_seconds)
        durations = self._annotated.ends - self._annotated.starts
        for index in np.unique(self._annotated.labels):
            median = float(np.median(durations[self._annotated.labels == index]))
            decoders[index] = decoders[index]._replace(median_event_seconds=median)
        return FittedDecoders(decoders, thresholds)

    def compute_curves(
        self, tracks: Sequence[Track], decoders: Sequence[EventDecoder]
    ) -> dict[int, OperatingCurve]:
        """Return the event counts at each threshold, for the classes that have events."""
        axis, curves = self._build_axis(tracks[0]), {}
        is_included = np.ones(len(axis.counts), bool)
        for index, decoder in enumerate(decoders):
            columns = [axis.smooth_column(axis.pad_column(t, index), decoder) for t in tracks]
            if curve := self._compute_curve(axis, columns, index, decoder, is_included):
                curves[index] = curve
        return curves

    def cross_fit(
        self, track: Track, requirements: Mapping[int, Requirement] | None = None
    ) -> DecodedEvents:
        """Decode each partition with the parameters that were fitted on the others.

        `requirements`, by class index, determine the thresholds of their classes.
        """
        axis, partition_count = self._build_axis(track), self.partitions.max() + 1
        search = self._search(axis, [track], ~np.eye(partition_count, dtype=bool))
        fitted = [search.select_decoders(n, axis.frame_seconds) for n in range(partition_count)]
        thresholds = np.array([values for _, values in fitted], np.float32)
        span_partitions, events, onsets = self.partitions[axis.first_rows], [], []
        for index in range(self.class_count):
            column = axis.pad_column(track, index)
            for partition, (decoders, values) in enumerate(fitted):
                decoder, threshold = decoders[index], values[index]
                smoothed, is_held_out = (
                    axis.smooth_column(column, decoder),
                    span_partitions == partition,
                )
                if (requirement := (requirements or {}).get(index)) and (
                    curve := self._compute_curve(axis, [smoothed], index, decoder, ~is_held_out)
                ):
                    thresholds[partition, index] = threshold = curve.select_threshold(requirement)
                runs = decoder.find_candidates(smoothed, threshold, axis.frame_seconds)
                runs = decoder.select_events(runs, threshold, axis.frame_seconds)
                runs = runs.select(is_held_out[axis.get_spans(runs)])
                events.append(axis.convert_to_events(runs, index))
                onsets.append(runs.starts)
        joined = concatenate_events(events)
        order = np.lexsort((joined.labels, joined.starts, joined.files))
        return DecodedEvents(
            joined.select_events(order),
            axis.row_offsets.searchsorted(np.concatenate(onsets)[order], "right") - 1,
            pool_track(track, self.windows) >= thresholds[self.partitions],
        )

    def _build_axis(self, track: Track) -> FrameAxis:
        return FrameAxis(self.timeline, self._is_new_group, track.frame_seconds)

    def _locate_annotations(self, axis: FrameAxis, class_index: int) -> ClassAnnotations:
        events, scales = self._annotated, self.timeline.scales
        is_class = events.labels == class_index
        rows = np.concatenate(self._annotated_rows)[is_class]
        return ClassAnnotations(
            axis.locate_times(rows, events.starts[is_class]),
            axis.locate_times(rows, events.ends[is_class]),
            scales.onset_tolerance / axis.frame_seconds,
            scales.offset_tolerance,
        )

    def _search(
        self, axis: FrameAxis, tracks: Sequence[Track], is_included: np.ndarray
    ) -> DecoderSearch:
        search = DecoderSearch(
            axis.grid, axis.offsets, self.partitions[axis.first_rows], is_included
        )
        for index in range(self.class_count):
            columns = [axis.pad_column(track, index) for track in tracks]
            search.add_class(columns, axis.is_padding, self._locate_annotations(axis, index))
        return search

    def _compute_curve(
        self,
        axis: FrameAxis,
        columns: Sequence[np.ndarray],
        class_index: int,
        decoder: EventDecoder,
        is_included: np.ndarray,
    ) -> OperatingCurve | None:
        """Count on the spans that `is_included` selects. `columns` are smoothed, one per seed."""
        annotated = self._locate_annotations(axis, class_index)
        event_count = is_included[axis.offsets.searchsorted(annotated.starts, "right") - 1].sum()
        if not event_count:
            return None
        counts = np.zeros((2, len(CURVE_THRESHOLDS)))
        for column in columns:
            for index, threshold in enumerate(CURVE_THRESHOLDS.tolist()):
                if index == 0 or threshold < decoder.edge_threshold:
                    candidates = decoder.find_candidates(column, threshold, axis.frame_seconds)
                    candidates = candidates.select(is_included[axis.get_spans(candidates)])
                runs = decoder.select_events(candidates, threshold, axis.frame_seconds)
                match_count = annotated.mark_matches(runs).sum()
                counts[:, index] += match_count, len(runs.starts) - match_count
        hours = (axis.spans.ends - axis.spans.starts)[is_included].sum() / 3600
        true_positives, false_positives = counts / len(columns)
        return OperatingCurve(
            CURVE_THRESHOLDS, true_positives, false_positives, int(event_count), hours=float(hours)
        )
