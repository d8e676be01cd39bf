"""The section for two classes: ROC and precision-recall curves for the positive one."""

import pandas as pd

from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import (
    GREY,
    Plot,
    create_figure,
    create_placeholder,
    cycle_line_styles,
)
from scenebench.report.formatting import truncate_names
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.tables.table import Table
from scenebench.scoring.classes import compute_curve, compute_recall_at, score_classes

FALSE_POSITIVE_RATES = 1, 5  # percent
HEADERS = [
    "System",
    *(f"Recall at {rate} % false alarms" for rate in FALSE_POSITIVE_RATES),
    "ROC area",
    "Average precision",
]


def build_binary_section(inputs: SectionInput) -> Section:
    context, sizes = inputs.context, inputs.context.class_sizes
    if len(sizes) != 2 or not sizes.all() or not context.systems_with_probabilities:
        title, reason = "Detecting one class", "This needs two classes, and probabilities."
        return Section(
            [Table("false_alarms", title, pd.DataFrame(columns=HEADERS), [reason])],
            [create_placeholder("curves", title, reason)],
        )
    positive = context.truth.policy.positive_class
    assert positive is not None
    prevalence = 100 * float(sizes[positive] / sizes.sum())
    return Section(
        [_build_table(context, positive, prevalence)],
        [_plot_curves(context, positive, prevalence)],
        fragments=[Fragment("scores", "binary.html")],
    )


def _build_table(context: ReportContext, positive: int, prevalence: float) -> Table:
    truth, rows = context.truth, []
    for system in context.systems_with_probabilities:
        predictions = context.get_predictions(system)
        scores = score_classes(truth, predictions)[positive]
        recalls = (
            compute_recall_at(truth, predictions, positive, rate) for rate in FALSE_POSITIVE_RATES
        )
        rows.append((system, *recalls, scores.auroc, scores.average_precision))
    rows.append(("(chance)", *FALSE_POSITIVE_RATES, 50, prevalence))
    positive_name, negative_name = context.classes[positive], context.classes[1 - positive]
    note = (
        f"All in percent. A false alarm is a clip of {negative_name} that is predicted as"
        f" {positive_name}, so 1 % false alarms is 99 % specificity. Each recall (sensitivity) is"
        " read off the curve of these clips, so a threshold set in advance may do a little worse."
        " ROC area and average precision are the areas under the two curves."
    )
    frame = pd.DataFrame(rows, columns=HEADERS)
    return Table("false_alarms", f"Detecting {positive_name}", frame, [note])


def _plot_curves(context: ReportContext, positive: int, prevalence: float) -> Plot:
    figure, systems = create_figure(3.6), context.systems_with_probabilities
    roc_axes, precision_axes = figure.subplots(1, 2)
    for system, label, style in zip(
        systems, truncate_names(systems), cycle_line_styles(), strict=False
    ):
        points = compute_curve(context.truth, context.get_predictions(system), positive)
        assert points
        roc_axes.plot(points.false_positive_rate, points.recall, label=f" {label}", **style)
        precision_axes.plot(points.recall, points.precision, drawstyle="steps-pre", **style)
    roc_axes.plot([0, 100], [0, 100], ":", color=GREY, label=" chance")
    precision_axes.plot([0, 100], [prevalence, prevalence], ":", color=GREY)
    roc_axes.set(xlabel="False positive rate (%)", ylabel="Recall (%)", title="ROC curve")
    precision_axes.set(xlabel="Recall (%)", ylabel="Precision (%)", title="Precision-recall curve")
    for axes in (roc_axes, precision_axes):
        axes.set(xlim=(-2, 102), ylim=(-2, 102))
        axes.grid()
    roc_axes.legend(loc="lower right", fontsize=8)
    caption = "A lower threshold moves along a curve to higher recall and more false alarms."
    return Plot("curves", f"Detecting {context.classes[positive]}", figure, caption)
