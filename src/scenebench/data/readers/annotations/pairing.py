"""Assign annotation tables, and their rows, to audio files."""

import re
from collections import defaultdict
from collections.abc import Iterable

from scenebench.base.errors import format_truncated_list
from scenebench.data.readers import cells
from scenebench.data.readers.annotations.event_rows import EventRow
from scenebench.data.readers.annotations.event_table import EventTable
from scenebench.data.readers.annotations.label_column import GROUP_BY_HEADER
from scenebench.data.readers.file_listing import (
    has_audio_suffix,
    strip_array_suffix,
    strip_audio_suffix,
)

# One of the suffixes that may follow the audio file's stem in a table's name. Any other text, such
# as the `.part2` of `a.part2.txt`, is part of the stem.
TABLE_NAME_SUFFIX = re.compile(
    r"(?i)(\.Table[._ ]?\d+(\..*)?|\.BirdNET\..*|\.(txt|csv|tsv)"
    r"|[._ -](labels?|annotations?|selections?|events|detections|audacity|raven))$"
)


class AudioIndex:
    """Look up a data set's audio files by the names that annotations use for them."""

    def __init__(self, filenames: Iterable[str]) -> None:
        self._files_by_basename: dict[str, list[str]] = defaultdict(list)
        self._first_files: dict[str, str] = {}  # by parent directory
        self.directories: set[str] = set()
        for filename in sorted(filenames):
            parent, _, basename = cells.normalize_case(filename).rpartition("/")
            for key in {basename, strip_audio_suffix(strip_array_suffix(basename))}:
                self._files_by_basename[key].append(filename)
            self._first_files.setdefault(parent, filename)
            self.directories |= _get_directories(filename)

    def find_by_name(self, name: str, table_name: str = "") -> list[str]:
        """Return the files with that base name that share most directories with it or its table.

        Recorders at different sites write equal names, so a file in another site's directory never
        matches.
        """
        basename = cells.normalize_case(name.rpartition("/")[2])
        files = self._files_by_basename.get(basename) or self._files_by_basename.get(
            strip_audio_suffix(basename), []
        )
        if "/" in name and name in files:
            return [name]
        context = _get_directories(name) | _get_directories(table_name)
        directories = {file: _get_directories(file) for file in files}
        max_common = max((len(context & names) for names in directories.values()), default=0)
        return [
            file
            for file, names in directories.items()
            if len(context & names) == max_common
            and not (names - context and (context - names) & self.directories)
        ]

    def find_by_table_name(self, table_name: str) -> list[str]:
        """Find `a.wav` for `a.txt`, `a.wav.csv`, `a_labels.txt` or `a.Table.1.selections.txt`."""
        stem = table_name.rpartition(".")[0] or table_name
        while not (files := self.find_by_name(stem)):
            stem, suffix_count = TABLE_NAME_SUFFIX.subn("", stem, count=1)
            if not suffix_count:
                break
        return files

    def is_first_in_directory(self, filename: str) -> bool:
        return self._first_files[cells.normalize_case(filename).rpartition("/")[0]] == filename


def _get_directories(path: str) -> set[str]:
    return set(cells.normalize_case(path).split("/")[:-1])


def assign_filename_column(table: EventTable, audio: AudioIndex) -> EventTable:
    """Recognise a file name column with a non-standard header by its contents."""
    if "filename" in table.roles:
        return table
    for key, index in table.column_indices.items():
        if key in GROUP_BY_HEADER or key in ("endfile", "endpath"):
            continue
        values = table.get_values(index)
        if values and all(_is_audio_name(value, audio) for value in dict.fromkeys(values)):
            return table.assign_role("filename", index)
    return table


def _is_audio_name(cell: str, audio: AudioIndex) -> bool:
    """A bare number is not evidence: `Selection` would match files named 1.wav and 2.wav."""
    if has_audio_suffix(cell):
        return True
    return not cells.NUMBER.fullmatch(cell) and bool(audio.find_by_name(cell))


def group_rows_by_audio(
    table: EventTable, table_name: str, rows: list[EventRow], audio: AudioIndex, errors: list[str]
) -> dict[str, list[EventRow]]:
    """Return the rows for each audio file. An empty table yields its file, with no rows."""
    default_files = audio.find_by_table_name(table_name)
    rows_by_name: dict[str, list[EventRow]] = defaultdict(list, {} if rows else {"": []})
    for row in rows:
        rows_by_name[row.filename].append(row)
    matches = {name: audio.find_by_name(name, table_name) for name in rows_by_name if name}
    if len(matches) == 1 and len(default_files) == 1:
        # The table's name resolves a tie between files, but never overrides the name in a row.
        matches = {
            name: default_files if default_files[0] in files else files
            for name, files in matches.items()
        }
    if all(files == default_files for files in matches.values()):
        matches[""] = default_files

    rows_by_file: dict[str, list[EventRow]] = defaultdict(list)
    for name, name_rows in rows_by_name.items():
        files = matches.get(name)
        location = table_name
        if name or len(rows_by_name) > 1:
            location += f" (row {name_rows[0].row_number})"
        if files is None:
            errors.append(f"{location}: no file name")
        elif not files:
            errors.append(
                f"{location}: there is no audio file {repr(name) if name else 'of its name'}"
            )
        elif files[1:]:
            errors.append(
                f"{location}: it could be for {format_truncated_list(files)}; mirror the audio"
                " directories"
            )
        elif name and _may_have_cumulative_times(table, table_name, files[0], audio):
            errors.append(
                f"{location}: its times may count from an earlier file than {name!r}. Add the"
                " measurement `File Offset (s)` in Raven, or name the table after its audio file"
            )
        else:
            rows_by_file[files[0]] += name_rows
    return rows_by_file


def _may_have_cumulative_times(
    table: EventTable, table_name: str, filename: str, audio: AudioIndex
) -> bool:
    """Whether a Raven table without offsets may be for a sequence that starts before `filename`."""
    if not table.is_raven or "file_offset" in table.roles:
        return False
    if default_files := audio.find_by_table_name(table_name):
        return filename not in default_files
    stem = strip_audio_suffix(filename.rpartition("/")[2])
    has_stem = re.search(rf"(?i)(?<![^\W_]){re.escape(stem)}(?![^\W_])", table.path.name)
    return not (has_stem or audio.is_first_in_directory(filename))


def find_misplaced_tables(filename: str, table_names: Iterable[str]) -> list[str]:
    """If `a/1.txt` and `b/1.txt` both matched `a/1.wav`, report that `b/1.wav` is missing."""
    common_counts_by_basename: dict[str, dict[str, int]] = defaultdict(dict)
    for name in table_names:
        common_count = len(_get_directories(name) & _get_directories(filename))
        common_counts_by_basename[name.rpartition("/")[2]][name] = common_count
    return [
        f"{name}: there is no audio file of its name, apart from {filename}"
        for common_counts in common_counts_by_basename.values()
        for name, common_count in common_counts.items()
        if common_count < max(common_counts.values())
    ]
