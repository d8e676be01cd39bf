"""The data of review.js, with which a reader corrects labels and downloads corrected.csv."""

import base64
import gzip
import json
from typing import Any

import pandas as pd

from scenebench.base.spreadsheets import escape_formula
from scenebench.data.manifest import get_role_columns
from scenebench.report.context import ReportContext
from scenebench.report.exports.csv_writer import escape_formulas
from scenebench.report.label_issues import LabelIssues
from scenebench.report.playlist import Playlist

MAX_REVIEWED_CLIPS, SPECTROGRAM_COUNT = 240, 24
MAX_EMBEDDED_TABLE_BYTES = 4_500_000
PREVIOUS_LABEL_COLUMN = "previous_label"


def build_review_data(
    context: ReportContext, issues: LabelIssues, manifest: pd.DataFrame, playlist: Playlist
) -> dict[str, Any]:
    """`table` has every clip, or if that is too large only the clips that `rows` lists."""
    clips = playlist.add_clips(issues.clips[:MAX_REVIEWED_CLIPS], SPECTROGRAM_COUNT)
    table = escape_formulas(_build_dataset_table(context, manifest))
    encoded = _encode_columns(table)
    is_complete = len(encoded) <= MAX_EMBEDDED_TABLE_BYTES
    classes = context.classes if context.target.is_exclusive else []
    labels = [*classes, *issues.suggested[:MAX_REVIEWED_CLIPS], *context.classes]
    return {
        "fingerprint": context.dataset_info.fingerprint,
        "classes": classes,
        "escapedLabels": [[label, escape_formula(label)] for label in dict.fromkeys(labels)],
        "issues": [
            {"clip": clip, "suggested": label, "percent": min(round(100 * float(probability)), 99)}
            for clip, label, probability in zip(
                clips, issues.suggested, issues.suggested_probability, strict=False
            )
        ],
        "header": [*table, PREVIOUS_LABEL_COLUMN],
        "table": encoded if is_complete else _encode_columns(table.iloc[clips]),
        "rows": None if is_complete else clips,
    }


def _build_dataset_table(context: ReportContext, manifest: pd.DataFrame) -> pd.DataFrame:
    """Return the clips as a table that `dataset` accepts. The label is the second column."""
    table = manifest[["filename"]].copy()
    table[context.target.label_column] = manifest.label.str.replace("\n", "; ")
    for name in ("start", "end"):
        table[name] = manifest[name].map("{:.12g}".format).replace("nan", "")
    table["recording"] = manifest.recording
    roles = manifest[get_role_columns(manifest)]
    if roles.shape[1] == 1:
        table["fold"] = roles.iloc[:, 0]
    elif roles.shape[1] and ((is_tested := roles == "test").sum(axis=1) == 1).all():
        table["fold"] = is_tested.idxmax(axis=1).str.removeprefix("role:")
    metadata = manifest.filter(regex="^by:").rename(columns=lambda name: name.removeprefix("by:"))
    metadata = metadata.drop(columns=[*table, PREVIOUS_LABEL_COLUMN], errors="ignore")
    table = pd.concat([table, metadata], axis=1)
    return table.loc[:, (table != "").any()]


def _encode_columns(table: pd.DataFrame) -> str:
    """Return the columns as base64 of gzipped JSON."""
    columns = json.dumps([table[name].tolist() for name in table])
    return base64.b64encode(gzip.compress(columns.encode(), 4, mtime=0)).decode()
