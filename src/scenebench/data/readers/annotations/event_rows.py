"""Parse the rows of an annotation table into events, with times relative to their audio file."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from scenebench.base.errors import InputError, raise_if_errors
from scenebench.data.detection_journal import UNFAMILIAR_SUFFIX
from scenebench.data.readers import cells
from scenebench.data.readers.annotations.event_table import EventTable

OFFSET_TOLERANCE = 0.06  # seconds; Raven rounds `File Offset (s)` and `Begin Time (s)` differently
TIME_ROLES = ("start", "end", "duration", "file_offset")


class EventRow(NamedTuple):
    """An event, or, with NaN times, a row that only marks its file as checked."""

    row_number: int
    filename: str  # '' for the audio file after which the table is named
    start: float  # seconds
    end: float
    labels: list[str]
    file_attributes: Mapping[str, str]  # `fold`, `recording`, or a column such as `by:site`


class _Record(NamedTuple):
    row_number: int
    values: dict[str, str]  # by role


def parse_event_rows(table: EventTable, splits_labels: bool) -> list[EventRow]:
    """With `splits_labels`, a cell of the `label` column may list several classes."""
    label_index = table.roles.get("label", table.roles.get("labels"))
    # A column such as `speaker` is not a file attribute if it is the label.
    roles = {
        role: index
        for role, index in table.roles.items()
        if role in ("label", "labels") or (index != label_index and role != "confidence")
    }
    records = [
        _Record(row.number, {role: row.cells[index] for role, index in roles.items()})
        for row in table.rows
    ]
    if "selection" in roles:
        records = _merge_raven_views(records)
    else:
        _reject_ambiguous_times(table, records)
    errors = [
        f"row {record.row_number}: {role} is {cell!r}"
        for record in records
        for role, cell in record.values.items()
        if cell.startswith("#") and cells.SPREADSHEET_ERROR.fullmatch(cell)
    ]
    if "begintime" in table.column_indices:
        # This reveals a row whose cells are shifted, such as by a line break inside a cell.
        errors += [
            f"row {record.row_number}: Selection is {selection!r}, not a number"
            for record in records
            if (selection := record.values.get("selection"))
            and not cells.NUMBER.fullmatch(selection)
        ]
    events = [_parse_record(record, splits_labels, errors) for record in records]
    raise_if_errors(
        f"{table.path} has invalid events:", errors, "Give a start and a later end, in seconds."
    )
    if table.is_raven:
        _validate_file_sequence(table, records)
    return events


def _merge_raven_views(records: list[_Record]) -> list[_Record]:
    """Raven lists a selection once per view, and may fill a cell in only one of those rows."""
    merged: dict[tuple[str, ...], _Record] = {}
    for record in records:
        key = tuple(record.values.get(r, "") for r in ("selection", "channel", "start", "end"))
        first = merged.setdefault(key, record).values
        if any(cell and first[role] not in ("", cell) for role, cell in record.values.items()):
            # Concatenated tables reuse selection numbers.
            merged[(*key, str(record.row_number))] = record
        else:
            first |= {role: cell for role, cell in record.values.items() if cell}
    return list(merged.values())


def _reject_ambiguous_times(table: EventTable, records: list[_Record]) -> None:
    times = [record.values.get(role, "") for record in records for role in TIME_ROLES]
    if table.header and any("," in time for time in times):
        raise_if_errors(
            f"{table.path} has times that could be thousands or decimals:",
            [repr(time) for time in cells.find_ambiguous_times(pd.Series(times))],
            "Write 1234.5.",
        )


def _validate_file_sequence(table: EventTable, records: list[_Record]) -> None:
    """In a Raven table over several files, `Begin Time (s)` accumulates from the first file."""
    in_later_file = [record for record in records if _is_in_later_file(record)]
    raise_if_errors(
        f"{table.path} covers a sequence of files, and does not name the file of these events:",
        [f"row {r.row_number}" for r in in_later_file if not r.values.get("filename")],
        "Add the measurement `Begin File` in Raven.",
    )
    filenames = {record.values.get("filename", "") for record in records} - {""}
    lacks_offsets = any(r.values["start"] and not r.values.get("file_offset") for r in records)
    if lacks_offsets and (len(filenames) > 1 or in_later_file):
        raise InputError(
            f"{table.path} covers a sequence of files, so its times are cumulative. Add the"
            " measurement `File Offset (s)` in Raven."
        )


def _is_in_later_file(record: _Record) -> bool:
    start = cells.parse_seconds(record.values["start"])
    offset = cells.parse_seconds(record.values.get("file_offset", ""))
    return abs(start - offset) > OFFSET_TOLERANCE


def _parse_record(record: _Record, splits_labels: bool, errors: list[str]) -> EventRow:
    values, location = record.values, f"row {record.row_number}"
    times = {role: cells.parse_seconds(values.get(role, "")) for role in TIME_ROLES}
    invalid_roles = [role for role, seconds in times.items() if seconds < 0]
    errors += [f"{location}: {role} is {values[role]!r}" for role in invalid_roles]
    start = times["start"]
    end = start + times["duration"] if math.isnan(times["end"]) else times["end"]
    if not math.isnan(offset := times["file_offset"]):
        start, end = offset, offset + end - start
    text = cells.normalize_label(values.get("labels", values.get("label", "")))
    text = text.removesuffix(UNFAMILIAR_SUFFIX).strip()
    is_empty = math.isnan(start) and math.isnan(end) and not text
    if not (is_empty or end >= start or invalid_roles):
        errors.append(f"{location}: it runs from {values.get('start')!r} to {values.get('end')!r}")
    if splits_labels or "labels" in values:
        labels = cells.parse_label_list(text)
    else:
        labels = [text] if text else []
    if "\n" in text and "labels" not in values:
        errors.append(f"{location}: its label spans several lines")
    attributes = {
        role: cells.normalize_fold(cell) if role == "fold" else cells.normalize_identifier(cell)
        for role, cell in values.items()
        if role in ("fold", "recording") or role.startswith("by:")
    }
    filename = cells.normalize_filename(values.get("filename", ""))
    return EventRow(record.row_number, filename, round(start, 6), round(end, 6), labels, attributes)
