"""Detection over many files, with one table per file in a directory that a rerun resumes."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import xxhash

from scenebench.base.arguments import validate_argument
from scenebench.base.errors import InputError, format_truncated_list, raise_if_errors
from scenebench.base.files import hash_file, hash_values, write_atomically
from scenebench.data.audio import AudioError
from scenebench.data.detection_journal import ARCHIVE_DIRECTORY, Journal, JournalEntry
from scenebench.serving.detection_formats import TABLE_FORMATS, FormatName
from scenebench.serving.diagnostics import emit_warning
from scenebench.serving.inputs import InputFile
from scenebench.serving.options import PredictionOptions
from scenebench.serving.parallel import map_files

if TYPE_CHECKING:
    from scenebench.serving.classifier import Classifier

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".xls", ".xlsx", ".parquet"}
SIGNATURE_BYTES = 1 << 16


class RenderedTable(NamedTuple):
    rows: str  # without the header
    detection_count: int
    unfamiliar_count: int
    audio_digest: str | None


class TableRenderer:
    """Detects events with one model and one set of options, and formats them."""

    def __init__(
        self, classifier: "Classifier", options: PredictionOptions, format_name: FormatName
    ) -> None:
        validate_argument("format", format_name, FormatName, "'csv', 'raven' or 'audacity'")
        classifier.target.validate_detection()
        options.resolve_window(classifier.clip_seconds)
        self.classifier, self.options = classifier, options
        self.format = TABLE_FORMATS[format_name]
        self.settings_digest = hash_values(
            classifier.checksum, astuple(options), self.format.header
        )

    def hash_settings(self, audio: Path) -> str:
        """Cover all that a table depends on besides the file, including precomputed features."""
        digests = self.classifier.input_reader.hash_arrays(str(audio))
        return hash_values(self.settings_digest, digests) if digests else self.settings_digest

    def render_tables(
        self, paths: Sequence[Path], hash_audio: bool = False
    ) -> Iterator[RenderedTable | AudioError]:
        """Yield each file's table or error, in order. Warns at the end of unfamiliar detections."""
        detection_count = unfamiliar_count = 0
        for table in map_files(
            lambda batch: (self._render_table(path, hash_audio) for path in batch),
            paths,
            self.classifier,
        ):
            if isinstance(table, RenderedTable):
                detection_count += table.detection_count
                unfamiliar_count += table.unfamiliar_count
            yield table
        if unfamiliar_count:
            emit_warning(
                f"{unfamiliar_count:,} of {detection_count:,} detections are flagged `unfamiliar`:"
                " their audio is unlike the training data, so their confidence is not reliable."
            )

    def _render_table(self, path: Path, hash_audio: bool) -> RenderedTable | AudioError:
        try:
            # Hashed first, so that a file that is still being recorded is analysed again.
            audio_digest = _hash_audio(path) if hash_audio else None
            detections = self.classifier.detect_events(str(path), self.options)
            rows = self.format.format_rows(detections, path, self.classifier.channel)
        except AudioError as error:
            return error
        unfamiliar_count = sum(bool(detection.unfamiliar) for detection in detections)
        return RenderedTable(rows, len(detections), unfamiliar_count, audio_digest)


class TableState(Enum):
    """How an existing table relates to the audio file that would be written to it."""

    PENDING = auto()  # missing, or unedited output for the same audio with other settings
    CURRENT = auto()
    SUPERSEDED = auto()  # unedited output for other audio at the same path: it is archived
    EDITED = auto()  # edited by the user, and made with other settings: it is kept
    BLOCKED = auto()  # the user's own file, or an edited table for audio that has since changed
    COLLISION = auto()  # output for other audio at another path


class _PlannedTable(NamedTuple):
    audio: Path
    name: str  # relative to the output directory
    audio_signature: str | None
    state: TableState
    entry: JournalEntry | None = None


class DetectionDirectory:
    """The output directory. No table of the user's, or of other audio, is ever overwritten."""

    def __init__(self, path: Path, renderer: TableRenderer) -> None:
        if not path.is_dir() and (path.exists() or path.suffix.lower() in TABLE_SUFFIXES):
            raise InputError(
                f"The output {path} names a file, but one table is written per audio file. Give a"
                " directory."
            )
        self.path, self.renderer = path, renderer

    def write_tables(self, files: Sequence[InputFile]) -> Iterator[Path | AudioError]:
        """Yield each file's table path or error, in order, writing the pending tables."""
        try:
            journal = Journal(self.path)
            plans = self._plan_tables(files, journal)
            pending_states = TableState.PENDING, TableState.SUPERSEDED
            pending = [plan.audio for plan in plans if plan.state in pending_states]
            if pending:  # fail before the first detection if the directory is not writable
                self.path.mkdir(parents=True, exist_ok=True)
                journal.path.touch()
            rendered = self.renderer.render_tables(pending, hash_audio=True)
            for plan in plans:
                if plan.state in pending_states:
                    yield self._write_table(plan, next(rendered), journal)
                elif plan.state is TableState.BLOCKED:
                    yield AudioError(
                        plan.audio,
                        f"skipped: {self.path / plan.name} was edited or written by you, and is not"
                        " known to be for this audio. Move it, or give another output directory",
                    )
                else:
                    yield self.path / plan.name
            next(rendered, None)  # lets it emit its summary and stop its workers
        except OSError as error:
            raise InputError(f"Cannot write the detections to {self.path}: {error}") from None

    def _plan_tables(self, files: Sequence[InputFile], journal: Journal) -> list[_PlannedTable]:
        suffix = self.renderer.format.suffix
        names = [str(file.relative_path.with_suffix("")) + suffix for file in files]
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"Several audio files would be written to {format_truncated_list(duplicates)}."
                " Give their common parent directory, whose subdirectories are then mirrored, or"
                " rename them."
            )
        plans = [
            self._plan_table(file.path, name, journal)
            for file, name in zip(files, names, strict=True)
        ]
        raise_if_errors(
            f"{self.path} already has detections for other audio files with the same names:",
            [
                f"{plan.name}: made from {plan.entry.audio_path}, not from {plan.audio}"
                for plan in plans
                if plan.entry and plan.state is TableState.COLLISION
            ],
            "Nothing was changed. Give each site an output directory of its own, or give all the"
            " sites' directories in one command.",
        )
        if edited := [self.path / plan.name for plan in plans if plan.state is TableState.EDITED]:
            emit_warning(
                f"Kept {format_truncated_list(edited)}: edited by you, and made with another model"
                " or other options. Move a table away to have its audio analysed again."
            )
        return plans

    def _plan_table(self, audio: Path, name: str, journal: Journal) -> _PlannedTable:
        signature = _compute_signature(audio)
        plan = _PlannedTable(audio, name, signature, TableState.PENDING)
        if signature is None or not (self.path / name).exists():
            return plan
        table_digest = hash_file(self.path / name)
        entry = journal.find_entry(name, table_digest)
        if entry is None:
            return plan._replace(state=TableState.BLOCKED)
        is_edited = entry.table_digest != table_digest
        is_same_path = entry.audio_path == _get_absolute_path(audio)
        is_same_audio = signature == entry.audio_signature
        if not is_same_audio and entry.audio_digest and entry.audio_digest == _hash_audio(audio):
            is_same_audio = True  # touched, copied or moved
            journal.append_entry(entry._replace(audio_signature=signature))
        is_same_settings = entry.settings_digest == self.renderer.hash_settings(audio)

        if entry.audio_path is None:  # an old entry, which does not identify the audio
            state = TableState.EDITED if is_edited else TableState.SUPERSEDED
        elif not is_same_audio and not is_same_path:
            state = TableState.COLLISION
        elif not is_same_audio:
            state = TableState.BLOCKED if is_edited else TableState.SUPERSEDED
        elif is_edited:
            state = TableState.CURRENT if is_same_settings else TableState.EDITED
        else:  # a table names its audio file, so it is out of date after a move
            state = TableState.CURRENT if is_same_settings and is_same_path else TableState.PENDING
        return plan._replace(state=state, entry=entry)

    def _write_table(
        self, plan: _PlannedTable, table: RenderedTable | AudioError, journal: Journal
    ) -> Path | AudioError:
        if isinstance(table, AudioError):
            return table
        path = self.path / plan.name
        # A run can take hours, during which the user may review the previous run's tables.
        if path.exists() and not (plan.entry and hash_file(path) == plan.entry.table_digest):
            return AudioError(plan.audio, f"skipped: {path} was changed during this run")
        with write_atomically(path) as temp_path:
            text = self.renderer.format.header + table.rows
            temp_path.write_text(text, "utf-8", "surrogateescape")
            if plan.entry and plan.state is TableState.SUPERSEDED and path.exists():
                self._archive_table(plan.entry, journal)
            entry = JournalEntry(
                table=plan.name,
                settings_digest=self.renderer.hash_settings(plan.audio),
                table_digest=hash_file(temp_path),
                audio_path=_get_absolute_path(plan.audio),
                audio_digest=table.audio_digest,
                audio_signature=plan.audio_signature,
            )
            journal.append_entry(entry)
        return path

    def _archive_table(self, entry: JournalEntry, journal: Journal) -> None:
        """The path may now hold another recorder's file, as when memory cards are swapped."""
        name = Path(ARCHIVE_DIRECTORY, entry.audio_digest or entry.table_digest, entry.table)
        journal.append_entry(entry._replace(table=str(name)))
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(self.path / entry.table, self.path / name)
        emit_warning(
            f"{self.path / entry.table} was not made from the audio that now has this name. It was"
            f" moved to {self.path / name}."
        )


def _get_absolute_path(path: Path) -> str:
    return str(path.parent.resolve() / path.name)


def _hash_audio(path: Path) -> str | None:
    """Return None for an unreadable file, whose error the decoder reports."""
    try:
        return hash_file(path) if path.is_file() else None
    except OSError:
        return None


def _compute_signature(path: Path) -> str | None:
    """Hash the path, size, modification time and one block, or return None if unreadable.

    Scheduled recorders write files with equal names, sizes and times, hence the block.
    """
    try:
        if not path.is_file():
            return None
        status = path.stat()
        with path.open("rb") as file:
            file.seek(max(0, status.st_size - SIGNATURE_BYTES) // 2)
            block_digest = xxhash.xxh3_64_hexdigest(file.read(SIGNATURE_BYTES))
    except OSError:
        return None
    return hash_values(_get_absolute_path(path), status.st_size, status.st_mtime_ns, block_digest)
