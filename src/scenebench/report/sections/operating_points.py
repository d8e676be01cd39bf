"""The section on thresholds: the rates at the saved ones, and a curve for choosing others."""

import math
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.report.context import ReportContext
from scenebench.report.formatting import format_rate
from scenebench.report.sections.contract import Fragment, Section, SectionInput
from scenebench.report.summary import Advice
from scenebench.report.tables.table import Table
from scenebench.scoring.detection import Rate
from scenebench.scoring.operating_rates import MAX_SHORTFALL, RATE_NAMES, ClassRates, tabulate_curve
from scenebench.targets.decisions.operating_curve import compute_operating_curve

# These bound the page size, whatever the number of systems and classes.
MAX_PAGE_POINTS, MIN_CURVE_POINTS = 40_000, 10
MAX_DESCRIBED_CLASSES = 3
ALARM_HEADERS = "False alarms per hour", "Alarms, low", "Alarms, high"
VERDICT_TEXTS = {
    "met": "met",
    "inconclusive": "too little data to tell",
    "missed": "missed on held-out recordings",
    "unreachable": "cannot be reached",
}
NOTES = (
    "All rates are in percent, with 95 % intervals from low to high. Sensitivity (recall) is the"
    " share of the positives that is found, specificity that of the negatives that is rejected, and"
    " precision that of the predicted positives that is correct.",
    "The threshold is the saved model's. The rates are cross-fitted: each recording was decided by"
    " a threshold that was selected on other recordings.",
)
VERDICT_NOTE = (
    f'A minimum is "met" if its rate\'s interval reaches it and starts at most {MAX_SHORTFALL}'
    " points below it. Where no threshold reaches it, the one that comes closest is used."
)


def build_operating_points_section(inputs: SectionInput) -> Section:
    context, system = inputs.context, inputs.system
    by_system = {name: scores.class_rates for name, scores in context.systems.items()}
    table = build_rates_table(context, "operating_points", "Operating points", by_system)
    if not system or not by_system[system]:
        return Section([table])
    is_short = len(by_system[system]) == 1
    fragments = [
        Fragment("scores", "table.html", table)
        if is_short
        else Fragment("errors_end", "table_by_system.html", table)
    ]
    if views := _build_page_data(context):
        fragments.insert(0, Fragment("errors", "operating_points.html", views))
    text = describe_operating_point(
        context, system, by_system[system], "events" if context.is_timed else "clips"
    )
    advice = [Advice("Threshold", text, is_essential=bool(context.truth.policy.requirements))]
    return Section([table], advice=advice if text else [], fragments=fragments)


def build_rates_table(
    context: ReportContext, name: str, title: str, by_system: dict[str, list[ClassRates]]
) -> Table:
    has_requirements = bool(context.truth.policy.requirements)
    headers = ["System", "Class", "Positives", "Threshold"]
    for rate in map(str.capitalize, RATE_NAMES):
        headers += [f"{rate} (%)", f"{rate}, low", f"{rate}, high"]
    rows = []
    for system, class_rates in by_system.items():
        for rates in class_rates:
            # As text, since a threshold needs all of its digits.
            threshold = "" if rates.threshold is None else f"{rates.threshold:.9g}"
            row = [system, context.classes[rates.class_index], rates.positive_count, threshold]
            for rate in RATE_NAMES:
                row += np.array(getattr(rates, rate) or Rate(np.nan, None, None), float).tolist()
            if has_requirements:
                row += [_format_requirement(rates), VERDICT_TEXTS.get(rates.verdict or "", "")]
            rows.append(row)
    frame = pd.DataFrame(rows, columns=headers + ["Minimum", "Result"] * has_requirements)
    if not context.target.supports_operating_points(len(context.classes)):
        return Table(name, title, frame, ["This needs two classes, or multiple labels."])
    notes = [*NOTES, *[VERDICT_NOTE] * has_requirements]
    alarms = [rates.false_alarms_per_hour for listed in by_system.values() for rates in listed]
    if alarms and all(alarms):
        frame = frame.drop(columns=[header for header in headers if "Specificity" in header])
        for header, values in zip(ALARM_HEADERS, np.array(alarms, float).T, strict=True):
            frame[header] = values
        notes.append("These count events, which are matched one to one as for the event F1.")
    return Table(name, title, frame, notes)


def describe_operating_point(
    context: ReportContext, system: str, class_rates: list[ClassRates], row_noun: str
) -> str:
    """State the rates of a few classes, and name each class whose minimum is not met."""
    required = [rates for rates in class_rates if rates.requirement]
    described = required or (class_rates if len(class_rates) == 1 else [])
    sentences = []
    if len(described) <= MAX_DESCRIBED_CLASSES:
        for rates in described:
            values = ((name, getattr(rates, name)) for name in RATE_NAMES)
            listed = ", ".join(f"{name} {format_rate(rate, ' %')}" for name, rate in values if rate)
            threshold = "" if rates.threshold is None else f" at threshold {rates.threshold:.9g}"
            name = context.classes[rates.class_index]
            sentences.append(f"For {name}{threshold}, {system} has {listed}, counting {row_noun}.")
    else:
        met_count = sum(rates.verdict == "met" for rates in required)
        sentences.append(
            f"{system} meets the minimum for {met_count} of {len(required)} classes, counting"
            f" {row_noun}."
        )
    return " ".join([*sentences, *_describe_verdicts(context, required)])


def _describe_verdicts(context: ReportContext, required: list[ClassRates]) -> Iterator[str]:
    for verdict, template in (
        ("unreachable", "No threshold reaches {}, so the one that comes closest is used."),
        ("missed", "Held-out recordings miss {}."),
        ("inconclusive", "There is too little data to confirm {}."),
    ):
        if items := [
            f"{_format_requirement(rates)} for {context.classes[rates.class_index]}"
            for rates in required
            if rates.verdict == verdict
        ]:
            yield template.format(format_truncated_list(items))


def _format_requirement(rates: ClassRates) -> str:
    if not (requirement := rates.requirement):
        return ""
    return f"{100 * requirement.minimum:g} % {requirement.rate}"


def _build_page_data(context: ReportContext) -> dict[str, list[dict[str, Any]]]:
    """Return the data of operating_points.js: each system's curves."""
    indices = {
        system: [rates.class_index for rates in context.systems[system].class_rates]
        for system in context.systems_with_probabilities
    }
    curve_count = sum(map(len, indices.values()))
    max_points = max(MAX_PAGE_POINTS // max(curve_count, 1), MIN_CURVE_POINTS)
    return {
        system: list(
            filter(None, (build_curve_data(context, system, index, max_points) for index in listed))
        )
        for system, listed in indices.items()
    }


def build_curve_data(
    context: ReportContext, system: str, class_index: int, max_points: int = MAX_PAGE_POINTS
) -> dict[str, Any] | None:
    """Return the argument of `createOperatingCurve`, or None without probabilities or positives.

    A point is a row of `tabulate_curve`.
    """
    scores, name = context.systems[system], context.classes[class_index]
    rates = next((r for r in scores.class_rates if r.class_index == class_index), None)
    if scores.probabilities is None or not rates or not rates.positive_count:
        return None
    saved = rates.threshold
    assert saved is not None
    if (points := rates.event_curve) is not None:
        counted = f"{rates.positive_count:,} annotated events"
    else:
        is_positive = context.target.mark_class(context.labels, class_index)
        points = _tabulate_clips(scores.probabilities[..., class_index], is_positive, saved)
        counted = f"{is_positive.sum():,} positive and {(~is_positive).sum():,} negative clips"
    saved_index = np.abs(points[:, 0] - saved).argmin()
    indices = np.linspace(0, len(points) - 1, min(max_points, len(points)), dtype=int)
    indices = np.union1d(indices, [saved_index])
    rows = np.c_[points[indices, 0], points[indices, 1:].round(1)].tolist()
    return {
        "name": name,
        "points": [[None if math.isnan(value) else value for value in row] for row in rows],
        "savedIndex": int(indices.searchsorted(saved_index)),
        "savedThreshold": saved,
        "counted": counted,
        "command": build_threshold_command(context, system, name),
    }


def _tabulate_clips(column: np.ndarray, is_positive: np.ndarray, saved: float) -> np.ndarray:
    """Tabulate the curve of (seeds, rows) probabilities, with a point at the `saved` threshold."""
    curve = compute_operating_curve(column, is_positive)
    assert curve
    is_marked = (column >= np.float64(saved)).mean(axis=0)
    points = tabulate_curve(
        curve._replace(
            thresholds=np.append(saved, curve.thresholds),
            true_positives=np.append(is_marked[is_positive].sum(), curve.true_positives),
            false_positives=np.append(is_marked[~is_positive].sum(), curve.false_positives),
        )
    )
    return points[np.unique(-points[:, 0], return_index=True)[1]]


def build_threshold_command(context: ReportContext, system: str, name: str) -> list[str] | None:
    """Return the `predict` command's text before and after the threshold; None without a model."""
    members = context.system_configs[system].weights
    if not all(context.system_configs[member].candidates for member in members):
        return None
    model = shlex.quote(str(context.directory / "models" / system))
    before, _, after = shlex.quote(f"{name}=0").rpartition("0")
    separator = "=" if name.startswith("-") else " "
    return [f"scenebench predict {model} AUDIO --threshold{separator}{before}", after]
