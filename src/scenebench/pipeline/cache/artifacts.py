"""The metadata beside each cached file, which detects corruption and equivalent results."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from scenebench.base.files import hash_file, read_json, write_json
from scenebench.pipeline.cache.file_metadata_cache import map_with_stat_cache


class ArtifactMetadata(NamedTuple):
    checksum: str
    content_key: str  # covers what the job really read, which planning cannot always know
    unavailable_reason: str | None = None  # why an encoder that it depends on was not downloaded


def get_metadata_path(path: str | Path) -> Path:
    return Path(path).with_name(f".{Path(path).name}.json")


def read_metadata(path: str | Path) -> ArtifactMetadata | None:
    try:
        return ArtifactMetadata(*read_json(get_metadata_path(path)))
    except (OSError, ValueError, TypeError):
        return None


def write_metadata(path: Path, metadata: ArtifactMetadata) -> None:
    write_json(get_metadata_path(path), metadata)


def get_checksums(paths: Iterable[str]) -> list[str]:
    return [m.checksum if (m := read_metadata(path)) else hash_file(path) for path in paths]


def get_unavailable_reason(paths: Iterable[str]) -> str | None:
    """Return why any of `paths` was made without an encoder that it needs."""
    entries = filter(None, map(read_metadata, paths))
    return next((entry.unavailable_reason for entry in entries if entry.unavailable_reason), None)


def has_result(path: str) -> bool:
    """A job with nothing to compute writes an empty file, since Snakemake expects an output."""
    return Path(path).stat().st_size > 0


def has_content_key(path: Path, content_key: str) -> bool:
    """Whether `path` is intact and was computed from the inputs that `content_key` covers."""
    metadata = read_metadata(path)
    if metadata is None or metadata.content_key != content_key or not path.is_file():
        return False
    return hash_file(path) == metadata.checksum


def find_invalid_artifacts(paths: list[str]) -> dict[str, str]:
    """Map each existing file that must be computed again to "corrupt" or "unavailable"."""
    checksums = map_with_stat_cache("artifacts", paths, hash_file)
    invalid = {}
    for path, checksum in zip(paths, checksums, strict=True):
        if checksum is not None:
            metadata = read_metadata(path)
            if metadata is None or metadata.checksum != checksum:
                invalid[path] = "corrupt"
            elif metadata.unavailable_reason:
                invalid[path] = "unavailable"
    return invalid
