"""Values computed from files, cached until a file's size or timestamps change."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from scenebench.base import machine
from scenebench.base.files import hash_values, read_json, write_json
from scenebench.pipeline.cache.paths import METADATA

CHUNK_SIZE = 64


def _get_stat_signature(path: str) -> str | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # ctime also reveals new content under a restored mtime.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def map_with_stat_cache(
    cache_name: str,
    paths: Sequence[str],
    compute: Callable[[str], Any],
    max_threads: int = 8,
    directory: Path = METADATA,
) -> list[Any]:
    """Return `compute(path)`, which must be JSON data, for each path; None for a missing file."""
    cache_path, entries = directory / f"{hash_values(cache_name)}.json", {}
    with suppress(OSError, ValueError):
        entries = read_json(cache_path)
    signatures = {path: signature for path in paths if (signature := _get_stat_signature(path))}
    changed = [path for path in signatures if entries.get(path, [None])[0] != signatures[path]]

    def compute_entries(start: int) -> dict[str, list[Any]]:
        chunk = changed[start : start + CHUNK_SIZE]
        return {path: [signatures[path], compute(path)] for path in chunk}

    if changed:
        with ThreadPoolExecutor(min(max_threads, machine.count_cores())) as pool:
            for new_entries in pool.map(compute_entries, range(0, len(changed), CHUNK_SIZE)):
                entries |= new_entries
        with suppress(OSError):  # the cache only saves time
            write_json(cache_path, entries)
    return [entries[path][1] if path in signatures else None for path in paths]
