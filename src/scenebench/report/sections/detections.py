"""The section for timed annotations: event metrics, false alarms and the time that is marked."""

import numpy as np
import pandas as pd

from scenebench.data.event_scales import format_seconds
from scenebench.report.context import ReportContext
from scenebench.report.formatting import format_count, format_heading, format_rate
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.summary import Advice
from scenebench.report.tables.table import Table
from scenebench.scoring.detection import DetectionScore, Rate

OVERLAP_NOTE = (
    "Found, precision and false alarms count any overlap between a detection and a call of its"
    " class as a match, so marking too much finds more: compare the marked and the annotated time."
)


def build_detections_section(inputs: SectionInput) -> Section:
    context, system = inputs.context, inputs.system
    detections = context.scores.detections
    overall = pd.DataFrame(
        {"System": name} | _build_overlap_cells(summary.overall, with_intervals=True)
        for name, summary in detections.items()
    )
    by_class = pd.DataFrame(
        {"System": name, "Class": label}
        | _build_overlap_cells(score, with_intervals=False)
        | _build_event_cells(score)
        for name, summary in detections.items()
        for label, score in zip(context.classes, summary.by_class, strict=True)
    )
    if not system:
        overall = by_class = pd.DataFrame(columns=["System"])
    notes = [OVERLAP_NOTE, "Low and high are the bounds of a 95 % interval."]
    class_notes = [OVERLAP_NOTE, describe_matching(context)]
    tables = [
        _build_metrics_table(context),
        Table("detections", "Calls found by any overlap, and marked time", overall, notes),
        Table("detections_by_class", "Detections by class", by_class, class_notes),
    ]
    if not system:
        return Section(tables)
    fragments = [
        Fragment("scores", "table_by_system.html", tables[0]),
        Fragment("scores", "table.html", tables[1]),
    ]
    return Section(tables, advice=_describe_detector(context, system), fragments=fragments)


def describe_matching(context: ReportContext) -> str:
    scales = context.study.event_scales
    assert scales
    text = (
        "A detection matches at most one annotated event of its class, whose onset is within"
        f" {format_seconds(scales.onset_tolerance)}"
    )
    if scales.offset_tolerance is not None:
        text += (
            f" and whose offset is within that or {100 * scales.offset_tolerance:g} % of its"
            " duration"
        )
    return f"{text}. Segments last {format_seconds(scales.segment_seconds)}."


def _describe_detector(context: ReportContext, system: str) -> list[Advice]:
    score, scales = context.scores.detections[system].overall, context.study.event_scales
    estimates = context.systems[system].estimates
    if not (scales and score.recall and "event_recall" in estimates):
        return []
    edges = "onset" if scales.offset_tolerance is None else "onset, with a matching offset"
    text = (
        f"Of {format_count(score.event_count, 'annotated event')}, {system} finds"
        f" {estimates['event_recall'].value:.1f} % within {format_seconds(scales.onset_tolerance)}"
        f" of their {edges}, with {format_rate(score.unmatched_per_hour)} false alarms per hour."
        f" It marks {score.marked_time:.1f} % of the time, where {score.annotated_time:.1f} % is"
        " annotated."
    )
    return [Advice("Events", text)]


def _build_metrics_table(context: ReportContext) -> Table:
    rows = [
        (system, format_heading(context.metrics[name]), *estimate[:3], context.scores.chance[name])
        for system, scores in context.systems.items()
        for name, estimate in scores.estimates.items()
        if context.metrics[name].needs_events
    ]
    headers = ["Score", "95 % low", "95 % high", "Chance"]
    frame = pd.DataFrame(rows, columns=["System", "Metric", *headers])
    notes = [
        describe_matching(context),
        "Chance is the score of marking every class at all times, or for the error rate of marking"
        " nothing if that is better.",
    ]
    frame = frame.astype(dict.fromkeys(headers, float))
    return Table(
        "event_metrics", "Event and segment metrics", frame, notes, dict.fromkeys(headers, 2)
    )


def _build_overlap_cells(score: DetectionScore, with_intervals: bool) -> dict[str, float]:
    cells: dict[str, float] = {"Calls": score.event_count}
    for header, interval_header, rate in (
        ("Found (%)", "Found", score.recall),
        ("Precision (%)", None, score.precision),
        ("False alarms per hour", "Alarms", score.false_alarms_per_hour),
    ):
        cells[header], low, high = np.array(rate or Rate(np.nan, None, None), float)
        if interval_header and with_intervals:
            cells |= {f"{interval_header}, low": low, f"{interval_header}, high": high}
    return cells | {
        "Marked time (%)": score.marked_time,
        "Annotated time (%)": score.annotated_time,
    }


def _build_event_cells(score: DetectionScore) -> dict[str, float]:
    rates = {
        "Event F1 (%)": score.event_f1,
        "Event precision (%)": score.event_precision,
        "Event recall (%)": score.event_recall,
    }
    cells = {header: rate.value if rate else np.nan for header, rate in rates.items()}
    return cells | {"Segment F1 (%)": np.nan if score.segment_f1 is None else score.segment_f1}
