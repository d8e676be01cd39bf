"""Resolve the file names in a table to files on disk."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from scenebench.base.errors import format_truncated_list, raise_if_errors
from scenebench.data.readers.cells import normalize_case, normalize_text
from scenebench.data.readers.file_listing import strip_audio_suffix


class ResolvedFiles(NamedTuple):
    root: Path
    files: dict[str, str]  # name in the table -> name on disk, for the files that exist


class _DirectoryIndex:
    def __init__(self, path: str) -> None:
        try:
            self.entries = set(os.listdir(path))
        except (OSError, ValueError):
            self.entries = set()

    @cached_property
    def _entries_by_key(self) -> dict[str, list[str]]:
        entries_by_key = defaultdict(list)
        for entry in sorted(self.entries):
            entries_by_key[normalize_case(entry)].append(entry)
            if (stem := strip_audio_suffix(entry)) != entry:
                entries_by_key[normalize_case(stem)].append(entry)
        return entries_by_key

    def find_entries(self, name: str) -> list[str]:
        """Prefer an exact match, then one in the same case."""
        if name in self.entries or name == "..":
            return [name]
        candidates = self._entries_by_key.get(normalize_case(name), [])
        same_case = [
            entry
            for entry in candidates
            if normalize_text(name) in map(normalize_text, (entry, strip_audio_suffix(entry)))
        ]
        return same_case or candidates


def resolve_files(names: Iterable[str], roots: Iterable[Path]) -> ResolvedFiles:
    """Resolve `names` in the first of `roots` that contains the largest number of them.

    Matching ignores case, Unicode composition and a missing extension. Each directory is listed
    once, which is much faster than a `stat` per file.
    """
    requested = set(names)
    best: tuple[Path, dict[str, list[str]]] | None = None
    for root in roots:
        matches = _match_names(requested, root)
        if best is None or len(matches) > len(best[1]):
            best = root, matches
        if len(matches) == len(requested):
            break
    assert best
    root, matches = best
    raise_if_errors(
        f"These names match more than one file in {root}:",
        sorted(
            f"{name}: could be {format_truncated_list(files)}"
            for name, files in matches.items()
            if files[1:]
        ),
        "Write them as they are on disk.",
    )
    return ResolvedFiles(root, {name: files[0] for name, files in matches.items()})


def _match_names(names: set[str], root: Path) -> dict[str, list[str]]:
    @cache
    def index_directories(prefix: str) -> list[tuple[str, _DirectoryIndex]]:
        """`prefix` is empty or ends in a slash."""
        # The parent's listing gives the spelling on disk, even on a case-insensitive file system.
        prefixes = [f"{path}/" for path in find_paths(prefix[:-1])] if prefix.strip("/") else []
        if not prefixes and (prefix in ("", "/") or os.path.isdir(os.path.join(root, prefix))):
            prefixes = [prefix]
        return [(path, _DirectoryIndex(os.path.join(root, path))) for path in prefixes]

    def find_paths(name: str) -> list[str]:
        parent, slash, basename = name.rpartition("/")
        return [
            prefix + entry
            for prefix, directory in index_directories(parent + slash)
            for entry in directory.find_entries(basename)
        ]

    return {name: paths for name in names if (paths := find_paths(name))}
