"""Decoding with FFmpeg, through PyAV: videos, and all audio that libsndfile does not handle."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, groupby, pairwise
from pathlib import Path

import av
import numpy as np

from scenebench.data.decoding.binary_file import PatchedFile
from scenebench.data.decoding.decoder import (
    BLOCK_FRAMES,
    LENGTH_TOLERANCE_SECONDS,
    DecodeError,
    TruncatedAudioError,
)
from scenebench.data.decoding.layout import ContainerLayout

# Playlist formats are excluded, since they would make FFmpeg open other files and URLs.
ALLOWED_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,dv,eac3,flac,flv,iff,loas,matroska,mov,mp3,mpc,"
    "mpc8,mpeg,mpegts,mxf,nistsphere,ogg,rm,shn,tak,tta,voc,w64,wav,wv"
)
FORMATS_WITH_SAMPLE_COUNT = {"flac", "wv", "tta", "ape", "tak"}
RAW_STREAM_FORMATS = {"mp3", "aac"}  # tags between their frames arrive as invalid packets
LOSSLESS_CODECS = {"pcm", "flac", "alac", "wavpack", "tta", "ape", "tak", "shorten", "wmalossless"}
CODEC_NAMES = {"pcm_mulaw": "mulaw", "pcm_alaw": "alaw", "gsm_ms": "gsm"}
AMR_SAMPLE_RATES = {"amr_nb": 8000, "amr_wb": 16000}


class FfmpegDecoder:
    def __init__(self, path: str | Path, layout: ContainerLayout, allow_truncated: bool) -> None:
        self.rate = self.channels = self.bit_depth = self.remaining_frames = 0
        self.codec = ""
        self.length_mismatch = layout.length_mismatch
        self._path, self._layout = os.path.abspath(path), layout
        self._allow_truncated = allow_truncated
        self._av_frames = self._decode_file()
        self._blocks: Iterator[np.ndarray] = iter(())
        # The header's rate and channel count can be wrong too, as for HE-AAC.
        if first := next(self._av_frames, None):
            self.rate, self._channel_layout = first.sample_rate, first.layout
            self.channels = first.layout.nb_channels
            self._blocks = self._convert_to_blocks(chain([first], self._av_frames))
        self._pending = np.empty((0, self.channels), np.float32)

    def _decode_file(self) -> Generator[av.AudioFrame, None, None]:
        """Open concatenated parts one by one, since each has its own settings and padding."""
        audio_end = self._layout.audio_end or os.path.getsize(self._path)
        try:
            for start, end in pairwise((0, *self._layout.part_offsets, audio_end)):
                with self._open_part(start, end) as container:
                    yield from self._decode_container(container)
        except av.FFmpegError as error:
            raise DecodeError(error.strerror) from None

    @contextmanager
    def _open_part(self, start: int, end: int) -> Iterator[av.container.InputContainer]:
        options = {"format_whitelist": ALLOWED_FORMATS}
        if patches := self._layout.header_patches:
            with (
                PatchedFile(self._path, end, patches) as file,
                av.open(file, "r", container_options=options) as container,
            ):
                yield container
        else:
            url = f"subfile,,start,{start},end,{end},,:file:{self._path}"
            with av.open(url, container_options=options) as container:
                yield container

    def _decode_container(self, container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
        # A phone's video may also have a spatial audio track that FFmpeg cannot decode.
        stream = next((track for track in container.streams.audio if track.codec_context), None)
        if stream is None:
            raise DecodeError("no audio track")
        self._read_codec_properties(stream.codec_context)
        format_name = container.format.name
        if (format_name, self.codec) == ("caf", "alac"):
            # ALAC has no padding, but FFmpeg would still trim the last packet.
            stream.codec_context.options = {"flags2": "+skip_manual"}
        time_base, decoded_seconds = float(stream.time_base or 0), 0.0
        declared_seconds = (stream.duration or 0) * time_base
        packets = container.demux(stream)
        for frame in self._decode_packets(packets, time_base, format_name in RAW_STREAM_FORMATS):
            decoded_seconds += frame.samples / frame.sample_rate
            yield frame
        if declared_seconds and format_name in FORMATS_WITH_SAMPLE_COUNT:
            self._check_duration(declared_seconds, decoded_seconds)

    def _check_duration(self, declared_seconds: float, decoded_seconds: float) -> None:
        missing_seconds = round(declared_seconds - decoded_seconds, 3)
        if missing_seconds > 0 and not self._allow_truncated:
            raise TruncatedAudioError
        if missing_seconds:
            self.length_mismatch = "overstated" if missing_seconds > 0 else "understated"

    def _decode_packets(
        self, packets: Iterator[av.Packet], time_base: float, skip_invalid: bool
    ) -> Iterator[av.AudioFrame]:
        """Tolerate a corrupt last packet, as a stopped recorder leaves, and brief lossy damage."""
        lost_seconds, deferred_error = 0.0, None
        for packet in packets:
            if deferred_error and packet.size:
                raise deferred_error
            try:
                yield from packet.decode()
            except av.FFmpegError as error:
                lost_seconds += (packet.duration or 0) * time_base
                if self.codec in AMR_SAMPLE_RATES:  # a speech pause, which FFmpeg does not decode
                    yield _make_silent_amr_frame(AMR_SAMPLE_RATES[self.codec])
                elif not skip_invalid and (
                    self.bit_depth or lost_seconds > LENGTH_TOLERANCE_SECONDS
                ):
                    deferred_error = error

    def _read_codec_properties(self, context: av.AudioCodecContext) -> None:
        name = CODEC_NAMES.get(context.codec.canonical_name, context.codec.canonical_name)
        self.codec = "pcm" if name.startswith("pcm_") else name
        if self.codec in LOSSLESS_CODECS and context.format:
            # FFmpeg widens 24-bit samples to 32 bits; only a PCM codec's name distinguishes them.
            bits = context.format.bits
            is_widened = bits == 32 and not name.startswith(("pcm_s32", "pcm_f"))
            self.bit_depth = 24 if is_widened else bits

    def _convert_to_blocks(self, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        """Yield float32 (frames, channels) in the first frame's sample rate and channel layout."""
        for _, uniform_frames in groupby(
            frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)
        ):
            resampler = av.AudioResampler("flt", self._channel_layout, self.rate, BLOCK_FRAMES)
            for frame in chain(uniform_frames, [None]):  # None flushes the resampler
                if frame is not None:
                    frame.pts = None
                try:
                    blocks = resampler.resample(frame)
                except av.FFmpegError as error:
                    raise DecodeError(error.strerror) from None
                for block in blocks:
                    yield block.to_ndarray().reshape(-1, self.channels)

    def count_frames(self) -> int:
        """Decode the file in a separate pass, since its header and timestamps are not exact."""
        with closing(self._decode_file()) as frames:
            return round(sum(frame.samples * self.rate / frame.sample_rate for frame in frames))

    def read(self, frame_count: int) -> np.ndarray:
        if not len(self._pending):
            self._pending = next(self._blocks, self._pending)
        block, self._pending = self._pending[:frame_count], self._pending[frame_count:]
        return block

    def seek_forward(self, frame_count: int) -> int:
        return 0

    def close(self) -> None:
        self._av_frames.close()


def _make_silent_amr_frame(sample_rate: int) -> av.AudioFrame:
    samples = np.zeros((1, sample_rate // 50), np.float32)  # an AMR frame lasts 20 ms
    frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
    frame.sample_rate = sample_rate
    return frame
