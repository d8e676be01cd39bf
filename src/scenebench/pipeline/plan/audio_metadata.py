"""The header fields and checksums of audio files, cached between runs."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench.base.files import hash_file
from scenebench.data import audio
from scenebench.data.manifest import FILE_METADATA_DEFAULTS
from scenebench.pipeline.cache.file_metadata_cache import map_with_stat_cache
from scenebench.pipeline.cache.source_hash import SourceHasher


def _probe_file(path: str) -> list[Any]:
    """Return the manifest's audio columns. The audit reports unreadable files, all together."""
    try:
        rate, channels, length, codec, depth = audio.probe_audio(path)
    except audio.AudioError as error:
        return list((FILE_METADATA_DEFAULTS | {"digest": error.reason.partition(":")[0]}).values())
    return [hash_file(path), os.path.getsize(path), rate, channels, length, codec, depth]


def read_audio_metadata(
    root: str | Path, filenames: Iterable[str], hasher: SourceHasher
) -> pd.DataFrame:
    """Return a row for each distinct file name."""
    names = list(dict.fromkeys(filenames))
    cache_name = f"audio {root} {hasher.hash_modules([audio.__name__]).key}"
    rows = map_with_stat_cache(cache_name, [os.path.join(root, n) for n in names], _probe_file)
    return pd.DataFrame(
        [row or list(FILE_METADATA_DEFAULTS.values()) for row in rows],
        names,
        list(FILE_METADATA_DEFAULTS),
    )
