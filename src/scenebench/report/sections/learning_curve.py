"""The section on the learning curve, which tells whether more data would help."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import BLUE, GREY, Plot, create_placeholder
from scenebench.report.formatting import format_heading, join_names
from scenebench.report.learning_curve import LearningCurve
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.summary import Advice
from scenebench.report.tables.table import Table

MIN_USEFUL_GAIN = 1.0  # percentage points, or percent of a metric's magnitude
MAX_NAMED_CLASSES = 3
TITLE, CLASS_TITLE = "Learning curve", "Gain from more data, by class"
SIZE_HEADER = "Training recordings"
CLASS_HEADERS = ["Class", "With about half", "With all", "Gain"]
CLASS_METRIC_TITLES = {"f1": "F1", "average_precision": "average precision"}


def build_learning_curve_section(inputs: SectionInput) -> Section:
    context, curve = inputs.context, inputs.learning_curve
    if not (curve and curve.gain):
        reason = "There are too few recordings for a learning curve."
        tables = [
            Table("more_data", TITLE, pd.DataFrame(columns=[SIZE_HEADER]), [reason]),
            Table("more_data_by_class", CLASS_TITLE, pd.DataFrame(columns=CLASS_HEADERS), [reason]),
        ]
        return Section(tables, [create_placeholder("more_data", TITLE, reason)])
    metric, (*_, half, full) = context.metrics[curve.metric], curve.points
    (gain, low, high), decimals = curve.gain, metric.decimals
    interval = (
        "" if low is None else f" (95 % interval {low:z.{decimals}f} to {high:z.{decimals}f})"
    )
    evidence = (
        f"Going from {half.group_count:,.0f} training recordings to {full.group_count:,.0f}"
        f" {'raised' if metric.sign * gain >= 0 else 'lowered'} a small model's {metric.title} by"
        f" {abs(gain):.{decimals}f}{' points' * metric.is_percent}{interval}."
    )
    class_table = _build_class_table(context, curve)
    frame = class_table.frame
    improving = frame[frame.Gain >= MIN_USEFUL_GAIN].Class.tolist()
    improving = improving[: min(MAX_NAMED_CLASSES, len(frame) // 2)]
    priority = f"The need is greatest for {join_names(improving)}." if improving else ""
    useful_gain = MIN_USEFUL_GAIN / 100 * metric.scale * metric.magnitude
    headroom = abs(metric.scale * metric.bounds[metric.sign > 0] - full.score.value)
    if headroom < useful_gain or (high is not None and high < useful_gain):
        verdict, priority = "More recordings like these would add little.", ""
    elif low is not None and low > 0:
        verdict = "More recordings would probably help."
        evidence += " Each further doubling usually gains a little less than the last."
    else:
        verdict = "It is unclear whether more recordings would help."
    heading = format_heading(metric)
    texts = {"verdict": verdict, "evidence": evidence, "priority": priority}
    return Section(
        [_build_curve_table(curve, heading, decimals), class_table],
        [_plot_curve(curve, heading)],
        [Advice("More data", f"{verdict} {priority}".strip(), is_essential=False)],
        [Fragment("more_data", "learning_curve.html", texts)],
    )


def _build_curve_table(curve: LearningCurve, heading: str, decimals: int) -> Table:
    rows = [(point.group_count, *point.score[:3], curve.chance) for point in curve.points]
    headers = [SIZE_HEADER, heading, "95 % low", "95 % high", "Chance"]
    note = (
        "Kernel ridge regression was trained on stratified fractions of each fold's training"
        " recordings, and tested on the same clips each time."
    )
    frame = pd.DataFrame(rows, columns=headers, dtype=float)
    return Table(
        "more_data", TITLE, frame, [note], dict.fromkeys(headers, decimals) | {SIZE_HEADER: 0}
    )


def _build_class_table(context: ReportContext, curve: LearningCurve) -> Table:
    if not (class_metric := context.target.class_metric):
        frame = pd.DataFrame(columns=CLASS_HEADERS)
        return Table("more_data_by_class", CLASS_TITLE, frame, ["The labels have no classes."])
    half, full = (np.array(point.class_scores, float) for point in curve.points[-2:])
    columns = zip(CLASS_HEADERS, (context.classes, half, full, full - half), strict=True)
    frame = pd.DataFrame(dict(columns)).dropna().sort_values("With all", kind="stable")
    note = (
        f"The small model's {CLASS_METRIC_TITLES[class_metric]} in percent, by the"
        " fraction of training recordings. The weakest classes that still gain need more data."
    )
    return Table("more_data_by_class", CLASS_TITLE, frame, [note])


def _plot_curve(curve: LearningCurve, heading: str) -> Plot:
    figure = Figure((4.4, 2.9), layout="constrained")
    axes, group_counts = figure.subplots(), [point.group_count for point in curve.points]
    value, low, high, _ = np.array([point.score for point in curve.points], float).T
    axes.fill_between(group_counts, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(group_counts, value, "o-", color=BLUE)
    if axes.get_ylim()[0] < curve.chance < axes.get_ylim()[1]:
        axes.axhline(curve.chance, color=GREY, linestyle=":")
    axes.set(xlabel=SIZE_HEADER, ylabel=heading)
    axes.set_xlim(left=0)
    axes.locator_params("x", integer=True, nbins=6)
    axes.grid()
    caption = (
        "If the curve still improves at its end, more data helps. The band is a 95 % interval."
    )
    return Plot("more_data", TITLE, figure, caption)
