"""A study's jobs: the cached ones that it needs, and those that write its results directory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scenebench.base.errors import InputError
from scenebench.config.study import Study
from scenebench.pipeline.cache.paths import RESULTS
from scenebench.pipeline.cache.results_directory import ResultsDirectory
from scenebench.pipeline.execute.context import get_bundle_name
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.plan.scoring_settings import validate_scoring_settings
from scenebench.pipeline.stages.audit import plan_audit
from scenebench.pipeline.stages.ensemble import EnsembleSpec, MemberSpec
from scenebench.pipeline.stages.evaluate import plan_evaluation
from scenebench.pipeline.stages.final import plan_final_models
from scenebench.pipeline.stages.learning_curve import plan_learning_curve
from scenebench.pipeline.stages.match import plan_match
from scenebench.pipeline.stages.publish import create_publish_job
from scenebench.pipeline.stages.replay import plan_replays
from scenebench.pipeline.stages.report import ReportParams, create_report_job
from scenebench.pipeline.stages.save import create_save_job
from scenebench.pipeline.stages.score import ScoreParams, create_score_job
from scenebench.pipeline.stages.train import plan_cross_validation
from scenebench.pipeline.stages.training_results import PathsBySeed, list_paths
from scenebench.report import contents
from scenebench.report.dataset_info import DatasetInfo
from scenebench.serving.provenance import Provenance

RESERVED_NAMES = ("cache", "logs", "README.md")


@dataclass
class StudyJobs:
    study: Study
    planner: Planner
    directory: ResultsDirectory
    score: Job
    report: Job
    models: list[Job]  # planned without `final` too, to tell whether saved models are still valid
    publish: Job | None = None

    @property
    def audit(self) -> Job:
        return plan_audit(self.planner)

    @property
    def requested_jobs(self) -> list[Job]:
        models = self.models if self.planner.config.final else []
        return [self.score, self.report, *filter(None, [self.publish]), *models]

    def list_trainings(self, system: str) -> list[str]:
        return list_paths(self.score.params.results[system])

    def list_files(self, job: Job) -> list[str]:
        return [str(Path(output).relative_to(self.directory.path)) for output in job.outputs]


def get_dataset_directory(planner: Planner) -> Path:
    """Return results/<name>/."""
    config = planner.config
    if config.name in RESERVED_NAMES:
        raise InputError(f"name: results/{config.name} is reserved; choose another name.")
    name = "paper" if config.dataset == "paper" else planner.dataset.audio.name
    name = re.sub(r"[^\w.+-]+", "_", name).strip(".-")[:64] or "data"
    if config.size == "full":
        name += "-full"
    elif name in RESERVED_NAMES:
        name += "-data"
    return RESULTS / (config.name or name)


def plan_study(planner: Planner, study: Study) -> StudyJobs:
    config, dataset = planner.config, planner.dataset
    directory = ResultsDirectory(get_dataset_directory(planner) / study.name)
    study = study.adapt_to_target(dataset.target, dataset.is_imbalanced)
    study = study.adapt_to_duration(dataset.mean_seconds)
    if dataset.annotations:
        study = study.model_copy(update={"event_scales": dataset.annotations.scales})
    study = study.adapt_to_frame_rate(study.event_scales.frame_rate if study.event_scales else None)
    validate_scoring_settings(study, dataset)
    if not config.name:
        directory.validate_audio_identity(dataset.identity)
    audit = plan_audit(planner).output
    imports = _plan_imports(planner, study)
    results = {
        system.name: [
            [
                plan_cross_validation(
                    planner, study, candidates, system.halving, seed, list(imports.values())
                )
                for seed in study.seeds
            ]
            for candidates in system.trainings
        ]
        for system in study.systems
    }
    plans_models = config.final or directory.has_models
    ensembles = {}
    if plans_models or planner.evaluation:
        ensembles = _plan_ensembles(planner, study, results)
    evaluations = _plan_evaluations(planner, study, ensembles) if planner.evaluation else {}
    dataset_info = _create_dataset_info(planner, study)
    shared_params: dict[str, Any] = {
        "audit": audit,
        "study": study,
        "dataset_info": dataset_info,
        "directory": str(directory.path),
    }

    score_params = ScoreParams(
        **shared_params,
        results=results,
        imports=imports,
        evaluations=evaluations,
        evaluation_annotations=planner.evaluation.annotations if planner.evaluation else None,
        replays=plan_replays(planner, study),
    )
    score = create_score_job(planner, score_params)
    _set_result_files(score, directory, contents.list_score_files(study))

    report_params = ReportParams(
        **shared_params,
        audio=dataset.audio,
        learning_curve=plan_learning_curve(planner, study),
        embed_audio=config.embed_audio,
        saved_systems=list(ensembles) if config.final else [],
    )
    report_files = contents.list_report_files(study, dataset.target, evaluations)
    figure_count = sum(name.endswith(".png") for name in report_files)
    report = create_report_job(planner, report_params, score, figure_count)
    _set_result_files(report, directory, report_files)

    models = []
    for system, ensemble in ensembles.items() if plans_models else ():
        provenance = Provenance(
            system=system,
            study=study.name,
            dataset=dataset_info.name,
            is_synthetic=dataset_info.synthetic,
            is_timed=bool(dataset.events_path),
            aggregate_by=study.aggregate_by,
        )
        models.append(job := create_save_job(planner, ensemble, provenance))
        _set_result_files(job, directory, [f"models/{system}"])
        job.wildcards["system"], job.record_name = system, f"model-{system}"
    for job in (score, report, *models):
        planner.add(job)
    return StudyJobs(study, planner, directory, score, report, models)


def defer_study_specific_files(studies: list[StudyJobs]) -> None:
    """Give every `score` job the same outputs, and every `report` job. See stages/publish.py."""
    bundles: dict[str, list[str]] = {jobs.study.name: [] for jobs in studies}
    for rule in ("score", "report"):
        file_lists = [jobs.list_files(getattr(jobs, rule)) for jobs in studies]
        common = [name for name in file_lists[0] if all(name in names for names in file_lists)]
        if any(len(names) > len(common) for names in file_lists):
            for jobs, names in zip(studies, file_lists, strict=True):
                job = getattr(jobs, rule)
                job.deferred_files = [name for name in names if name not in common]
                _set_result_files(job, jobs.directory, [*common, get_bundle_name(rule)])
                bundles[jobs.study.name].append(job.outputs[-1])
    for jobs in studies:
        if deferred := [*jobs.score.deferred_files, *jobs.report.deferred_files]:
            producers = [jobs.score, jobs.report]
            jobs.publish = create_publish_job(jobs.planner, bundles[jobs.study.name], producers)
            _set_result_files(jobs.publish, jobs.directory, deferred)
            jobs.planner.add(jobs.publish)


def _set_result_files(job: Job, directory: ResultsDirectory, names: Iterable[str]) -> None:
    job.outputs = [str(directory.path / name) for name in names]
    job.wildcards = {"name": directory.path.parent.name, "study": directory.path.name}
    job.record_name = job.rule


def _plan_imports(planner: Planner, study: Study) -> dict[str, str]:
    metric = planner.dataset.target.metrics[study.rank_by]
    fused = {name for s in study.systems if s.model == "fusion" for name in s.members}
    return {
        system.name: plan_match(
            planner,
            system.table,
            system.vote,
            needs_probabilities=system.name in fused
            or metric.needs_probabilities
            or bool(study.operating_point.minimums),
        )
        for system in study.systems
        if system.table
    }


def _plan_ensembles(
    planner: Planner, study: Study, results: dict[str, list[PathsBySeed]]
) -> dict[str, EnsembleSpec]:
    """Return the systems that can be saved, which are those without imported members."""
    voters = {
        system.name: plan_final_models(planner, study, system, results[system.name])
        for system in study.systems
        if system.candidates
    }
    return {
        system.name: EnsembleSpec(
            members=[
                MemberSpec(job.outputs[0], job.outputs[1], weight / len(voters[name]))
                for name, weight in system.weights.items()
                for job in voters[name]
            ],
            rule=system.rule,
            operating_point=study.operating_point,
        )
        for system in study.systems
        if system.weights.keys() <= voters.keys()
    }


def _plan_evaluations(
    planner: Planner, study: Study, ensembles: dict[str, EnsembleSpec]
) -> dict[str, str]:
    candidates = {system.name: system.candidates for system in study.systems}
    return {
        system.name: plan_evaluation(
            planner,
            ensembles[system.name],
            [candidate for name in system.weights for candidate in candidates[name]],
        )
        for system in study.systems
        if system.name in ensembles
    }


def _create_dataset_info(planner: Planner, study: Study) -> DatasetInfo:
    dataset, evaluation, size = planner.dataset, planner.evaluation, planner.config.size
    is_paper_dataset = study.paper and dataset.catalogue_name == study.paper.dataset
    return DatasetInfo(
        name=dataset.audio.name,
        synthetic=dataset.catalogue_name == "demo",
        fingerprint=dataset.label_key,
        size=size,
        rate=dataset.sample_rate,
        channel=dataset.audio.channel,
        comparable=bool(is_paper_dataset and dataset.is_official and size == "full"),
        evaluated_on=evaluation.audio.name if evaluation else None,
        notes=dataset.notes + (evaluation.notes if evaluation else []),
    )
