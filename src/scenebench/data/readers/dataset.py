"""Entry point of the readers: from a table or directory to validated clips."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.readers.annotations.reader import read_annotations
from scenebench.data.readers.clip_table import read_clip_table
from scenebench.data.readers.directories import (
    has_class_directories,
    is_flat_layout,
    list_dataset_files,
    read_directory,
)
from scenebench.data.readers.file_listing import has_audio_suffix
from scenebench.data.readers.file_resolution import resolve_files
from scenebench.data.readers.gaps import has_gaps_between_rows
from scenebench.data.readers.label_formats import (
    LABEL_FORMATS,
    LabelledRows,
)
from scenebench.data.readers.options import ReadingOptions, TargetName
from scenebench.data.readers.patterns import apply_pattern
from scenebench.data.readers.table_discovery import discover_tables
from scenebench.data.readers.validation import validate_clips

DEFAULT_TARGET: TargetName = "single"
# File lists of DCASE evaluation sets, in order of preference: those with labels come first.
EVALUATION_LISTS = [
    f"{directory}{name}.{suffix}"
    for name in ("evaluate", "fold1_evaluate", "meta", "test", "fold1_test")
    for directory in ("evaluation_setup/", "")
    for suffix in ("txt", "csv")
]
# Directories for tables, which are siblings of the audio directory.
METADATA_DIRECTORIES = {"evaluation_setup", "meta", "metadata"}


@dataclass(frozen=True)
class ClipListing:
    root: Path  # file names are relative to it
    clips: pd.DataFrame  # in the form of `readers.validation`
    notes: list[str] = field(default_factory=list)  # the reader's decisions, shown to the user
    target: TargetName = DEFAULT_TARGET
    # Columns `filename`, `start`, `end` and `label`. If set, `clips` has whole unlabelled files.
    events: pd.DataFrame | None = None
    unannotated_files: list[str] = field(default_factory=list)


def read_clips(
    path: Path, options: ReadingOptions, is_evaluation: bool = False, has_audio: bool = True
) -> ClipListing:
    """Read a data set. File names are as on disk; missing files keep their name, for the audit.

    An evaluation set needs no labels, and ignores `options.annotations`. If `has_audio` is false,
    a table's files need not exist.
    """
    if options.annotations and not is_evaluation:
        return read_annotated_dataset(path, Path(options.annotations), options, has_audio=has_audio)
    if not path.is_dir():
        return _read_table_dataset(path, options, is_evaluation, has_audio)
    names = list_dataset_files(path)
    labels = _apply_label_pattern(names, options.label_pattern, path, is_evaluation)
    needs_table = not has_class_directories(names) and (is_evaluation or labels is None)
    if needs_table and (table_and_options := _find_table(path, options, is_evaluation)):
        table, options = table_and_options
        listing = _read_table_dataset(table, options, is_evaluation, has_audio)
        note = f"The clips of {path} are those listed in {table}"
        if (unlisted_count := len(names) - listing.clips.filename.nunique()) > 0:
            note += f", which omits {unlisted_count:,} of its audio files"
        listing.notes.append(f"{note}.")
        return listing
    needs_labels = labels is None and not (is_evaluation and is_flat_layout(names))
    rows = read_directory(path, names, needs_labels)
    if labels is not None:
        rows = rows.assign(label=labels)
    label_format = LABEL_FORMATS[options.target]
    labelled_rows = label_format.parse_directories(rows, str(path), options, is_evaluation)
    return _build_listing(path, labelled_rows, path, options, is_evaluation)


def _apply_label_pattern(
    names: list[str], pattern: str | None, origin: Path, is_evaluation: bool
) -> list[str] | None:
    if not pattern:
        return None
    labels = apply_pattern(pattern, names)
    unmatched = [name for name, label in zip(names, labels, strict=True) if not label]
    if not is_evaluation:  # evaluation files often have anonymised names
        raise_if_errors(f"In {origin}, label_pattern {pattern!r} finds no label for:", unmatched)
    return None if unmatched else labels


def _build_listing(
    root: Path,
    labelled_rows: LabelledRows,
    origin: Path,
    options: ReadingOptions,
    is_evaluation: bool,
) -> ClipListing:
    rows, target, notes = labelled_rows
    if target != DEFAULT_TARGET:  # which is validated more strictly unless the config names it
        options = options.model_copy(update={"target": target})
    clips = validate_clips(rows, str(origin), options, is_evaluation)
    return ClipListing(root, clips, notes + _describe_merged_recordings(rows, clips), target)


def read_annotated_dataset(
    path: Path,
    annotations: Path,
    options: ReadingOptions,
    is_evaluation: bool = False,
    has_audio: bool = True,
) -> ClipListing:
    """`path` is a directory of audio files, one audio file, or a table that lists them."""
    if options.target in ("single", "regression"):
        raise InputError("With `annotations` a window has any number of labels. Remove `target`.")
    if path.is_dir():
        root, rows = path, read_directory(path, list_dataset_files(path), needs_labels=False)
    elif has_audio_suffix(path.name):
        root, rows = path.parent, pd.DataFrame({"filename": [path.name]})
    else:
        # Secondary, because `columns` may refer to the annotation tables instead.
        rows = read_clip_table(path, options.columns, options.encoding, is_secondary=True)
        roots = list_audio_roots(path, options.audio_dir, is_evaluation)
        root, rows = _resolve_filenames(path, rows, roots, has_audio)
        rows = rows.rename(columns={"label": "by:label", "labels": "by:labels"})
    return attach_annotations(root, rows, path, annotations, options, is_evaluation)


def attach_annotations(
    root: Path,
    rows: pd.DataFrame,
    origin: Path,
    annotations: Path,
    options: ReadingOptions,
    is_evaluation: bool,
) -> ClipListing:
    """Keep the files of `rows` that `annotations` covers. `origin` names them in messages."""
    events, files, notes = read_annotations(annotations, rows.filename.unique(), options)
    is_annotated = rows.filename.isin(files.index)
    if unannotated := rows.filename[~is_annotated].unique().tolist():
        notes.append(
            "Left out as unchecked, since no annotation covers them:"
            f" {format_truncated_list(unannotated, 10)}. An empty table or track marks a file as"
            " checked, with no events."
        )
    rows = rows[is_annotated].join(files[files.columns.difference(rows.columns)], on="filename")
    listing = _build_listing(
        root, LabelledRows(rows, "multiple", notes), origin, options, is_evaluation
    )
    return replace(listing, events=events, unannotated_files=unannotated)


def find_evaluation_list(directory: Path) -> Path | None:
    return next(filter(Path.is_file, (directory / name for name in EVALUATION_LISTS)), None)


def _find_table(
    directory: Path, options: ReadingOptions, is_evaluation: bool
) -> tuple[Path, ReadingOptions] | None:
    """Return the clip table in `directory`, and the options that resolve its file names."""
    if is_evaluation:
        return (path, options) if (path := find_evaluation_list(directory)) else None
    tables = discover_tables(directory)
    if len(tables) > 1:
        names = format_truncated_list(table.path for table in tables)
        raise InputError(f"{directory} has several clip tables: {names}. Give one as `dataset`.")
    if not tables:
        return None
    return tables[0].path, options.model_copy(update={"audio_dir": str(tables[0].root)})


def _read_table_dataset(
    path: Path, options: ReadingOptions, is_evaluation: bool, has_audio: bool
) -> ClipListing:
    rows = read_clip_table(path, options.columns, options.encoding, is_evaluation)
    roots = list_audio_roots(path, options.audio_dir, is_evaluation)
    root, rows = _resolve_filenames(path, rows, roots, has_audio)
    pattern = None if is_evaluation and {"label", "labels"} & set(rows) else options.label_pattern
    if labels := _apply_label_pattern(rows.filename.tolist(), pattern, path, is_evaluation):
        rows = rows.assign(label=labels)
    labelled_rows = LABEL_FORMATS[options.target].parse_table(
        rows, str(path), options, is_evaluation
    )
    listing = _build_listing(root, labelled_rows, path, options, is_evaluation)
    if not is_evaluation and has_gaps_between_rows(listing.clips):
        listing.notes.append(
            f"Each row of {path} is one clip, so the scores measure the classification of"
            " pre-segmented audio, and the gaps between rows are unused. To detect events in whole"
            " files, give the table as `annotations` and the audio as `dataset`."
        )
    return listing


def _resolve_filenames(
    table: Path, rows: pd.DataFrame, roots: list[Path], has_audio: bool
) -> tuple[Path, pd.DataFrame]:
    names = rows.filename.tolist()
    root, files = resolve_files(names, roots)
    if has_audio and not files:
        raise InputError(
            f"None of the files that {table} lists is in {root}:"
            f" {format_truncated_list(names, 3)}. File names are relative to the table, unless"
            " `audio_dir` names another directory."
        )
    return root, rows.assign(filename=[files.get(name, name) for name in names])


def list_audio_roots(table: Path, audio_dir: str | None, is_evaluation: bool) -> list[Path]:
    configured = [Path(audio_dir)] if audio_dir else []
    if configured and not is_evaluation:
        return configured
    # `audio_dir` comes last for an evaluation set, whose names may also occur in the training data.
    parents = [table.parent]
    if table.parent.resolve().name in METADATA_DIRECTORIES:
        parents.append(table.parent.resolve().parent)
    return [*parents, *(parent / "audio" for parent in parents), *configured]


def _describe_merged_recordings(rows: pd.DataFrame, clips: pd.DataFrame) -> list[str]:
    original = rows.recording.unique() if "recording" in rows else []
    if not (merged := set(original) - {"", *clips.recording.unique()}):
        return []
    return [
        "Recording names that differ only in case, spacing or leading zeros were merged, such as"
        f" {format_truncated_list(map(repr, sorted(merged)), 3)}."
    ]
