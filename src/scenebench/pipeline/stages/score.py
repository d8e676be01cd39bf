"""Score a study, and write its scores, candidates and predictions."""

from pathlib import Path

from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.config.study import Study
from scenebench.pipeline.cache.artifacts import has_result
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.estimates import estimate_tabulation
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.annotation_source import AnnotationSource
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.evaluate import DetectedEvents
from scenebench.pipeline.stages.training_results import (
    PathsBySeed,
    list_paths,
    load_candidate_result,
)
from scenebench.report.contents import SCORES_FILE
from scenebench.report.dataset_info import DatasetInfo


class ScoreParams(Settings):
    audit: str
    study: Study
    dataset_info: DatasetInfo
    directory: str
    evaluation_annotations: AnnotationSource | None
    # By system name:
    results: dict[str, list[PathsBySeed]]
    imports: dict[str, str]
    evaluations: dict[str, str]
    replays: dict[str, str]  # by the name of the leak


def run_score(params: ScoreParams, context: JobContext) -> None:
    from scenebench.checks.findings import AuditResult
    from scenebench.report.context import ReportContext
    from scenebench.report.exports.result_files import write_result_files
    from scenebench.scoring.results import CandidateResultList
    from scenebench.scoring.scores import EvaluationScore
    from scenebench.scoring.study import (
        add_detection_scores,
        build_evaluation_truth,
        score_evaluation,
        score_event_evaluation,
        score_replay,
        score_study,
    )
    from scenebench.scoring.subjects import list_subject_names
    from scenebench.targets.predictions import Predictions

    audit = AuditResult.load(params.audit)
    assert audit.splits  # an audit with blocking findings has no output
    splits, truth = audit.splits, None
    results = {
        name: list(map(load_candidate_result, candidates))
        for name, candidates in params.results.items()
    }
    results |= {
        name: CandidateResultList.load(path).candidates for name, path in params.imports.items()
    }
    if audit.evaluation is not None:
        labels, groups = audit.evaluation.label.tolist(), audit.evaluation.group.to_numpy()
        truth = build_evaluation_truth(splits, labels, groups)
    replays = {
        name: score_replay(splits, load_candidate_result([[path]]))
        for name, path in params.replays.items()
    }

    def load_evaluation(path: str) -> EvaluationScore:
        if not (annotations := params.evaluation_annotations):
            return score_evaluation(Predictions.load(path), truth)
        clips = audit.evaluation
        assert clips is not None
        return score_event_evaluation(
            DetectedEvents.load(path).events,
            splits,
            annotations.load_timeline(clips, splits.classes),
            clips.group.to_numpy(),
            sorted(set(clips.filename)),
        )

    evaluations = {
        name: load_evaluation(path) if has_result(path) else None
        for name, path in params.evaluations.items()
    }
    column = params.study.aggregate_by
    subject_names = list_subject_names(audit.clips, audit.groups, column) if column else None
    scores = score_study(params.study, splits, results, audit.grouping_margin, subject_names)
    scores = scores.model_copy(update={"replays": replays, "evaluations": evaluations})
    scores = add_detection_scores(scores, splits, sorted(set(audit.clips.filename)))
    scored = ReportContext(params.study, params.dataset_info, audit, scores, Path(params.directory))
    with context.stage_results() as staging:
        write_result_files(scored, staging)
        scores.save(staging / SCORES_FILE)


STAGE = Stage("score", ScoreParams, run_score, keys_text=True)


@unkeyed
def create_score_job(planner: Planner, params: ScoreParams) -> Job:
    results = [by_seed for candidates in params.results.values() for by_seed in candidates]
    return planner.create_job(
        STAGE,
        params,
        estimate_tabulation(planner.dataset, sum(map(len, results))),
        settings={"study": params.model_dump(mode="json")},
        inputs={
            "audit": [params.audit],
            "predictions": [
                *list_paths(results),
                *params.imports.values(),
                *params.replays.values(),
                *params.evaluations.values(),
            ],
        },
    )
