"""Read an evaluation set: clips, or whole files with timed events."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from scenebench.base.errors import InputError
from scenebench.data.readers import cells
from scenebench.data.readers.annotations.event_table import EventTable, read_event_table
from scenebench.data.readers.clip_table import read_clip_table
from scenebench.data.readers.dataset import (
    ClipListing,
    attach_annotations,
    find_evaluation_list,
    list_audio_roots,
    read_annotated_dataset,
    read_clips,
)
from scenebench.data.readers.file_listing import has_audio_suffix
from scenebench.data.readers.file_resolution import resolve_files
from scenebench.data.readers.gaps import has_gaps_between_rows, has_gaps_in_files
from scenebench.data.readers.options import DatasetForm, ReadingOptions

REMEDY = "Give the audio as `evaluation`, and the events as `evaluation_annotations`."


def read_evaluation_set(
    path: Path,
    annotations: str | None,
    options: ReadingOptions,
    training: DatasetForm,
    has_audio: bool = True,
) -> ClipListing:
    """An event list is never read as clips, which would leave out all the time between events."""
    if annotations:
        return read_annotated_dataset(
            path, Path(annotations), options, is_evaluation=True, has_audio=has_audio
        )
    table_path = find_evaluation_list(path) if path.is_dir() else path
    table = _read_event_list(table_path, options) if table_path else None
    if table and training.has_events:
        return _read_listed_files(table, options)
    clip_options = options.model_copy(update={"target": training.target})
    listing = read_clips(path, clip_options, is_evaluation=True, has_audio=has_audio)
    # Rows are legitimate clips if the training data is segmented in the same way.
    if table and not training.has_timed_rows and _omits_background(listing):
        raise InputError(
            f"evaluation: the rows of {table.path} are timed events with gaps between them, and"
            " scoring them as clips would count no false alarm. To detect events, give"
            " `annotations` for the training data. To classify the rows, cut them into files."
        )
    return listing


def _read_event_list(path: Path, options: ReadingOptions) -> EventTable | None:
    """Return None unless `path` is a table whose timed rows all have a label."""
    if has_audio_suffix(path.name) or not (table := read_event_table(path, options)):
        return None
    with suppress(InputError):  # Raven's and DCASE's headers are not those of a clip table
        rows = read_clip_table(path, options.columns, options.encoding, is_secondary=True)
        if {"start", "end"} <= set(rows):
            rows = rows[rows.start.notna()]
            if label_columns := [name for name in ("label", "labels") if name in rows]:
                return table if len(rows) and (rows[label_columns[0]] != "").all() else None
            # Without a label column in any form, the rows are clips to predict.
            return table if len(table.header) > len(set(table.roles.values())) else None
    return table


def _read_listed_files(table: EventTable, options: ReadingOptions) -> ClipListing:
    values = table.get_values(table.roles["filename"]) if "filename" in table.roles else []
    names = sorted(set(map(cells.normalize_filename, values)) - {""})
    roots = list_audio_roots(table.path, options.audio_dir, is_evaluation=True)
    root, files = resolve_files(names, roots) if names else (roots[0], {})
    if not files:
        raise InputError(
            f"evaluation: {table.path} lists timed events, and names no audio file in {root}."
            f" {REMEDY}"
        )
    rows = pd.DataFrame({"filename": sorted(set(files.values()))})
    listing = attach_annotations(root, rows, table.path, table.path, options, is_evaluation=True)
    listing.notes.append(
        f"The rows of {table.path} are timed events, so the evaluation searches the whole of each"
        " file that it names."
    )
    return listing


def _omits_background(listing: ClipListing) -> bool:
    """One trimmed span per file is a clip if it has one label, which needs no background."""
    if listing.target == "multiple":
        return has_gaps_in_files(listing.clips, listing.root)
    return has_gaps_between_rows(listing.clips)
