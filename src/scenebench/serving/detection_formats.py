"""Detections as a CSV file, a Raven selection table or an Audacity label track."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from scenebench.base.spreadsheets import escape_formula
from scenebench.data import audio
from scenebench.data.audio import Channel
from scenebench.data.detection_journal import AUDACITY_FILE_SUFFIX, UNFAMILIAR_SUFFIX
from scenebench.serving.detection import Detection

FormatName = Literal["csv", "raven", "audacity"]

CSV_HEADER = "filename,start,end,label,confidence,unfamiliar\n"
RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
    "\tAnnotation\tConfidence\tUnfamiliar\tBegin Path\tFile Offset (s)\n"
)


class TableFormat(NamedTuple):
    suffix: str  # replaces the audio file's extension
    header: str
    format_rows: Callable[[Sequence[Detection], Path, Channel], str]


def format_csv_rows(detections: Sequence[Detection], source: Path, channel: Channel) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [
            escape_formula(str(source)),
            round(detection.start, 6),
            round(detection.end, 6),
            escape_formula(detection.label),
            f"{detection.confidence:.4f}",
            detection.unfamiliar,
        ]
        for detection in detections
    )
    return buffer.getvalue()


def format_raven_rows(detections: Sequence[Detection], source: Path, channel: Channel) -> str:
    """Each selection spans 0 Hz to the Nyquist frequency. Raven counts channels from 1."""
    # A wrong length in the header was already reported while the file was decoded.
    nyquist_hz = audio.probe_audio(source, warn=lambda message: None).rate / 2
    source_path = source.parent.resolve() / source.name
    return "".join(
        join_cells(
            selection,
            "Spectrogram 1",
            1 if channel == "mix" else channel,
            f"{detection.start:.6f}",
            f"{detection.end:.6f}",
            "0.0",
            f"{nyquist_hz:.1f}",
            detection.label,
            f"{detection.confidence:.4f}",
            "" if detection.unfamiliar is None else detection.unfamiliar,
            source_path,
            f"{detection.start:.6f}",
        )
        for selection, detection in enumerate(detections, 1)
    )


def format_audacity_rows(detections: Sequence[Detection], source: Path, channel: Channel) -> str:
    """The format has only start, end and text, so the unfamiliar flag goes in the text.

    Audacity ignores the confidence in a fourth column, and omits it on export. The annotation
    readers can therefore tell a copy of this output from a reviewed track.
    """
    return "".join(
        join_cells(
            f"{detection.start:.6f}",
            f"{detection.end:.6f}",
            detection.label + (UNFAMILIAR_SUFFIX if detection.unfamiliar else ""),
            f"{detection.confidence:.4f}",
        )
        for detection in detections
    )


def join_cells(*cells: object) -> str:
    """Neither Raven nor Audacity has quoting, so tabs and line breaks become spaces."""
    return "\t".join(re.sub(r"[\t\r\n]", " ", str(cell)) for cell in cells) + "\n"


TABLE_FORMATS: dict[FormatName, TableFormat] = {
    "csv": TableFormat(".detections.csv", CSV_HEADER, format_csv_rows),
    "raven": TableFormat(".Table.1.selections.txt", RAVEN_HEADER, format_raven_rows),
    "audacity": TableFormat(AUDACITY_FILE_SUFFIX, "", format_audacity_rows),
}
