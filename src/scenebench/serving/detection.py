"""Timed events from a file's probability track."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scenebench.data.events import MIN_OVERLAP_SECONDS
from scenebench.serving.tracks import TrackStream
from scenebench.targets.contract import Target
from scenebench.targets.decisions.event_decoding import EventDecoder, Runs, decode_stream
from scenebench.targets.decisions.parameters import DecisionParameters
from scenebench.targets.decisions.thresholds import DEFAULT_THRESHOLD

MIN_DETECTED_PROBABILITY = 1e-30  # keeps a detected window above the 0 of all others


class Detection(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    confidence: float  # the highest smoothed probability within it
    unfamiliar: bool | None = None  # out of distribution; None for a model of format 1


def build_window_row(
    target: Target,
    parameters: DecisionParameters,
    outputs: np.ndarray,
    decisions: np.ndarray,
    is_unfamiliar: bool,
) -> np.ndarray:
    """Return a window's row of a `TrackStream`, from its (1, classes) outputs and its decisions.

    Without fitted decoders, the classes that the window does not detect are 0.
    """
    (row,) = outputs
    if not parameters.decoders:
        is_detected = target.mark_detected_classes(outputs, decisions, parameters, is_unfamiliar)
        row = np.maximum(row, MIN_DETECTED_PROBABILITY) * is_detected
    return np.append(row, row.dtype.type(is_unfamiliar))


class DecodedFile(NamedTuple):
    """One file's events, in frames of `stream`."""

    stream: TrackStream
    decoders: list[EventDecoder]  # per class
    runs: list[Runs]
    unfamiliar: Runs
    frame_count: int

    def list_detections(
        self, classes: Sequence[str], is_timed: bool, has_unfamiliar_flag: bool
    ) -> list[Detection]:
        """Return the events by start and class. One is unfamiliar if half of its frames are."""
        detections, duration = [], self.stream.get_duration()
        for label, decoder, runs in zip(classes, self.decoders, self.runs, strict=True):
            times = self.stream.origin + np.array(runs[:2]) * self.stream.frame_seconds
            if is_timed:
                times = _trim_overhang(times, self.stream, decoder.median_event_seconds)
            starts = np.where(runs.starts == 0, 0, times[0].round(9))
            ends = np.where(runs.ends == self.frame_count, duration, times[1].round(9))
            flags = 2 * self._count_unfamiliar_frames(runs) >= runs.ends - runs.starts
            columns = (column.tolist() for column in (starts, ends, runs.peaks, flags))
            detections += [
                Detection(start, end, label, peak, flag if has_unfamiliar_flag else None)
                for start, end, peak, flag in zip(*columns, strict=True)
            ]
        return sorted(detections, key=lambda detection: detection.start)

    def _count_unfamiliar_frames(self, runs: Runs) -> np.ndarray:
        starts, ends, _ = self.unfamiliar
        knots = np.append(-1, np.c_[starts, ends])
        cumulative = np.append(0, np.c_[np.zeros(len(starts)), ends - starts]).cumsum()
        return np.interp(runs.ends, knots, cumulative) - np.interp(runs.starts, knots, cumulative)


def decode_file(
    stream: TrackStream, parameters: DecisionParameters, class_count: int, is_frame_level: bool
) -> DecodedFile:
    """Consume `stream`. Without fitted decoders, each run of detected windows is an event."""
    decoders, thresholds = parameters.decoders, parameters.thresholds
    if not (decoders and thresholds):
        decoders = [EventDecoder()] * class_count
        thresholds = [
            DEFAULT_THRESHOLD if is_frame_level else MIN_DETECTED_PROBABILITY / 2
        ] * class_count
    # Overlapping windows give several near-equal outputs, which flicker around a threshold.
    flicker_seconds = stream.origin / 2
    decoders = [
        decoder._replace(min_gap_seconds=max(decoder.min_gap_seconds, flicker_seconds))
        for decoder in decoders
    ]
    (*runs, unfamiliar), frame_count = decode_stream(
        stream.blocks, stream.frame_seconds, [*decoders, EventDecoder()], [*thresholds, 0.5]
    )
    return DecodedFile(stream, decoders, runs, unfamiliar, frame_count)


def _trim_overhang(times: np.ndarray, stream: TrackStream, event_seconds: float) -> np.ndarray:
    """Shorten (2, events) by the distance at which a window's centre is positive outside an event.

    A window was labelled positive from an overlap of MIN_OVERLAP_SECONDS or half of the event. The
    correction is 0 at the default hop, which therefore gives the events that were scored.
    """
    window = 2 * stream.origin + stream.frame_seconds
    min_overlap = min(MIN_OVERLAP_SECONDS, event_seconds / 2)
    overhang = max(0, window / 2 - min_overlap) * 2 * stream.origin / window
    spare_seconds = np.maximum(times[1] - times[0] - max(2 * min_overlap, stream.frame_seconds), 0)
    return times + np.minimum(overhang, spare_seconds / 2) * [[1], [-1]]
