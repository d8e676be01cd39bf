"""Match the file names of clips to the names of arrays."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scenebench.base.errors import format_truncated_list
from scenebench.data.readers.file_listing import strip_array_suffix, strip_audio_suffix

PathParts = tuple[str, ...]


class ArrayMatches(NamedTuple):
    names: dict[str, str]  # clip file name -> array name
    errors: dict[str, str]  # clip file name -> the reason why it has no array


def match_arrays(
    filenames: Iterable[str], root: str, array_names: Iterable[str], array_root: str
) -> ArrayMatches:
    """Match names that differ only in their extension and in leading directories.

    `dog/1.wav` matches `dog/1.npy`, `1.npy` or `train/dog/1.npy`, but never `cat/1.npy`. The roots
    are the directories that the names are relative to. No array is matched to two files.
    """
    names, errors, array_names = {}, {}, list(array_names)
    pending = list(dict.fromkeys(filenames))
    root_parts = _split_path(os.path.abspath(root))
    for keeps_extension in (True, False):  # `a.wav.npy` takes precedence over `a.npy`
        if not pending:
            break
        index = _ArrayIndex(array_names, array_root, keeps_extension)
        for filename in pending:
            candidates = index.find_candidates(_split_name(filename, keeps_extension), root_parts)
            if len(candidates) == 1:
                names[filename] = candidates[0]
            elif candidates:
                errors[filename] = f"ambiguous: it matches {format_truncated_list(candidates, 3)}"
        pending = [name for name in pending if name not in names and name not in errors]
    errors |= dict.fromkeys(pending, "missing: there is no array with its name")
    filenames_by_array = defaultdict(list)
    for filename, name in names.items():
        filenames_by_array[name].append(filename)
    for name, sharing in filenames_by_array.items():
        if len(sharing) > 1:
            reason = f"ambiguous: {name} matches each of {format_truncated_list(sharing, 3)}"
            errors |= dict.fromkeys(sharing, reason)
    return ArrayMatches({key: name for key, name in names.items() if key not in errors}, errors)


class _ArrayIndex:
    def __init__(self, names: list[str], root: str, keeps_extension: bool) -> None:
        self._by_path: dict[PathParts, list[str]] = defaultdict(list)
        self._by_suffix: dict[PathParts, list[str]] = defaultdict(list)
        root_name = _split_path(os.path.abspath(root))[-1:]
        for name in names:
            parts = _split_name(name, keeps_extension)
            self._by_path[parts].append(name)
            for suffix in _list_suffixes(root_name + parts):
                self._by_suffix[suffix].append(name)

    def find_candidates(self, parts: PathParts, root_parts: PathParts) -> list[str]:
        """Prefer the array whose path is the longest suffix of the clip's."""
        for suffix in _list_suffixes(root_parts + parts):
            if suffix in self._by_path:
                return self._by_path[suffix]
        return self._by_suffix.get(parts, [])


def _split_path(path: str) -> PathParts:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _split_name(name: str, keeps_extension: bool) -> PathParts:
    stem = strip_array_suffix(name)
    return _split_path(stem if keeps_extension else strip_audio_suffix(stem))


def _list_suffixes(parts: PathParts) -> Iterator[PathParts]:
    return (parts[start:] for start in range(len(parts)))
