"""Extract one feature set for one shard of the clips."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from scenebench.base import devices
from scenebench.base.errors import InputError
from scenebench.base.markers import unkeyed
from scenebench.base.parallel import map_in_processes
from scenebench.base.settings import Settings
from scenebench.data.audio import AudioError
from scenebench.data.clips import read_signals, split_into_tasks
from scenebench.features.chunks import extract_window_frames
from scenebench.features.contract import Feature
from scenebench.features.frontend import FrontEnd
from scenebench.features.precomputed import Precomputed
from scenebench.features.store import write_shard
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.estimates import (
    estimate_extraction_divisibility,
    estimate_shard_extraction,
)
from scenebench.pipeline.plan.planner import Planner, list_modules
from scenebench.pipeline.stages.array_input import ArrayInput
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.pipeline.stages.audit import plan_audit
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.weights import get_feature_label, load_weights, plan_weights


class ExtractParams(Settings):
    audio: AudioSource
    shard: int
    front_end: FrontEnd
    weights: str | None
    arrays: ArrayInput | None = None  # for a precomputed feature set


def run_extract(params: ExtractParams, context: JobContext) -> None:
    audio, front_end = params.audio, params.front_end
    clips = audio.load_clips(params.shard)

    def compute_frames(start_index: int) -> Iterator[np.ndarray]:
        if params.arrays:
            yield from (array.frames for array in params.arrays.read_frames(clips[start_index:]))
            return
        compute = front_end.feature.build_extractor(load_weights(params.weights))

        def extract_task(task: range) -> Iterator[np.ndarray]:
            task_clips = clips[task.start : task.stop]
            if front_end.feature.is_continuous:
                frames = extract_window_frames(
                    audio.root, task_clips, audio.channel, front_end, compute
                )
            else:
                signals = read_signals(audio.root, task_clips, audio.channel)
                frames = front_end.extract_many(signals, compute)
            for index in task:
                try:
                    yield next(frames)
                except AudioError:
                    raise
                except InputError as error:
                    raise InputError(f"{clips[index].filename}: {error}") from None

        tasks = split_into_tasks(clips, start_index)
        if front_end.feature.precisions and devices.get_device() == "cuda":
            tasks = [range(start_index, len(clips))]  # CUDA does not survive a fork
        results = chain.from_iterable(map_in_processes(extract_task, tasks))
        for index, frames in enumerate(results, start_index):
            context.report_progress(index / len(clips))
            yield frames

    inputs_read = [clips, params.arrays.list_digests(clips)] if params.arrays else clips
    context.write_output(
        inputs_read, lambda path, checkpoints: write_shard(path, compute_frames, checkpoints)
    )


STAGE = Stage(
    "extract",
    ExtractParams,
    run_extract,
    ("{feature_set}/{key}/shard{shard}.f32",),
    requires_encoders=True,
)


@unkeyed
def plan_extraction(planner: Planner, feature: Feature) -> list[Job]:
    """Return a job for each shard. `feature` is one of a feature set's `parts`."""
    dataset = planner.dataset
    feature = feature.simplify(dataset.sample_rate)

    def add_extract_jobs() -> list[Job]:
        front_end = FrontEnd(feature=feature, rate=dataset.sample_rate)
        weights = plan_weights(planner, feature)
        settings = [feature.get_key_settings(), dataset.sample_rate, dataset.audio.channel]
        jobs, arrays = [], None
        if isinstance(feature, Precomputed):
            arrays = planner.arrays.plan_input(feature, dataset)
        for shard, shard_key in enumerate(dataset.shard_keys):
            job = planner.create_job(
                STAGE,
                ExtractParams(
                    audio=dataset.audio,
                    shard=shard,
                    front_end=front_end,
                    weights=weights,
                    arrays=arrays,
                ),
                estimate_shard_extraction(dataset, feature),
                settings={"settings": settings},
                data={"audio": shard_key} | ({"arrays": arrays.digests} if arrays else {}),
                modules=list_modules(feature),
                wildcards={"feature_set": get_feature_label(feature), "shard": str(shard)},
                inputs={"manifest": dataset.manifest_inputs, "weights": filter(None, [weights])},
            )
            job.divisibility = estimate_extraction_divisibility(dataset, feature)
            job.is_fusable = not (
                arrays or weights or feature.user_import_path or feature.is_continuous
            )
            job.order_only_inputs = plan_audit(planner).outputs
            job.precisions, job.preload_modules = feature.precisions, [*feature.preload_modules]
            jobs.append(planner.add(job))
        return jobs

    return planner.memoize(("extract", repr(feature)), add_extract_jobs)
