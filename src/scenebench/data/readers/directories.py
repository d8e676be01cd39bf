"""Read a data set whose directories give the classes, and optionally the split."""

import re
from itertools import islice
from pathlib import Path

import pandas as pd

from scenebench.base import limits
from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.data.readers import cells
from scenebench.data.readers.file_listing import list_array_files, list_audio_files
from scenebench.data.readers.validation import SPLIT_ALIASES

SPLIT_NAMES = set().union(*SPLIT_ALIASES.values())
# Directory names that do not denote a class.
AUDIO_DIRECTORIES = {"audio", "audios", "clips", "data", "files", "recordings", "wav", "wavs"}


def list_dataset_files(root: Path) -> list[str]:
    """Return the relative paths of the audio files under `root`, or else of its .npy files."""
    names = list(islice(list_audio_files(root), limits.MAX_CLIPS + 1))
    names = names or list(islice(list_array_files(root), limits.MAX_CLIPS + 1))
    limits.enforce_limit(
        len(names), limits.MAX_CLIPS, f"or more files in {root}", "Use a subset of the data."
    )
    if not names:
        raise InputError(f"{root} contains no audio files.")
    undecodable = [ascii(name) for name in names if re.search("[\ud800-\udfff]", name)]
    raise_if_errors(f"{root} has file names that are not UTF-8:", undecodable, "Rename them.")
    return names


def get_top_directories(names: list[str]) -> set[str]:
    """Return the first path components, with '' for files at the top level."""
    return {name.partition("/")[0] if "/" in name else "" for name in names}


def has_class_directories(names: list[str]) -> bool:
    """Whether there are two or more directories at the top level, or under split directories."""
    if find_split_directories(names):
        names = [name.partition("/")[2] for name in names]
    return len(get_top_directories(names) - {""}) > 1


def find_split_directories(names: list[str]) -> set[str]:
    splits = {
        directory
        for directory in get_top_directories(names)
        if directory.lower() in SPLIT_NAMES or re.fullmatch(r"(?i)fold\W?_?\d+", directory)
    }
    return splits if len(splits) > 1 else set()


def is_flat_layout(names: list[str]) -> bool:
    """Whether all files are in one directory whose name is not a class."""
    directories = {name.rpartition("/")[0].lower() for name in names}
    return len(directories) == 1 and directories <= {"", *AUDIO_DIRECTORIES, *SPLIT_NAMES}


def read_directory(root: Path, names: list[str], needs_labels: bool = True) -> pd.DataFrame:
    """Return a row per file, labelled by its first directory below any split directory."""
    columns, components = {"filename": names}, [name.split("/") for name in names]
    if splits := find_split_directories(names):
        raise_if_errors(
            f"{root} has the split directories {format_truncated_list(sorted(splits))}, and also:",
            sorted({parts[0] for parts in components} - splits),
            "Move these elsewhere, or give a table.",
        )
        columns["fold"] = [cells.normalize_fold(parts.pop(0)) for parts in components]
    if needs_labels:
        raise_if_errors(
            f"{root} has audio that is in no class directory:",
            [name for name, parts in zip(names, components, strict=True) if len(parts) == 1],
            "Move it into one, or give a table. If the labels are in file names or annotations,"
            " `scenebench init` proposes `label_pattern` or `annotations`.",
        )
        columns["label"] = [cells.normalize_text(parts[0]) for parts in components]
    return pd.DataFrame(columns, dtype=object)
