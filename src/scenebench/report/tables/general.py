"""The tables that every study has."""

from typing import Any

import pandas as pd

from scenebench.report.context import ReportContext
from scenebench.report.formatting import (
    METRIC_DEFINITIONS,
    capitalise_first,
    format_count,
    format_heading,
    get_decimals,
)
from scenebench.report.score_rows import build_candidate_rows, flatten_estimates, get_defined_fields
from scenebench.report.summary import Recommendation
from scenebench.report.tables.breakdowns import build_breakdowns_table, build_folds_table
from scenebench.report.tables.table import Table
from scenebench.targets.metrics.metric import Metric

MAX_AUDIT_NOTES = 40


def build_general_tables(
    context: ReportContext, recommendation: Recommendation | None
) -> list[Table]:
    tables = [
        _build_scores_table(context, recommendation),
        _build_comparisons_table(context),
        _build_metrics_table(context),
        build_folds_table(context),
        build_breakdowns_table(context),
        _build_cost_table(context),
        _build_audit_table(context),
    ]
    if context.scores.evaluations:
        tables.append(_build_evaluation_table(context))
    return tables


def _build_frame(
    rows: list[dict[str, Any]], required: dict[str, str], optional: dict[str, str]
) -> pd.DataFrame:
    """`required` and `optional` map keys to headers. Unused optional keys are omitted."""
    headers = required | {
        key: header for key, header in optional.items() if any(key in row for row in rows)
    }
    return pd.DataFrame(rows).reindex(columns=list(headers)).rename(columns=headers)


def _get_interval_headers(metric: Metric) -> dict[str, str]:
    name = metric.name
    return {name: format_heading(metric), f"{name}_low": "95 % low", f"{name}_high": "95 % high"}


def _get_metric_headers(context: ReportContext) -> dict[str, str]:
    return {name: format_heading(metric) for name, metric in context.target.metrics.items()}


def _get_metric_decimals(context: ReportContext) -> dict[str, int]:
    return {format_heading(metric): get_decimals(metric) for metric in context.metrics.values()}


def _build_scores_table(context: ReportContext, recommendation: Recommendation | None) -> Table:
    metric, rows = context.metric, []
    for name in dict.fromkeys([*context.ranking, *context.system_configs]):
        row: dict[str, Any] = {"system": name, "candidates": context.count_candidates(name)}
        row["winner"] = "failed"
        if system := context.systems.get(name):
            ensemble = f"{system.winner.partition(' of ')[0]} of {len(system.selected_indices)}"
            row["winner"] = ensemble if len(system.selected_indices) > 1 else system.winner
            row |= flatten_estimates(system.estimates) | get_defined_fields(system.spread)
        rows.append(row)
    notes = [
        "A system's candidates are the settings that it tried, and its winner is the best of them."
        ' The winner\'s uncorrected score, "as selected", includes selection bias, which its score'
        " excludes. Intervals cover the choice of test recordings, not the randomness of training.",
        "Chance is the best score that ignores the audio.",
    ]
    if recommendation and len(context.ranking) > 1:
        name = "(to quote)" if recommendation.is_quotable else "(overall)"
        rows.append(
            {"system": name, "candidates": context.candidate_count, "winner": recommendation.system}
            | flatten_estimates({metric.name: recommendation.estimate})
        )
        notes.append(
            f"The row {name} also allows for the choice between systems. It is the best score,"
            f" corrected over all candidates, or that of {recommendation.system} if that is worse."
        )
    headers = {
        "system": "System",
        **_get_interval_headers(metric),
        "chance": "Chance",
        f"{metric.name}_as_selected": "As selected",
        "candidates": "Candidates",
        "winner": "Winner",
    }
    primary = context.metrics[context.target.primary_metric]
    seed_header = f"{capitalise_first(primary.title)} SD over seeds"
    frame = _build_frame(rows, headers, {"seed_sd": seed_header})
    decimals = dict.fromkeys(frame.columns[1:6], get_decimals(metric))
    decimals[seed_header] = get_decimals(primary)
    return Table("scores", "Scores", frame.assign(Chance=context.chance), notes, decimals)


def _build_comparisons_table(context: ReportContext) -> Table:
    rows = [
        (
            pair.first,
            pair.second,
            *pair.difference,
            "first is better" if pair.is_significant else "cannot tell apart",
        )
        for pair in context.scores.comparisons
    ]
    frame = pd.DataFrame(rows, columns=["First", "Second", "Lead", "Low", "High", "Verdict"])
    note = (
        f"The first system's lead in {context.metric.title}, on the same recordings. If the"
        " interval from low to high contains zero, the difference is not significant. Intervals"
        f" are 95 % jointly over {format_count(len(rows), 'comparison')}."
    )
    decimals = dict.fromkeys(frame, get_decimals(context.metric))
    return Table("comparisons", "Paired comparisons", frame, [note], decimals)


def _build_metrics_table(context: ReportContext) -> Table:
    rows = [
        {"system": name} | flatten_estimates(system.estimates)
        for name, system in context.systems.items()
    ]
    metrics = context.target.metrics
    defined = [name for name in metrics if any(name in row for row in rows)]
    rows.append({"system": "(chance)"} | {name: context.scores.chance[name] for name in defined})
    frame = _build_frame(rows, {"system": "System"}, _get_metric_headers(context))
    notes = [
        f"{capitalise_first(metrics[name].title)} is {METRIC_DEFINITIONS[name]}."
        for name in defined
    ]
    return Table("measures", "Other metrics", frame, notes, _get_metric_decimals(context))


def _build_cost_table(context: ReportContext) -> Table:
    metric, metric_headers = context.metric, _get_metric_headers(context)
    rows = [row | {"chance": context.chance} for row in build_candidate_rows(context)]
    required = {"system": "System", "candidate": "Candidate"}
    required |= {
        name: metric_headers[name] for name in ("accuracy", metric.name) if name in metric_headers
    }
    required["chance"] = "Chance"
    optional = {
        "parameters": "Parameters",
        "multiply_adds": "Multiply-adds",
        "train_seconds": "Training (s)",
        "predict_seconds": "Predicting (s)",
        "kept": "Kept in each fold",
    }
    if any(row["status"] != "ok" for row in rows):
        optional["status"] = "Status"
    note = (
        "Scores are not corrected for selection, so the highest are optimistic. Chance is for"
        f" {metric.title}. Multiply-adds are for one clip of the median length, without feature"
        " extraction. Times are measured, over all folds."
    )
    decimals = {"Parameters": 0, "Multiply-adds": 0, "Predicting (s)": 2}
    decimals |= dict.fromkeys([format_heading(metric), "Chance"], get_decimals(metric))
    frame = _build_frame(rows, required, optional)
    return Table("cost", "Score and cost of every candidate", frame, [note], decimals)


def _build_audit_table(context: ReportContext) -> Table:
    facts = context.audit.facts | {"Fingerprint": context.dataset_info.fingerprint}
    frame = pd.DataFrame(facts.items(), columns=["Check", "Finding"])
    notes = [*context.dataset_info.notes, *context.audit.get_messages("note")]
    return Table("audit", "The data", frame, notes[:MAX_AUDIT_NOTES])


def _build_evaluation_table(context: ReportContext) -> Table:
    clips = context.audit.evaluation
    assert clips is not None
    metric = context.evaluation_metric
    rows = [
        {"system": name, "clips": len(clips)}
        | flatten_estimates(evaluation.estimates)
        | ({"chance": evaluation.chance[metric.name]} if evaluation.estimates else {})
        for name, evaluation in context.scores.evaluations.items()
        if evaluation
    ]
    optional = _get_interval_headers(metric) | {"chance": "Chance"} | _get_metric_headers(context)
    frame = _build_frame(rows, {"system": "System", "clips": "Clips"}, optional)
    note = (
        "Each system was trained on all the development data. Predictions and DCASE submissions are"
        " in evaluation/."
    )
    decimals = dict.fromkeys(frame.columns[2:], get_decimals(metric)) | _get_metric_decimals(
        context
    )
    title = f"The evaluation set, {context.dataset_info.evaluated_on}"
    return Table("evaluation", title, frame, [note], decimals)
