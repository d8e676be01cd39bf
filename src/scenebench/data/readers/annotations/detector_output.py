"""Recognise tables that a detector wrote, which are predictions and not ground truth."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from scenebench.base.errors import InputError
from scenebench.base.files import hash_file
from scenebench.data.detection_journal import (
    ARCHIVE_DIRECTORY,
    AUDACITY_FILE_SUFFIX,
    JOURNAL_NAME,
    Journal,
)
from scenebench.data.readers import cells
from scenebench.data.readers.annotations.event_table import EventTable, read_event_table
from scenebench.data.readers.options import ReadingOptions
from scenebench.data.readers.sheets import PROBE_ENCODING

BIRDNET_NAME = re.compile(r"(?i)\.BirdNET\.|^BirdNET_(SelectionTable|CombinedTable|AudacityLabels)")
# People rate confidence as 0.8 or 0.75; detectors write more decimals.
PRECISE_FRACTION = re.compile(r"[01]?[.,]\d{3,}")


class DetectorOutputFilter:
    """Caches what it has read, so use one instance per data set."""

    def __init__(self) -> None:
        self._open_journal = cache(Journal)
        self._has_detector_tracks = cache(_has_detector_tracks)

    def is_detector_output(self, table: EventTable) -> bool:
        """A table from `predict` stops being detector output once the user has edited it."""
        if table.is_error_list:
            return True
        if digests := self._find_journal_digests(table.path):
            return hash_file(table.path) in digests
        if not table.rows and table.path.name.endswith(AUDACITY_FILE_SUFFIX):
            # An empty track has no scores, and would mark its whole file as verified background.
            return self._has_detector_tracks(table.path.parent)
        return bool(BIRDNET_NAME.search(table.path.name)) or _has_detector_scores(table)

    def is_superseded(self, path: Path) -> bool:
        """Whether `predict` archived the table, which it does when it writes a newer one."""
        return any(
            parent.name == ARCHIVE_DIRECTORY and parent.with_name(JOURNAL_NAME).exists()
            for parent in path.parents
        )

    def _find_journal_digests(self, path: Path) -> set[str]:
        """Return every digest that `predict` has written to `path`."""
        path = path.resolve()
        for directory in path.parents:
            with suppress(OSError):
                journal = self._open_journal(directory)
                if entries := journal.list_entries(str(path.relative_to(directory))):
                    return {entry.table_digest for entry in entries}
        return set()


def _has_detector_tracks(directory: Path) -> bool:
    for path in directory.glob(f"*{AUDACITY_FILE_SUFFIX}"):
        with suppress(InputError):
            table = read_event_table(path, ReadingOptions(encoding=PROBE_ENCODING))
            if table and _has_detector_scores(table):
                return True
    return False


def _has_detector_scores(table: EventTable) -> bool:
    """Whether every row has a score. A row that a person added has none."""
    if "confidence" not in table.roles:
        return False
    headers = table.column_indices.keys()
    has_detector_header = "unfamiliar" in headers or {"commonname", "confidence"} <= headers
    scores = table.get_values(table.roles["confidence"])
    if not scores:
        # Also the headers of `predict` tables without `unfamiliar`.
        return has_detector_header or list(headers)[-2:] in (
            ["annotation", "confidence"],
            ["label", "confidence"],
        )
    if not all(cells.NUMBER.fullmatch(s) and 0 <= float(s.replace(",", ".")) <= 1 for s in scores):
        return False
    return has_detector_header or not table.header or any(map(PRECISE_FRACTION.fullmatch, scores))
