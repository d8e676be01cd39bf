"""The record of which tables in an output directory `predict` wrote, and from which audio."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

JOURNAL_NAME = ".scenebench-detections"
ARCHIVE_DIRECTORY = "earlier"  # beside the journal, for tables of audio that was replaced
# Of the Audacity label tracks from `predict`: their file name, and an out-of-distribution label.
AUDACITY_FILE_SUFFIX, UNFAMILIAR_SUFFIX = ".labels.txt", " (unfamiliar)"


class JournalEntry(NamedTuple):
    """Stored as a JSON list, so the field order is fixed.

    Entries from before model format 3 have only the first three items.
    """

    table: str  # relative to the output directory
    settings_digest: str  # of the model and the options
    table_digest: str
    audio_path: str | None = None  # absolute
    audio_digest: str | None = None
    audio_signature: str | None = None  # if this is unchanged, the audio is not hashed again


class Journal:
    """An append-only file with one entry per line."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / JOURNAL_NAME
        self._entries: dict[str, list[JournalEntry]] = defaultdict(list)
        for line in self.path.read_bytes().splitlines() if self.path.exists() else []:
            with suppress(ValueError, TypeError):  # a line that a kill truncated
                entry = JournalEntry(*json.loads(line))
                self._entries[entry.table].append(entry)

    def list_entries(self, table: str) -> list[JournalEntry]:
        return self._entries.get(table, [])

    def find_entry(self, table: str, table_digest: str) -> JournalEntry | None:
        """Return the table's latest entry with that digest, or else its latest entry.

        An entry is appended before its table is replaced, so after a kill the table on disk can
        match an earlier entry.
        """
        entries = self.list_entries(table)
        matching = [entry for entry in entries if entry.table_digest == table_digest]
        return next(reversed(matching or entries), None)

    def append_entry(self, entry: JournalEntry) -> None:
        with self.path.open("a") as file:
            file.write(f"\n{json.dumps(entry)}")  # the leading newline ends a truncated line
