"""A saved model's probability track for one file, as a stream of blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from scenebench.base.errors import InputError
from scenebench.data.audio import AudioReader, iterate_spans
from scenebench.data.frames import FrameBuffer, count_frames_before
from scenebench.data.precomputed.clip import TimedFrames
from scenebench.features.chunks import Chunk, read_chunks
from scenebench.features.contract import Extractor
from scenebench.serving.member import Member
from scenebench.serving.ood_detection import OodDetector

BLOCK_WINDOWS, BLOCK_FRAMES = 256, 4096


class TrackStream(NamedTuple):
    """Blocks of (frames, classes + 1). The last column is 1 where the audio is unfamiliar.

    Frame k starts at `origin + k * frame_seconds`, but the outer ones reach the file's ends.
    """

    blocks: Iterable[np.ndarray]
    frame_seconds: float
    get_duration: Callable[[], float]  # for windows, valid once the blocks are consumed
    origin: float = 0


def stream_windows(
    rows: Iterator[tuple[float, np.ndarray]], window: float, hop: float | None
) -> TrackStream:
    """Make each window's (end time, row) the frame of `hop` seconds at its centre."""
    hop, duration = hop or window, 0.0

    def generate_blocks() -> Iterator[np.ndarray]:
        nonlocal duration
        while batch := list(islice(rows, BLOCK_WINDOWS)):
            duration = batch[-1][0]
            yield np.array([row for _, row in batch])

    return TrackStream(generate_blocks(), hop, lambda: duration, (window - hop) / 2)


def stream_frames(
    reader: AudioReader,
    member: Member,
    extractor: Extractor,
    ood_detector: OodDetector | None,
    clip_seconds: float,
) -> TrackStream:
    """Run a frame-level member. `ood_detector` was fitted to its frames in `clip_seconds`."""
    grid = member.front_end.frame_grid
    assert grid
    flags = np.zeros(0, np.float32)  # of the frames that are read but not yet predicted

    def read_frames() -> Iterator[np.ndarray]:
        nonlocal flags
        for chunk in read_chunks(reader, member.front_end, extractor):
            flags = np.append(flags, _flag_frames(chunk, ood_detector, clip_seconds))
            yield chunk.frames

    def generate_blocks() -> Iterator[np.ndarray]:
        nonlocal flags
        for block in member.model.predict_frames(read_frames()):
            if not np.isfinite(block).all():
                raise InputError("The model's outputs are not finite for this audio.")
            block_flags, flags = np.split(flags, [len(block)])
            yield np.c_[block, block_flags]

    return TrackStream(generate_blocks(), grid.frame_seconds, lambda: reader.duration)


def stream_precomputed_frames(
    array: TimedFrames, member: Member, ood_detector: OodDetector | None, clip_seconds: float
) -> TrackStream:
    """`stream_frames`, for a file's precomputed frames."""
    frames, flags = array.frames, np.zeros(len(array.frames), np.float32)
    if ood_detector:
        piece_count = min(max(1, round(array.seconds / clip_seconds)), len(frames))
        pieces = np.array_split(frames, piece_count)
        flags[:] = ood_detector.flag_unfamiliar([None] * piece_count, pieces).repeat(
            list(map(len, pieces))
        )
    blocks = np.split(frames, range(BLOCK_FRAMES, len(frames), BLOCK_FRAMES))
    outputs = np.concatenate(list(member.model.predict_frames(iter(blocks))))
    if not np.isfinite(outputs).all():
        raise InputError("The model's outputs are not finite for these features.")
    return TrackStream([np.c_[outputs, flags]], array.seconds / len(frames), lambda: array.seconds)


def _flag_frames(chunk: Chunk, detector: OodDetector | None, clip_seconds: float) -> np.ndarray:
    """Return (frames,) flags, from pieces of about `clip_seconds`."""
    (samples, rate), frames = chunk.signal, chunk.frames
    if detector is None or not len(samples):
        return np.zeros(len(frames), np.float32)
    piece_count = min(max(1, round(len(samples) / rate / clip_seconds)), len(frames), len(samples))
    pieces = np.array_split(frames, piece_count)
    flags = detector.flag_unfamiliar(np.array_split(samples, piece_count), pieces)
    return flags.astype(np.float32).repeat(list(map(len, pieces)))


def average_streams(streams: Sequence[TrackStream], weights: Sequence[float]) -> TrackStream:
    """Return the weighted mean on the frames of `streams[0]`, as `average_tracks` does."""
    if len(streams) == 1:
        return streams[0]
    first, *others = streams
    fractions = np.array(weights, np.float32) / np.float32(sum(weights))

    def generate_blocks() -> Iterator[np.ndarray]:
        buffers, start = [FrameBuffer(stream.blocks) for stream in others], 0
        for block in first.blocks:
            centres = (start + np.arange(len(block)) + 0.5) * first.frame_seconds
            parts = [block]
            for stream, buffer in zip(others, buffers, strict=True):
                indices = np.floor((centres - stream.origin) / stream.frame_seconds).astype(int)
                parts.append(buffer.take_frames(indices))
            mean = np.tensordot(fractions, parts, 1)
            mean[:, -1] = np.max([part[:, -1] for part in parts], axis=0)
            yield mean
            start += len(block)

    return first._replace(blocks=generate_blocks())


class PooledWindow(NamedTuple):
    start: float  # seconds
    end: float
    maxima: np.ndarray  # (classes,)
    unfamiliar_fraction: float


def pool_stream(
    stream: TrackStream, window: float | None, hop: float | None
) -> Iterator[PooledWindow]:
    """Pool a frame-level stream over each window, or over the file if `window` is None."""
    buffer, duration = FrameBuffer(stream.blocks), stream.get_duration()
    for start, end in iterate_spans(duration, window, hop) if window else [(0.0, duration)]:
        first, last = count_frames_before(np.array([start, end]), stream.frame_seconds).tolist()
        last = max(last, first + 1)
        # Discarding the frames read would lose those that the next window shares.
        step = last - first if window else BLOCK_FRAMES
        maxima, unfamiliar_count = np.float32(0), 0.0
        for low in range(first, last, step):
            frames = buffer.take_frames(np.arange(low, min(low + step, last)))
            maxima = np.maximum(maxima, frames[:, :-1].max(axis=0))
            unfamiliar_count += float(frames[:, -1].sum())
        yield PooledWindow(start, end, np.asarray(maxima), unfamiliar_count / (last - first))
