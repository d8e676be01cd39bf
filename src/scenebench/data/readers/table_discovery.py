"""Discover the tables that list a directory's audio, and guess their non-standard columns."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from scenebench.base.errors import InputError
from scenebench.data.readers import cells
from scenebench.data.readers.annotations.detector_output import DetectorOutputFilter
from scenebench.data.readers.annotations.event_table import read_event_table
from scenebench.data.readers.clip_table import CLIP_HEADERS
from scenebench.data.readers.file_listing import has_audio_suffix
from scenebench.data.readers.file_resolution import resolve_files
from scenebench.data.readers.label_formats import FALSE_CELLS, TRUE_CELLS
from scenebench.data.readers.numeric_labels import has_many_numbers
from scenebench.data.readers.options import Columns, ReadingOptions
from scenebench.data.readers.sheets import (
    PROBE_ENCODING,
    normalize_header,
    read_candidate_sheets,
    read_sheet,
)
from scenebench.data.readers.validation import RECORDING_HEADER
from scenebench.data.readers.workbooks import WORKBOOK_SUFFIXES

TABLE_SUFFIXES = {".csv", ".tsv", *WORKBOOK_SUFFIXES}
MAX_CANDIDATES = 30  # tables per directory, and audio roots per table
FILE_PROPERTY_HEADER = re.compile(".*id|index|no|number|duration.*|length.*|seconds|samplerate")
LIKELY_LABEL_HEADERS = [
    *("primarylabel", "species", "commonname", "emotion", "genre", "diagnosis", "word"),
    *("command", "keyword", "instrument", "calltype", "sound", "type", "target", "y"),
]


class DiscoveredTable(NamedTuple):
    path: Path
    root: Path  # its file names are relative to this
    files: dict[str, str]  # name in the table -> name on disk, for the files that exist
    columns: Columns  # guessed headers of the file name and label, if they are non-standard


def discover_tables(directory: Path, depth: int = 2) -> list[DiscoveredTable]:
    """Return the tables within `depth` levels that list audio, by descending file count.

    Detector output is excluded.
    """
    levels = (sorted(directory.glob("[!.]*/" * level + "[!.~]*.*")) for level in range(depth))
    paths = (path for level in levels for path in level if path.suffix.lower() in TABLE_SUFFIXES)
    tables = (inspect_table(path, directory) for path in islice(paths, MAX_CANDIDATES))
    detector_filter = DetectorOutputFilter()
    return sorted(
        (table for table in tables if table and not _is_detector_output(table, detector_filter)),
        key=lambda table: -len(table.files),
    )


def _is_detector_output(table: DiscoveredTable, detector_filter: DetectorOutputFilter) -> bool:
    try:
        events = read_event_table(table.path, ReadingOptions(encoding=PROBE_ENCODING))
    except InputError:
        return False
    return events is not None and detector_filter.is_detector_output(events)


def inspect_table(path: Path, directory: Path) -> DiscoveredTable | None:
    """Return None unless `path` lists audio files that exist near it or in `directory`."""
    subdirectories = (
        subdirectory
        for parent in (path.parent, directory)
        for subdirectory in sorted(parent.glob("[!.]*/"))[:MAX_CANDIDATES]
    )
    try:
        filename_header = _guess_filename_header(path)
        headers = [filename_header] if filename_header else CLIP_HEADERS["filename"]
        table = read_sheet(path, {"filename": headers}, ["filename"], PROBE_ENCODING)
        names = map(cells.normalize_filename, table.filename.unique())
        root, files = resolve_files(names, dict.fromkeys([path.parent, directory, *subdirectories]))
    except (InputError, OSError):
        return None
    if not files:
        return None
    label_header = _guess_label_header(table.drop(columns="filename"))
    columns = Columns(filename=filename_header, label=label_header)
    return DiscoveredTable(path, root, files, columns)


def _has_role(headers: Iterable[str], role: str) -> bool:
    standard = set(map(normalize_header, CLIP_HEADERS[role]))
    return not standard.isdisjoint(map(normalize_header, headers))


def _guess_filename_header(path: Path) -> str | None:
    """Return the header above a column of audio file names, or None if it is a standard one."""
    sheets = read_candidate_sheets(path, PROBE_ENCODING)
    if any(_has_role(row, "filename") for sheet in sheets for row in sheet.first_rows):
        return None
    for sheet in sorted(sheets, key=lambda sheet: -sum(map(len, sheet.first_rows))):
        for previous_row, row in zip(sheet.first_rows, sheet.first_rows[1:], strict=False):
            for header, cell in zip(previous_row, row, strict=False):
                if has_audio_suffix(cell) and header and not has_audio_suffix(header):
                    return header
    return None


def _guess_label_header(table: pd.DataFrame) -> str | None:
    """Return a likely header, or else that of the only categorical or measured column."""
    headers = [name.removeprefix("by:") for name in table]
    indicator_count = sum(set(table[n].str.lower()) <= TRUE_CELLS | FALSE_CELLS for n in table)
    is_wide = indicator_count > len(headers) / 2
    if _has_role(headers, "label") or _has_role(headers, "labels") or is_wide:
        return None
    categorical = {
        header: values
        for header, name in zip(headers, table, strict=True)
        if 1 < len(values := table[name].unique()) <= len(table) / 2
        and not any(_has_role([header], role) for role in CLIP_HEADERS)
    }
    for likely_header in LIKELY_LABEL_HEADERS:
        for header in categorical:
            if normalize_header(header) == likely_header:
                return header
    candidates = [
        header
        for header, values in categorical.items()
        if not all(map(cells.NUMBER.fullmatch, values))
        and not RECORDING_HEADER.fullmatch(normalize_header(header))
    ]
    measured = [
        header
        for header, name in zip(headers, table, strict=True)
        if not any(_has_role([header], role) for role in CLIP_HEADERS)
        and not RECORDING_HEADER.fullmatch(normalize_header(header))
        and not FILE_PROPERTY_HEADER.fullmatch(normalize_header(header))
        and has_many_numbers(table[name])
    ]
    candidates = [header for header in candidates if header not in measured] or measured
    return candidates[0] if len(candidates) == 1 else None
