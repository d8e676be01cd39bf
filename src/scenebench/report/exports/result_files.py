"""scores.csv, candidates.csv, predictions.csv, probabilities/ and run.json."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench.base.files import write_atomically
from scenebench.base.machine import Machine
from scenebench.data.readers.prediction_table import format_probability_header
from scenebench.report.contents import DETECTIONS_FILE, RESULTS_FORMAT, get_probabilities_file
from scenebench.report.context import ReportContext
from scenebench.report.exports.csv_writer import write_csv
from scenebench.report.exports.events import (
    DETECTION_COLUMNS,
    build_detection_row,
    build_detections_table,
)
from scenebench.report.score_rows import (
    ESTIMATE_SUFFIXES,
    build_candidate_rows,
    flatten_estimates,
    get_defined_fields,
)
from scenebench.report.summary import recommend_system
from scenebench.scoring.operating_rates import RATE_NAMES, ClassRates
from scenebench.scoring.scores import Footprint, SeedSpread

ACCURACY_COLUMNS = {
    "accuracy_low": "ci_low",
    "accuracy_high": "ci_high",
    "accuracy_as_selected": "as_selected",
}
RATE_COLUMNS = [name + suffix for name in RATE_NAMES for suffix in ESTIMATE_SUFFIXES[:3]]
AGGREGATED_COLUMNS = [f"aggregated_score{suffix}" for suffix in ESTIMATE_SUFFIXES[:3]]
PREDICTION_COLUMNS = ["fold", "filename", "label", "predicted"]


def write_result_files(context: ReportContext, output_directory: Path) -> None:
    """Write `contents.list_score_files`, except for the serialised `Scores`."""
    decimals = 6 + context.extra_decimals
    tables = {
        "scores.csv": _build_scores_table(context).round(decimals),
        "candidates.csv": _build_candidates_table(context).round(decimals),
        "predictions.csv": _build_predictions_table(context),
    }
    if context.study.event_scales:
        tables[DETECTIONS_FILE] = build_detections_table(context)
    for name, table in tables.items():
        write_csv(context.add_dataset_columns(table), output_directory / name)
    for system in context.system_configs:
        table = context.add_dataset_columns(_build_probabilities_table(context, system))
        write_csv(table, output_directory / get_probabilities_file(system), None)
    with write_atomically(output_directory / "run.json") as temp_path:
        temp_path.write_text(json.dumps(_build_run_record(context), indent=1) + "\n")


def _build_scores_table(context: ReportContext) -> pd.DataFrame:
    metric, rows = context.metric.name, []
    for name in context.system_configs:
        row: dict[str, Any] = {
            "system": name,
            "candidates": context.count_candidates(name),
            "status": "failed",
            "measure": metric,
            "chance": context.chance,
            "caveats": " ".join(context.caveats),
        }
        if system := context.systems.get(name):
            row |= flatten_estimates(system.estimates | {"score": system.estimates[metric]})
            row |= {"candidate": system.winner, "status": "ok"} | get_defined_fields(system.spread)
            if context.truth.policy.positive_class is not None:
                row |= _flatten_class_rates(context, system.class_rates[0])
            if system.mean_recall is not None:
                row["mean_recall_as_selected"] = system.mean_recall
        if detections := context.scores.detections.get(name):
            row |= build_detection_row(context, detections.overall)
        if (aggregated := context.scores.by_subject.get(name)) and metric in aggregated.estimates:
            row |= flatten_estimates({"aggregated_score": aggregated.estimates[metric]})
        rows.append(row)
    primary, *other_metrics = context.target.metrics
    return _select_columns(
        pd.DataFrame(rows).rename(columns=ACCURACY_COLUMNS),
        ["system", "candidate", primary]
        + (list(ACCURACY_COLUMNS.values()) if primary == "accuracy" else []),
        [
            *other_metrics,
            *(metric + suffix for suffix in ESTIMATE_SUFFIXES[1:]),
            *DETECTION_COLUMNS,
            "mean_recall_as_selected",
            *SeedSpread._fields,
            "candidates",
            "positive_class",
            *RATE_COLUMNS,
            *AGGREGATED_COLUMNS,
        ],
        ["status", "measure", "score", "score_low", "score_high", "chance", "caveats"],
    )


def _flatten_class_rates(context: ReportContext, rates: ClassRates) -> dict[str, Any]:
    cells = {
        name + suffix: value
        for name in RATE_NAMES
        for suffix, value in zip(ESTIMATE_SUFFIXES, getattr(rates, name) or (), strict=False)
    }
    return cells | {"positive_class": context.classes[rates.class_index]}


def _build_candidates_table(context: ReportContext) -> pd.DataFrame:
    primary, *other_metrics = context.target.metrics
    return _select_columns(
        pd.DataFrame(build_candidate_rows(context)),
        ["system", "candidate", primary],
        [*other_metrics, "mean_recall", *SeedSpread._fields, *Footprint._fields, "kept", "status"],
        [],
    )


def _select_columns(
    table: pd.DataFrame, leading: list[str], optional: list[str], trailing: list[str]
) -> pd.DataFrame:
    """Order the columns. Only the `optional` ones are omitted if `table` lacks them."""
    present = [name for name in optional if name in table]
    return table.reindex(columns=[*leading, *present, *trailing])


def _build_decision_rows(context: ReportContext, decisions: np.ndarray) -> pd.DataFrame:
    clips = context.clips
    return pd.DataFrame(
        {
            "fold": np.array(context.splits.folds, object)[context.row_folds],
            "filename": clips.filename,
            "label": context.format_labels(context.labels),
            "predicted": context.format_labels(decisions),
        }
        | {name: clips[name] for name in ("start", "end") if clips[name].notna().any()}
    )


def _build_probabilities_table(context: ReportContext, name: str) -> pd.DataFrame:
    """For the first seed. A system that failed, or has no probabilities, gets no rows."""
    headers, system = (
        list(map(format_probability_header, context.classes)),
        context.systems.get(name),
    )
    if not system or system.probabilities is None or not context.target.has_probabilities:
        return pd.DataFrame(columns=[*PREDICTION_COLUMNS, *headers])
    probabilities = pd.DataFrame(system.probabilities[0].astype(np.float32), columns=headers)
    return pd.concat([_build_decision_rows(context, system.decisions[0]), probabilities], axis=1)


def _build_predictions_table(context: ReportContext) -> pd.DataFrame:
    seeds, parts, target = context.study.seeds, [], context.target
    columns = list(target.uncertainty_columns)
    for system in filter(None, map(context.systems.get, context.system_configs)):
        for seed_index, decisions in enumerate(system.decisions):
            part = _build_decision_rows(context, decisions)
            part.insert(0, "system", system.name)
            if len(seeds) > 1:
                part["seed"] = seeds[seed_index]
            part[columns] = np.nan
            if system.probabilities is not None:
                outputs = system.probabilities[seed_index]
                uncertainty = target.compute_out_of_fold_uncertainty(
                    outputs, decisions, context.truth, context.row_folds
                )
                part[columns] = target.round_outputs(uncertainty, 6)
            parts.append(part)
    if not parts:
        return pd.DataFrame(columns=["system", *PREDICTION_COLUMNS, *columns])
    return pd.concat(parts)


def _build_headline_record(context: ReportContext) -> dict[str, Any] | None:
    if not (recommendation := recommend_system(context)):
        return None
    record = {"system": recommendation.system, "quotable": bool(recommendation.is_quotable)}
    return record | flatten_estimates({"score": recommendation.estimate})


def _build_run_record(context: ReportContext) -> dict[str, Any]:
    study, scores, audit, info = context.study, context.scores, context.audit, context.dataset_info
    systems = [
        system.model_dump(mode="json", exclude={"table"})
        | {
            "candidates": [
                candidate.model_dump(mode="json") | {"rate": info.rate}
                for candidate in system.candidates
            ]
        }
        for system in study.systems
    ]
    return {
        "format": RESULTS_FORMAT,
        "study": study.name,
        "target": context.target.name,
        "rank_by": study.rank_by,
        **study.operating_point.model_dump(),
        "aggregate_by": study.aggregate_by,
        "event_scales": study.event_scales and study.event_scales._asdict(),
        "seeds": study.seeds,
        "balanced": study.class_weight == "balanced",
        "data": info.model_dump()
        | {
            "name": context.dataset_name,
            "comparable": context.is_comparable,
            "facts": audit.facts,
            "notes": [*info.notes, *audit.get_messages("note")],
            "leaks": [finding.message for finding in audit.findings if finding.kind == "leak"],
        },
        "caveats": context.caveats,
        "best": scores.best and {"system": scores.best} | flatten_estimates(scores.overall),
        "headline": _build_headline_record(context),
        "trained_on": [
            machine.model_dump() | {"device": device, "precisions": precisions, "trainings": count}
            for machine, device, precisions, count in scores.hardware
        ],
        "scored_on": Machine.detect().model_dump(),
        "systems": systems,
    }
