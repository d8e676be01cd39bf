"""Convert the supported label formats to `label` cells, and infer the target that they imply."""

import re
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import pandas as pd

from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.labels import collect_classes, join_labels, split_labels
from scenebench.data.manifest import CLIP_KEY_COLUMNS
from scenebench.data.readers import cells
from scenebench.data.readers.clip_table import CLIP_HEADERS
from scenebench.data.readers.label_rules import reject_continuous_labels
from scenebench.data.readers.options import ReadingOptions, TargetName
from scenebench.data.readers.validation import is_recording_column

BACKGROUND_DIRECTORIES = {"noise", "other", "background", "silence"}  # BirdNET's convention
TRUE_CELLS = {"1", "true", "yes", "x"}
FALSE_CELLS = {"", "0", "false", "no"}


class LabelledRows(NamedTuple):
    rows: pd.DataFrame  # `label`, if present, is in the form of `data.labels`
    target: TargetName
    notes: list[str]


class LabelFormat(NamedTuple):
    """The parsers of `(rows, origin, options, is_evaluation)`, by the source of the rows."""

    parse_table: Callable[[pd.DataFrame, str, ReadingOptions, bool], LabelledRows]
    parse_directories: Callable[[pd.DataFrame, str, ReadingOptions, bool], LabelledRows]


def _parse_numeric_labels(
    rows: pd.DataFrame, origin: str, options: ReadingOptions, is_evaluation: bool
) -> LabelledRows:
    """Select the column. Validation parses its cells, so that it can name the invalid ones."""
    rows = rows.rename(columns={"labels": "by:labels" if "label" in rows else "label"})
    if "label" not in rows and not is_evaluation:
        raise InputError(
            f"{_describe_missing_column(rows, origin)} Name yours in the config: columns:"
            " {label: age}."
        )
    return LabelledRows(rows, "regression", [])


def _describe_missing_column(rows: pd.DataFrame, origin: str) -> str:
    headers = (name.removeprefix("by:") for name in rows if name != "row")
    return (
        f"{origin}: no header row has a label (headed {' or '.join(CLIP_HEADERS['label'])})."
        f" Found: {format_truncated_list(headers, 12)}."
    )


def _parse_directory_classes(
    rows: pd.DataFrame, origin: str, options: ReadingOptions, is_evaluation: bool
) -> LabelledRows:
    """Apply BirdNET's multi-label directory names if `target`, or the names, call for them."""
    target, names = options.target, set(rows.label) if "label" in rows else set()
    evidence = sorted(name for name in names if _refers_to_other_directories(name, names))
    if not names or (target or ("multiple" if evidence else "single")) == "single":
        notes = [] if target else _describe_unsplit_label(rows, ",")
        return LabelledRows(rows, target or "single", notes)
    notes = []
    if not target:
        notes.append(f"The data is multi-label, as the directory {evidence[0]!r} shows.")
    if unlabelled := sorted(name for name in names if not _parse_directory_name(name)):
        notes.append(f"The clips in {format_truncated_list(map(repr, unlabelled))} have no label.")
    return LabelledRows(_parse_column(rows, "label", _parse_directory_name), "multiple", notes)


def _split_directory_name(name: str) -> set[str]:
    return {part.strip() for part in name.split(",")}


def _is_negated(name: str) -> bool:
    """BirdNET stores negative examples of `owl` in `-owl`. A name like `-1` is a number."""
    return name.startswith("-") and not cells.NUMBER.fullmatch(name)


def _refers_to_other_directories(name: str, names: set[str]) -> bool:
    """True for `owl,wren` next to `owl` and `wren`, and for `-owl` next to `owl`."""
    parts = _split_directory_name(name)
    if len(parts) > 1 and parts <= names:
        return True
    negated = {cells.normalize_case(part[1:].strip()) for part in parts if _is_negated(part)}
    return bool(negated) and not negated.isdisjoint(map(cells.normalize_case, names))


def _parse_directory_name(name: str) -> list[str]:
    return [
        part
        for part in _split_directory_name(name)
        if part and not _is_negated(part) and part.lower() not in BACKGROUND_DIRECTORIES
    ]


def _parse_table_classes(
    rows: pd.DataFrame, origin: str, options: ReadingOptions, is_evaluation: bool
) -> LabelledRows:
    """Read a `label` column, a `labels` column, or one indicator column per class."""
    target, notes = options.target, []
    is_configured = options.columns.label or options.label_pattern
    if "label" in rows and (target != "multiple" or is_configured or "labels" not in rows):
        if "labels" in rows and not (target or is_configured):
            notes.append("The column `labels` is not used. To use it, set `target: multiple`.")
        rows = rows.rename(columns={"labels": "by:labels"})
        if target == "multiple":
            rows = _parse_column(rows, "label", cells.parse_label_list)
        elif lists := _find_list_cells(rows.label):
            rows = _parse_column(
                rows,
                "label",
                lambda cell: cells.parse_label_list(cell) if cell in lists else [cell.strip()],
            )
        else:
            if not (target or is_evaluation):  # before validation reads `8,1` as a list of classes
                reject_continuous_labels(rows.label, origin)
            notes += [] if target else _describe_unsplit_label(rows, "[,;]")
            return LabelledRows(rows, "single", notes)
    elif "labels" in rows:
        rows = _parse_column(rows, "labels", cells.parse_label_list)
    elif indicator_columns := _find_indicator_columns(rows, origin, target, is_evaluation):
        rows = _parse_indicator_columns(rows, indicator_columns)
        headers = format_truncated_list(
            (name.removeprefix("by:") for name in indicator_columns), 12
        )
        notes.append(f"The classes are the columns {headers}.")
    elif is_evaluation:
        return LabelledRows(rows, target or "single", [])
    else:
        raise InputError(
            f"{_describe_missing_column(rows, origin)} Name yours in the config: columns:"
            " {label: species}. For"
            " multi-label data, name the column `labels`, or give each class a column of 0 and 1"
            " and set `target: multiple`."
        )
    rows = _merge_rows_per_clip(rows)
    label_counts = cells.map_unique(rows.label, lambda cell: len(split_labels(cell)))
    if target == "single":
        raise_if_errors(
            f"`target` is single, but these clips in {origin} have several labels:",
            [f"{row.filename} (row {row.row})" for row in rows[label_counts > 1].itertuples()],
        )
    elif not target and (label_counts == 1).all() and len(collect_classes(rows.label)) > 1:
        target = "single"
        notes.append("Every clip has one label. If others may have more, set `target: multiple`.")
    return LabelledRows(rows, target or "multiple", notes)


def _find_list_cells(labels: pd.Series) -> set[str]:
    """Return the cells that are serialised lists, as pandas writes them for a column of lists.

    `[1, 2]` could also be the name of a numeric range, so it counts only if every cell is a list.
    """
    values = {cell for cell in labels.unique() if cell.strip()}
    lists = {cell for cell in values if cells.STRING_LIST.fullmatch(cell.strip())}
    return values if all(cells.is_integer_list(c.strip()) for c in values - lists) else lists


def _parse_column(
    rows: pd.DataFrame, column: str, parse: Callable[[str], list[str]]
) -> pd.DataFrame:
    """Replace `column` by a `label` column."""
    labels = cells.map_unique(rows[column], lambda cell: join_labels(parse(cell)))
    return rows.drop(columns=column).assign(label=labels)


def _describe_unsplit_label(rows: pd.DataFrame, separator_pattern: str) -> list[str]:
    for name in rows.label.unique() if "label" in rows else []:
        if re.search(separator_pattern, name):
            return [f"{name!r} is read as one class. If it lists several, set `target: multiple`."]
    return []


def _find_indicator_columns(
    rows: pd.DataFrame, origin: str, target: TargetName | None, is_evaluation: bool
) -> list[str]:
    """Return the 0/1 columns, unless they are a minority, such as a single `verified` column."""
    candidates = [name for name in rows if name.startswith("by:") and not is_recording_column(name)]
    max_invalid = max(len(rows) / 10, 1 if len(rows) > 3 else 0)
    columns, errors = [], []
    for name in candidates:
        values = cells.map_unique(rows[name], str.lower)
        invalid = rows[name][~values.isin(TRUE_CELLS | FALSE_CELLS)]
        if len(invalid) <= max_invalid and not values.isin(TRUE_CELLS).all():
            columns.append(name)
            errors += [f"row {row}: {name[3:]} is {cell!r}" for row, cell in invalid.items()]
    is_majority = len(columns) == len(candidates) or len(columns) > max(1, len(candidates) / 2)
    if not (is_majority or target == "multiple") or (target == "single" and len(columns) < 2):
        return []
    if is_evaluation and not target and len(columns) < 2:
        return []
    raise_if_errors(
        f"{origin} has columns of 0 and 1 with other values in them:", errors, "Write 0 or 1."
    )
    return columns


def _parse_indicator_columns(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    classes = [cells.normalize_label(name.removeprefix("by:")) for name in columns]
    is_present = rows[columns].apply(
        lambda column: cells.map_unique(column, lambda cell: cell.lower() in TRUE_CELLS)
    )
    labels = [join_labels(compress(classes, row)) for row in is_present.to_numpy(bool).tolist()]
    return rows.drop(columns=columns).assign(label=labels)


def _merge_rows_per_clip(rows: pd.DataFrame) -> pd.DataFrame:
    """Merge rows that list one clip once per label. Validation rejects any other repetition."""
    keys = [name for name in (*CLIP_KEY_COLUMNS, "fold", "recording") if name in rows]
    if not rows.duplicated(keys).any():
        return rows
    labels = rows.groupby(keys, dropna=False).label.transform("\n".join)
    return _parse_column(rows.assign(label=labels).drop_duplicates(keys), "label", split_labels)


CLASS_FORMAT = LabelFormat(_parse_table_classes, _parse_directory_classes)
LABEL_FORMATS: dict[TargetName | None, LabelFormat] = {
    None: CLASS_FORMAT,
    "single": CLASS_FORMAT,
    "multiple": CLASS_FORMAT,
    "regression": LabelFormat(_parse_numeric_labels, _parse_numeric_labels),
}
