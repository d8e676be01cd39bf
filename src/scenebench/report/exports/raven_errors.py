"""A system's missed events and false alarms, as one Raven selection table for all audio files."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from scenebench.data.readers.annotations.event_table import ERROR_LIST_HEADER
from scenebench.report.page.excerpts import AudioSettings
from scenebench.serving.detection_formats import join_cells

HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"),
    *("High Freq (Hz)", "Annotation", ERROR_LIST_HEADER, "Confidence", "Begin Path"),
    *("File Offset (s)", "Dataset"),
)


def format_raven_errors(
    errors: pd.DataFrame | None,
    classes: Sequence[str],
    file_seconds: pd.Series,
    audio: AudioSettings,
    dataset_name: str,
) -> str:
    """Format `MatchedEvents.errors`, which is None for a failed system.

    `file_seconds` holds the durations, by file name.
    Raven opens the listed files as one sequence, so `Begin Time (s)` counts from the first of them.
    """
    if errors is None:
        return join_cells(*HEADER)
    errors = errors.sort_values(["filename", "start"], kind="stable")
    durations = file_seconds[errors.filename.unique()]
    sequence_starts = (durations.cumsum() - durations).to_dict()
    directory = Path(audio.directory).resolve()
    paths = {filename: str(directory / filename) for filename in durations.index}
    columns = errors[["filename", "start", "end", "label", "confidence", "is_miss"]].to_numpy(
        object
    )
    return join_cells(*HEADER) + "".join(
        join_cells(
            selection,
            "Spectrogram 1",
            1 if audio.channel == "mix" else audio.channel,
            f"{sequence_starts[filename] + start:.6f}",
            f"{sequence_starts[filename] + end:.6f}",
            "0.0",
            f"{audio.sample_rate / 2:.1f}",
            classes[label],
            "miss" if is_miss else "false alarm",
            "" if math.isnan(confidence) else f"{confidence:.4f}",
            paths[filename],
            f"{start:.6f}",
            dataset_name,
        )
        for selection, (filename, start, end, label, confidence, is_miss) in enumerate(columns, 1)
    )
