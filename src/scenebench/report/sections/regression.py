"""The sections for numeric labels. They show the first seed."""

import numpy as np
import pandas as pd

from scenebench.data.numbers import select_log_shift
from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import BLUE, GREY, Plot, create_panels, create_placeholder
from scenebench.report.formatting import format_number, truncate_names
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.summary import Advice
from scenebench.report.tables.table import Table
from scenebench.targets.decisions.prediction_intervals import COVERAGE

MAX_PANELS, MAX_POINTS = 12, 3000
MAX_LISTED_ERRORS, SPECTROGRAM_COUNT = 60, 12
REPEAT_PENALTY = 2  # divides the rank key of a recording's errors after its largest
PLOT_TITLE = "Predicted against true values"


def build_predicted_values_section(inputs: SectionInput) -> Section:
    context = inputs.context
    if not inputs.system:
        return Section(plots=[create_placeholder("predicted", PLOT_TITLE, "Every system failed.")])
    systems = list(dict.fromkeys([inputs.system, *context.ranking]))[:MAX_PANELS]
    rows = np.random.default_rng(0).permutation(len(context.labels))[:MAX_POINTS]
    labels = context.labels[rows]
    predicted = np.array([context.get_decisions(system)[0, rows] for system in systems])
    limits = min(labels.min(), predicted.min()), max(labels.max(), predicted.max())
    scale = (
        "log" if limits[0] > 0 and select_log_shift(labels) < np.median(labels) / 4 else "linear"
    )
    figure, panels = create_panels(len(systems), 3, 2.2 if len(systems) > 2 else 3, sharey=True)
    opacity = np.clip(15 / np.sqrt(len(rows)), 0.2, 0.8)
    for panel, title, values in zip(panels, truncate_names(systems), predicted, strict=False):
        panel.plot(labels, values, "o", color=BLUE, ms=2.5, mew=0, alpha=opacity, rasterized=True)
        panel.plot(limits, limits, ":", color=GREY)
        panel.set(title=title, xscale=scale, yscale=scale, box_aspect=1, xlabel="True value")
        panel.grid()
    for panel in panels[::3]:
        panel.set_ylabel("Predicted value")
    caption = "Each point is a test clip, and the dotted line is a perfect prediction."
    if len(rows) < len(context.labels):
        caption += f" A random {len(rows):,} of the {len(context.labels):,} clips are shown."
    plot = Plot("predicted", PLOT_TITLE, figure, caption)
    return Section(plots=[plot], fragments=[Fragment("errors", "predicted_values.html", plot)])


def build_largest_errors_section(inputs: SectionInput) -> Section:
    context, metric = inputs.context, inputs.context.metrics["mae"]
    columns = ["filename", "start"] if context.clips.start.notna().any() else ["filename"]
    frames, players = [], {}
    for system in sorted(context.ranking, key=lambda name: name != inputs.system):
        predicted = context.get_decisions(system)[0].astype(float)
        errors = predicted - context.labels
        rows = _rank_errors(errors, context.truth.groups)[:MAX_LISTED_ERRORS]
        frame = context.clips.iloc[rows][columns].rename(columns=str.title)
        frame.insert(0, "System", system)
        frames.append(
            frame.assign(Label=context.labels[rows], Predicted=predicted[rows], Error=errors[rows])
        )
        clips = inputs.playlist.add_clips(context.row_clips[rows], SPECTROGRAM_COUNT)
        players[system] = [
            {"clip": clip, "remark": f"Predicted as {format_number(value, metric)}."}
            for clip, value in zip(clips, predicted[rows], strict=True)
        ]
    headers = ["System", "Filename", "Label", "Predicted", "Error"]
    note = (
        "These are hard clips, or clips with a wrong label. After a recording's largest error, its"
        " others are ranked lower."
    )
    table = Table(
        "largest_errors",
        "The largest errors",
        pd.concat(frames) if frames else pd.DataFrame(columns=headers),
        [note],
        dict.fromkeys(headers, metric.decimals),
    )
    return Section([table], fragments=[Fragment("errors_end", "largest_errors.html", players)])


def _rank_errors(errors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return rows by descending error. One mislabelled recording must not fill the list."""
    rows = np.argsort(-np.abs(errors), kind="stable")
    penalties = np.where(pd.Series(groups[rows]).duplicated(), REPEAT_PENALTY, 1)
    return rows[np.argsort(-np.abs(errors[rows]) / penalties, kind="stable")]


def build_prediction_intervals_section(inputs: SectionInput) -> Section:
    context, metric = inputs.context, inputs.context.metrics["mae"]
    measured = {system: _measure_intervals(context, system) for system in context.ranking}
    measured = {system: values for system, values in measured.items() if np.isfinite(values).all()}
    headers = ["System", "Labels inside (%)", "Mean width"]
    frame = pd.DataFrame([(name, *values) for name, values in measured.items()], columns=headers)
    title = f"{100 * COVERAGE:.0f} % prediction intervals"
    note = (
        "An interval is calibrated on out-of-fold errors. Those that are counted here were"
        " calibrated on other recordings than their own."
    )
    table = Table("prediction_intervals", title, frame, [note], {headers[2]: metric.decimals})
    advice = []
    if inputs.system in measured:
        coverage, width = measured[inputs.system]
        text = (
            f"The {title} of {inputs.system} are {format_number(width, metric)} wide on average,"
            f" and held {coverage:.1f} % of the labels."
        )
        advice.append(Advice("Single predictions", text, is_essential=False))
    return Section([table], advice=advice, fragments=[Fragment("scores", "table.html", table)])


def _measure_intervals(context: ReportContext, system: str) -> tuple[float, float]:
    """Return the percentage of labels inside their intervals, and the mean width."""
    decisions, labels = context.get_decisions(system)[0], context.labels
    low, high = context.target.compute_out_of_fold_uncertainty(
        decisions[:, None], decisions, context.truth, context.row_folds
    ).T
    return 100 * float(np.mean((low <= labels) & (labels <= high))), float(np.mean(high - low))
