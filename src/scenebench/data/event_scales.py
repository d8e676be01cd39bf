"""Choose the window, frame rate and tolerances from the annotated durations and gaps.

Each is rounded to a coarse step, so that a few more annotations rarely change it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scenebench.base.markers import unkeyed
from scenebench.data.events import EventScales

if TYPE_CHECKING:
    import pandas as pd

WINDOW_STEPS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 3.0)
FRAME_STEPS = (0.004, 0.01, 0.02, 0.04, 0.1)
TOLERANCE_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
STANDARD_TOLERANCE, STANDARD_SEGMENT_SECONDS = 0.2, 1.0  # as in sed_eval and DCASE
POINT_LABEL_SECONDS = 0.5  # the duration assumed if no event has one
SHORT_QUANTILE = 0.1
# Finer windows and frames are not chosen for more audio than these counts allow.
MAX_WINDOWS, MAX_FRAMES = 50_000, 10_000_000


class EventStatistics(NamedTuple):
    """In seconds. A gap or interval is infinite if no file has two events to measure it."""

    duration: float  # the median
    short_duration: float  # a low quantile, or the median of the shortest class if that is less
    gap: float  # the median silence between consecutive events of one class
    short_gap: float
    onset_interval: float  # the median time between consecutive onsets of any class


def measure_events(events: "pd.DataFrame") -> EventStatistics:
    """`events` has the columns `filename`, `start`, `end` and `label`."""
    events = events.sort_values("start")
    durations = (events.end - events.start).where(events.end > events.start)
    series = [events.filename, events.label]
    gaps = events.start - events.end.groupby(series).cummax().groupby(series).shift()
    intervals = events.start.groupby(events.filename).diff()

    def compute_quantile(values: "pd.Series", quantile: float, default: float) -> float:
        positive = values[values > 0]
        return float(positive.quantile(quantile)) if len(positive) else default

    duration = compute_quantile(durations, 0.5, POINT_LABEL_SECONDS)
    shortest_class = compute_quantile(durations.groupby(events.label).median(), 0, duration)
    return EventStatistics(
        duration,
        min(compute_quantile(durations, SHORT_QUANTILE, duration), shortest_class),
        compute_quantile(gaps, 0.5, np.inf),
        compute_quantile(gaps, SHORT_QUANTILE, np.inf),
        compute_quantile(intervals, 0.5, np.inf),
    )


def choose_scales(
    statistics: EventStatistics,
    audio_seconds: float,
    window_seconds: float | None = None,
    frame_rate: float | None = None,
    onset_tolerance: float | None = None,
    segment_seconds: float | None = None,
    offset_tolerance: float | None = None,
) -> EventScales:
    """Choose each scale that is None, except `offset_tolerance`."""
    duration = statistics.duration
    # The standard tolerance must not exceed an event, or match its neighbour by chance. The onsets
    # of long events are annotated less precisely than it.
    standard = min(STANDARD_TOLERANCE, duration, statistics.onset_interval / 6)
    default_tolerance = _round_to_step(max(standard, duration / 4), TOLERANCE_STEPS)
    tolerance = onset_tolerance or default_tolerance
    # A window that is longer than the gaps joins repeated events.
    window = max(min(duration, statistics.gap), duration / 2, audio_seconds / MAX_WINDOWS)
    frame = min(default_tolerance, statistics.short_duration) / 10
    # Annotations that nearly touch must not make the frames of long events needlessly short.
    frame = max(min(frame, statistics.short_gap / 2), frame / 2, audio_seconds / MAX_FRAMES)
    frame = min(frame, tolerance / 2)
    segment = min(tolerance * STANDARD_SEGMENT_SECONDS / STANDARD_TOLERANCE, 1)
    return EventScales(
        window_seconds or _round_to_step(window, WINDOW_STEPS),
        frame_rate or 1 / _round_to_step(frame, FRAME_STEPS),
        tolerance,
        segment_seconds or round(float(segment), 6),
        offset_tolerance,
    )


def _round_to_step(seconds: float, steps: Sequence[float]) -> float:
    return min(steps, key=lambda step: max(step / seconds, seconds / step))


@unkeyed
def format_seconds(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


@unkeyed
def describe_scales(statistics: EventStatistics, scales: EventScales) -> str:
    gaps = f", {format_seconds(statistics.gap)} apart" if np.isfinite(statistics.gap) else ""
    return (
        f"Events typically last {format_seconds(statistics.duration)}{gaps}. In seconds,"
        f" `clip_seconds` is {scales.window_seconds:g}, `onset_tolerance`"
        f" {scales.onset_tolerance:g} and `segment_seconds` {scales.segment_seconds:g};"
        f" `frame_rate` is {scales.frame_rate:g} per second."
    )
