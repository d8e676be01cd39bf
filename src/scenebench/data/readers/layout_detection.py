"""Detect a data set's layout, and derive the config keys with which it can be read."""

import glob
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from scenebench.base.errors import InputError
from scenebench.data.readers import cells
from scenebench.data.readers.annotations.detector_output import DetectorOutputFilter
from scenebench.data.readers.annotations.event_table import (
    list_annotation_files,
    read_event_table,
)
from scenebench.data.readers.annotations.pairing import AudioIndex, assign_filename_column
from scenebench.data.readers.clip_table import CLIP_HEADERS, read_clip_table
from scenebench.data.readers.directories import (
    find_split_directories,
    get_top_directories,
    has_class_directories,
    list_dataset_files,
)
from scenebench.data.readers.file_listing import has_audio_suffix
from scenebench.data.readers.gaps import has_gaps_in_files
from scenebench.data.readers.options import ReadingOptions
from scenebench.data.readers.patterns import (
    NameField,
    PatternProposal,
    apply_pattern,
    propose_patterns,
)
from scenebench.data.readers.sheets import PROBE_ENCODING, normalize_header, read_candidate_sheets
from scenebench.data.readers.table_discovery import DiscoveredTable, discover_tables, inspect_table

ANNOTATION_PATH_NAME = re.compile("(?i)annot|label|raven|selection|audacity|event|meta|table")
# A directory named after a person or site, such as `Actor_01`, `speaker3` or `siteA`.
RECORDING_DIRECTORY = re.compile(
    r"(?i:actor|speaker|spk|talker|singer|subject|subj|patient|participant|user|site|session)"
    r"([_ -].+|[A-Z\d].*)"
)
MAX_NAMES_FOR_ALTERNATIVE = 100_000  # proposing patterns for more takes many seconds


@dataclass(frozen=True)
class Layout:
    dataset: Path
    options: ReadingOptions
    proposal: PatternProposal | None = None  # set if labels are guessed from the file names
    alternative: "Alternative | None" = None
    unused_tables: list[Path] = field(default_factory=list)
    detector_tables: list[str] = field(default_factory=list)  # set if no annotations were found


@dataclass(frozen=True)
class Alternative:
    """A second plausible reading of the same data, which only the user can confirm."""

    condition: str  # when to prefer it
    layout: Layout


def detect_layout(path: Path) -> Layout:
    """Prefer a clip table, then annotations, then class directories, then the file names."""
    if has_audio_suffix(path.name) and path.is_file():
        siblings = sorted(path.parent.glob(f"{glob.escape(path.stem)}*"))
        return Layout(
            path, ReadingOptions(annotations=_find_annotations(siblings, [path.name], []))
        )
    if path.is_dir():
        return _detect_directory_layout(path)
    if not (table := inspect_table(path, _get_parent(path.parent))):
        return Layout(path, ReadingOptions())
    if _has_event_headers(table):
        return Layout(_get_audio_root(table), ReadingOptions(annotations=str(path)))
    return _build_event_layout(table) or _build_table_layout(table)


def _detect_directory_layout(path: Path) -> Layout:
    names = list_dataset_files(path)
    tables = discover_tables(path)
    if not tables and not has_class_directories(names):
        tables = [t for t in discover_tables(_get_parent(path)) if _has_files_under(t, path)]
    tables = [table for table in tables if not _has_event_headers(table)]
    detector_tables: list[str] = []
    siblings = [
        p for p in sorted(_get_parent(path).iterdir()) if ANNOTATION_PATH_NAME.search(p.name)
    ]
    annotations = _find_annotations([path, *siblings], names, detector_tables)

    if tables and (len(tables[0].files) > len(names) / 2 or not has_class_directories(names)):
        table, unused_tables = tables[0], [table.path for table in tables[1:]]
        if layout := _build_event_layout(table):
            if annotations and table.path.resolve().parent.is_relative_to(
                Path(annotations).resolve()
            ):
                # The table is one of several annotation files.
                options = ReadingOptions(annotations=annotations, columns=table.columns)
                return replace(layout, dataset=path, options=options)
            return replace(layout, unused_tables=unused_tables)
        layout = replace(_build_table_layout(table), unused_tables=unused_tables)
        if not annotations or _has_label_header(table) or Path(annotations) == table.path:
            return layout
        # With annotations, `columns.label` would refer to them, and not to this table of files.
        columns = table.columns.model_copy(update={"label": None})
        update = {"annotations": annotations, "columns": columns}
        return replace(layout, options=layout.options.model_copy(update=update))
    if annotations:
        return Layout(path, ReadingOptions(annotations=annotations))

    while len(directories := get_top_directories(names)) == 1 and (only := directories.pop()):
        path, names = path / only, [name.partition("/")[2] for name in names]
    if has_class_directories(names):
        layout = _build_directory_layout(path, names)
    else:
        layout = _build_pattern_layout(path, propose_patterns(names))
    return replace(layout, detector_tables=detector_tables)


def _get_parent(path: Path) -> Path:
    return path / ".." if path.name in ("", "..") else path.parent


def _find_annotations(
    candidates: list[Path], filenames: list[str], detector_tables: list[str]
) -> str | None:
    """Return the first candidate path with annotations, narrowed to the only entry that has any."""
    audio, detector_filter = AudioIndex(filenames), DetectorOutputFilter()

    def is_annotation_file(file: Path, name: str) -> bool:
        try:
            table = read_event_table(file, ReadingOptions(encoding=PROBE_ENCODING))
        except InputError:  # an invalid annotation file, which reading the data set will report
            return True
        if table is None or table.is_error_list:
            return False
        table = assign_filename_column(table, audio)
        values = table.get_values(table.roles["filename"]) if "filename" in table.roles else []
        if not audio.find_by_table_name(name) and not any(
            audio.find_by_name(cells.normalize_filename(value), name) for value in set(values)
        ):
            return False
        if detector_filter.is_detector_output(table):
            detector_tables.append(str(file))
            return False
        return True

    for path in candidates:
        entries = {
            name.split("/")[0]
            for file, name in list_annotation_files(path)
            if is_annotation_file(file, name)
        }
        if entries:
            entry = entries.pop()
            mirrors_audio = cells.normalize_case(entry) in audio.directories or bool(
                audio.find_by_table_name(entry)
            )
            return str(path if entries or mirrors_audio or path.is_file() else path / entry)
    return None


def _read_headers(table: DiscoveredTable) -> set[str]:
    sheets = read_candidate_sheets(table.path, PROBE_ENCODING)
    return {normalize_header(cell) for sheet in sheets for row in sheet.first_rows for cell in row}


def _has_event_headers(table: DiscoveredTable) -> bool:
    """True for DCASE's and Raven's headers. `start` and `end` could also delimit clips."""
    headers = _read_headers(table)
    return {"onset", "offset"} <= headers or bool({"eventlabel", "begintime"} & headers)


def _has_label_header(table: DiscoveredTable) -> bool:
    label_headers = map(normalize_header, CLIP_HEADERS["label"] + CLIP_HEADERS["labels"])
    return not _read_headers(table).isdisjoint(label_headers)


def _has_files_under(table: DiscoveredTable, directory: Path) -> bool:
    first_file = table.root / min(table.files.values())
    return first_file.parent.resolve().is_relative_to(directory.resolve())


def _build_table_layout(table: DiscoveredTable) -> Layout:
    audio_dir = None if table.root == table.path.parent else str(table.root)
    return Layout(table.path, ReadingOptions(columns=table.columns, audio_dir=audio_dir))


def _build_event_layout(table: DiscoveredTable) -> Layout | None:
    """Read a table with `start` and `end` as annotations if its rows leave gaps in their files."""
    with suppress(InputError):  # reading the data set will report it
        rows = read_clip_table(table.path, table.columns, PROBE_ENCODING)
        rows["filename"] = rows.filename.map(table.files)
        if has_gaps_in_files(rows.dropna(subset="filename"), table.root):
            alternative = Alternative(
                "The rows leave gaps in their files, so they are read as events to detect. If each"
                " row is a clip to classify instead, and new audio will be segmented the same way",
                _build_table_layout(table),
            )
            options = ReadingOptions(annotations=str(table.path), columns=table.columns)
            return Layout(_get_audio_root(table), options, alternative=alternative)
    return None


def _get_audio_root(table: DiscoveredTable) -> Path:
    """Return a directory that contains the table's files, whose paths may be absolute."""
    if not any(os.path.isabs(name) or name.startswith("../") for name in table.files.values()):
        return table.root
    parents = {os.path.abspath((table.root / name).parent) for name in table.files.values()}
    return Path(os.path.commonpath(parents))


def _build_pattern_layout(path: Path, proposal: PatternProposal) -> Layout:
    options = ReadingOptions(
        label_pattern=proposal.label.pattern if proposal.label else None,
        recording_pattern=proposal.recording.pattern if proposal.recording else None,
    )
    return Layout(path, options, proposal)


def _build_directory_layout(path: Path, names: list[str]) -> Layout:
    """Directories are classes, unless they are named like speakers and file names give a label."""
    by_class = Layout(path, ReadingOptions())
    pattern = "^[^/]+/([^/]+)/" if find_split_directories(names) else "^([^/]+)/"
    directories = NameField(pattern, apply_pattern(pattern, names))
    are_recordings = directories.has_format(RECORDING_DIRECTORY)
    if "" in directories.counts or (len(names) > MAX_NAMES_FOR_ALTERNATIVE and not are_recordings):
        return by_class
    proposal = propose_patterns(names)
    label_fields = [
        candidate
        for candidate in (proposal.label, *proposal.alternative_labels)
        if candidate and _spans_directories(candidate, directories)
    ]
    if not label_fields or not (are_recordings or label_fields[0] is proposal.label):
        return by_class
    proposal = PatternProposal(label_fields[0], directories, label_fields[1:])
    by_pattern = _build_pattern_layout(path, proposal)
    if are_recordings:
        condition = "The directories are read as recordings. If they are the classes instead"
        return replace(by_pattern, alternative=Alternative(condition, by_class))
    condition = "The directories are read as classes. If they are speakers or sites instead"
    return replace(by_class, alternative=Alternative(condition, by_pattern))


def _spans_directories(candidate: NameField, directories: NameField) -> bool:
    """Whether a typical value of `candidate` occurs in over half of the directories."""
    pairs = set(zip(candidate.values, directories.values, strict=True))
    directory_counts = Counter(value for value, _ in pairs)
    return median(directory_counts.values()) > len(directories.counts) / 2
