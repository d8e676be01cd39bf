"""Recognise a data set that has precomputed features and no audio, for `scenebench init`."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from scenebench.base.errors import InputError
from scenebench.data.precomputed.arrays import ArraySource, open_array_source
from scenebench.data.precomputed.matching import match_arrays
from scenebench.data.readers.clip_table import read_clip_table
from scenebench.data.readers.file_listing import (
    has_array_suffix,
    has_audio_suffix,
    list_array_files,
    list_audio_files,
)
from scenebench.data.readers.layout_detection import Layout, detect_layout
from scenebench.data.readers.options import Columns, ReadingOptions
from scenebench.data.readers.table_discovery import MAX_CANDIDATES, TABLE_SUFFIXES, inspect_table

MIN_FEATURE_COLUMNS = 4  # fewer numeric columns are probably metadata, such as an age


class PrecomputedLayout(NamedTuple):
    layout: Layout
    sources: dict[Path, tuple[int, ...]]  # directory or table -> the shape of its first array


def detect_precomputed_layout(path: Path) -> PrecomputedLayout | None:
    """Return None if `path` has or lists audio, or if no features match its clips."""
    if _has_audio(path):
        return None
    is_array_directory = path.is_dir() and any(list_array_files(path))
    directory = path if path.is_dir() else path.parent
    tables = _list_tables(path) if path.is_dir() else [path]
    candidates = [*sorted(directory.glob("[!.]*/"))[:MAX_CANDIDATES], *_list_tables(directory)]
    for table in tables:
        for group in (candidates, [directory]):
            if sources := dict(_match_sources(table, group)):
                return PrecomputedLayout(Layout(table, ReadingOptions()), sources)
    if not is_array_directory:
        return None
    for table in _list_tables(path / ".." if path.name in ("", "..") else path.parent):
        if sources := dict(_match_sources(table, [path])):
            return PrecomputedLayout(Layout(table, ReadingOptions()), sources)
    return PrecomputedLayout(detect_layout(path), {path: _read_shape(open_array_source(path))})


def _has_audio(path: Path) -> bool:
    if path.is_dir():
        return any(list_audio_files(path))
    if has_audio_suffix(path.name):
        return True
    table = inspect_table(path, path.parent.resolve().parent)
    return bool(table and not all(map(has_array_suffix, table.files.values())))


def _list_tables(directory: Path) -> list[Path]:
    paths = sorted(directory.glob("[!.~]*.*"))
    return list(islice((p for p in paths if p.suffix.lower() in TABLE_SUFFIXES), MAX_CANDIDATES))


def _match_sources(table: Path, candidates: list[Path]) -> Iterator[tuple[Path, tuple[int, ...]]]:
    """Yield the candidates with features for most clips of `table`, if that has labels."""
    try:
        rows = read_clip_table(table, Columns())
    except InputError:
        return
    if not {"label", "labels"} & set(rows):
        return
    for path in candidates:
        with suppress(InputError):
            source = open_array_source(path)
            matches = match_arrays(rows.filename, str(table.parent), source.names, str(path))
            shape = _read_shape(source)
            is_wide = path.is_dir() or shape >= (MIN_FEATURE_COLUMNS,)
            if is_wide and len(matches.names) > len(matches.errors):
                yield path, shape


def _read_shape(source: ArraySource) -> tuple[int, ...]:
    """Return () if none of the first arrays is valid, which a run then reports by name."""
    for name in source.names[:MAX_CANDIDATES]:
        with suppress(InputError):
            return source.load_array(name).shape
    return ()
