"""The figures that every study has."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import (
    BLUE,
    GREY,
    ORANGE,
    Plot,
    create_figure,
    create_panels,
    create_placeholder,
    cycle_markers,
)
from scenebench.report.formatting import format_heading, get_decimals, truncate_name, truncate_names
from scenebench.scoring.scores import CandidateScore

MAX_PANELS = 12
LOSS_STYLES: dict[str, tuple[str, dict[str, Any]]] = {
    "loss": ("training", {"color": BLUE}),
    "validation_loss": ("validation", {"color": ORANGE, "linestyle": "--"}),
}


def _plot_scores(context: ReportContext) -> Plot:
    metric, title = context.metric, "Scores, with 95 % intervals"
    if not context.ranking:
        return create_placeholder("scores", title, "Every system failed.")
    estimates = [system.estimates[metric.name] for system in context.systems.values()]
    values, lower_bounds, upper_bounds, uncorrected_values = np.array(estimates, float).T
    figure, positions = create_figure(1.5 + 0.3 * len(values)), np.arange(len(values))
    axes = figure.subplots()
    axes.hlines(positions, lower_bounds, upper_bounds, BLUE, linewidth=1.5)
    axes.plot(values, positions, "o", color=BLUE, label="score", zorder=3)
    axes.axvline(context.chance, color=GREY, linestyle=":", label="chance")
    if (is_corrected := np.abs(uncorrected_values - values) > 1e-9).any():
        axes.plot(
            uncorrected_values[is_corrected],
            positions[is_corrected],
            "D",
            mfc="white",
            mec=ORANGE,
            ms=5,
            label="as selected, before correction",
        )
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderpad=0)
    axes.set_yticks(positions, truncate_names(context.ranking))
    axes.set(xlabel=format_heading(metric), ylim=(len(values) - 0.4, -0.6))
    value_axis = axes.secondary_yaxis("right")
    value_axis.set_yticks(positions, [f"{score:.{get_decimals(metric)}f}" for score in values])
    value_axis.tick_params(length=0)
    value_axis.spines["right"].set_visible(False)
    axes.grid(axis="x")
    return Plot(
        "scores",
        title,
        figure,
        "Overlapping intervals need not mean a tie: the paired comparisons decide that.",
    )


def _get_distinct_candidates(context: ReportContext) -> dict[str, list[CandidateScore]]:
    """Return each system's successful candidates, omitting systems that repeat another's."""
    seen_keys, by_system = [], {}
    for system in context.study.systems:
        successful = [
            candidate for candidate in context.get_candidates(system.name) if not candidate.failure
        ]
        if successful and (key := system.trainings or system.name) not in seen_keys:
            seen_keys.append(key)
            by_system[system.name] = successful
    return by_system


def _plot_cost(context: ReportContext) -> Plot:
    metric, systems = context.metric, _get_distinct_candidates(context)
    title = "The score against the cost of the model"
    cost_labels = {
        "multiply_adds": "Multiply-adds per clip",
        "train_seconds": "Training time, all folds (s)",
    }
    cost_labels = {
        key: name
        for key, name in cost_labels.items()
        if any(
            getattr(candidate.footprint, key)
            for candidates in systems.values()
            for candidate in candidates
        )
    }
    if not cost_labels:
        return create_placeholder("cost", title, "No system was trained in this study.")
    figure, axes = create_panels(len(cost_labels), 2, 2.8, sharey=True)
    for panel, (key, label) in zip(axes, cost_labels.items(), strict=True):
        for (name, candidates), (colour, marker) in zip(
            systems.items(), cycle_markers(), strict=False
        ):
            cost_score_pairs = [
                (getattr(candidate.footprint, key), candidate.metrics[metric.name])
                for candidate in candidates
            ]
            if points := [point for point in cost_score_pairs if point[0]]:
                panel.plot(
                    *np.transpose(points),
                    marker,
                    mfc="none",
                    mec=colour,
                    mew=1.2,
                    label=truncate_name(name),
                )
        panel.set(xscale="log", xlabel=label)
        log_min, log_max = np.log10(panel.get_xlim())
        panel.set_xlim(10 ** np.floor(log_min), 10 ** np.ceil(log_max))
        panel.xaxis.set_major_formatter(EngFormatter(sep="") if key == "multiply_adds" else "{x:g}")
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid()
    axes[0].set_ylabel(format_heading(metric))
    axes[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    return Plot(
        "cost",
        title,
        figure,
        "Each marker is a candidate. Further left is cheaper. The costs leave out feature"
        " extraction, and so any pretrained encoder.",
    )


def _plot_grid(context: ReportContext) -> Plot:
    metric, title = context.metric, "The effect of each setting"
    scores_by_setting: dict[str, dict[str, list[float]]] = {}
    for name, results in _get_distinct_candidates(context).items():
        by_axis: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for result in results:
            for axis, value in result.candidate.axes.items() if result.candidate else []:
                by_axis[axis][value].append(result.metrics[metric.name])
        scores_by_setting |= {
            f"{truncate_name(name, 20)}: {axis}": values
            for axis, values in by_axis.items()
            if len(values) > 1
        }
    if not scores_by_setting:
        return create_placeholder("grid", title, "No system has a parameter grid.")
    figure, axes = create_panels(min(len(scores_by_setting), MAX_PANELS), 3, 2.1, sharey=True)
    for panel, (label, values) in zip(axes, scores_by_setting.items(), strict=False):
        if all(value.isdigit() for value in values):
            values = {value: values[value] for value in sorted(values, key=int)}
        for position, scores in enumerate(values.values()):
            panel.plot([position] * len(scores), scores, "o", mfc="none", mec=GREY, ms=4)
        panel.plot([np.mean(scores) for scores in values.values()], "_", color=BLUE, ms=18, mew=2)
        rotation: dict[str, Any] = (
            {"rotation": 35, "ha": "right"} if sum(map(len, values)) > 20 else {}
        )
        panel.set_xticks(
            range(len(values)),
            [truncate_name(value, 16) for value in values],
            fontsize=8,
            **rotation,
        )
        panel.set(title=label, xlim=(-0.5, len(values) - 0.5))
        panel.grid(axis="y")
    figure.supylabel(format_heading(metric), fontsize=9)
    return Plot("grid", title, figure, "Circles are candidates, and bars their mean at each value.")


def _plot_losses(context: ReportContext) -> Plot:
    title = "Training and validation loss"
    winners = {name: context.get_winner(name) for name in _get_distinct_candidates(context)}
    trained_winners = {
        name: winner for name, winner in winners.items() if winner and any(winner.histories)
    }
    if not trained_winners:
        return create_placeholder("learning", title, "No network was trained in this study.")
    figure, axes = create_panels(min(len(trained_winners), MAX_PANELS), 3, 2.1)
    for panel, (name, winner) in zip(axes, trained_winners.items(), strict=False):
        step_count = getattr(winner.candidate.model, "steps", None) if winner.candidate else None
        for key, (label, style) in LOSS_STYLES.items():
            for fold, history in enumerate(
                epochs for epochs in winner.histories if key in epochs[0]
            ):
                positions = np.arange(1, len(history) + 1) * (
                    step_count / len(history) if step_count else 1
                )
                losses, marker = [epoch[key] for epoch in history], "" if history[1:] else "o"
                panel.plot(
                    positions, losses, marker=marker, lw=0.9, label=None if fold else label, **style
                )
        panel.set(
            title=truncate_name(name), xlabel="Step" if step_count else "Epoch", ylim=(0, None)
        )
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    lines = {line.get_label(): line for panel in axes for line in panel.lines}
    handles = [lines[label] for label, _ in LOSS_STYLES.values() if label in lines]
    figure.legend(handles=handles, loc="upper right", ncols=2, borderpad=0, fontsize=8)
    figure.supylabel("Loss", fontsize=9)
    return Plot(
        "learning",
        title,
        figure,
        "There is a line for each fold, with the first seed.",
    )


def build_general_plots(context: ReportContext) -> list[Plot]:
    return [
        build_plot(context) for build_plot in (_plot_scores, _plot_cost, _plot_grid, _plot_losses)
    ]
