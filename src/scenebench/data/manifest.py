"""The manifest: validated clips joined with the metadata of their audio files.

To the columns of `readers.validation` it adds each file's `digest`, `bytes`, `rate`, `channels`,
`length` (seconds), `codec` and `bit_depth`, and each clip's `seconds` and `shard`.
"""

from typing import Any

import numpy as np
import pandas as pd
import xxhash

from scenebench.base import limits
from scenebench.base.errors import raise_if_errors
from scenebench.data.windows import label_windows

CLIP_KEY_COLUMNS = ["filename", "start", "end"]
FILE_METADATA_DEFAULTS = {
    "digest": "",
    "bytes": 0,
    "rate": 0,
    "channels": 0,
    "length": 0.0,
    "codec": "",
    "bit_depth": 0,
}


def format_clip_location(clip: Any) -> str:
    """Format a manifest row's file name, with its row number in the user's table if it has one."""
    return f"{clip.filename} (row {clip.row})" if clip.row else clip.filename


def get_role_columns(clips: pd.DataFrame) -> list[str]:
    return [name for name in clips if name.startswith("role:")]


def build_manifest(
    clips: pd.DataFrame,
    file_metadata: pd.DataFrame | None,
    clip_seconds: float | None,
    events: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Join the file metadata (indexed by file name; None without audio) and segment long files.

    With `events`, each window is labelled by its events.
    """
    if file_metadata is None:
        assert events is None, "windows require the file durations"
        return clips.assign(**FILE_METADATA_DEFAULTS, seconds=0.0)
    clips = clips.join(file_metadata, on="filename", validate="many_to_one").reset_index(drop=True)
    if events is not None:
        assert clip_seconds, "events require a window length"
        clips = label_windows(_segment_clips(clips, clip_seconds), events)
    elif clip_seconds:
        clips = _segment_clips(clips, clip_seconds)
    clips["seconds"] = _compute_durations(clips)
    too_long = clips[clips.seconds > limits.MAX_CLIP_SECONDS]
    raise_if_errors(
        f"These clips are past the limit of {limits.MAX_CLIP_SECONDS:,} seconds:",
        [f"{format_clip_location(clip)}: {clip.seconds:,.0f} s" for clip in too_long.itertuples()],
        "Give `start` and `end` in a table, or (except for an evaluation set) set `clip_seconds`.",
    )
    return clips


def _compute_durations(clips: pd.DataFrame) -> pd.Series:
    return (np.fmin(clips.end, clips.length) - clips.start.fillna(0)).clip(lower=0)


def _segment_clips(clips: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """The last segment absorbs the remainder, so it lasts 0.5 to 1.5 times `seconds`."""
    counts = np.floor(_compute_durations(clips) / seconds + 0.5).clip(lower=1).astype(int)
    limits.enforce_limit(counts.sum(), limits.MAX_CLIPS, "clips", "Increase `clip_seconds`.")
    segments = clips.loc[clips.index.repeat(counts)]
    index_in_clip = segments.groupby(level=0).cumcount().to_numpy()
    start = segments.start.fillna(0).to_numpy() + index_in_clip * seconds
    is_last = index_in_clip == np.repeat(counts, counts) - 1
    end = np.where(is_last, segments.end.fillna(segments.length), start + seconds)
    segments = segments.assign(start=start.round(9), end=end.round(9))
    return segments.sort_values(CLIP_KEY_COLUMNS, ignore_index=True)


def assign_shards(clips: pd.DataFrame, shard_count: int) -> pd.DataFrame:
    """Hash file names to shards, so that adding a file does not move the others."""
    return clips.assign(
        shard=[xxhash.xxh32_intdigest(name.encode()) % shard_count for name in clips.filename]
    )


def to_column_lists(clips: pd.DataFrame) -> dict[str, list[Any]]:
    """Return the JSON form of a manifest, which jobs can read without importing pandas."""
    return {name: clips[name].tolist() for name in clips}
