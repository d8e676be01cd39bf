"""Decode one shard of the audio, and record what the audit needs."""

from collections.abc import Iterator
from pathlib import Path

from scenebench.base.files import hash_values
from scenebench.base.markers import unkeyed
from scenebench.base.parallel import map_in_processes
from scenebench.base.settings import Settings
from scenebench.data.audio import Signal
from scenebench.data.clips import Clip, split_into_tasks
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import ResourceEstimate
from scenebench.pipeline.plan import estimates
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.plan.workers import estimate_shard_divisibility
from scenebench.pipeline.stages.array_input import ArrayInput, read_precomputed_clips
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.pipeline.stages.contract import Stage


class ScreenParams(Settings):
    audio: AudioSource
    shard: int


def run_screen(params: ScreenParams, context: JobContext) -> None:
    from scenebench.checks.screening import Screening, screen_clips
    from scenebench.pipeline.execute.fused_extraction import FusedExtraction, FusedFrames

    audio, clips = params.audio, params.audio.load_clips(params.shard)

    def write_screening(path: Path, _: Path) -> None:
        fused = FusedExtraction(context.job, clips)

        def screen_task(task: range) -> tuple[Screening, FusedFrames]:
            def handle_signal(offset: int, signal: Signal) -> None:
                context.report_progress(task[offset] / len(clips))
                fused.extract(task[offset], signal)

            task_clips = clips[task.start : task.stop]
            screening = screen_clips(audio.root, task_clips, audio.channel, handle_signal)
            return screening, fused.pop_frames()

        def screen_tasks() -> Iterator[Screening]:
            tasks = split_into_tasks(clips) or [range(0)]
            results = map_in_processes(screen_task, tasks)
            for task, (screening, frames) in zip(tasks, results, strict=True):
                fused.write_frames(frames)
                context.report_progress(task.stop / max(1, len(clips)))
                yield screening

        Screening.concatenate(screen_tasks()).save(path)
        fused.close()

    if audio.arrays:
        _screen_arrays(audio.arrays, clips, context)
    else:
        context.write_output(clips, write_screening)


def _screen_arrays(arrays: list[ArrayInput], clips: list[Clip], context: JobContext) -> None:
    from scenebench.checks.array_screening import screen_arrays

    digests = list(map(hash_values, *(source.list_digests(clips) for source in arrays)))
    context.write_output(
        [clips, digests],
        lambda path, _: screen_arrays(read_precomputed_clips(arrays, clips), digests).save(path),
    )


@unkeyed
def warm_up_features() -> None:
    from scenebench.features.dsp.filter_banks import preload_librosa_if_uncached

    preload_librosa_if_uncached()


STAGE = Stage(
    "screen",
    ScreenParams,
    run_screen,
    ("{key}/shard{shard}.npz",),
    preload=("scipy.fft",),
    warm_up=warm_up_features,
)


@unkeyed
def plan_screening(planner: Planner, dataset: DatasetPlan) -> list[str]:
    if dataset.fetch_job:
        planner.add(dataset.fetch_job)
    if not (dataset.has_audio or dataset.audio.arrays):
        return []
    decoding = estimates.estimate_shard_decoding(dataset)
    estimate = ResourceEstimate(
        estimates.BASE_STARTUP.seconds + 2 * decoding.seconds, 2 * decoding.megabytes
    )
    divisibility = estimate_shard_divisibility(
        dataset, estimate, estimates.BASE_STARTUP.seconds, decoding.megabytes
    )
    return [
        planner.add_job(
            STAGE,
            ScreenParams(audio=dataset.audio, shard=shard),
            estimate,
            settings={"settings": dataset.audio.channel},
            data={"audio": [shard_key, *(source.digests for source in dataset.audio.arrays)]},
            wildcards={"shard": str(shard)},
            inputs={"manifest": dataset.manifest_inputs},
            divisibility=divisibility,
        ).output
        for shard, shard_key in enumerate(dataset.shard_keys)
    ]
