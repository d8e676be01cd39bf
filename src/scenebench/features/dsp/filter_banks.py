"""Filter banks, as float32 matrices of (FFT bins, bands).

librosa supplies the mel and chroma banks. Importing its filters takes over a second, longer than
many jobs, so mel banks are also cached on disk for all of the user's projects.
"""

import importlib
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from scenebench.base.files import has_valid_checksum, hash_values, write_atomically
from scenebench.base.markers import unkeyed
from scenebench.base.paths import get_user_cache_directory

LOCK_TIMEOUT_SECONDS = 30


@cache
def get_mel_bank(
    sample_rate: int, fft_size: int, band_count: int, top_hz: float | None = None
) -> np.ndarray:
    """Return Slaney's mel bank from 0 Hz to `top_hz` or the Nyquist frequency."""
    options = {
        "sr": sample_rate,
        "n_fft": fft_size,
        "n_mels": band_count,
        "fmax": float(min(sample_rate / 2, top_hz or sample_rate)),
    }
    path = _get_cache_directory() / f"mel-{hash_values(options)}.npy"
    with suppress(OSError):  # an unwritable cache or a lock timeout only costs time
        if not has_valid_checksum(path):
            _cache_mel_bank(path, options)
        return np.load(path)
    return _compute_mel_bank(options)


def _get_cache_directory() -> Path:
    import librosa  # fast, since its submodules load lazily

    version = librosa.__version__  # type: ignore[attr-defined]
    return get_user_cache_directory() / "filter_banks" / f"librosa-{version}"


def _cache_mel_bank(path: Path, options: dict[str, float]) -> None:
    """Hold a lock, so that of several concurrent jobs only one imports librosa's filters."""
    from filelock import FileLock

    with suppress(NotImplementedError), FileLock(path.with_name("lock"), LOCK_TIMEOUT_SECONDS):
        if not has_valid_checksum(path):
            with (
                write_atomically(path, with_checksum=True) as temp_path,
                temp_path.open("wb") as file,
            ):
                np.save(file, _compute_mel_bank(options))


def _compute_mel_bank(options: dict[str, float]) -> np.ndarray:
    import librosa

    with warnings.catch_warnings(action="ignore"):  # a band narrower than a bin may be empty
        return np.ascontiguousarray(librosa.filters.mel(**options).T)  # type: ignore[arg-type]


@unkeyed
def preload_librosa_if_uncached() -> None:
    """Import librosa's filters if no bank is cached yet, so that forked jobs inherit them."""
    if not any(_get_cache_directory().glob("*.npy")):
        importlib.import_module("librosa.filters")


@cache
def get_chroma_bank(sample_rate: float, fft_size: int, tuning: float) -> np.ndarray:
    """Return 12 pitch classes from C upwards. `tuning` is the offset from A440 in semitones."""
    import librosa

    bank = librosa.filters.chroma(sr=sample_rate, n_fft=fft_size, tuning=tuning)
    return np.ascontiguousarray(bank.T)


@cache
def get_linear_bank(sample_rate: int, fft_size: int, band_count: int) -> np.ndarray:
    """Return evenly spaced triangular filters, which librosa does not offer."""
    return _build_triangles((band_count + 1) * 2 * np.fft.rfftfreq(fft_size), band_count)


@cache
def get_antimel_bank(sample_rate: int, fft_size: int, band_count: int) -> np.ndarray:
    """Return a mirrored HTK mel bank: wide at low frequencies and narrow at high ones."""
    nyquist_hz = sample_rate / 2
    mirrored_hz = nyquist_hz - np.fft.rfftfreq(fft_size, 1 / sample_rate)
    mel_fractions = np.log1p(mirrored_hz / 700) / np.log1p(nyquist_hz / 700)
    return _build_triangles((band_count + 1) * (1 - mel_fractions), band_count)


def _build_triangles(bin_positions: np.ndarray, band_count: int) -> np.ndarray:
    """Band j, counted from 1, peaks at 2 where `bin_positions` equals j."""
    distances = np.abs(bin_positions[:, None] - np.arange(1, band_count + 1))
    return (2 * np.maximum(0, 1 - distances)).astype(np.float32)
