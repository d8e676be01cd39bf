"""The sections for several labels per clip: each class is scored against the rest."""

from itertools import repeat
from typing import Any

import numpy as np

from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import (
    BLUE,
    Plot,
    create_figure,
    create_placeholder,
    cycle_line_styles,
)
from scenebench.report.formatting import truncate_names
from scenebench.report.sections.class_errors import build_precision_recall_section
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.summary import Advice
from scenebench.report.tables.breakdowns import build_classes_table
from scenebench.scoring.classes import compute_curve
from scenebench.scoring.ground_truth import GroundTruth

MAX_LISTED_CLIPS, MAX_CLIPS_PER_LIST, CURVE_POINT_COUNT = 30_000, 120, 40
MAX_LEGEND_ENTRIES = 20
# By metric: the field of `ClassScores` that it averages, and that field's title.
CLASS_FIELDS = {
    "map": ("average_precision", "average precision"),
    "macro_auroc": ("auroc", "ROC area"),
    "macro_f1": ("f1", "F1"),
}


def build_class_ranking_section(inputs: SectionInput) -> Section:
    context = inputs.context
    groups, metric = context.truth.groups, context.row_metric.name
    chance = [
        GroundTruth(column, groups, 1, target=context.target).compute_chance(metric)
        if column.any()
        else None
        for column in context.labels.T[:, :, None]
    ]
    return Section([build_classes_table(context, *CLASS_FIELDS[metric], chance)])


def build_weakest_class_section(inputs: SectionInput) -> Section:
    context = inputs.context
    if not inputs.system:
        return Section()
    tested = [
        (name, scores)
        for name, scores in zip(context.classes, context.class_scores[inputs.system], strict=True)
        if scores.clips
    ]
    name, scores = min(tested, key=lambda item: item[1].f1 or 0)
    if scores.f1 == 100 or len(tested) == 1:
        return Section()
    text = f"The hardest class is {name}, with a recall of {scores.recall:.0f} %"
    if scores.precision is not None:
        text += f" and a precision of {scores.precision:.0f} %"
    return Section(
        advice=[Advice("Errors", f"{text} on {context.clip_noun}s.", is_essential=False)]
    )


def build_class_curves_section(inputs: SectionInput) -> Section:
    plot = _plot_class_curves(inputs.context, inputs.system)
    if not inputs.system:
        return Section(plots=[plot])
    data = _build_class_data(inputs, inputs.system)
    return Section(plots=[plot], fragments=[Fragment("errors", "class_curves.html", data)])


def build_window_scores_section(inputs: SectionInput) -> Section:
    """For timed events, whose page counts events: the scores of windows, collapsed."""
    (table,) = build_precision_recall_section(inputs).tables
    plot = _plot_class_curves(inputs.context, inputs.system)
    return Section([table], [plot], fragments=[Fragment("errors_end", "window_scores.html", table)])


def _plot_class_curves(context: ReportContext, system: str | None) -> Plot:
    title = "Precision and recall of each class"
    if not system or system not in context.systems_with_probabilities:
        return create_placeholder("curves", title, "There are no probabilities.")
    figure, tested_classes = create_figure(4.2), np.flatnonzero(context.class_sizes).tolist()
    axes, names = figure.subplots(), truncate_names(context.classes)
    has_legend = len(tested_classes) <= MAX_LEGEND_ENTRIES
    styles = cycle_line_styles() if has_legend else repeat({"color": BLUE, "alpha": 0.3})
    for class_index, style in zip(tested_classes, styles, strict=False):
        if points := compute_curve(context.truth, context.get_predictions(system), class_index):
            label = f" {names[class_index]}"  # a legend skips labels that start with an underscore
            axes.plot(points.recall, points.precision, drawstyle="steps-pre", label=label, **style)
    axes.set(xlabel="Recall (%)", ylabel="Precision (%)", xlim=(-2, 102), ylim=(-2, 102))
    axes.grid()
    if has_legend:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    return Plot("curves", f"{title}, for {system}", figure)


def _find_error_rows(
    context: ReportContext, name: str, class_index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the misses and of the false alarms, the most confident first."""
    system = context.systems[name]
    is_true, is_predicted = context.labels[:, class_index], system.decisions[0, :, class_index]
    outputs = system.decisions if system.probabilities is None else system.probabilities
    scores = outputs[0, :, class_index].astype(float)
    misses = np.flatnonzero(is_true & ~is_predicted)
    false_alarms = np.flatnonzero(is_predicted & ~is_true)
    return (
        misses[np.argsort(scores[misses], kind="stable")],
        false_alarms[np.argsort(-scores[false_alarms], kind="stable")],
    )


def _build_class_data(inputs: SectionInput, default_system: str) -> dict[str, Any]:
    """Return the data of classes.js: each system's curve and errors for each tested class."""
    context, playlist = inputs.context, inputs.playlist
    tested_classes = np.flatnonzero(context.class_sizes).tolist()
    list_count = 2 * len(tested_classes) * len(context.ranking)
    list_limit = int(np.clip(MAX_LISTED_CLIPS // list_count, 3, MAX_CLIPS_PER_LIST))
    default_spectrograms = 12 if len(tested_classes) < 10 else 4

    def build_view(system: str, class_index: int) -> dict[str, Any]:
        points = compute_curve(
            context.truth, context.get_predictions(system), class_index, CURVE_POINT_COUNT
        )
        scores = context.class_scores[system][class_index]
        error_rows = _find_error_rows(context, system, class_index)
        spectrogram_count = default_spectrograms if system == default_system else 0
        return {
            "name": context.classes[class_index],
            "area": scores.average_precision,
            "chance": 100 * scores.clips / len(context.labels),
            "curve": points and np.round([points.recall, points.precision], 1).T.tolist(),
            "point": [scores.recall, scores.precision],
            "counts": list(map(len, error_rows)),
            "clips": [
                playlist.add_clips(context.row_clips[rows[:list_limit]], spectrogram_count)
                for rows in error_rows
            ],
        }

    systems = {
        system: [build_view(system, class_index) for class_index in tested_classes]
        for system in dict.fromkeys([default_system, *context.ranking])
    }
    return {"systems": systems}
