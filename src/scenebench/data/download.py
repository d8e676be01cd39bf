"""Download and unpack a named set's archives into a directory shared between projects."""

import errno
import logging
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

from scenebench.base.errors import InputError, format_truncated_list
from scenebench.base.files import hash_file, read_json, write_json
from scenebench.data.catalogue import NAMED_SETS, Archive, NamedSet
from scenebench.data.transfer import TransferError, download_file, has_checksum

ZENODO_URL = "https://zenodo.org"
log = logging.getLogger(__name__)


def build_url(archive: Archive, mirror: str | None) -> str:
    record, file, _ = archive
    if record.isdigit():
        return f"{(mirror or ZENODO_URL).rstrip('/')}/records/{record}/files/{file}?download=1"
    return f"{(mirror or record).rstrip('/')}/{file}"


def download_named_set(
    name: str, archives: list[Archive], directory: Path, mirror: str | None
) -> None:
    spec = NAMED_SETS[name]
    disk_requirement = (
        f"With its audio, {name} needs about"
        f" {spec.archive_gigabytes + spec.unpacked_gigabytes:.1f} GB of disk:"
        f" {spec.archive_gigabytes:.1f} GB to download, and the rest to unpack."
    )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        free_gb = shutil.disk_usage(directory).free / 1e9
        log.info(
            "%s %s has %.1f GB free.\nLicence: %s",
            disk_requirement,
            directory,
            free_gb,
            spec.licence,
        )
        with FileLock(directory / ".lock"):
            for number, archive in enumerate(archives, 1):
                log.info("archive %d of %d: %s", number, len(archives), archive.file)
                _ensure_unpacked(archive, spec, directory, mirror)
    except TransferError as error:
        raise InputError(
            f"{error}\nRun again to resume. Or put the archives"
            f" ({format_truncated_list((archive.file for archive in archives), 3)}) in"
            f" {directory}, or an unpacked copy at {directory.parent / spec.directory}."
        ) from None
    except OSError as error:
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = f"{disk_requirement} Free space and run again, or set" if is_disk_full else "Set"
        raise InputError(
            f"Cannot write {name} to {directory}: {error.strerror or error}. {remedy} `data_dir` to"
            " another directory."
        ) from None


def _ensure_unpacked(archive: Archive, spec: NamedSet, directory: Path, mirror: str | None) -> None:
    """Download and unpack `archive`, skipping each step whose output is already intact."""
    # A marker file is stored with the unpacked files, so that deleting them deletes it too.
    markers = {
        directory / file: directory / spec.directory / f".unpacked-{file}-{archive.md5}"
        for file in (archive.file, *spec.archive_aliases)
    }
    if any(_is_unpacked_intact(marker, directory) for marker in markers.values()):
        return
    path = next(
        (path for path in markers if path.is_file() and has_checksum(path, archive.md5)), None
    )
    if path is None:
        path = directory / archive.file
        download_file(build_url(archive, mirror), path, archive.md5)
    files = [name for name in _unpack_archive(path, spec) if (directory / name).is_file()]
    write_json(markers[path], {file: hash_file(directory / file) for file in files})


def _is_unpacked_intact(marker: Path, directory: Path) -> bool:
    """Verify the digests in `marker`, since anyone may have modified the shared files."""
    try:
        digests = read_json(marker)
        return all(hash_file(directory / file) == digests[file] for file in digests)
    except (OSError, ValueError):
        return False


def _unpack_archive(archive: Path, spec: NamedSet) -> list[str]:
    """Unpack `archive` into its parent directory, and return the member names."""
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zip_file:
                for member in zip_file.infolist():
                    top, slash, rest = member.filename.partition("/")
                    if top in spec.directory_aliases:
                        member.filename = spec.directory + slash + rest
                names = zip_file.namelist()
                _validate_member_names(archive, names, spec.directory)
                zip_file.extractall(archive.parent, zip_file.infolist())
        else:
            with tarfile.open(archive) as tar_file:
                names = tar_file.getnames()
                _validate_member_names(archive, names, spec.directory)
                tar_file.extractall(archive.parent, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise InputError(
            f"{archive} cannot be unpacked ({error}). Delete it and run again."
        ) from None
    return names


def _validate_member_names(archive: Path, names: list[str], top_directory: str) -> None:
    if unsafe := [name for name in names if Path(name).is_absolute() or ".." in Path(name).parts]:
        raise InputError(
            f"{archive} would unpack outside its directory: {format_truncated_list(unsafe)}"
        )
    if not any(Path(name).parts[:1] == (top_directory,) for name in names):
        raise InputError(f"{archive} does not contain the directory {top_directory}.")
