"""A directory of .npy files or a feature table, as named float32 arrays."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import xxhash

from scenebench.base.errors import InputError
from scenebench.data.audio import AudioError
from scenebench.data.readers.file_listing import has_array_suffix, list_array_files

MAX_MAGNITUDE = 1e18  # the square of a larger value overflows float32


class ArrayError(AudioError):
    """An unusable array. As for an unreadable audio file, `predict` continues with the others."""


class ArraySource(Protocol):
    names: list[str]

    def load_array(self, name: str) -> np.ndarray:
        """Return float32 (values,) or (frames, values), or raise ArrayError."""

    def format_location(self, name: str) -> str:
        """Return the file, or the table and row, for messages."""


class ArrayDirectory:
    """The .npy files under a directory, by relative path."""

    def __init__(self, path: Path) -> None:
        self.path, self.names = path, list(list_array_files(path))
        if not self.names:
            raise InputError(f"{path} contains no .npy files.")

    def load_array(self, name: str) -> np.ndarray:
        return load_array_file(self.path / name)

    def format_location(self, name: str) -> str:
        return str(self.path / name)


def open_array_source(
    path: str | Path,
    ignore: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
) -> ArraySource:
    """The other arguments apply to a table; see FeatureTable."""
    if os.path.isdir(path):
        return ArrayDirectory(Path(path))
    if not os.path.isfile(path):
        raise InputError(f"There is no directory or table {str(path)!r} in {Path.cwd()}.")
    if has_array_suffix(str(path)):
        raise InputError(
            f"{path} is a single array. Give a directory with one .npy file per clip, or a table."
        )
    from scenebench.data.precomputed.table import FeatureTable

    return FeatureTable(Path(path), ignore, columns, encoding)


def load_array_file(path: str | Path) -> np.ndarray:
    """Never unpickles. Mapping the file first validates its header against its size."""
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except FileNotFoundError:
        raise ArrayError(path, "missing: there is no such file") from None
    except OSError as error:
        raise ArrayError(path, f"unreadable: {error.strerror}") from None
    except Exception as error:  # NumPy's header parser raises several types on corrupt input
        raise ArrayError(path, _describe_invalid_file(path, error)) from None
    if stored.dtype.kind not in "fiub":
        raise ArrayError(path, f"not real numbers: its dtype is {stored.dtype}")
    shape = stored.shape
    while len(shape) > 2 and shape[0] == 1:  # a batch of one, as most encoders return
        shape = shape[1:]
    if len(shape) not in (1, 2) or not stored.size:
        raise ArrayError(path, f"wrong shape: {stored.shape} is not (frames, values) or (values,)")
    with np.errstate(over="ignore"):
        array = np.array(stored, np.float32, order="C").reshape(shape)
    if not (is_finite := np.abs(array) < MAX_MAGNITUDE).all():
        index = np.argwhere(~is_finite)[0].tolist()
        raise ArrayError(
            path, f"non-finite: it holds NaN, infinity or a value beyond ±1e18 at index {index}"
        )
    return array


def _describe_invalid_file(path: str | Path, error: Exception) -> str:
    with open(path, "rb") as file:
        is_pickle = file.read(1) == b"\x80"
    if is_pickle or "Python objects" in str(error):
        return "pickled: loading it could run code; save a numeric array with numpy.save"
    return f"unreadable: not a complete .npy file ({error})"


def hash_array(array: np.ndarray) -> str:
    """Hash the values and their layout. Adding 0 turns -0.0 to 0.0."""
    return xxhash.xxh3_64_hexdigest((array + 0).data, seed=array.shape[-1])


def load_arrays(source: ArraySource, names: Sequence[str]) -> Iterator[np.ndarray]:
    """Yield the array of each name. A run of equal names is loaded once."""
    previous_name, array = None, np.empty(0)
    for name in names:
        if name != previous_name:
            previous_name, array = name, source.load_array(name)
        yield array
