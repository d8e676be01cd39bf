"""Decoding each clip once: a `screen` job also computes the features of its shard.

It writes them as the checkpoint of the `extract` job. That job then only has to finish the file,
or to reach the same error and report it.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from scenebench.data.audio import Signal
from scenebench.data.clips import Clip
from scenebench.features.frontend import FrontEnd
from scenebench.features.store import ShardWriter
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job

MAX_FUSED_WITH_IDLE_CORES = 2  # further feature sets are faster as parallel jobs
FusedFrames = list[tuple[int, int, np.ndarray]]  # feature set index, clip index, frames


def fuse_extractions(jobs: Collection[Job], core_count: int) -> None:
    """Attach built-in extractions among `jobs` to the screening of their shard."""
    screenings = [job for job in jobs if job.rule == "screen"]
    extractions = [job for job in jobs if job.is_fusable]
    has_idle_cores = 2 * sum(job.worker_count for job in screenings) <= core_count
    limit = MAX_FUSED_WITH_IDLE_CORES if has_idle_cores else None
    for screening in screenings:
        shard = screening.params.audio, screening.params.shard
        for job in [j for j in extractions if (j.params.audio, j.params.shard) == shard][:limit]:
            screening.fused_specs.append(str(job.spec_path))
            screening.preload_modules = sorted({*screening.preload_modules, *job.preload_modules})
            seconds = screening.estimate.seconds + job.estimate.seconds
            screening.estimate = screening.estimate._replace(seconds=seconds)
            job.estimate = job.estimate._replace(seconds=0)


class FusedExtraction:
    """Forked workers buffer their frames, which the process that created this object writes."""

    def __init__(self, screening: Job, clips: list[Clip]) -> None:
        self._front_ends: list[FrontEnd] = []
        self._writers: list[ShardWriter] = []
        self._buffer: FusedFrames = []
        self._owner_pid = os.getpid()
        for spec_path in screening.fused_specs:
            context = JobContext(Job.load(spec_path))
            context.validate_code()
            content_key = context.get_content_key(clips)
            if not context.find_equivalent_output(Path(context.job.output), content_key):
                self._front_ends.append(FrontEnd.model_validate(context.job.params["front_end"]))
                self._writers.append(ShardWriter(context.get_checkpoint_directory(content_key)))

    def extract(self, clip_index: int, signal: Signal) -> None:
        for writer_index, front_end in enumerate(self._front_ends):
            if clip_index >= len(self._writers[writer_index]):
                with suppress(ValueError):
                    self._buffer.append((writer_index, clip_index, front_end(signal)))
        if os.getpid() == self._owner_pid:
            self.write_frames(self.pop_frames())

    def pop_frames(self) -> FusedFrames:
        frames, self._buffer = self._buffer, []
        return frames

    def write_frames(self, entries: FusedFrames) -> None:
        """A checkpoint ends before the first clip that failed."""
        for writer_index, clip_index, frames in entries:
            if len(self._writers[writer_index]) == clip_index:
                self._writers[writer_index].add(frames)

    def close(self) -> None:
        for writer in self._writers:
            writer.save_checkpoint()
            writer.close()
