"""The columns and tables of the result files that only timed events have."""

import numpy as np
import pandas as pd

from scenebench.data.events import EventArrays
from scenebench.report.context import ReportContext
from scenebench.scoring.detection import DetectionScore, DetectionSummary

DETECTION_COLUMNS = [
    "calls_found",
    "detection_precision",
    "false_alarms_per_hour",
    "marked_time",
    "annotated_time",
    "onset_tolerance",
    "offset_tolerance",
    "segment_seconds",
]
EVENT_COLUMNS = ["filename", "start", "end", "label"]


def build_detection_row(context: ReportContext, score: DetectionScore) -> dict[str, float]:
    """Return the `DETECTION_COLUMNS` that are defined."""
    scales = context.study.event_scales
    assert scales
    rates = score.recall, score.precision, score.false_alarms_per_hour
    values = (
        *(rate and rate.value for rate in rates),
        *(score.marked_time, score.annotated_time),
        *(scales.onset_tolerance, scales.offset_tolerance, scales.segment_seconds),
    )
    pairs = zip(DETECTION_COLUMNS, values, strict=True)
    return {column: value for column, value in pairs if value is not None}


def build_event_table(context: ReportContext, summary: DetectionSummary) -> pd.DataFrame:
    """Return a row for each detection, in order of file and time."""
    table = name_events(summary.detected, summary.filenames, context.classes).assign(
        confidence=np.asarray(summary.detected.peaks, float), matched=~summary.is_false_alarm
    )
    return table.sort_values(["filename", "start", "label"], ignore_index=True).round(6)


def build_detections_table(context: ReportContext) -> pd.DataFrame:
    """Return every system's out-of-fold detections, for the first seed."""
    parts = [
        build_event_table(context, summary).assign(system=system)
        for system, summary in context.scores.detections.items()
    ]
    table = pd.concat(parts) if parts else pd.DataFrame()
    return table.reindex(columns=["system", *EVENT_COLUMNS, "confidence", "matched"])


def name_events(events: EventArrays, filenames: list[str], classes: list[str]) -> pd.DataFrame:
    """Return the `EVENT_COLUMNS`, with names in place of indices."""
    files, labels = np.array(filenames, object), np.array(classes, object)
    columns = files[events.files], events.starts, events.ends, labels[events.labels]
    return pd.DataFrame(dict(zip(EVENT_COLUMNS, columns, strict=True)))
