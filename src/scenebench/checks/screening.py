"""One pass over a shard's audio, which measures what the audit needs. It uses no labels."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash

from scenebench.base import arrays
from scenebench.checks import spectrum
from scenebench.checks.duplicates import fingerprint
from scenebench.data import audio
from scenebench.data.clips import Clip, decode_clips
from scenebench.features.dsp.power_spectrogram import share_spectrograms

FULL_SCALE = 0.999
MIN_SILENCE_SECONDS = 0.05  # quiet audio is quantised to shorter runs of zeros
SignalCallback = Callable[
    [int, audio.Signal], None
]  # receives each clip's index and decoded signal


@dataclass(frozen=True)
class Screening:
    """Per-clip measurements. Hashes are of samples, so they agree across lossless formats."""

    error: list[str]  # '' if the clip is usable
    clip_hash: list[str]  # '' for digital silence, since silent clips are not duplicates
    file_hash: list[str]
    zeros: np.ndarray  # the fraction of the samples that is digital silence
    clipped: np.ndarray  # the fraction of the samples at full scale
    energy_above: np.ndarray  # (clips, spectrum.CUTOFFS_HZ) fractions of the energy
    levels: np.ndarray  # (clips, spectrum.LEVEL_COUNT) in dB
    within_clip_scatter: np.ndarray  # the covariance of `levels` within a clip, summed over clips
    landmarks: np.ndarray  # the fingerprint.LANDMARK records of all clips, sorted by bin

    def save(self, path: str | Path) -> None:
        arrays.save_npz(Path(path), **vars(self))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(**arrays.load_npz(path))

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Join the screenings of consecutive clips. There must be at least one."""
        columns: dict[str, list[Any]] = defaultdict(list)
        scatter, clip_count = np.float32(0), 0
        for part in parts:
            fields = vars(part) | {"landmarks": part.landmarks.copy()}
            fields["landmarks"]["clip"] += clip_count
            scatter += fields.pop("within_clip_scatter")
            clip_count += len(part.error)
            for name, values in fields.items():
                columns[name].append(values)
        joined: dict[str, Any] = {
            name: list(chain(*values)) if isinstance(values[0], list) else np.concatenate(values)
            for name, values in columns.items()
        }
        order = np.argsort(joined["landmarks"]["bin"], kind="stable")
        joined |= {"landmarks": joined["landmarks"][order], "within_clip_scatter": scatter}
        return cls(**joined)


def screen_clips(
    root: str,
    clips: list[Clip],
    channel: audio.Channel = "mix",
    listener: SignalCallback = lambda index, signal: None,
) -> Screening:
    errors, clip_hashes, file_hashes = ([""] * len(clips) for _ in range(3))
    silent_fractions, clipped_fractions = np.zeros((2, len(clips)), np.float32)
    energy_above = np.zeros((len(clips), len(spectrum.CUTOFFS_HZ)), np.float16)
    levels, half_differences = np.zeros((2, len(clips), spectrum.LEVEL_COUNT), np.float32)
    clip_landmarks = [np.empty(0, fingerprint.LANDMARK)]
    get_file_hash = cache(lambda name: _hash_file(os.path.join(root, name), channel))
    for index, (clip, signal) in enumerate(
        zip(clips, decode_clips(root, clips, channel), strict=True)
    ):
        if isinstance(signal, audio.AudioError):
            errors[index] = signal.reason
            continue
        samples, sample_rate = signal
        with share_spectrograms(samples):
            listener(index, signal)
            long_term_spectrum = spectrum.compute_long_term_spectrum(samples, sample_rate)
        is_whole_file = math.isnan(clip.start) and math.isnan(clip.end)
        clip_hashes[index] = _hash_samples([samples])
        file_hashes[index] = clip_hashes[index] if is_whole_file else get_file_hash(clip.filename)
        silent_fractions[index] = measure_digital_silence(samples, sample_rate)
        clipped_fractions[index] = np.count_nonzero(np.abs(samples) >= FULL_SCALE) / len(samples)
        if clip_hashes[index]:
            energy_above[index], levels[index], half_differences[index] = long_term_spectrum
            resampled = audio.resample(samples, sample_rate, fingerprint.SAMPLE_RATE)
            clip_landmarks.append(fingerprint.extract_landmarks(resampled, index))
    landmarks = np.concatenate(clip_landmarks)
    return Screening(
        error=errors,
        clip_hash=clip_hashes,
        file_hash=file_hashes,
        zeros=silent_fractions,
        clipped=clipped_fractions,
        energy_above=energy_above,
        levels=levels.astype(np.float16),
        within_clip_scatter=half_differences.T @ half_differences / 2,
        landmarks=landmarks[np.argsort(landmarks["bin"], kind="stable")],
    )


def measure_digital_silence(samples: np.ndarray, sample_rate: int) -> float:
    """Return the fraction of `samples` in runs of zeros of at least MIN_SILENCE_SECONDS."""
    is_zero = samples == 0
    min_length = min(MIN_SILENCE_SECONDS * sample_rate, len(samples))
    if np.count_nonzero(is_zero) < min_length:
        return 0.0
    run_edges = np.flatnonzero(np.diff(is_zero, prepend=False, append=False))
    run_lengths = run_edges[1::2] - run_edges[::2]
    return run_lengths[run_lengths >= min_length].sum() / len(samples)


def _hash_samples(blocks: Iterable[np.ndarray]) -> str:
    hasher, is_audible = xxhash.xxh3_64(), False
    for block in blocks:
        hasher.update((block + 0).data)  # adding 0 turns -0.0, which only float files keep, to 0.0
        is_audible = is_audible or bool(block.any())
    return hasher.hexdigest() if is_audible else ""


def _hash_file(path: str, channel: audio.Channel) -> str:
    with suppress(audio.AudioError):
        windows = audio.read_windows(path, 10, channel=channel)
        return _hash_samples(window.signal.samples for window in windows)
    return ""
