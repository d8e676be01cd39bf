"""Decoding audio files to mono float32.

A file whose header understates its length is always decoded in full. A truncated file, whose header
overstates it, is an error unless the caller passes `warn`: then the audio that exists is decoded.
`warn` receives one message for either mismatch.
"""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import soxr

from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.data.decoding.containers import inspect_container
from scenebench.data.decoding.decoder import (
    BLOCK_FRAMES,
    DecodeError,
    Decoder,
    LengthMismatch,
    TruncatedAudioError,
)
from scenebench.data.decoding.sndfile import SndfileDecoder

# Above unscaled 32-bit integers. No recording reaches it, and its power can overflow float32.
MAX_AMPLITUDE = 1e10
# The power of the channels' sum divided by the sum of their powers, below which a mix counts as
# cancelled. The ratio is 1 for unrelated channels; at 0.02 a stereo mix is 20 dB below them.
MIN_MIX_POWER_RATIO = 0.02
MAX_PREALLOCATED_SAMPLES = 1 << 24  # limits the allocation that a corrupt header can cause

Channel = Literal["mix"] | int  # 1-based
WarningHandler = Callable[[str], None]


class AudioError(InputError):
    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason

    def __reduce__(self) -> tuple[type, tuple[str | Path, str]]:
        return AudioError, (self.path, self.reason)


class Signal(NamedTuple):
    samples: np.ndarray  # mono float32
    rate: int  # Hz


class AudioInfo(NamedTuple):
    rate: int  # Hz
    channels: int
    seconds: float  # the decoded duration, which can differ from the declared one
    codec: str  # such as pcm, flac, mp3, vorbis, opus or aac
    bit_depth: int  # bits per sample; 0 for a lossy codec


class Window(NamedTuple):
    start: float  # seconds
    end: float
    signal: Signal


def probe_audio(path: str | Path, *, warn: WarningHandler | None = None) -> AudioInfo:
    """Return a file's format and true duration."""
    with closing(AudioReader(path, warn=warn)) as reader:
        decoder, seconds = reader.decoder, reader.duration
        return AudioInfo(decoder.rate, decoder.channels, seconds, decoder.codec, decoder.bit_depth)


def read_audio(
    path: str | Path,
    start: float | None = None,
    end: float | None = None,
    channel: Channel = "mix",
    *,
    warn: WarningHandler | None = None,
) -> Signal:
    """Decode from `start` to `end` seconds, or to the end of the file if that comes first."""
    with closing(AudioReader(path, channel, warn=warn)) as reader:
        return reader.read_segment(start or 0, math.inf if end is None else end)


def read_windows(
    path: str | Path,
    seconds: float,
    hop: float | None = None,
    channel: Channel = "mix",
    *,
    warn: WarningHandler | None = None,
) -> Iterator[Window]:
    """Stream a file in windows of `seconds`. A shorter file gives one window.

    Without `hop`, the windows are adjacent and the last absorbs the remainder, so it is 0.5 to 1.5
    times as long. With `hop`, all have equal length, and a last one is aligned with the file's end.
    """
    with closing(AudioReader(path, channel, warn=warn)) as reader:
        spans = chain(iterate_spans(reader.duration, seconds, hop), [(math.inf, math.inf)])
        for (start, end), (next_start, _) in pairwise(spans):
            yield Window(start, end, reader.read_segment(start, end, next_start))


def iterate_spans(
    duration: float, seconds: float, hop: float | None
) -> Iterator[tuple[float, float]]:
    """Yield the (start, end) seconds of the windows of `read_windows`."""
    if hop is None:
        step, count = seconds, max(0, math.floor(duration / seconds + 0.5) - 1)
        last_start = count * seconds
    else:
        last_start = max(0.0, duration - seconds)
        step, count = hop, math.ceil(round(last_start / hop, 9))
    for index in range(count):
        yield round(index * step, 9), round(index * step + seconds, 9)
    yield round(last_start, 9), round(duration, 9)


def resample(samples: np.ndarray, source_rate: int, target_rate: int) -> np.ndarray:
    """Resample with soxr, keeping at least one sample."""
    if source_rate == target_rate:
        return samples
    resampled = soxr.resample(samples, source_rate, target_rate)
    return resampled if len(resampled) else samples[:1]


class AudioReader:
    """Reads segments of one file in ascending order of start time, in a single decoding pass."""

    def __init__(
        self, path: str | Path, channel: Channel = "mix", *, warn: WarningHandler | None = None
    ) -> None:
        self.path, self.channel, self._allow_truncated = path, channel, warn is not None
        with _translate_errors(path):
            self.decoder = _open_decoder(path, self._allow_truncated)
        self.rate = self.decoder.rate
        self._position = 0  # frames that the decoder has passed
        self._overlap = np.empty(0, np.float32)  # the latest samples, for the next segment
        self._is_at_end = self._has_cancelled_segment = False
        self._mix_power = self._channel_power = 0.0
        self._error: AudioError | None = None  # a decoder cannot continue after a failure
        try:
            self._validate_channel()
            if warn and self.duration and (mismatch := self.decoder.length_mismatch):
                warn(_format_length_warning(path, mismatch, self.duration))
        except BaseException:
            self.close()
            raise

    def _validate_channel(self) -> None:
        count = self.decoder.channels
        if self.channel != "mix" and not 1 <= self.channel <= count:
            raise AudioError(
                self.path, f"too few channels: `channel` is {self.channel}, and it has {count}"
            )

    def close(self) -> None:
        self.decoder.close()

    @cached_property
    def duration(self) -> float:
        """In seconds. For some formats this costs a separate decoding pass."""
        with _translate_errors(self.path):
            return self.decoder.count_frames() / self.rate

    def read_segment(self, start: float, end: float, next_start: float = math.inf) -> Signal:
        """Decode `start` to `end` seconds. The next segment must not start before `next_start`."""
        start_frame, end_frame, next_start_frame = (
            round(min(max(0, time) * self.rate, sys.maxsize)) for time in (start, end, next_start)
        )
        if self._error:
            raise self._error
        self._mix_power = self._channel_power = 0.0
        buffered = self._overlap[len(self._overlap) - max(0, self._position - start_frame) :]
        if end_frame <= self._position:
            return self._validate_samples(buffered[: max(0, end_frame - start_frame)].copy())
        try:
            with _translate_errors(self.path):
                self._skip_frames(start_frame - self._position)
                samples = self._extend_samples(buffered, end_frame - self._position)
        except AudioError as error:
            self._error = error
            raise
        self._overlap = samples[next_start_frame - start_frame :].copy()
        return self._validate_samples(samples)

    def get_duration_if_reached(self) -> float | None:
        """Return the file's duration if a segment has reached its end, and otherwise None."""
        return self._position / self.rate if self._is_at_end else None

    def _read_blocks(self, frame_count: int) -> Iterator[np.ndarray]:
        while frame_count > 0 and len(block := self.decoder.read(min(frame_count, BLOCK_FRAMES))):
            frame_count -= len(block)
            self._position += len(block)
            yield block
        self._is_at_end |= frame_count > 0

    def _skip_frames(self, frame_count: int) -> None:
        if frame_count > 0:
            skipped_count = self.decoder.seek_forward(frame_count)
            self._position += skipped_count
            for _ in self._read_blocks(frame_count - skipped_count):
                pass

    def _extend_samples(self, buffered: np.ndarray, frame_count: int) -> np.ndarray:
        """Return `buffered` followed by up to `frame_count` newly decoded mono samples."""
        size, max_size = len(buffered), len(buffered) + frame_count
        expected_count = min(frame_count, self.decoder.remaining_frames or BLOCK_FRAMES)
        samples = np.empty(size + max(0, min(expected_count, MAX_PREALLOCATED_SAMPLES)), np.float32)
        samples[:size] = buffered
        for block in self._read_blocks(frame_count):
            if size + len(block) > len(samples):
                samples.resize(min(2 * size + len(block), max_size), refcheck=False)
            self._convert_to_mono(block, samples[size : size + len(block)])
            size += len(block)
        samples.resize(size, refcheck=False)
        return samples

    def _convert_to_mono(self, block: np.ndarray, output: np.ndarray) -> None:
        channel_count = block.shape[1]
        if self.channel != "mix" or channel_count == 1:
            output[:] = block[:, 0 if self.channel == "mix" else self.channel - 1]
            return
        # Several times faster than `mean(axis=1)`. Non-finite samples are reported afterwards.
        with np.errstate(over="ignore", invalid="ignore"):
            np.add(block[:, 0], block[:, 1], out=output)
            for channel in range(2, channel_count):
                output += block[:, channel]
            self._mix_power += float(np.vdot(output, output))
            self._channel_power += float(np.vdot(block, block))
        output /= channel_count

    def _validate_samples(self, samples: np.ndarray) -> Signal:
        if not len(samples):
            raise AudioError(self.path, "empty: it holds no samples")
        if not (samples.min() > -MAX_AMPLITUDE and samples.max() < MAX_AMPLITUDE):
            raise AudioError(
                self.path,
                f"non-finite: it holds NaN, infinity or samples beyond ±{MAX_AMPLITUDE:g}",
            )
        self._has_cancelled_segment |= self._is_mix_cancelled()
        if self._has_cancelled_segment and self._is_whole_file_cancelled:
            raise AudioError(
                self.path,
                "cancelled: its channels are in opposite phase, so their mix is almost silent;"
                " set `channel: 1`",
            )
        return Signal(samples, self.rate)

    def _is_mix_cancelled(self) -> bool:
        return self._mix_power < MIN_MIX_POWER_RATIO * self._channel_power

    @cached_property
    def _is_whole_file_cancelled(self) -> bool:
        """A tone at spaced microphones can cancel briefly, so one segment is not conclusive."""
        ignore_warning = (lambda message: None) if self._allow_truncated else None
        with (
            closing(AudioReader(self.path, warn=ignore_warning)) as reader,
            _translate_errors(self.path),
        ):
            for block in reader._read_blocks(sys.maxsize):
                reader._convert_to_mono(block, np.empty(len(block), np.float32))
            return reader._is_mix_cancelled()


def _open_decoder(path: str | Path, allow_truncated: bool) -> Decoder:
    if not os.path.isfile(path):
        raise AudioError(path, "missing: there is no such file")
    if not os.path.getsize(path):
        raise AudioError(path, "empty: it has no bytes")
    layout = inspect_container(path)
    if layout.length_mismatch == "overstated" and not allow_truncated:
        raise TruncatedAudioError
    if layout.has_exact_length and (
        sndfile_decoder := SndfileDecoder.open(path, layout, allow_truncated)
    ):
        return sndfile_decoder
    from scenebench.data.decoding.ffmpeg import FfmpegDecoder

    decoder = FfmpegDecoder(path, layout, allow_truncated)
    if not decoder.rate:
        raise AudioError(path, "empty: it holds no samples")
    return decoder


@unkeyed
def _format_length_warning(path: str | Path, mismatch: LengthMismatch, seconds: float) -> str:
    difference = (
        "less audio than the file holds"
        if mismatch == "understated"
        else "more audio than the file holds, so the file may be truncated"
    )
    return f"{path}: the header declares {difference}. All {seconds:.2f} s of audio were used."


@contextmanager
def _translate_errors(path: str | Path) -> Iterator[None]:
    try:
        yield
    except TruncatedAudioError:
        raise AudioError(
            path,
            "truncated: it is shorter than its header declares; copy it again, or if the recorder"
            " wrote it so, re-encode it",
        ) from None
    except DecodeError as error:
        raise AudioError(path, f"undecodable: not audio, or corrupt ({error})") from None
    except OSError as error:
        raise AudioError(path, f"undecodable: it cannot be read ({error.strerror})") from None
