"""Decode the audio of a manifest's clips."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from scenebench.base.errors import InputError
from scenebench.base.files import hash_file
from scenebench.data.audio import AudioError, AudioReader, Channel, Signal
from scenebench.data.decoding.decoder import LENGTH_TOLERANCE_SECONDS

CLIPS_PER_TASK = 16


class Clip(NamedTuple):
    filename: str
    start: float  # seconds; NaN for the start of the file
    end: float  # seconds; NaN for the end of the file
    digest: str  # of the file when the run was planned


def split_into_tasks(clips: list[Clip], start_index: int = 0) -> list[range]:
    """Divide the indices from `start_index` on into ranges that can be decoded independently.

    A file's adjacent clips stay together. The ranges never depend on the number of workers, since
    the rounding of a batch or a sum may depend on them.
    """
    tasks = []
    for index in range(start_index + 1, len(clips) + 1):
        if index == len(clips) or (
            index - start_index >= CLIPS_PER_TASK
            and clips[index].filename != clips[index - 1].filename
        ):
            tasks.append(range(start_index, index))
            start_index = index
    return tasks


def decode_clips(
    root: str, clips: list[Clip], channel: Channel = "mix"
) -> Iterator[Signal | AudioError]:
    """Yield each clip's signal or decoding error, in the order of `clips`.

    Each file is decoded once, sequentially. Clips decoded out of order are buffered in memory,
    which never happens when they are sorted by file and start, as in a manifest.
    """
    starts_by_file = defaultdict(list)
    for index, clip in enumerate(clips):
        start = 0.0 if math.isnan(clip.start) else clip.start
        starts_by_file[clip.filename].append((start, index))
    buffered, next_index = {}, 0
    for filename, starts in starts_by_file.items():
        starts.sort()
        path = os.path.join(root, filename)
        check_file_unchanged(path, clips[starts[0][1]].digest)
        spans = [
            (start, math.inf if math.isnan(clips[index].end) else clips[index].end)
            for start, index in starts
        ]
        for result, (_, index) in zip(_decode_spans(path, spans, channel), starts, strict=True):
            buffered[index] = result
            while next_index in buffered:
                yield buffered.pop(next_index)
                next_index += 1


def read_signals(root: str, clips: list[Clip], channel: Channel = "mix") -> Iterator[Signal]:
    """Yield each clip's signal, and raise the first decoding error."""
    for result in decode_clips(root, clips, channel):
        if isinstance(result, AudioError):
            raise result
        yield result


def check_file_unchanged(path: str, expected_digest: str) -> None:
    """Prevent results for modified audio from being cached under the old audio's key."""
    was_readable = re.fullmatch("[0-9a-f]{16}", expected_digest)
    if was_readable and not (os.path.isfile(path) and hash_file(path) == expected_digest):
        raise InputError(f"{path} changed after this run was planned. Start the run again.")


def _decode_spans(
    path: str, spans: list[tuple[float, float]], channel: Channel
) -> Iterator[Signal | AudioError]:
    try:
        reader = AudioReader(path, channel)
    except AudioError as error:
        yield from [error] * len(spans)
        return
    next_starts = [start for start, _ in spans[1:]] + [math.inf]
    with closing(reader):
        for (start, end), next_start in zip(spans, next_starts, strict=True):
            result: Signal | AudioError
            try:
                result = reader.read_segment(start, end, next_start)
            except AudioError as error:
                result = error
            duration = reader.get_duration_if_reached()
            if duration and (
                start >= duration or duration + LENGTH_TOLERANCE_SECONDS < end < math.inf
            ):
                result = AudioError(
                    path, f"too short: it lasts {duration:.2f} s, less than `start` or `end`"
                )
            yield result
