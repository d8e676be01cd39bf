"""Train one candidate on one fold, and predict the fold's test clips."""

import logging
import math
from dataclasses import replace
from pathlib import Path

from scenebench.base.files import write_atomically
from scenebench.base.markers import unkeyed
from scenebench.config.study import Candidate, Study
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.plan.planner import Planner, format_outputs
from scenebench.pipeline.stages.candidates import (
    FoldResults,
    TrainingParams,
    create_training_job,
    get_feature_checksums,
)
from scenebench.pipeline.stages.contract import METRICS_PACKAGES, Stage
from scenebench.pipeline.stages.split_file import load_splits
from scenebench.training import FoldResult, FoldTrainer

MAX_JOBS_PER_CANDIDATE = 32  # `folds: each` can make thousands of folds
log = logging.getLogger(__name__)


class TrainParams(TrainingParams):
    """The job takes every `fold_stride`th fold, since only the audit knows how many there are.

    That is one fold, unless the audit makes fewer or more than there are jobs.
    """

    fold_index: int
    fold_stride: int


def run_train(params: TrainParams, context: JobContext) -> None:
    splits = load_splits(params.splits)
    folds = range(params.fold_index, len(splits.folds), params.fold_stride)

    def write_predictions(path: Path, checkpoints: Path) -> None:
        learners, results = params.load_learners(params.candidates), list[FoldResult]()

        def report_progress(fraction: float) -> None:
            context.report_progress((len(results) + fraction) / len(folds))

        for fold in folds:
            log.info("fold %d of %d", fold + 1, len(splits.folds))
            result_path = checkpoints / f"fold{fold + 1}.npz"
            if result_path.exists():
                results.append(FoldResult.load(result_path))
                continue
            workspace = result_path.with_suffix("")
            log_directory = context.get_tensorboard_directory(workspace.name)
            trainer = FoldTrainer(
                splits, fold, params.options, workspace, report_progress, log_directory
            )
            results.append(trainer.train_and_predict(*learners))
            if results[-1].failure or fold == folds[-1]:
                break
            with write_atomically(result_path) as temp_path:
                results[-1].save(temp_path)
        FoldResults(folds=results).save(path)

    inputs_read = list(map(splits.compute_digest, folds)), get_feature_checksums(params.candidates)
    context.write_output(inputs_read, write_predictions)


STAGE = Stage(
    "train",
    TrainParams,
    run_train,
    ("{feature}/{model}/{point}/{key}/fold{fold}.npz",),
    unkeyed_packages=METRICS_PACKAGES,
    requires_encoders=True,
    preload=("sklearn.cluster", "sklearn.ensemble", "sklearn.linear_model"),
)


@unkeyed
def plan_cross_validation(
    planner: Planner,
    study: Study,
    candidates: list[Candidate],
    is_search: bool,
    seed: int,
    order_only_inputs: list[str],
) -> list[str]:
    """Return the outputs of one job per fold."""
    job_count = min(planner.dataset.fold_count, MAX_JOBS_PER_CANDIDATE)
    template = create_training_job(
        planner,
        STAGE,
        study,
        seed,
        candidates,
        is_search,
        arguments={"fold_index": 0, "fold_stride": job_count},
        wildcards={"fold": "1"},
        data={"fold count": job_count},
        fold_count=math.ceil(planner.dataset.fold_count / job_count),
    )
    outputs = []
    for fold_index in range(job_count):
        wildcards = template.wildcards | {"fold": str(fold_index + 1)}
        job = replace(
            template,
            wildcards=wildcards,
            outputs=format_outputs(STAGE, wildcards),
            params=template.params.model_copy(update={"fold_index": fold_index}),
            order_only_inputs=order_only_inputs,
        )
        outputs.append(planner.add(job).output)
    return outputs
