"""Read a file or directory of annotations into one table of events."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.readers.annotations.detector_output import DetectorOutputFilter
from scenebench.data.readers.annotations.event_rows import EventRow, parse_event_rows
from scenebench.data.readers.annotations.event_table import (
    EventTable,
    list_annotation_files,
    read_event_table,
)
from scenebench.data.readers.annotations.label_column import (
    assign_label_column,
    choose_label_columns,
)
from scenebench.data.readers.annotations.merging import Span, deduplicate_spans, merge_spans
from scenebench.data.readers.annotations.pairing import (
    AudioIndex,
    assign_filename_column,
    find_misplaced_tables,
    group_rows_by_audio,
)
from scenebench.data.readers.label_rules import find_label_errors, unify_numeric_labels
from scenebench.data.readers.options import ReadingOptions

NO_EVENT_LABEL = "nocall"  # BirdNET's placeholder row for a file without events
DEFAULT_LABEL = "event"

RowsByFile = dict[str, dict[str, list[EventRow]]]  # audio file -> table name -> rows


class Annotations(NamedTuple):
    events: pd.DataFrame  # filename, start, end, label
    files: pd.DataFrame  # indexed by annotated file, with attributes such as `fold`
    notes: list[str]


def read_annotations(path: Path, filenames: Iterable[str], options: ReadingOptions) -> Annotations:
    """Read the annotations under `path` for the data set's audio `filenames`."""
    if not path.exists():
        raise InputError(
            f"annotations: there is no file or directory {str(path)!r} in {Path.cwd()}."
        )
    audio, errors = AudioIndex(filenames), list[str]()
    tables, notes = _read_tables(path, audio, options, errors)
    if not tables and not errors:
        raise _build_no_events_error(path, notes)
    label_headers = choose_label_columns(list(tables.values()), options.columns.label)

    rows_by_file: RowsByFile = defaultdict(dict)
    for name, table in tables.items():
        table = assign_label_column(table, label_headers)
        rows = parse_event_rows(table, splits_labels=options.target == "multiple")
        for filename, file_rows in group_rows_by_audio(table, name, rows, audio, errors).items():
            rows_by_file[filename][name] = file_rows
    for filename, rows_by_table in rows_by_file.items():
        errors += find_misplaced_tables(filename, rows_by_table)
    events = _collect_events(rows_by_file, label_headers.values(), errors)
    files = _collect_file_attributes(rows_by_file, errors)
    raise_if_errors(f"The annotations in {path} are not valid:", errors)
    if events.empty:
        raise _build_no_events_error(path, notes)

    events, merged_count = _merge_events(events)
    if label_headers:
        headers = " or ".join(map(repr, label_headers.values()))
        notes.insert(0, f"The labels are read from the column {headers} (see `columns.label`).")
    elif set(events.label) == {DEFAULT_LABEL}:
        notes.insert(0, f"No event has a label, so all are the class {DEFAULT_LABEL!r}.")
    if merged_count:
        notes.append(f"{merged_count:,} events duplicate one in another table, and were merged.")
    return Annotations(events, files, notes)


def _build_no_events_error(path: Path, notes: list[str]) -> InputError:
    return InputError(" ".join([f"{path} contains no annotated events for this audio.", *notes]))


def _read_tables(
    path: Path, audio: AudioIndex, options: ReadingOptions, errors: list[str]
) -> tuple[dict[str, EventTable], list[str]]:
    """Return the tables to use, by relative path, and notes on the other files."""
    tables, skipped_names, detector_names, error_list_names = {}, [], [], []
    detector_filter = DetectorOutputFilter()
    for file, name in list_annotation_files(path):
        if detector_filter.is_superseded(file):
            continue
        table = read_event_table(file, options)
        is_named_after_audio = bool(audio.find_by_table_name(name))
        if table is None and (is_named_after_audio or file == path):
            errors.append(f"{name}: it is not a Raven table, an Audacity track or an event list")
        elif table is not None and table.is_error_list:
            error_list_names.append(name)
        elif table is None or not (table.rows or is_named_after_audio):
            skipped_names.append(name)
        else:
            if detector_filter.is_detector_output(table):
                detector_names.append(name)
                if not options.use_detector_output:
                    continue
            tables[name] = assign_filename_column(table, audio)
    notes = []
    if skipped_names:
        notes.append(
            f"Skipped files that contain no annotations: {format_truncated_list(skipped_names)}."
        )
    if error_list_names:
        notes.append(
            "Left out as a report's misses and false alarms, which are not ground truth:"
            f" {format_truncated_list(error_list_names)}. Correct the original annotations instead."
        )
    if detector_names:
        notes.append(describe_detector_output(detector_names, options.use_detector_output))
    return tables, notes


def describe_detector_output(names: list[str], is_used: bool) -> str:
    if is_used:
        return (
            f"Detector output is used as ground truth ({format_truncated_list(names)}), so the"
            " scores measure agreement with that detector, except where you have verified its"
            " events."
        )
    return (
        f"Left out as detector output, which is not ground truth: {format_truncated_list(names)}."
        " If you have verified these tables, set `use_detector_output: true`."
    )


def _collect_events(
    rows_by_file: RowsByFile, label_headers: Iterable[str], errors: list[str]
) -> pd.DataFrame:
    """Return a row per table, event and label. If no event has a label, all get the default."""
    timed_rows = [
        (filename, table_name, row)
        for filename, rows_by_table in rows_by_file.items()
        for table_name, rows in rows_by_table.items()
        for row in rows
        if not math.isnan(row.start) and row.labels != [NO_EVENT_LABEL]
    ]
    if any(row.labels for *_, row in timed_rows):
        headers = " or ".join(map(repr, label_headers))
        message = f"no label in the column {headers}" if headers else "no label"
        errors += [
            f"{table_name} (row {row.row_number}): {message}"
            for _, table_name, row in timed_rows
            if not row.labels
        ]
    events = pd.DataFrame(
        [
            (filename, table_name, row.start, row.end, label)
            for filename, table_name, row in timed_rows
            for label in row.labels or [DEFAULT_LABEL]
        ],
        columns=["filename", "table", "start", "end", "label"],
    )
    events["label"] = unify_numeric_labels(events.label)
    errors += find_label_errors(list(events.label.unique()))
    return events


def _merge_events(events: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Return the sorted distinct events, and the number that were merged across tables."""
    spans: dict[tuple[str, str], dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for filename, table_name, start, end, label in events.to_numpy(object).tolist():
        spans[filename, label][table_name].append((start, end))
    rows, input_count = [], 0
    for (filename, label), spans_by_table in spans.items():
        deduplicated = list(map(deduplicate_spans, spans_by_table.values()))
        input_count += sum(map(len, deduplicated))
        rows += [(filename, start, end, label) for start, end in merge_spans(deduplicated)]
    merged = pd.DataFrame(sorted(rows), columns=["filename", "start", "end", "label"])
    return merged, input_count - len(merged)


def _collect_file_attributes(rows_by_file: RowsByFile, errors: list[str]) -> pd.DataFrame:
    attributes: dict[str, dict[str, str]] = {filename: {} for filename in rows_by_file}
    for filename, rows_by_table in rows_by_file.items():
        pairs = {
            pair
            for rows in rows_by_table.values()
            for row in rows
            for pair in row.file_attributes.items()
        }
        for column in sorted({column for column, _ in pairs}):
            values = sorted(value for name, value in pairs if name == column and value)
            if len(values) == 1:
                attributes[filename][column] = values[0]
            # A `by:` column may vary within a file, as with several speakers; it is then unused.
            elif values and not column.startswith("by:"):
                errors.append(
                    f"{filename}: its {column} is given as"
                    f" {format_truncated_list(map(repr, values))}"
                )
    return pd.DataFrame(list(attributes.values()), list(attributes), dtype=object).fillna("")
