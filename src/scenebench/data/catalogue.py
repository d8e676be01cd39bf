"""The named data sets: sizes, licences, archives and overlaps."""

import csv
from pathlib import Path
from typing import NamedTuple

from scenebench.base.errors import InputError

TUT_LICENCE = (
    "non-commercial research only, with citation; no redistribution (see the set's EULA.pdf)"
)
TAU_LICENCE = "experimental and non-commercial use, with acknowledgement (see the set's README)"
ESC_COMMIT = "33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6"


class NamedSet(NamedTuple):
    layout: str  # reader module in `readers.named`; empty for the demo
    directory: str  # top-level directory of the unpacked archives
    clip_count: int
    class_count: int
    clip_seconds: float  # clip duration
    sample_rate: int
    test_clip_counts: list[int]  # test clip count per official fold; 0 if unknown
    archive_gigabytes: float  # total size of the archives
    unpacked_gigabytes: float
    licence: str
    directory_aliases: tuple[str, ...] = ()  # other names of the top-level directory
    archive_aliases: tuple[str, ...] = ()  # other names of a single-archive set's file

    @property
    def directory_names(self) -> tuple[str, ...]:
        return (self.directory, *self.directory_aliases)


class Archive(NamedTuple):
    record: str  # Zenodo record ID, or a base URL
    file: str
    md5: str  # empty if the archive has no stable checksum


def _define_tut_set(
    edition: str,
    clip_count: int,
    seconds: float,
    test_counts: list[int],
    packed_gb: float,
    unpacked_gb: float,
) -> NamedSet:
    directory = f"TUT-acoustic-scenes-{edition}"
    return NamedSet(
        "tut",
        directory,
        clip_count,
        15,
        seconds,
        44100,
        test_counts,
        packed_gb,
        unpacked_gb,
        TUT_LICENCE,
    )


def _define_tau_set(
    edition: str,
    clip_count: int,
    seconds: float,
    rate: int,
    test_count: int,
    packed_gb: float,
    unpacked_gb: float,
) -> NamedSet:
    directory = f"TAU-urban-acoustic-scenes-{edition}-development"
    return NamedSet(
        "tau",
        directory,
        clip_count,
        10,
        seconds,
        rate,
        [test_count],
        packed_gb,
        unpacked_gb,
        TAU_LICENCE,
    )


def _define_esc_set(clip_count: int, class_count: int, licence: str) -> NamedSet:
    """GitHub names an archive, and its top-level directory, after the commit or the branch."""
    pinned, test_counts = f"ESC-50-{ESC_COMMIT}", [clip_count // 5] * 5
    return NamedSet(
        "esc", "ESC-50-master", clip_count, class_count, 5, 44100, test_counts, 0.6, 0.9, licence
    )._replace(
        directory_aliases=(pinned,),
        archive_aliases=(f"{pinned}.zip", "master.zip", "ESC-50-master.zip"),
    )


NAMED_SETS = {
    "demo": NamedSet("", "synthetic-scenes", 360, 15, 2, 16000, [90] * 4, 0.02, 0.02, "MIT"),
    "tut2016": _define_tut_set("2016-development", 1170, 30, [290, 290, 298, 292], 8.0, 9.3),
    "tut2016-eval": _define_tut_set("2016-evaluation", 390, 30, [], 2.7, 3.1),
    "tut2017": _define_tut_set("2017-development", 4680, 10, [1170, 1173, 1173, 1170], 10.7, 12.4),
    "tut2017-eval": _define_tut_set("2017-evaluation", 1620, 10, [], 3.6, 4.3),
    "tau2019": _define_tau_set("2019", 14400, 10, 48000, 4185, 35.6, 41.5),
    "tau2020": _define_tau_set("2020-mobile", 23035, 10, 44100, 2968, 27.4, 30.5),
    "tau2022": _define_tau_set("2022-mobile", 230350, 1, 44100, 29680, 27.5, 31.2),
    "esc50": _define_esc_set(2000, 50, "CC BY-NC 3.0"),
    "esc10": _define_esc_set(400, 10, "CC BY 3.0, within ESC-50's archive (CC BY-NC 3.0)"),
    "urbansound8k": NamedSet(
        "urbansound", "UrbanSound8K", 8732, 10, 4, 44100, [0] * 10, 6.0, 7.1, "CC BY-NC 3.0"
    ),
}
# Patterns for the file names, without extension, of the sets that were cut from Freesound.
FREESOUND_FILE_STEMS = {
    **dict.fromkeys(["esc50", "esc10"], r"[1-5]-\d+-[A-Z](?:-\d+)?"),
    "urbansound8k": r"\d{4,6}-\d-\d{1,2}-\d{1,3}",
}
OVERLAPS = {
    "TUT 2017's development set is TUT 2016's two sets, cut into thirds": [
        {"tut2017", "tut2016"},
        {"tut2017", "tut2016-eval"},
    ],
    "the TAU sets of 2019, 2020 and 2022 are cut from the same recordings": [
        {"tau2019", "tau2020", "tau2022"}
    ],
    "ESC-10 is a subset of ESC-50": [{"esc10", "esc50"}],
}


def find_overlap_reason(training_set: str | None, evaluation_set: str | None) -> str | None:
    """Return the reason why two named sets share audio, or None if they do not."""
    if training_set and training_set == evaluation_set:
        return "they are the same set"
    for reason, families in OVERLAPS.items():
        if any({training_set, evaluation_set} <= family for family in families):
            return reason
    return None


def identify_named_set(dataset: str) -> str | None:
    """Return the named set that `dataset` refers to, by name or as an unpacked directory."""
    if dataset in NAMED_SETS:
        return dataset
    if not Path(dataset).is_dir():
        return None
    directory = Path(dataset).resolve().name
    return next(
        (
            name
            for name in NAMED_SETS
            if name != "demo" and directory in NAMED_SETS[name].directory_names
        ),
        None,
    )


def _get_archive_set_name(name: str) -> str:
    return "esc50" if name == "esc10" else name


def find_unpacked_copy(name: str, data_dir: Path) -> Path | None:
    """Find a copy that the user unpacked: `data_dir` itself, or a directory directly in it."""
    if name == "demo":
        return None
    directory_names = NAMED_SETS[name].directory_names
    for path in (data_dir, *(data_dir / directory for directory in directory_names)):
        if path.is_dir() and path.resolve().name in directory_names:
            return path
    return None


def get_download_directory(name: str, data_dir: str | Path, checksums: str | None) -> Path:
    """Return the download directory. Custom `checksums` get a separate one."""
    return Path(data_dir, _get_archive_set_name(name) + ("-custom" if checksums else ""))


def list_archives(name: str, checksums: str | None, with_audio: bool) -> list[Archive]:
    path = Path(checksums or Path(__file__).with_name("archives.tsv"))
    try:
        rows = csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter="\t")
        entries = [
            Archive(*(row[key] or "" for key in Archive._fields))
            for row in rows
            if row["dataset"] == _get_archive_set_name(name)
        ]
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"checksums: {path} must be a TSV with dataset, record, file and md5 ({error})"
        ) from None
    has_paths = any(Path(entry.file).name != entry.file for entry in entries)
    if name != "demo" and (not entries or has_paths):
        raise InputError(f"checksums: {path} must list {name}'s archives, without directories.")
    return [entry for entry in entries if with_audio or ".audio." not in entry.file]
