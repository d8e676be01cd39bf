"""Train a system's best candidate, or one of its voters, on all the clips."""

import logging
from pathlib import Path

from scenebench.base.markers import unkeyed
from scenebench.config.study import Study, System
from scenebench.data.audio import Channel
from scenebench.data.splits import ALL_CLIPS
from scenebench.models.contract import CandidateFailedError
from scenebench.pipeline.cache.artifacts import get_checksums
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.candidates import (
    TrainingParams,
    create_training_job,
    get_feature_checksums,
)
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.split_file import load_clip_column, load_splits
from scenebench.pipeline.stages.training_results import (
    PathsBySeed,
    list_paths,
    load_candidate_result,
)
from scenebench.scoring.results import OutOfFoldIndex
from scenebench.targets.decisions.operating_point import OperatingPoint
from scenebench.targets.predictions import OutOfFoldOutputs
from scenebench.training import FoldTrainer

log = logging.getLogger(__name__)


class FinalParams(TrainingParams):
    results: list[PathsBySeed]
    rank_by: str
    operating_point: OperatingPoint  # at which candidates are ranked
    rank_index: int
    clip_seconds: float
    channel: Channel


def run_final(params: FinalParams, context: JobContext) -> None:
    """The outputs are the model and its out-of-fold probabilities. Either can be empty."""
    from scenebench.serving import serialization
    from scenebench.serving.classifier import Classifier
    from scenebench.serving.member import Member
    from scenebench.serving.ood_detection import OodDetector
    from scenebench.serving.tuning import sample_training_outputs

    splits, results = load_splits(params.splits), list(map(load_candidate_result, params.results))
    index = OutOfFoldIndex(splits, operating_point=params.operating_point)
    ranking = index.rank_results(results, params.rank_by)[params.rank_index :]
    is_search = len(results) < len(params.candidates)
    selected = list(range(len(params.candidates))) if is_search and ranking else ranking[:1]
    candidates = [params.candidates[number] for number in selected]

    def write_model(path: Path, checkpoints: Path) -> None:
        """A model without members represents a failure."""
        model = Classifier(splits.classes, [], params.clip_seconds, channel=params.channel)
        log_directory = context.get_tensorboard_directory(f"final{params.rank_index + 1}")
        trainer = FoldTrainer(
            splits, ALL_CLIPS, params.options, checkpoints, context.report_progress, log_directory
        )
        try:
            if learners := params.load_learners(candidates):
                trained, record = trainer.train(*learners)
                spec, store = candidates[record.candidate], learners[record.candidate].store
                weights, outputs = (
                    spec.load_feature_weights(),
                    sample_training_outputs(trained, store),
                )
                model.members = [Member(spec.front_end, trained, weights, training_outputs=outputs)]
                clipped = load_clip_column(params.splits, "clipped")
                is_silent = load_clip_column(params.splits, "zeros") == 1
                model.ood_detector = OodDetector.fit(store, splits.groups, clipped, is_silent)
        except CandidateFailedError as error:
            log.info("failed: %s", error)
        serialization.save_model(model, path)

    if params.rank_index and not ranking:  # this voter failed in cross-validation too
        context.write_empty_output()
    else:
        inputs_read = [
            selected,
            splits.compute_digest(ALL_CLIPS),
            get_feature_checksums(candidates),
        ]
        context.write_output([*inputs_read, params.clip_seconds], write_model)
    probabilities = index.align_predictions(results[ranking[0]]).probabilities if ranking else None
    if probabilities is None:
        context.write_empty_output(output_index=1)
    else:
        outputs = OutOfFoldOutputs.from_folds(
            probabilities,
            [
                [fold.predictions for fold in index.sort_by_fold(folds) if fold.predictions]
                for folds in results[ranking[0]].seeds
            ],
        )
        context.write_output(
            get_checksums(list_paths([params.results[ranking[0]]])),
            lambda path, _: outputs.save(path),
            output_index=1,
        )


STAGE = Stage(
    "final",
    FinalParams,
    run_final,
    (
        "{feature}/{model}/{point}/{key}/rank{rank}.model",
        "{feature}/{model}/{point}/{key}/rank{rank}.npz",
    ),
)


@unkeyed
def plan_final_models(
    planner: Planner, study: Study, system: System, results: list[PathsBySeed]
) -> list[Job]:
    """Return a job for each of the system's voters."""
    jobs = []
    for rank_index in range(system.vote):
        arguments = {
            "results": results,
            "rank_by": study.rank_by,
            "operating_point": study.operating_point.model_dump(),
            "clip_seconds": planner.dataset.clip_seconds or planner.dataset.max_seconds,
            "channel": planner.config.channel,
        }
        job = create_training_job(
            planner,
            STAGE,
            study,
            study.seeds[0],
            system.candidates,
            system.halving,
            arguments=arguments | {"rank_index": rank_index},
            wildcards={"rank": str(rank_index + 1)},
            data={"selection": arguments},
            includes_final=True,
        )
        job.inputs["predictions"] = list_paths(results)
        jobs.append(planner.add(job))
    return jobs
