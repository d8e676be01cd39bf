"""Predictions for the evaluation set, and DCASE submissions in both formats."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench.base.files import write_atomically
from scenebench.report.contents import list_evaluation_files
from scenebench.report.context import ReportContext
from scenebench.report.exports.csv_writer import write_csv
from scenebench.report.exports.events import build_event_table
from scenebench.targets.decisions.parameters import DecisionParameters

DCASE_EVENT_HEADERS = {
    "filename": "filename",
    "start": "onset",
    "end": "offset",
    "label": "event_label",
}


def write_submissions(context: ReportContext, output_directory: Path) -> None:
    """A system that failed gets files with no rows."""
    clips, target = context.audit.evaluation, context.target
    for system, evaluation in context.scores.evaluations.items():
        assert clips is not None
        table_path, txt_path, csv_path = (
            output_directory / name for name in list_evaluation_files(system)
        )
        if evaluation and evaluation.detections:
            table = build_event_table(context, evaluation.detections)
            write_csv(context.add_dataset_columns(table), table_path)
            submission = table[list(DCASE_EVENT_HEADERS)].rename(columns=DCASE_EVENT_HEADERS)
            _write_verbatim_tsv(submission, txt_path, has_header=False)
            _write_verbatim_tsv(submission, csv_path, has_header=True)
            continue
        decisions, probabilities = context.labels[:0], np.zeros((0, len(context.classes)))
        uncertainty = None
        if (
            evaluation
            and evaluation.predictions
            and evaluation.predictions.probabilities is not None
        ):
            uncertainty = evaluation.predictions.uncertainty
            decisions = evaluation.predictions.decisions
            probabilities = target.round_outputs(evaluation.predictions.probabilities, 6)
        if uncertainty is None:
            uncertainty = target.compute_uncertainty(probabilities, decisions, DecisionParameters())
        table = clips.drop(columns="group").dropna(axis=1, how="all")[: len(decisions)]
        table = table.assign(
            label=table.label.str.replace("\n", "; "),
            predicted=context.format_labels(decisions),
            **dict(
                zip(target.uncertainty_columns, target.round_outputs(uncertainty, 6).T, strict=True)
            ),
        )
        write_csv(context.add_dataset_columns(table), table_path)
        submission = table[["filename"]].assign(scene_label=table.predicted)
        _write_verbatim_tsv(submission, txt_path, has_header=False)
        if (basenames := submission.filename.str.replace(".*/", "", regex=True)).is_unique:
            submission = submission.assign(filename=basenames)
        by_class = pd.DataFrame(probabilities, columns=context.classes)
        _write_verbatim_tsv(pd.concat([submission, by_class], axis=1), csv_path, has_header=True)


def _write_verbatim_tsv(table: pd.DataFrame, path: Path, has_header: bool) -> None:
    """DCASE scorers split lines at tabs and match by name, so nothing is escaped or quoted."""
    with write_atomically(path) as temp_path:
        table.to_csv(
            temp_path,
            sep="\t",
            header=has_header,
            index=False,
            lineterminator="\n",
            float_format="%.10g",
            quoting=csv.QUOTE_NONE,
            quotechar=None,
        )
