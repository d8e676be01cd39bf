"""Reproduce a paper's data leakage, by scoring every fold with one network."""

from dataclasses import replace
from pathlib import Path

from scenebench.base.markers import unkeyed
from scenebench.config.study import Study
from scenebench.data.splits import ALL_CLIPS
from scenebench.models.contract import CandidateFailedError
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.candidates import (
    FoldResults,
    TrainingParams,
    create_training_job,
    get_feature_checksums,
)
from scenebench.pipeline.stages.contract import METRICS_PACKAGES, Stage
from scenebench.pipeline.stages.split_file import load_splits
from scenebench.training import FoldResult, FoldTrainer, predict_fold


class ReplayParams(TrainingParams):
    trains_on_all_clips: bool  # otherwise on the last fold


def run_replay(params: ReplayParams, context: JobContext) -> None:
    splits = load_splits(params.splits)
    folds = range(len(splits.folds))
    training_fold = ALL_CLIPS if params.trains_on_all_clips else folds[-1]

    def write_predictions(path: Path, checkpoints: Path) -> None:
        (learner,) = params.load_learners(params.candidates)
        trainer = FoldTrainer(
            splits, training_fold, params.options, checkpoints, context.report_progress
        )
        results = []
        try:
            model, _ = trainer.train(learner)
            for fold in folds:  # each with its own normaliser, as in the paper's code
                normaliser = learner.model.fit_normaliser(
                    learner.store, splits.get_training_indices(fold)
                )
                fold_model = replace(model, normaliser=normaliser)
                predictions = predict_fold(fold_model, learner.store, splits, fold)
                results.append(FoldResult(predictions=predictions))
        except CandidateFailedError as error:
            results = [FoldResult(failure=str(error))]
        FoldResults(folds=results).save(path)

    split_digests = list(map(splits.compute_digest, [training_fold, *folds]))
    context.write_output(
        [split_digests, get_feature_checksums(params.candidates)], write_predictions
    )


STAGE = Stage(
    "replay",
    ReplayParams,
    run_replay,
    ("{feature}/{model}/{point}/{key}/{leak}.npz",),
    unkeyed_packages=METRICS_PACKAGES,
)


@unkeyed
def plan_replays(planner: Planner, study: Study) -> dict[str, str]:
    """Return an output for each way in which the paper's system saw its test clips."""
    outputs = {}
    for system in study.systems:
        if study.paper and system.name == study.paper.replay:
            for leak in ("last_fold", "all_clips"):
                job = create_training_job(
                    planner,
                    STAGE,
                    study,
                    study.seeds[0],
                    system.candidates,
                    is_search=False,
                    arguments={"trains_on_all_clips": leak == "all_clips"},
                    wildcards={"leak": leak},
                    includes_final=True,
                )
                outputs[leak] = planner.add(job).output
    return outputs
