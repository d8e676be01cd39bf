"""Atomic file writes, checksums and JSON files."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

# The interval at which long jobs save their progress.
CHECKPOINT_SECONDS = float(os.environ.get("SCENEBENCH_CHECKPOINT_SECONDS", 20))


def hash_values(*values: Any) -> str:
    """Hash JSON-compatible values, independently of the order of dictionary keys."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())


def hash_file(path: str | Path) -> str:
    hasher = xxhash.xxh3_64()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 20):
            hasher.update(block)
    return hasher.hexdigest()


def get_checksum_path(path: Path) -> Path:
    """Return the path of the checksum file that accompanies `path`."""
    return path.with_name(path.name + ".xxh")


@contextmanager
def write_atomically(path: Path, with_checksum: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield temp_path
        if with_checksum:
            # Append, so that the old file stays valid if the process is killed before the rename.
            with get_checksum_path(path).open("a") as checksum_file:
                checksum_file.write(f"\n{hash_file(temp_path)}")
        os.replace(temp_path, path)
    finally:
        temp_path.unlink(missing_ok=True)


def has_valid_checksum(path: Path, known_digest: str | None = None) -> bool:
    """Return whether `path` exists and matches its checksum file. `known_digest` avoids a read."""
    checksum_path = get_checksum_path(path)
    if not (path.is_file() and checksum_path.is_file()):
        return False
    return (known_digest or hash_file(path)).encode() in checksum_path.read_bytes().split()


def write_json(path: Path, value: Any) -> None:
    """Write `value` atomically. A file with identical content keeps its modification time."""
    content = json.dumps(value).encode()
    if not path.exists() or path.read_bytes() != content:
        with write_atomically(path) as temp_path:
            temp_path.write_bytes(content)


def read_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_bytes())
