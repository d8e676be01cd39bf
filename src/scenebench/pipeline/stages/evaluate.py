"""Predict the evaluation set with a system that was trained on all the clips."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scenebench.base.arrays import SerializableRecord
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.config.study import Candidate
from scenebench.data.clips import Clip, check_file_unchanged, read_signals
from scenebench.data.events import EventArrays
from scenebench.features.precomputed import list_precomputed
from scenebench.pipeline.cache.artifacts import get_checksums
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import ResourceEstimate
from scenebench.pipeline.plan import estimates
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.pipeline.plan.planner import Planner, list_modules
from scenebench.pipeline.stages.array_input import ArrayInput, read_precomputed_clips
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.ensemble import EnsembleSpec
from scenebench.pipeline.stages.split import plan_split
from scenebench.pipeline.stages.split_file import load_splits
from scenebench.serving.classifier import Classifier
from scenebench.targets.predictions import Predictions


class EvaluateParams(Settings):
    splits: str
    ensemble: EnsembleSpec
    audio: AudioSource
    is_timed: bool  # whether the evaluation set has annotated events
    arrays: list[ArrayInput] = []  # for each precomputed feature set that a member may read


class DetectedEvents(SerializableRecord):
    events: EventArrays  # files are indexed by sorted name


def _detect_events(model: Classifier, root: str, clips: Sequence[Clip]) -> DetectedEvents:
    """Search whole files, as `predict` does with its defaults."""
    class_indices, rows = {name: index for index, name in enumerate(model.classes)}, []
    digests = {clip.filename: clip.digest for clip in clips}
    for file_index, filename in enumerate(sorted(digests)):
        check_file_unchanged(path := str(Path(root, filename)), digests[filename])
        rows += [
            (file_index, class_indices[event.label], event.start, event.end, event.confidence)
            for event in model.detect(path)
        ]
    files, labels, *others = np.array(rows, float).reshape(-1, 5).T
    return DetectedEvents(events=EventArrays(files.astype(int), labels.astype(int), *others))


def run_evaluate(params: EvaluateParams, context: JobContext) -> None:
    model = params.ensemble.load_classifier(load_splits(params.splits))
    clips = params.audio.load_clips()

    def write_predictions(path: Path, _: Path) -> None:
        if params.is_timed:
            for source in params.arrays:
                source.check_unchanged(clips)
            paths = {source.feature.path: source.path for source in params.arrays}
            detector = replace(model, feature_paths=paths)
            detector.input_reader.match_files((clip.filename for clip in clips), params.audio.root)
            _detect_events(detector, params.audio.root, clips).save(path)
            return
        signals = read_signals(params.audio.root, clips, model.channel)
        reader = model.input_reader
        arrays = [source for source in params.arrays if source.feature in reader.features]
        probabilities, decisions = model.classify(
            read_precomputed_clips(arrays, clips, signals if reader.reads_audio else None)
            if arrays
            else signals
        )
        Predictions(
            split="",
            clips=np.arange(len(clips)),
            decisions=decisions,
            probabilities=probabilities,
            uncertainty=model.target.compute_uncertainty(
                probabilities, decisions, model.decision_parameters
            ),
        ).save(path)

    if model.members:
        context.write_output(
            [
                clips,
                params.is_timed,
                [source.digests for source in params.arrays],
                get_checksums(context.job.input_paths),
            ],
            write_predictions,
        )
    else:
        context.write_empty_output()


STAGE = Stage("evaluate", EvaluateParams, run_evaluate, ("{key}/predictions.npz",))


@unkeyed
def plan_evaluation(planner: Planner, ensemble: EnsembleSpec, candidates: list[Candidate]) -> str:
    """`candidates` are all that the ensemble's members are selected from."""
    evaluation = planner.evaluation
    assert evaluation
    components = [part for c in candidates for part in (c.feature, *c.feature.parts, c.model)]
    splits, is_timed = plan_split(planner, includes_final=True), bool(evaluation.annotations)
    arrays = [
        planner.arrays.plan_evaluation_input(feature, planner.dataset, evaluation)
        for feature in list_precomputed(*(candidate.feature for candidate in candidates))
    ]
    job = planner.create_job(
        STAGE,
        EvaluateParams(
            splits=splits,
            ensemble=ensemble,
            audio=evaluation.audio,
            arrays=arrays,
            is_timed=is_timed,
        ),
        estimate_evaluation(evaluation, candidates, len(ensemble.members)),
        settings={
            "settings": [
                [member.weight for member in ensemble.members],
                ensemble.model_dump(exclude={"members"}),
            ]
        },
        data={
            "model": ensemble.list_paths(),
            "audio": [evaluation.audio_key, is_timed],
            "arrays": [source.digests for source in arrays],
        },
        modules=[module for component in components for module in list_modules(component)],
        inputs={
            "manifest": evaluation.manifest_inputs,
            "splits": [splits],
            "models": ensemble.list_paths(),
        },
    )
    job.precisions = sorted({precision for c in candidates for precision in c.feature.precisions})
    return planner.add(job).output


@unkeyed
def estimate_evaluation(
    dataset: DatasetPlan, candidates: list[Candidate], member_count: int
) -> ResourceEstimate:
    training_to_prediction_ratio = 50
    shard_count = len(dataset.shard_keys)
    extractions = [estimates.estimate_shard_extraction(dataset, c.feature) for c in candidates]
    trainings = [estimates.estimate_training(dataset, [c], False) for c in candidates]
    cpu_seconds = shard_count * max(e.seconds for e in extractions)
    cpu_seconds += max(t.seconds for t in trainings) / training_to_prediction_ratio
    gpu_seconds = shard_count * max(e.gpu_seconds if e.gpu_mb else e.seconds for e in extractions)
    gpu_seconds += max(t.gpu_seconds or t.seconds for t in trainings) / training_to_prediction_ratio
    return ResourceEstimate(
        5 + member_count * cpu_seconds,
        1500 + max(e.memory_mb for e in extractions) + max(t.memory_mb for t in trainings),
        gpu_seconds=5 + member_count * gpu_seconds,
        gpu_mb=max(e.gpu_mb for e in extractions) + max(t.gpu_mb for t in trainings),
        optional_gpu_mb=min(t.optional_gpu_mb for t in trainings),
    )
