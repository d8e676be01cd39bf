"""Distinguish timed events, which leave gaps in their files, from clips that cover them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

MIN_GAP_FRACTION = 0.05  # of the total duration
MAX_PROBED_FILES = 100
END_TOLERANCE = 0.1  # seconds by which a row may exceed its file's duration


def has_gaps_between_rows(rows: pd.DataFrame) -> bool:
    """Whether gaps lie between the rows of a file. This reads no audio."""
    if not _has_complete_times(rows):
        return False
    files = _measure_coverage(rows)
    return _has_gaps(files.covered, files.end - files.start)


def has_gaps_in_files(rows: pd.DataFrame, root: Path) -> bool:
    """Whether gaps lie before, between or after the rows, in a sample of the files under `root`."""
    from scenebench.data import audio

    if not _has_complete_times(rows):
        return False
    files = _measure_coverage(rows)
    files = files.iloc[:: len(files) // MAX_PROBED_FILES + 1]
    durations = files.end.copy()
    for filename in files.index:
        with suppress(audio.AudioError):  # the audit reports unreadable files
            durations[filename] = audio.probe_audio(root / filename).seconds
    # In tables like UrbanSound8K's, times refer to a source from which the files were cut.
    is_within_file = files.end <= durations + END_TOLERANCE
    return bool(is_within_file.mean() > 0.5) and _has_gaps(files.covered, durations)


def _has_complete_times(rows: pd.DataFrame) -> bool:
    return {"start", "end"} <= set(rows) and bool(rows[["start", "end"]].notna().all(axis=None))


def _measure_coverage(rows: pd.DataFrame) -> pd.DataFrame:
    """Return, per file, the first `start`, the last `end` and the seconds `covered` by rows."""
    rows = rows[["filename", "start", "end"]].sort_values(["filename", "start"])
    previous_end = rows.groupby("filename").end.cummax().groupby(rows.filename).shift()
    rows["covered"] = (rows.end - np.fmax(rows.start, previous_end)).clip(lower=0)
    return rows.groupby("filename").agg({"start": "min", "end": "max", "covered": "sum"})


def _has_gaps(covered: pd.Series, durations: pd.Series) -> bool:
    return bool(covered.sum() < (1 - MIN_GAP_FRACTION) * durations.sum())
