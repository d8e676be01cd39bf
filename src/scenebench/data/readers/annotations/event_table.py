"""Detect the format of an annotation file, and split it into text cells."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.readers import cells
from scenebench.data.readers.clip_table import CLIP_HEADERS
from scenebench.data.readers.file_listing import has_audio_suffix
from scenebench.data.readers.options import Columns, ReadingOptions
from scenebench.data.readers.sheets import (
    HEADER_SEARCH_ROWS,
    PROBE_ENCODING,
    Sheet,
    normalize_header,
    read_candidate_sheets,
    read_text,
)
from scenebench.data.readers.validation import RECORDING_HEADER
from scenebench.data.readers.workbooks import WORKBOOK_SUFFIXES

ANNOTATION_SUFFIXES = {".txt", ".csv", ".tsv", ".ann", ".lab", *WORKBOOK_SUFFIXES}
# Each role takes the first of its headers that a table has. `label_column` chooses the label.
EVENT_HEADERS = {
    "filename": [
        *("Begin Path", "Begin File", *CLIP_HEADERS["filename"]),
        *("audio_file", "audio_filename", "audio_path", "sound_file", "sound_files", "wav_file"),
    ],
    "start": ["Begin Time (s)", *CLIP_HEADERS["start"], "onset_s", "begin"],
    "end": [*CLIP_HEADERS["end"], "offset_s"],
    "onset": ["onset"],
    "offset": ["offset"],
    "duration": ["duration", "Delta Time (s)"],
    "file_offset": ["File Offset (s)"],
    "selection": ["Selection"],
    "channel": ["Channel"],
    "recording": CLIP_HEADERS["recording"],
    "fold": CLIP_HEADERS["fold"],
    "confidence": ["confidence", "score", "probability"],
}
ERROR_LIST_HEADER = "Detection Error"  # marks a report's table of misses and false alarms
AUDACITY_ROLES = ["start", "end", "label", "confidence"]
QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
# A line, continued over the line breaks in cells that a spreadsheet program has quoted. Such a cell
# has no tab, whereas the text between two ditto marks in different rows always has one.
RAVEN_ROW = re.compile(r'((?:\t"(?:[^"\t]|"")*"(?=[\t\n]|$)|[^\n])*)\n?')


class Row(NamedTuple):
    number: int  # 1-based, as in an editor
    cells: list[str]


@dataclass(frozen=True, eq=False)
class EventTable:
    path: Path
    header: list[str]  # empty for formats without a header row
    roles: dict[str, int]  # role, or `by:<header>` for a column such as `site` -> column index
    rows: list[Row]  # padded to the width of the table

    @cached_property
    def column_indices(self) -> dict[str, int]:
        """The index of the first column with each normalised header."""
        return _index_headers(self.header)

    @property
    def is_raven(self) -> bool:
        return "selection" in self.roles or "begintime" in self.column_indices

    @property
    def is_error_list(self) -> bool:
        return normalize_header(ERROR_LIST_HEADER) in self.column_indices

    def get_values(self, column_index: int) -> list[str]:
        return [row.cells[column_index] for row in self.rows]

    def assign_role(self, role: str, column_index: int) -> "EventTable":
        return replace(self, roles=self.roles | {role: column_index})


def list_annotation_files(path: Path) -> Iterator[tuple[Path, str]]:
    """Yield each file that may contain annotations, with its path relative to `path`."""
    if not path.is_dir() and not has_audio_suffix(path.name):
        yield path, path.name
    for directory, subdirectories, filenames in os.walk(path):
        subdirectories[:] = sorted(n for n in subdirectories if n[0] != "." and n != "__MACOSX")
        for file in (Path(directory, name) for name in sorted(filenames) if name[0] not in ".~"):
            if file.suffix.lower() in ANNOTATION_SUFFIXES:
                yield file, file.relative_to(path).as_posix()


def read_event_table(path: Path, options: ReadingOptions) -> EventTable | None:
    """Return None if the file is in no annotation format, such as a README or a log."""
    try:
        if _parse_file(path, options.columns, PROBE_ENCODING, header_only=True) is None:
            return None
    except InputError:
        return None
    return _parse_file(path, options.columns, options.encoding, header_only=False)


def _parse_file(
    path: Path, columns: Columns, encoding: str | None, header_only: bool
) -> EventTable | None:
    sheets = []
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        text = re.sub("\r\n?", "\n", read_text(path, encoding))
        lines = text.split("\n")
        if _is_audacity_track(lines):
            return _parse_audacity_track(path, [] if header_only else lines)
        if any(map(_is_raven_header, lines[:HEADER_SEARCH_ROWS])):
            if header_only:
                lines = lines[:HEADER_SEARCH_ROWS]
            elif '"' in text:
                lines = RAVEN_ROW.findall(text)
            rows = list(map(_split_at_tabs, lines))
            sheets = [Sheet("\t", rows[:HEADER_SEARCH_ROWS], iter(rows))]
    sheets = sheets or read_candidate_sheets(path, encoding)
    configured = columns.model_dump(exclude_none=True)
    headers_by_role = {
        role: list(map(normalize_header, [configured.get(role, ""), *headers]))
        for role, headers in EVENT_HEADERS.items()
    }
    for sheet in sheets:
        for index, header in enumerate(sheet.first_rows):
            if roles := _assign_roles(header, headers_by_role):
                body = [] if header_only else _number_rows(sheet.rows, index + 1, header)
                return _build_table(path, [cell.strip() for cell in header], roles, body)
    for sheet in sheets:
        if role_names := _detect_dcase_columns(sheet.first_rows):
            body = [] if header_only else _number_rows(sheet.rows)
            roles = {role: index for index, role in enumerate(role_names)}
            return EventTable(path, [], roles, _pad_rows(body, len(roles)))
    return None


def _is_raven_header(line: str) -> bool:
    return "\t" in line and "begintime" in map(normalize_header, line.split("\t"))


def _split_at_tabs(line: str) -> list[str]:
    """Split without CSV quoting, which Raven and Audacity lack: `"` is an ordinary character."""
    return [_unquote_cell(cell.strip()) for cell in line.split("\t")]


def _unquote_cell(cell: str) -> str:
    """Remove the quotes that a spreadsheet program adds around a whole cell on saving."""
    is_quoted = cell.startswith('"') and QUOTED_CELL.fullmatch(cell)
    return cell[1:-1].replace('""', '"').strip() if is_quoted else cell


def _split_track_line(line: str) -> list[str]:
    if "\t" in line:
        return _split_at_tabs(line)
    tokens = [_unquote_cell(token) for token in line.split()]
    return [*tokens[:2], _unquote_cell(" ".join(tokens[2:]))]


def _is_audacity_track(lines: list[str]) -> bool:
    """An empty file is a track without labels."""
    first_line = next((line for line in lines if line.strip()), None)
    if first_line is None:
        return True
    return all(cells.parse_seconds(cell) >= 0 for cell in _split_track_line(first_line)[:2])


def _parse_audacity_track(path: Path, lines: list[str]) -> EventTable:
    """Skip the frequency lines, which start with a backslash. A detector appends a confidence."""
    rows = [row for row in _number_rows(map(_split_track_line, lines)) if row.cells[0] != "\\"]
    raise_if_errors(
        f"{path} has cells after the label:",
        [
            f"row {row.number}: {format_truncated_list(extra_cells)}"
            for row in rows
            if (extra_cells := list(filter(None, row.cells[3:])))
            and (extra_cells[1:] or not cells.NUMBER.fullmatch(row.cells[3]))
        ],
        "Give only a start, an end and a label, or add a header row.",
    )
    roles = {role: index for index, role in enumerate(AUDACITY_ROLES)}
    return EventTable(path, [], roles, _pad_rows(rows, len(roles)))


def _detect_dcase_columns(rows: list[list[str]]) -> list[str] | None:
    """Return the roles in a headerless DCASE list. Older ones have the scene before the times."""
    row = next((row for row in rows if len(row) > 2 and row[2].strip()), [""])
    if not has_audio_suffix(row[0].strip()):
        return None
    for leading_roles in (["filename"], ["filename", "scene"]):
        times = row[len(leading_roles) : len(leading_roles) + 2]
        if len(times) == 2 and all(cells.parse_seconds(cell) >= 0 for cell in times):
            return [*leading_roles, "start", "end", "label"]
    return None


def _index_headers(header: list[str]) -> dict[str, int]:
    indices: dict[str, int] = {}
    for index, cell in enumerate(header):
        if key := normalize_header(cell):
            indices.setdefault(key, index)
    return indices


def _assign_roles(header: list[str], headers_by_role: dict[str, list[str]]) -> dict[str, int]:
    """Return each role's column index, or {} unless the row has headers for a start and an end."""
    indices = _index_headers(header)
    roles = {
        role: matches[0]
        for role, keys in headers_by_role.items()
        if (matches := [indices[key] for key in keys if key in indices])
    }
    if "onset" in roles and "offset" in roles:
        roles.setdefault("end", roles["offset"])
    if "start" not in roles or not roles.keys() & {"end", "duration"}:
        return {}
    return roles | {
        f"by:{header[index].strip()}": index
        for key, index in indices.items()
        if RECORDING_HEADER.fullmatch(key)
    }


def _number_rows(
    rows: Iterable[list[str]], skip_count: int = 0, header: list[str] | None = None
) -> list[Row]:
    """Drop empty rows, and repeated headers from concatenated tables."""
    return [
        Row(number, [cell.strip() for cell in row])
        for number, row in islice(enumerate(rows, 1), skip_count, None)
        if "".join(row).strip() and row != header
    ]


def _pad_rows(rows: list[Row], width: int) -> list[Row]:
    return [Row(number, values + [""] * (width - len(values))) for number, values in rows]


def _build_table(
    path: Path, header: list[str], roles: dict[str, int], rows: list[Row]
) -> EventTable:
    width = max(index for index, cell in enumerate(header) if cell) + 1
    raise_if_errors(
        f"{path} has cells beyond its last column:",
        [
            f"row {row.number}: {format_truncated_list(row.cells[width:])}"
            for row in rows
            if any(row.cells[width:])
        ],
        "Quote cells that contain the delimiter.",
    )
    return EventTable(path, header[:width], roles, _pad_rows(rows, width))
