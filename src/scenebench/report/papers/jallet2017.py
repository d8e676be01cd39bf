"""Jallet, Çakır and Virtanen (2017): Tables 1 and 2, Figure 1, and the whole grid."""

import numpy as np
import pandas as pd

from scenebench.config.study import Paper
from scenebench.models.crnn import Crnn
from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import (
    GREY,
    Plot,
    create_figure,
    create_placeholder,
    draw_arrow,
    draw_flowchart_row,
)
from scenebench.report.papers.printed import list_candidates, pair_with_printed
from scenebench.report.tables.table import Table
from scenebench.scoring.scores import CandidateScore
from scenebench.targets.metrics.multiclass import compute_recalls

SYSTEMS = ["FNN", "CNN", "CRNN-1", "CRNN-2"]


def build_items(context: ReportContext, paper: Paper, audio_directory: str) -> list[Table | Plot]:
    winner = context.get_winner("CRNN-1") if "CRNN-1" in context.systems else None
    return [
        *pair_with_printed(_build_architecture_table(winner), context, paper),
        *pair_with_printed(
            _build_class_table(context),
            context,
            paper,
            SYSTEMS,
            "The paper chose its winners on the test folds.",
        ),
        _build_grid_table(context),
        _plot_architecture(winner),
    ]


def _get_crnn(result: CandidateScore) -> Crnn:
    assert result.candidate and isinstance(result.candidate.model, Crnn)
    return result.candidate.model


def _format_pools(settings: Crnn) -> str:
    return f"({', '.join(map(str, settings.pools))})"


def _build_architecture_table(winner: CandidateScore | None) -> Table:
    values = {}
    if winner:
        settings = _get_crnn(winner)
        values = {
            "L_c": len(settings.pools),
            "L_r": settings.depth,
            "Pool Size": _format_pools(settings),
            "#Filters/Hidden Units": settings.width,
            "#Parameters": f"{winner.footprint.parameters:,}",
        }
    frame = pd.DataFrame({"Parameter": list(values), "Value": list(map(str, values.values()))})
    note = (
        "L_c and L_r count the convolution and recurrent layers. Parameters include batch norm's"
        " running statistics."
    )
    return Table("table1", "Table 1. CRNN-1, the winning network", frame, [note])


def _build_class_table(context: ReportContext) -> Table:
    classes = context.classes
    frame = pd.DataFrame({"Scene": [*classes, "overall"]} | dict.fromkeys(SYSTEMS, np.nan))
    for name in context.ranking:
        class_recalls = compute_recalls(context.labels, context.get_decisions(name), len(classes))
        frame[name] = [*class_recalls, context.systems[name].estimates["accuracy"].as_selected]
    corrected_scores = ", ".join(
        f"{name} {context.systems[name].estimates['accuracy'].value:.1f}"
        for name in SYSTEMS
        if name in context.ranking
    )
    winner_names = "; ".join(
        f"{name}: {winner.name}"
        for name in SYSTEMS[1:3]
        if name in context.systems and (winner := context.get_winner(name))
    )
    notes = [
        f"The winners were picked on these clips ({winner_names}). Corrected for that, the"
        f" overall scores are: {corrected_scores}."
    ]
    return Table("table2", "Table 2. Accuracy by class (%), as selected", frame, notes)


def _build_grid_table(context: ReportContext) -> Table:
    cnn_accuracies = {
        result.name: result.metrics.get("accuracy", np.nan)
        for result in list_candidates(context, "CNN")
    }
    has_ensemble = "CRNN-2" in context.ranking
    ensemble_indices = context.systems["CRNN-2"].selected_indices if has_ensemble else []
    rows = []
    for index, result in enumerate(list_candidates(context, "CRNN-1")):
        settings, membership = _get_crnn(result), "yes" if index in ensemble_indices else ""
        scores = cnn_accuracies.get(result.name, np.nan), result.metrics.get("accuracy", np.nan)
        rows.append((settings.width, _format_pools(settings), settings.depth, *scores, membership))
    frame = pd.DataFrame(
        rows, columns=["Width", "Pools", "Depth", "CNN", "CRNN", "Votes in CRNN-2"]
    )
    note = "A dash marks a point that failed or was not run."
    if rows:
        note = (
            f"Each network trained for up to {settings.max_epochs} epochs, in batches of"
            f" {settings.batch_size}. {note}"
        )
    return Table("grid", "Accuracy (%) at every grid point", frame, [note])


def _plot_architecture(winner: CandidateScore | None) -> Plot:
    title = "Figure 1. CRNN-1, the winning network"
    if not (winner and winner.shape):
        return create_placeholder("figure1", title, "No CRNN was trained successfully.")
    settings, shape, figure = _get_crnn(winner), winner.shape, create_figure(3.8)
    width, frame_count = settings.width, shape.frame_count
    band_counts = settings.get_band_counts(shape.feature_dim)
    convolutions = [
        f"5 x 5 convolution, pool {pool}\n\n{width} x {frame_count} x {band_count}"
        for pool, band_count in zip(settings.pools, band_counts[1:], strict=True)
    ]
    top_labels = [
        f"Log-mel\n\n{frame_count} x {shape.feature_dim}",
        *convolutions,
        f"Stack maps\n\n{frame_count} x {width * band_counts[-1]}",
    ]
    bottom_labels = [
        *[f"GRU\n\n{frame_count} x {width}"] * settings.depth,
        f"Maximum over time\n\n{width}",
        f"Dense, softmax\n\n{shape.class_count}",
    ]
    axes = figure.subplots()
    for labels, y, layer_indices in sorted(
        [(top_labels, 1, range(1, len(top_labels) - 1)), (bottom_labels, 0, range(settings.depth))],
        key=lambda row: len(row[0]),
    ):
        draw_flowchart_row(axes, labels, y, layer_indices)
    last_column = len(top_labels) - 1
    axes.plot([last_column, last_column, 0], [0.68, 0.5, 0.5], color=GREY, lw=1)
    draw_arrow(axes, (0, 0.5), (0, 0.32))
    axes.set_ylim(-0.4, 1.4)
    caption = (
        "Each box gives its output, as maps x frames x bands. Batch norm, ReLU and dropout follow"
        " each convolution."
    )
    return Plot("figure1", title, figure, caption)
