"""What a section of the report receives, and what it contributes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from scenebench.report.context import ReportContext
from scenebench.report.figures.figure import Plot
from scenebench.report.learning_curve import LearningCurve
from scenebench.report.playlist import Playlist
from scenebench.report.summary import Advice
from scenebench.report.tables.table import Table


class SectionInput(NamedTuple):
    context: ReportContext
    system: str | None  # the recommended system, or None if every system failed
    playlist: Playlist  # a section adds the clips that it plays
    learning_curve: LearningCurve | None
    audio_directory: str
    output_directory: Path  # for the files that `contents.list_report_files` declares
    manifest: pd.DataFrame
    excerpts_path: Path


class Fragment(NamedTuple):
    """A template that report.html includes at `slot`, where it reads `fragment.data`."""

    slot: str  # summary, scores, errors, errors_end, labels, more_data or scripts
    template: str
    data: object = None


@dataclass(frozen=True)
class Section:
    """It has the tables and figures that `contents.SECTION_ITEMS` declares, even if empty."""

    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    advice: Sequence[Advice] = ()
    fragments: Sequence[Fragment] = ()


SectionBuilder = Callable[[SectionInput], Section]
