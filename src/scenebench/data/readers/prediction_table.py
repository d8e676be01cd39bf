"""Parse the columns, class names and probabilities of a table of predictions."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.base.spreadsheets import escape_formula
from scenebench.data.labels import join_labels
from scenebench.data.readers import cells
from scenebench.data.readers.clip_table import CLIP_HEADERS
from scenebench.data.readers.sheets import (
    normalize_header,
    parse_time_columns,
    read_sheet,
    reject_spreadsheet_errors,
)

# Each role takes the first of its headers that the table has.
PREDICTION_HEADERS = {
    # `scene_label` is the prediction in DCASE submissions, and the truth next to another one.
    "predicted": [
        "predicted",
        "predicted_labels",
        "prediction",
        "pred",
        "predicted_label",
        "y_pred",
        "scene_label",
    ],
    "truth": [
        "label",
        "labels",
        "true_label",
        "y_true",
        "truth",
        "ground_truth",
        "actual",
        "scene_label",
    ],
    "candidate": ["candidate"],
    "system": ["system"],
    "seed": ["seed"],
    "fold": ["fold"],
    "start": ["start", "start_time", "start_s", "start_seconds", "onset"],
    "end": ["end", "end_time", "end_s", "end_seconds"],
}
RESERVED_HEADERS = {
    normalize_header(header) for headers in PREDICTION_HEADERS.values() for header in headers
} | {"filename", "confidence", "dataset", "size"}
PROBABILITY_TEMPLATES = ["p({})", "p_{}", "prob_{}", "proba_{}", "probability_{}", "{}"]


def format_probability_header(name: str) -> str:
    """Return an unambiguous header for a class, even one named `label` or `size`."""
    return f"p({name})" if normalize_header(name) in RESERVED_HEADERS else name


def read_predictions(
    path: Path, classes: list[str], encoding: str | None, errors: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the columns that have a role, and the probability columns if there are any."""
    sheet = read_sheet(
        path,
        {"filename": CLIP_HEADERS["filename"]},
        ["filename"],
        encoding,
        default_columns=["filename", "by:predicted"],
    )
    headers = {column: column.removeprefix("by:") for column in sheet if column != "filename"}
    probability_columns = _find_probability_columns(headers, classes, errors)
    table = sheet[["filename"]].copy()
    for role, accepted_headers in PREDICTION_HEADERS.items():
        matches = (
            column
            for accepted in accepted_headers
            for column, header in headers.items()
            if normalize_header(header) == normalize_header(accepted)
            and column not in probability_columns
        )
        if column := next(matches, None):
            table[role] = sheet[column]
            del headers[column]
    reject_spreadsheet_errors(path, table)
    table = parse_time_columns(path, table, [role for role in ("start", "end") if role in table])
    return table, sheet[probability_columns] if probability_columns else None


def normalize_class_name(name: str) -> str:
    return cells.normalize_identifier(name).removeprefix("'")


def _find_probability_columns(
    headers: dict[str, str], classes: list[str], errors: list[str]
) -> list[str]:
    """Return the column of each class, or [] if the table has no probabilities."""

    def compute_key(header: str) -> str:
        return "_".join(cells.normalize_case(normalize_class_name(header)).split())

    column_by_header = {header: column for column, header in headers.items()}
    column_by_key = {compute_key(header): column for column, header in headers.items()}
    column_by_class = {}
    for name in classes:
        for header in (template.format(name) for template in PROBABILITY_TEMPLATES):
            if column := column_by_header.get(header) or column_by_key.get(compute_key(header)):
                column_by_class[name] = column
                break
    columns = list(column_by_class.values())
    if all(normalize_header(headers[column]) in RESERVED_HEADERS for column in columns):
        return []
    if missing := [name for name in classes if name not in column_by_class]:
        errors.append(f"there is no probability column for {format_truncated_list(missing)}")
        return []
    return columns


def map_to_class_names(column: pd.Series, classes: list[str], splits_cells: bool) -> pd.Series:
    """Return cells in the form of `data.labels`, with each class spelled as in `classes`."""
    spellings = {normalize_class_name(name): name for name in classes}
    spellings |= {
        str(variant): name for name in classes for variant in (escape_formula(name), name)
    }

    def find_class(name: str) -> str | None:
        return spellings.get(name, spellings.get(normalize_class_name(name)))

    def split_cell(cell: str) -> list[str]:
        """A class name may contain a comma, so try the other separators first."""
        if find_class(cell) or not splits_cells:
            return [cell.strip()]
        parts = re.split("[;\n]", cell)
        if all(map(find_class, parts)):
            return parts
        return cells.parse_label_list(cell.removeprefix("'"))

    return cells.map_unique(
        column, lambda cell: join_labels(find_class(name) or name for name in split_cell(cell))
    )


def parse_probabilities(
    columns: pd.DataFrame, is_exclusive: bool, errors: list[str]
) -> np.ndarray | None:
    """Return float32 (rows, classes). If `is_exclusive`, rows are normalised to sum to 1."""
    values = np.stack(
        [pd.to_numeric(columns[name].str.replace(",", "."), errors="coerce") for name in columns],
        axis=1,
    )
    totals = values.sum(axis=1, keepdims=True) if is_exclusive else np.ones((len(values), 1))
    is_valid = ((values >= 0) & (values <= 1.001)).all(axis=1) & (totals[:, 0] > 0)
    if not is_valid.all():
        rows = format_truncated_list(columns.index[~is_valid])
        errors.append(f"the probabilities are not numbers from 0 to 1 in rows {rows}")
        return None
    return (values / totals).clip(max=1).astype(np.float32)
