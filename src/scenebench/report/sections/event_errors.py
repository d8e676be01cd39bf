"""The section for a detector's user: key figures, events by class, and each error once."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.report.contents import get_errors_file
from scenebench.report.context import ReportContext
from scenebench.report.event_errors import (
    MIN_EVENT_COUNT,
    MIN_USABLE_F1,
    ClassStatus,
    EventCounts,
    MatchedEvents,
)
from scenebench.report.exports.raven_errors import format_raven_errors
from scenebench.report.formatting import format_count, format_duration
from scenebench.report.page.event_cards import build_event_cards
from scenebench.report.page.excerpts import AudioSettings, write_excerpts
from scenebench.report.page.rendering import write_text
from scenebench.report.page.spectrogram import FREQUENCY_WARP
from scenebench.report.playlist import get_relative_url
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.sections.detections import describe_matching
from scenebench.scoring.detection import DetectionSummary

HEADERS = (
    *("Class", "Annotated", "Found", "Missed", "False alarms"),
    *("Recall (%)", "Precision (%)", "F1 (%)", "False alarms / h"),
)
STATUS_TEXTS: dict[ClassStatus, str] = {
    "usable": "usable",
    "uncertain": "too few events",
    "poor": "too poor to use",
}


class KeyFigure(NamedTuple):
    title: str
    value: str
    detail: str
    link: str = ""  # the text of a link to the class table


class ClassRow(NamedTuple):
    class_index: int
    name: str
    status: ClassStatus
    cells: list[tuple[float | str, str]]  # the sort key, which is '' if undefined, and the text


def build_event_errors_section(inputs: SectionInput) -> Section:
    """Also write the audio excerpts, and each system's errors as a Raven table."""
    context, system, directory = inputs.context, inputs.system, inputs.output_directory
    detections, classes = context.scores.detections, context.classes
    systems = {
        name: _tabulate_events(detections[name], len(classes))
        for name in sorted(context.ranking, key=lambda name: name != system)
    }
    file_seconds = context.audit.clips.groupby("filename").end.max()
    audio = AudioSettings(
        inputs.audio_directory,
        context.dataset_info.channel,
        context.dataset_info.rate,
        inputs.playlist.embeds_audio,
    )
    for name in context.system_configs:
        errors = systems[name].errors if name in systems else None
        text = format_raven_errors(errors, classes, file_seconds, audio, context.dataset_name)
        write_text(directory / get_errors_file(name), text)
    inputs.playlist.request_all_spectrograms()
    cards = build_event_cards(systems, classes, file_seconds)
    excerpts = write_excerpts(cards.excerpts, audio, inputs.excerpts_path)
    if not system:
        return Section()

    data = {
        "definitions": describe_matching(context),
        "notes": _describe_class_table(context, system),
        "headers": HEADERS,
        "status_texts": STATUS_TEXTS,
        "rows": {
            name: _build_class_rows(events, classes, detections[name].hours)
            for name, events in systems.items()
        },
        "raven_files": {name: get_errors_file(name) for name in systems},
        "script_data": {
            "classes": classes,
            "defaultSystem": system,
            "systems": cards.systems,
            "excerpts": excerpts,
            "audioFile": get_relative_url(str(inputs.excerpts_path), context.directory),
            "directory": get_relative_url(audio.directory, context.directory),
            "frequencyWarp": FREQUENCY_WARP,
        },
    }
    figures = _build_key_figures(context, system, systems[system])
    return Section(
        fragments=[
            Fragment("summary", "event_summary.html", figures),
            Fragment("errors", "event_errors.html", data),
        ]
    )


def _tabulate_events(summary: DetectionSummary, class_count: int) -> MatchedEvents:
    annotated, detected = (
        pd.DataFrame(
            {
                "filename": np.array(summary.filenames, object)[events.files],
                "start": events.starts,
                "end": events.ends,
                "label": events.labels.astype(int),
                "confidence": np.nan if events.peaks is None else events.peaks.astype(float),
                "is_matched": is_matched,
            }
        )
        for events, is_matched in (
            (summary.annotated, summary.detection_indices >= 0),
            (summary.detected, ~summary.is_false_alarm),
        )
    )
    return MatchedEvents(annotated, detected, class_count)


def _build_class_rows(events: MatchedEvents, classes: list[str], hours: float) -> list[ClassRow]:
    def build_cells(counts: EventCounts) -> list[tuple[float | str, str]]:
        totals = counts.annotated, counts.matched, counts.missed, counts.false_alarms
        rates = counts.recall, counts.precision, counts.f1, counts.false_alarms / hours
        return [
            *((total, f"{total:,}") for total in totals),
            *(("", "\N{EN DASH}") if x is None else (round(x, 2), f"{x:,.1f}") for x in rates),
        ]

    return [
        ClassRow(index, name, counts.status, build_cells(counts))
        for index, (name, counts) in enumerate(zip(classes, events.class_counts, strict=True))
    ]


def _build_key_figures(
    context: ReportContext, system: str, events: MatchedEvents
) -> list[KeyFigure]:
    detection, class_count = context.scores.detections[system], len(context.classes)
    recall = context.systems[system].estimates["event_recall"].value
    assert context.study.event_scales
    tolerance = format_duration(context.study.event_scales.onset_tolerance)
    event_count = format_count(detection.overall.event_count, "annotated event")
    rate = detection.overall.unmatched_per_hour.value
    duration = format_duration(3600 * detection.hours)
    alarm_count = format_count(round(rate * detection.hours), "false alarm")
    alarm_detail = f"From {alarm_count} in {duration} of audio."
    statuses = [counts.status for counts in events.class_counts]
    if class_count > 1:
        alarm_detail += (
            f" This is the sum over {class_count:,} classes: {_format_rate(rate / class_count)}"
            " per class and hour."
        )
        poor_count = statuses.count("poor")
        class_detail = (
            f"{statuses.count('usable'):,} of {class_count:,} classes are usable, and"
            f" {poor_count or 'none'} {'is' if poor_count < 2 else 'are'} too poor to use."
        )
    else:
        class_detail = "It is too poor to use." if statuses == ["poor"] else ""
    return [
        KeyFigure(
            "Events found",
            f"{recall:.1f} %",
            f"of {event_count}, with the onset within {tolerance}.",
        ),
        KeyFigure("False alarms", f"{_format_rate(rate)} per hour", alarm_detail),
        KeyFigure(
            "System to use" if context.scores.beats_chance else "Best system",
            system,
            class_detail,
            "See the errors",
        ),
    ]


def _format_rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def _describe_class_table(context: ReportContext, system: str) -> str:
    text = (
        f"A class is too poor to use if its F1 is below {MIN_USABLE_F1} %. With fewer than"
        f" {MIN_EVENT_COUNT} annotated events, a higher F1 is too uncertain to rely on."
    )
    if len(context.get_decisions(system)) > 1:
        text += " The table and the errors are those of the first seed."
    return text
