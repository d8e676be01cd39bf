"""Decoding with libsndfile: PCM, and FLAC, Vorbis and MP3 files that declare an exact length.

This is the only module that uses soundfile's private names (`_ffi`, `_snd`, `SoundFile._file`).
Its public read methods seek after every call, which makes an MP3 lose its bit reservoir, and it
does not expose `sf_read_raw`.
"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np
import soundfile
from soundfile import _ffi, _snd

from scenebench.data.decoding.binary_file import PatchedFile
from scenebench.data.decoding.decoder import (
    BLOCK_FRAMES,
    LENGTH_TOLERANCE_SECONDS,
    DecodeError,
    LengthMismatch,
    TruncatedAudioError,
)
from scenebench.data.decoding.layout import ContainerLayout

BIT_DEPTHS = {
    "PCM_S8": 8,
    "PCM_U8": 8,
    "PCM_16": 16,
    "PCM_24": 24,
    "PCM_32": 32,
    "FLOAT": 32,
    "DOUBLE": 64,
}
# FFmpeg's names, so that a codec has one name whichever library decodes it.
CODEC_NAMES = {"MPEG_LAYER_III": "mp3", "GSM610": "gsm", "ULAW": "mulaw"}
UNKNOWN_FRAME_COUNT = 1 << 62


class SndfileDecoder:
    def __init__(
        self,
        file: soundfile.SoundFile,
        length_mismatch: LengthMismatch | None,
        resources: ExitStack,
    ) -> None:
        self.length_mismatch, self._resources = length_mismatch, resources
        self._file, self.rate, self.channels = file, file.samplerate, file.channels
        self.bit_depth = BIT_DEPTHS.get(file.subtype, 0)
        if self.bit_depth:
            self.codec = "flac" if file.format == "FLAC" else "pcm"
        else:
            self.codec = CODEC_NAMES.get(file.subtype, file.subtype.lower())
        is_little_endian = file.format in ("WAV", "WAVEX", "RF64", "W64") and file.endian != "BIG"
        self._reads_raw = is_little_endian and self.bit_depth in (16, 24)
        self.remaining_frames = file.frames
        self._buffer = np.empty((min(BLOCK_FRAMES, file.frames), self.channels), np.float32)

    @classmethod
    def open(cls, path: str | Path, layout: ContainerLayout, allow_truncated: bool) -> Self | None:
        """Return None for a file that FFmpeg must decode instead."""
        with ExitStack() as resources:
            source: PatchedFile | int
            if layout.audio_end:
                source = PatchedFile(path, layout.audio_end, layout.header_patches)
                resources.enter_context(source)
            else:  # not the path, since libsndfile would infer the format from its suffix
                source = os.open(path, os.O_RDONLY)
            try:
                file = resources.enter_context(soundfile.SoundFile(source))
            except soundfile.SoundFileError:
                return None
            needs_ffmpeg = (
                (file.subtype.startswith(("OPUS", "ALAC", "MPEG")) and file.format != "MP3")
                or not 0 < file.frames < UNKNOWN_FRAME_COUNT
                or (allow_truncated and file.format == "FLAC" and not _can_read_last_frame(file))
            )
            return None if needs_ffmpeg else cls(file, layout.length_mismatch, resources.pop_all())

    def count_frames(self) -> int:
        return self._file.frames

    def read(self, frame_count: int) -> np.ndarray:
        output = self._buffer[: min(frame_count, self.remaining_frames)]
        if not len(output):
            return output
        read_count = self._read_raw(output) if self._reads_raw else self._read_floats(output)
        if error_code := _snd.sf_error(self._file._file):
            raise DecodeError(soundfile.LibsndfileError(error_code).error_string)
        self.remaining_frames -= read_count
        if not read_count and self.remaining_frames > (
            0 if self.bit_depth else LENGTH_TOLERANCE_SECONDS * self.rate
        ):
            raise TruncatedAudioError
        return output[:read_count]

    def _read_floats(self, output: np.ndarray) -> int:
        buffer = _ffi.from_buffer("float[]", output)
        return _snd.sf_readf_float(self._file._file, buffer, len(output))

    def _read_raw(self, output: np.ndarray) -> int:
        """Convert 16- and 24-bit PCM in NumPy; libsndfile's conversion is slower than the STFT."""
        sample_bytes = self.bit_depth // 8
        pad_bytes = sample_bytes % 2
        raw = np.empty(pad_bytes + sample_bytes * output.size, np.uint8)
        buffer = _ffi.from_buffer(raw[pad_bytes:])
        byte_count = _snd.sf_read_raw(self._file._file, buffer, len(buffer))
        output = output[: byte_count // (sample_bytes * self.channels)]
        words = np.ndarray(output.size, f"<i{pad_bytes + sample_bytes}", raw, strides=sample_bytes)
        if pad_bytes:
            # A 24-bit sample is read as the top of a 32-bit word, whose low byte is shifted out.
            words = words.copy()
            words >>= 8
        samples = output.reshape(-1)
        samples[:] = words
        samples *= 2.0 ** (1 - self.bit_depth)
        return len(output)

    def seek_forward(self, frame_count: int) -> int:
        if not self.bit_depth:  # seeking in lossy audio is not sample-accurate
            return 0
        frame_count = min(frame_count, self.remaining_frames)
        self.remaining_frames -= frame_count
        if self.remaining_frames:
            try:
                self._file.seek(self._file.frames - self.remaining_frames)
            except soundfile.LibsndfileError as error:
                raise DecodeError(error.error_string) from None
        return frame_count

    def close(self) -> None:
        self._resources.close()


def _can_read_last_frame(file: soundfile.SoundFile) -> bool:
    """Detect a FLAC file that is cut within its last frame. Rewinds `file` on success."""
    try:
        file.seek(file.frames - 1)
        file.seek(0)
    except soundfile.LibsndfileError:
        return False
    return True
