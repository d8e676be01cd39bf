"""The values that report.html shows. Templates see no object from outside this package."""

from typing import NamedTuple

from scenebench.report.context import ReportContext
from scenebench.report.formatting import (
    METRIC_DEFINITIONS,
    capitalise_first,
    format_count,
    format_heading,
    format_number,
)


class IntervalRow(NamedTuple):
    system: str
    text: str
    value: float
    low: float | None
    high: float | None


class PageView(NamedTuple):
    title: str
    dataset_name: str
    data_caption: str
    data_size: str  # such as "400 clips in 10 classes"
    data_notes: list[str]
    results_name: str  # the config value `name`
    audio_directory: str
    is_comparable: bool
    window_seconds: float | None  # for timed annotations
    caveats: list[str]
    system: str | None  # the recommended one
    metric_title: str
    metric_heading: str
    metric_definition: str
    chance: float
    intervals: list[IntervalRow]  # best first
    axis_range: tuple[float, float]  # of the interval chart
    hardware: list[str]


def build_page_view(context: ReportContext, system: str | None, audio_directory: str) -> PageView:
    metric, clips, intervals = context.metric, context.audit.clips, []
    for name, scores in context.systems.items():
        value, low, high, _ = scores.estimates[metric.name]
        intervals.append(IntervalRow(name, format_number(value, metric), value, low, high))
    values = [context.chance, *(value or 0 for row in intervals for value in row[2:])]
    axis_range = min(0, *values), 100 if metric.is_percent else 1.05 * max(values) or 1
    classes = context.target.describe_classes(format_count(len(context.classes), "class"))
    return PageView(
        title=context.study.title,
        dataset_name=context.dataset_name,
        data_caption=context.data_caption,
        data_size=f"{format_count(len(clips), context.clip_noun)} {classes}",
        data_notes=context.dataset_info.notes,
        results_name=context.directory.parent.name,
        audio_directory=audio_directory,
        is_comparable=context.is_comparable,
        window_seconds=clips.seconds.median() if context.is_timed else None,
        caveats=context.caveats,
        system=system,
        metric_title=capitalise_first(metric.title),
        metric_heading=format_heading(metric),
        metric_definition=METRIC_DEFINITIONS[metric.name],
        chance=context.chance,
        intervals=intervals,
        axis_range=axis_range,
        hardware=[
            f"{format_count(count, 'training')} ran on {machine.processor} ({machine.cores} cores,"
            f" {machine.memory_mb / 1000:.1f} GB), device {device}, in {' and '.join(precisions)}."
            for machine, device, precisions, count in context.scores.hardware
        ],
    )
