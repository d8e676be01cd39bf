"""Read a table with one row per clip."""

import re
from pathlib import Path

import pandas as pd

from scenebench.base.errors import InputError, format_unknown_name
from scenebench.data.readers import cells
from scenebench.data.readers.options import Columns
from scenebench.data.readers.sheets import (
    normalize_header,
    parse_time_columns,
    read_sheet,
    reject_spreadsheet_errors,
)
from scenebench.data.readers.validation import is_recording_column

CLIP_HEADERS = {
    "filename": ["filename", "path", "file", "filepath", "fname", "slice_file_name", "audio"],
    "label": ["label", "scene_label", "category", "class", "scene", "class_name"],
    "labels": ["labels", "event_labels"],
    "recording": ["recording", "identifier", "recording_id", "src_file"],
    "fold": ["fold", "split"],
    "start": ["start", "start_time", "start_s", "start_seconds", "onset"],
    "end": ["end", "end_time", "end_s", "end_seconds", "stop"],
}
NON_SECOND_TIME_HEADER = re.compile(
    r"(start|end|onset|offset|stop|duration)(time)?(ms|milliseconds|min|minutes|samples?|frames?)"
)
NORMALIZERS = {
    "filename": cells.normalize_filename,
    "fold": cells.normalize_fold,
    "label": cells.normalize_label,
    "labels": cells.normalize_label,
}


def read_clip_table(
    path: Path, columns: Columns, encoding: str | None = None, is_secondary: bool = False
) -> pd.DataFrame:
    """Return a column per role in the table, `by:<header>` for each other column, and `row`.

    A secondary table, such as an evaluation set's, may lack a header row, and may use the default
    headers where `columns` names others.
    """
    configured = columns.model_dump(exclude_none=True)
    headers_by_role = {
        role: [header, *(CLIP_HEADERS[role] if is_secondary else [])]
        for role, header in configured.items()
    }
    headers_by_role |= {
        role: headers for role, headers in CLIP_HEADERS.items() if role not in configured
    }
    default_columns = ["filename", "label"] if is_secondary else []
    table = read_sheet(
        path, headers_by_role, ["filename"], encoding, default_columns, ["label", "labels"]
    )
    extra_headers = [name.removeprefix("by:") for name in table if name.startswith("by:")]
    for role, header in configured.items():
        if role not in table and not is_secondary:
            raise InputError(
                f"columns.{role}: {path} has an"
                f" {format_unknown_name('column', header, extra_headers)}"
            )
    _validate_time_headers(path, table, extra_headers, list(configured.values()))
    if "start" in table and "end" not in table:
        table = table.rename(
            columns=lambda name: "duration" if normalize_header(name) == "byduration" else name
        )
    reject_spreadsheet_errors(
        path, table[[name for name in table if name in CLIP_HEADERS or is_recording_column(name)]]
    )
    time_columns = [role for role in ("start", "end", "duration") if role in table]
    for name in table.columns.difference(time_columns):
        normalize = NORMALIZERS.get(name, cells.normalize_identifier)
        table[name] = cells.map_unique(table[name], normalize)
    table = parse_time_columns(path, table, time_columns)
    if "duration" in table:
        table["end"] = table.start.fillna(0) + table.pop("duration")
    return _parse_role_columns(path, table).assign(row=table.index)


def _parse_role_columns(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Columns `role:<fold>` define folds whose test sets overlap, or leave clips out."""
    roles = {name: name.removeprefix("by:") for name in table if name.startswith("by:role:")}
    if roles and "fold" in table:
        raise InputError(f"{path} has both a fold column and `role:` columns. Keep one kind.")
    for name, header in roles.items():
        if not re.fullmatch(r"role:\w{1,32}", header):
            raise InputError(f"{path}: name the fold in {header!r} with letters and digits.")
        if not {"train", "test"} <= set(table[name]) <= {"train", "test", ""}:
            raise InputError(
                f"{path}: the column {header!r} must have `train` and `test` cells, and no others"
                " except empty ones."
            )
    return table.rename(columns=roles)


def _validate_time_headers(
    path: Path, table: pd.DataFrame, extra_headers: list[str], configured_headers: list[str]
) -> None:
    for header in extra_headers:
        # By convention `offset` is an end next to `onset`, but a start next to `duration`.
        if header.lower() == "offset" and "end" not in table:
            raise InputError(
                f"{path}: the column {header!r} could be where a clip starts or ends. Give `start`"
                f" and `end` columns, or name it in the config: columns: {{end: {header}}}."
            )
    for header in (*extra_headers, *configured_headers):
        match = NON_SECOND_TIME_HEADER.fullmatch(normalize_header(header))
        if match and ("start" in table or match[1] != "duration"):
            raise InputError(f"{path}: the column {header!r} is not in seconds. Convert it.")
