"""Excerpts of audio around events, with their spectrograms and peak-normalised playback.

Browsers cannot amplify a linked local file, so the normalised excerpts are concatenated in one file
that the page links to, or embedded in it with `embed_audio`.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scenebench.base.files import write_atomically
from scenebench.base.parallel import map_in_processes
from scenebench.data import audio
from scenebench.report.page.rendering import encode_data_url
from scenebench.report.page.spectrogram import encode_spectrogram
from scenebench.report.playlist import encode_mp3

# An excerpt has one of these durations and starts on a grid, so that nearby events share it.
DURATIONS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
GRID_STEPS = 8  # per duration
MIN_CONTEXT_SECONDS, CONTEXT_FRACTION = 1.5, 0.5  # both sides together
# These bound the audio file's size. A longer excerpt plays its middle.
TOTAL_PLAYBACK_SECONDS, MAX_PLAYBACK_SECONDS = 2000, 24
GAP_SECONDS = 0.3  # of silence between excerpts, since a browser stops playing late
PLAYBACK_PEAK, MIN_SOURCE_PEAK = 0.9, 1e-6
PLAYBACK_RATE_RANGE = 8000, 24_000


class Excerpt(NamedTuple):
    filename: str
    start: float  # seconds
    end: float


class AudioSettings(NamedTuple):
    directory: str
    channel: audio.Channel
    sample_rate: int  # of the data set
    embeds_audio: bool


class _Media(NamedTuple):
    page_data: dict[str, Any]
    samples: np.ndarray | None = None  # int8, for the audio file


def choose_excerpt(filename: str, start: float, end: float, file_seconds: float) -> Excerpt:
    """Centre an excerpt on the event, or on its onset if it exceeds the longest duration."""
    min_seconds = (1 + CONTEXT_FRACTION) * (end - start) + MIN_CONTEXT_SECONDS
    seconds = next((duration for duration in DURATIONS if duration >= min_seconds), DURATIONS[-1])
    step = seconds / GRID_STEPS
    first = min(round((start + end - seconds) / 2 / step), math.floor(start / step - 0.5)) * step
    first = max(0.0, min(first, file_seconds - seconds))
    return Excerpt(filename, round(first, 4), round(min(first + seconds, file_seconds), 4))


def write_excerpts(
    excerpts: Sequence[Excerpt], settings: AudioSettings, audio_path: Path
) -> list[dict[str, Any]]:
    """Write the FLAC file `audio_path`, and return each excerpt's data for event_cards.js."""
    import soundfile

    rate = int(np.clip(settings.sample_rate, *PLAYBACK_RATE_RANGE))
    max_seconds = _find_playback_limit(excerpts)
    by_file = [list(group) for _, group in groupby(sorted(excerpts), lambda item: item.filename)]
    gap, page_data = np.zeros(round(GAP_SECONDS * rate), np.int16), {}

    def encode_file(file_excerpts: list[Excerpt]) -> dict[Excerpt, _Media]:
        return {
            excerpt: _encode_media(excerpt, signal, rate, max_seconds, settings.embeds_audio)
            for excerpt, signal in _decode_excerpts(file_excerpts, settings)
        }

    # 8-bit FLAC encodes 20 times as fast as MP3, and a 16-bit file at -48 dBFS has only 8 bits.
    with (
        write_atomically(audio_path) as temp_path,
        soundfile.SoundFile(temp_path, "w", rate, 1, "PCM_S8", format="FLAC") as output,
    ):
        output.write(gap)
        for media_by_excerpt in map_in_processes(encode_file, by_file):
            for excerpt, (data, samples) in media_by_excerpt.items():
                page_data[excerpt] = data
                if samples is not None:
                    data["offset"] = round(output.frames / rate, 4)
                    output.write(np.append(samples.astype(np.int16) << 8, gap))
    return [
        {"file": excerpt.filename, "start": excerpt.start, "end": excerpt.end}
        | page_data.get(excerpt, {})
        for excerpt in excerpts
    ]


def _find_playback_limit(excerpts: Sequence[Excerpt]) -> float:
    """Return the largest limit on each excerpt's seconds that keeps their total within bounds."""
    durations = np.array([excerpt.end - excerpt.start for excerpt in excerpts])
    limits = np.arange(MAX_PLAYBACK_SECONDS, 0, -0.5)
    totals = np.minimum(durations, limits[:, None]).sum(axis=1)
    return float(limits[np.argmax(totals <= TOTAL_PLAYBACK_SECONDS)])


def _decode_excerpts(
    excerpts: list[Excerpt], settings: AudioSettings
) -> Iterator[tuple[Excerpt, audio.Signal]]:
    """Decode one file's sorted excerpts in one pass. It may have been deleted since the run."""
    path = os.path.join(settings.directory, excerpts[0].filename)
    next_starts = [*(excerpt.start for excerpt in excerpts[1:]), math.inf]
    with suppress(audio.AudioError), closing(audio.AudioReader(path, settings.channel)) as reader:
        for excerpt, next_start in zip(excerpts, next_starts, strict=True):
            yield excerpt, reader.read_segment(excerpt.start, excerpt.end, next_start)


def _encode_media(
    excerpt: Excerpt, signal: audio.Signal, rate: int, max_seconds: float, embeds_audio: bool
) -> _Media:
    image = encode_spectrogram(signal, excerpt.end - excerpt.start)
    length = min(len(signal.samples), round(max_seconds * signal.rate))
    first = (len(signal.samples) - length) // 2
    samples = signal.samples[first : first + length]
    samples = audio.resample(samples - samples.mean(), signal.rate, rate)
    gain = PLAYBACK_PEAK / max(float(np.abs(samples).max()), MIN_SOURCE_PEAK)
    data = {
        "spectrogram": encode_data_url("image/webp", image),
        "nyquist": signal.rate / 2,
        "gain": round(gain, 2),
        "played": [round(excerpt.start + n / signal.rate, 4) for n in (first, first + length)],
    }
    if embeds_audio:
        return _Media(data | {"audio": encode_mp3(audio.Signal(gain * samples, rate))})
    return _Media(data, np.round(127 * gain * samples).astype(np.int8))
