"""A study's results directory: which job wrote each file, and archiving to `earlier/`."""

import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from scenebench.base import arrays
from scenebench.base.errors import InputError
from scenebench.base.files import hash_file, read_json, write_atomically, write_json
from scenebench.report import contents

RECORDS = ".made"
AUDIO_HASHES = ".audio.npz"
EARLIER = "earlier"
HISTORY = ".history"
HISTORY_FILES = ("run.json", "predictions.csv")  # all that the relabelling caveat reads
LEGACY_FILES = (".key-*", ".published.json")


class OutputRecord(NamedTuple):
    """Result files have no key in their paths, so it is recorded with their checksums."""

    key: str
    checksums: dict[str, str]  # by path relative to the results directory
    is_incomplete: bool = False  # an encoder was unavailable


class AudioIdentity(NamedTuple):
    """Distinguishes one data set from another with the same default name."""

    file_digests: list[str]
    labelled_filenames: list[str]

    def compute_hashes(self) -> dict[str, np.ndarray]:
        """The keys are part of the stored format."""
        return {
            "sounds": _hash_strings(self.file_digests),
            "names": _hash_strings(self.labelled_filenames),
        }


@dataclass(frozen=True)
class ResultsDirectory:
    path: Path

    @property
    def has_models(self) -> bool:
        return any(self.path.glob("models/*"))

    def list_archives(self) -> list[Path]:
        return sorted(self.path.glob(f"{EARLIER}/*"))

    def read_record(self, record_name: str) -> OutputRecord | None:
        try:
            return OutputRecord(**read_json(self.path / RECORDS / record_name))
        except (OSError, ValueError, TypeError):
            return None

    def write_record(self, record_name: str, record: OutputRecord) -> None:
        write_json(self.path / RECORDS / record_name, record._asdict())

    def install(self, source_directory: Path, names: Collection[str]) -> dict[str, str]:
        """Move the named files here, and return their checksums. Edited files are archived."""
        self.archive_edited_files(names)
        checksums = {}
        for name in names:
            checksums[name] = hash_file(source_directory / name)
            with write_atomically(self.path / name) as temp_path:
                shutil.move(source_directory / name, temp_path)
        return checksums

    def remove(self, names: Collection[str]) -> None:
        self.archive_edited_files(names)
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def archive_edited_files(self, names: Iterable[str]) -> Path | None:
        """Archive those of the named files that are not as some job wrote them."""
        records = (self.read_record(path.name) for path in self.path.glob(f"{RECORDS}/*"))
        recorded = {item for record in records if record for item in record.checksums.items()}
        existing = (name for name in names if (self.path / name).is_file())
        return self._archive(
            {
                self.path / name
                for name in existing
                if (name, hash_file(self.path / name)) not in recorded
            }
        )

    def archive_superseded(self, keep_scores: bool, kept_models: Iterable[str]) -> Path | None:
        """Archive all results but those to keep. Return the archive, if anything was moved."""
        patterns = ["models/*", f"{RECORDS}/model-*"]
        if not keep_scores:
            patterns += [*contents.TOP_LEVEL_NAMES, AUDIO_HASHES, f"{RECORDS}/*", *LEGACY_FILES]
        paths = {path for pattern in patterns for path in self.path.glob(pattern)}
        for system in kept_models:
            paths -= {self.path / "models" / system, self.path / RECORDS / f"model-{system}"}
        return self._archive(paths)

    def _archive(self, paths: set[Path]) -> Path | None:
        if all(path.relative_to(self.path).parts[0].startswith(".") for path in paths):
            return None
        timestamp = datetime.now().strftime("%Y-%m-%dT%H%M%S")
        for attempt in count(1):
            archive = self.path / EARLIER / (f"{timestamp}-{attempt}" if attempt > 1 else timestamp)
            with suppress(FileExistsError):
                archive.mkdir(parents=True)
                break
        for path in paths:
            destination = archive / path.relative_to(self.path)
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.rename(destination)
        return archive

    def delete_archive(self, archive: Path) -> None:
        """Keep its predictions: they show whether labels were later changed to match them."""
        if all((archive / name).is_file() for name in HISTORY_FILES):
            history = self.path / HISTORY / archive.name
            history.mkdir(parents=True, exist_ok=True)
            for name in HISTORY_FILES:
                shutil.copy(archive / name, history)
        if archive.is_dir() and not archive.is_symlink():
            shutil.rmtree(archive)
        else:
            archive.unlink()

    def write_audio_identity(self, identity: AudioIdentity) -> None:
        with write_atomically(self.path / AUDIO_HASHES) as temp_path:
            arrays.save_npz(temp_path, **identity.compute_hashes())

    def validate_audio_identity(self, identity: AudioIdentity) -> None:
        """Raise if the directory holds results of mostly different audio."""
        if not ((self.path / "scores.csv").exists() or self.has_models):
            return
        stored = self._read_audio_hashes()
        for kind, hashes in identity.compute_hashes().items():
            if min_count := min(len(stored.get(kind, ())), len(hashes)):
                if len(np.intersect1d(stored[kind], hashes)) < min_count / 2:
                    raise InputError(
                        f"{self.path} holds the results of other audio. Give this data set its own"
                        " directory, with `name: ...` in the config or `--config name=...`. To"
                        f" supersede those results instead, set `name: {self.path.parent.name}`."
                    )
                return

    def _read_audio_hashes(self) -> dict[str, np.ndarray]:
        if (self.path / AUDIO_HASHES).exists():
            return arrays.load_npz(self.path / AUDIO_HASHES)
        import pandas as pd

        with suppress(OSError, ValueError):  # format 1 has only the predictions
            rows = pd.read_csv(self.path / "predictions.csv", dtype=str, keep_default_na=False)
            return {"names": _hash_strings(rows.filename + "\n" + rows.label)}
        return {}


def _hash_strings(strings: Iterable[str]) -> np.ndarray:
    hashes = (xxhash.xxh32_intdigest(string.encode()) for string in strings)
    return np.unique(np.fromiter(hashes, np.uint32))
