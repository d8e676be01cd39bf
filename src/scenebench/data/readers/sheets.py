"""Read a CSV file, TSV file or workbook into text cells, with columns identified by role."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from scenebench.base import limits
from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.readers import cells
from scenebench.data.readers.file_listing import AUDIO_SUFFIX
from scenebench.data.readers.workbooks import WORKBOOK_SUFFIXES, read_workbook

DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 50
# Decodes any bytes, which suffices to identify a file's format. It is never used for its values.
PROBE_ENCODING = "latin-1"
HeadersByRole = Mapping[str, Sequence[str]]


class Sheet(NamedTuple):
    """One candidate parse of a file: a workbook's sheet, or text split at one delimiter."""

    name: str  # the sheet name or the delimiter
    first_rows: list[list[str]]
    rows: Iterator[list[str]]


def normalize_header(header: str) -> str:
    """Remove case, punctuation and a unit of seconds: `Start (s)` becomes `start`."""
    text = unicodedata.normalize("NFKC", header).lower()
    return re.sub(r"[\W_]+", "", re.sub(r"[(\[](s|secs?|seconds)[)\]]", "", text))


def read_sheet(
    path: Path,
    headers_by_role: HeadersByRole,
    required_roles: Sequence[str],
    encoding: str | None = None,
    default_columns: Sequence[str] = (),
    preferred_roles: Sequence[str] = (),
) -> pd.DataFrame:
    """Return text cells indexed by row number. Columns are named by role, or else `by:<header>`.

    A role's first header takes precedence over its others. With `default_columns`, a list of audio
    files may lack a header row. A header row with one of `preferred_roles` takes precedence.
    """
    sheets = read_candidate_sheets(path, encoding)
    if default_columns and (lists := [s for s in sheets if _is_audio_list(s.first_rows)]):
        return _build_headerless_frame(path, _select_widest(lists), default_columns)
    required = [set(map(normalize_header, headers_by_role[role])) for role in required_roles]
    preferred = {
        normalize_header(header) for role in preferred_roles for header in headers_by_role[role]
    }
    matches = _find_headers(sheets, [*required, preferred]) or _find_headers(sheets, required)
    if len(matches) > 1 and path.suffix.lower() in WORKBOOK_SUFFIXES:
        names = format_truncated_list(repr(sheet.name) for sheet, _ in matches)
        raise InputError(f"{path}: the sheets {names} each contain a table. Keep only one.")
    if matches:
        sheet, index = max(matches, key=lambda match: len(match[0].first_rows[match[1]]))
        header, *body = _read_rows(islice(sheet.rows, index, None), path)
        columns = _assign_column_names(path, header, headers_by_role)
        return _build_frame(path, columns, body, index + 2, header)
    widest = _select_widest(sheets)
    widths = {len(row) for row in widest.first_rows if row}
    if default_columns and (widths == {1} or (widths == {2} and widest.name == "\t")):
        return _build_headerless_frame(path, widest, default_columns)
    actual: list[str] = max(widest.first_rows, key=lambda row: sum(map(bool, row)), default=[])
    expected = "; ".join(
        f"{role} (headed {' or '.join(headers_by_role[role])})" for role in required_roles
    )
    raise InputError(
        f"{path}: no header row has {expected}. Found:"
        f" {format_truncated_list(actual, 12) or 'nothing'}. Rename the"
        " columns, or name yours in the config: columns: {filename: wav}."
    )


def reject_spreadsheet_errors(path: Path, table: pd.DataFrame) -> None:
    """Raise for cells like `#N/A`, which would otherwise be read as names."""
    errors = [
        f"row {row}: {str(name).removeprefix('by:')} is {cell}"
        for name, column in table.items()
        if (invalid := list(filter(cells.SPREADSHEET_ERROR.fullmatch, column.unique())))
        for row, cell in column[column.isin(invalid)].items()
    ]
    raise_if_errors(
        f"{path} has formulas that failed, or were never calculated:",
        errors,
        "Fix them in a spreadsheet program, and save the table from there.",
    )


def parse_time_columns(path: Path, table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return `table` with `columns` converted to seconds, and NaN for empty cells."""
    if not columns:
        return table
    seconds = {
        name: cells.map_unique(table[name], cells.parse_seconds).astype(float) for name in columns
    }
    times = pd.concat([table[name] for name in columns]).drop_duplicates()
    errors = [
        f"row {row}: {cell!r} could be thousands or decimals"
        for row, cell in cells.find_ambiguous_times(times).items()
    ]
    errors += [
        f"row {row}: {name} is {cell!r}"
        for name in columns
        for row, cell in table[name][seconds[name] < 0].items()
    ]
    raise_if_errors(
        f"{path} has invalid times:", errors, "Write seconds like 1234.5, or like 20:34.5."
    )
    return table.assign(**seconds)


def read_candidate_sheets(path: Path, encoding: str | None) -> list[Sheet]:
    limits.enforce_limit(
        path.stat().st_size, limits.MAX_TABLE_BYTES, f"bytes in {path}", "Split it."
    )
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return split_text(path, read_text(path, encoding))
    return [
        Sheet(name, rows[:HEADER_SEARCH_ROWS], iter(rows)) for name, rows in read_workbook(path)
    ]


def read_text(path: Path, encoding: str | None) -> str:
    """Decode as Unicode, or else as `encoding`. A legacy encoding is never guessed."""
    content = path.read_bytes()
    has_utf16_bom = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for codec in filter(None, ["utf-16" if has_utf16_bom else "utf-8", encoding]):
        try:
            text = content.decode(codec)
        except UnicodeDecodeError as error:
            error_offset = error.start
        else:
            if "\0" not in text:
                return text.replace("\ufeff", "")
            error_offset = content.index(0)
    line_number = len(content[: error_offset + 1].splitlines())
    line = repr(content.splitlines()[line_number - 1][:120])[2:-1]
    raise InputError(
        f"{path} is not {f'Unicode or {encoding}' if encoding else 'Unicode'} text. Line"
        f' {line_number} reads: {line}\nSave it as "CSV UTF-8", or name its encoding in the config,'
        " such as `encoding: cp1252` for Western Windows."
    )


def split_text(path: Path, text: str) -> list[Sheet]:
    """Return one lazily parsed sheet for each delimiter."""
    return [
        Sheet(
            delimiter,
            list(islice(_parse_csv(path, text, delimiter, strict=False), HEADER_SEARCH_ROWS)),
            _parse_csv(path, text, delimiter, strict=True),
        )
        for delimiter in DELIMITERS
    ]


def _parse_csv(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    row_count, line_count = 0, 0
    try:
        for row in reader:
            is_multiline = reader.line_num > line_count + 1
            if strict and is_multiline and any(_is_between_ditto_marks(c, delimiter) for c in row):
                raise csv.Error('a lone " runs on into the next row')
            row_count, line_count = row_count + 1, reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(
            f"{path} is not a readable table at row {row_count + 1} ({error}). Check for an"
            " unclosed quote or a ditto mark."
        ) from None


def _is_between_ditto_marks(cell: str, delimiter: str) -> bool:
    """Two cells that hold only `"` parse as one quoted cell, which swallows the rows between."""
    text, boundaries = cell.strip(" "), (delimiter, "\r", "\n")
    return delimiter in text and text.startswith(boundaries) and text.endswith(boundaries)


def _select_widest(sheets: list[Sheet]) -> Sheet:
    return max(sheets, key=lambda sheet: sum(map(len, sheet.first_rows)))


def _is_audio_list(rows: list[list[str]]) -> bool:
    names = [row[0].strip() for row in rows if "".join(row).strip()]
    return bool(names) and all(map(AUDIO_SUFFIX.search, names[:2]))


def _build_headerless_frame(path: Path, sheet: Sheet, columns: Sequence[str]) -> pd.DataFrame:
    body = _read_rows(sheet.rows, path)
    numbered = [f"by:column {index + 1}" for index in range(max(map(len, body)))]
    return _build_frame(path, [*columns[: len(numbered)], *numbered[len(columns) :]], body, 1, [])


def _find_headers(sheets: list[Sheet], header_sets: list[set[str]]) -> list[tuple[Sheet, int]]:
    """Return each sheet with the index of its first row that intersects all `header_sets`."""
    matches = []
    for sheet in sheets:
        for index, row in enumerate(sheet.first_rows):
            headers = set(map(normalize_header, row))
            if all(headers & accepted for accepted in header_sets):
                matches.append((sheet, index))
                break
    return matches


def _read_rows(rows: Iterable[list[str]], path: Path) -> list[list[str]]:
    result = list(islice(rows, limits.MAX_CLIPS + 2))
    limits.enforce_limit(
        len(result) - 1, limits.MAX_CLIPS, f"or more rows in {path}", "Use a subset of the data."
    )
    return result


def _assign_column_names(
    path: Path, header: list[str], headers_by_role: HeadersByRole
) -> list[str]:
    """Name each column by its role, else `by:<header>`, else '' if its header is empty."""
    names = [f"by:{cell.strip()}" if cell.strip() else "" for cell in header]
    for role, (primary, *aliases) in headers_by_role.items():
        for accepted in ({normalize_header(primary)}, set(map(normalize_header, aliases))):
            indices = [
                index
                for index, cell in enumerate(header)
                if normalize_header(cell) in accepted and names[index].startswith("by:")
            ]
            if len(indices) > 1:
                raise InputError(
                    f"{path}: the columns"
                    f" {format_truncated_list(repr(header[i]) for i in indices)} could each be the"
                    f" {role}. Keep one, or name it in the config: columns: {{{role}: ...}}."
                )
            if indices:
                names[indices[0]] = role
                break
    return [
        name if names.index(name) == index or not name else f"{name} {index + 1}"
        for index, name in enumerate(names)
    ]


def _build_frame(
    path: Path, columns: list[str], body: list[list[str]], first_row_number: int, header: list[str]
) -> pd.DataFrame:
    """Skip empty rows and repeated headers, and pad short rows."""
    width = max(index for index, name in enumerate(columns) if name) + 1
    rows = {
        number: row
        for number, row in enumerate(body, first_row_number)
        if row != header and "".join(row).strip()
    }
    raise_if_errors(
        f"{path} has rows that do not match its header:",
        [
            f"row {number}: {format_truncated_list(row[width:])} is beyond the last column"
            for number, row in rows.items()
            if len(row) > width and "".join(row[width:]).strip()
        ],
        "Quote cells that contain the delimiter.",
    )
    if not rows:
        raise InputError(f"{path} has no rows.")
    padded = [row if len(row) == width else (row + [""] * width)[:width] for row in rows.values()]
    table = pd.DataFrame(padded, index=list(rows), columns=columns[:width], dtype=object)
    return table[[name for name in columns if name]]
