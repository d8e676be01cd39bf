"""All the jobs of a config. Planning deletes nothing, and rewrites nothing that a job reads."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scenebench.base.errors import InputError
from scenebench.base.files import read_json
from scenebench.config.expansion import expand_studies
from scenebench.config.schema import read_config
from scenebench.config.study import Study
from scenebench.data.catalogue import identify_named_set
from scenebench.features.contract import Feature
from scenebench.features.precomputed import Precomputed, list_precomputed, reads_audio
from scenebench.pipeline.cache.artifacts import find_invalid_artifacts
from scenebench.pipeline.cache.source_hash import SourceHasher
from scenebench.pipeline.execute.context import get_results_directory
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.audio_metadata import read_audio_metadata
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.pipeline.plan.dataset_inspection import DataNeeds, DatasetInspector
from scenebench.pipeline.plan.encoders import pin_encoder
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.plan.precomputed import ArrayInspector
from scenebench.pipeline.plan.study_jobs import (
    StudyJobs,
    defer_study_specific_files,
    get_dataset_directory,
    plan_study,
)
from scenebench.pipeline.stages.audit_report import plan_audit_report

if TYPE_CHECKING:
    from scenebench.report.audit_report import AuditReport


def _list_features(*studies: Study) -> list[Feature]:
    systems = (system for study in studies for system in study.systems)
    return [candidate.feature for system in systems for candidate in system.candidates]


def _get_data_needs(studies: list[Study]) -> DataNeeds:
    features = _list_features(*studies)
    if reads_audio(*features):
        return DataNeeds()
    return DataNeeds(audio=False, arrays=tuple(list_precomputed(*features)))


class WorkflowPlan:
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        self.config = read_config(overrides)
        self.hasher = SourceHasher()
        self.arrays = ArrayInspector(self.hasher, self.config)
        self.jobs: dict[str, Job] = {}  # by first output
        self.planners: list[Planner] = []
        self.studies: list[StudyJobs] = []
        self.requested_jobs = self._plan_jobs()

    def _plan_jobs(self) -> list[Job]:
        config = self.config

        @cache
        def inspect_datasets(name: str, needs: DataNeeds) -> tuple[DatasetPlan, DatasetPlan | None]:
            inspector = DatasetInspector(config, self.hasher, self.arrays, needs)
            return inspector.inspect_with_evaluation_set(name)

        @cache
        def get_planner(name: str, needs: DataNeeds, is_paper: bool) -> Planner:
            dataset, evaluation = inspect_datasets(name, needs)
            # A published protocol fixes the folds and the sample rate.
            is_protocol = is_paper or bool(dataset.catalogue_name and not config.folds)
            if dataset.common_rate and not is_protocol:
                dataset = replace(dataset, sample_rate=dataset.common_rate)
            return self._add_planner(dataset, evaluation, is_protocol)

        def plan_study_jobs(study: Study) -> StudyJobs:
            needs = _get_data_needs([study])
            return plan_study(get_planner(study.dataset, needs, bool(study.paper)), study)

        unavailable_models: set[str] = set()

        def pin_feature(feature: Feature) -> Feature:
            return self.arrays.pin_shape(pin_encoder(feature, unavailable_models))

        self.studies = list(
            map(
                plan_study_jobs,
                expand_studies(config, identify_named_set(config.dataset), pin_feature),
            )
        )
        defer_study_specific_files(self.studies)
        return [job for study in self.studies for job in study.requested_jobs]

    def _add_planner(
        self, dataset: DatasetPlan, evaluation: DatasetPlan | None, is_protocol: bool
    ) -> Planner:
        planner = Planner(
            self.config, self.hasher, dataset, evaluation, is_protocol, self.jobs, self.arrays
        )
        self.planners.append(planner)
        return planner

    @property
    def datasets(self) -> list[DatasetPlan]:
        return [
            dataset
            for planner in self.planners
            for dataset in (planner.dataset, planner.evaluation)
            if dataset
        ]

    @cached_property
    def producers(self) -> dict[str, Job]:
        return {output: job for job in self.jobs.values() for output in job.outputs}

    def list_with_dependencies(self, jobs: Iterable[Job]) -> list[Job]:
        """Return `jobs` and all that they depend on, in topological order."""
        ordered: dict[str, Job] = {}

        def visit(job: Job) -> None:
            if job.output not in ordered:
                for path in (*job.order_only_inputs, *job.input_paths):
                    visit(self.producers[path])
                ordered[job.output] = job

        for job in jobs:
            visit(job)
        return list(ordered.values())

    @cached_property
    def invalid_outputs(self) -> dict[str, str]:
        """The files whose existence does not prove that they are up to date, with the reason."""
        cached = [path for path, job in self.producers.items() if job.is_cached]
        invalid = find_invalid_artifacts(cached)
        for dataset in self.datasets:
            if (job := dataset.fetch_job) and job.output not in invalid and dataset.has_audio:
                with suppress(FileNotFoundError):
                    if self._has_modified_audio(dataset):
                        invalid[job.output] = "corrupt"
        for job in self.jobs.values():
            if not job.is_cached:
                record = get_results_directory(job).read_record(job.record_name)
                if not record or record.key != job.key:
                    invalid[job.output] = "superseded"
                elif record.is_incomplete:
                    invalid[job.output] = "unavailable"
        return invalid

    def is_invalid(self, job: Job) -> bool:
        return not self.invalid_outputs.keys().isdisjoint(job.outputs)

    def is_complete(self, job: Job) -> bool:
        return not self.is_invalid(job) and all(Path(path).exists() for path in job.outputs)

    def _has_modified_audio(self, dataset: DatasetPlan) -> bool:
        manifest = read_json(dataset.audio.manifest)
        files = read_audio_metadata(dataset.audio.root, manifest["filename"], self.hasher)
        return files.digest[manifest["filename"]].tolist() != manifest["digest"]


class AuditPlan(WorkflowPlan):
    """The jobs of `scenebench audit`. A later run reuses their screenings."""

    def load_report(self) -> "AuditReport":
        """Call this once the jobs have run."""
        return self.requested_jobs[0].params.load_report()[0]

    def _plan_jobs(self) -> list[Job]:
        label_message = ""
        config, evaluation = self.config, None
        needs = DataNeeds()
        definitions = [config.features, *(study.features for study in config.studies.values())]
        bases = {variant.get("base") for variants in definitions for variant in variants.values()}
        if Precomputed.kind in bases:
            studies = expand_studies(config, None, self.arrays.pin_shape)
            needs = _get_data_needs(studies) if any(map(_list_features, studies)) else needs
        inspector = DatasetInspector(config, self.hasher, self.arrays, needs)
        try:
            dataset = inspector.inspect(config.dataset)
        except InputError as label_error:
            # Audio without usable labels can still be checked, as an evaluation set is.
            try:
                dataset = replace(inspector, is_evaluation=True).inspect(config.dataset)
            except InputError:
                raise label_error from None
            label_message = str(label_error)
        else:
            if config.evaluation:
                dataset, evaluation = inspector.inspect_with_evaluation_set(config.dataset, dataset)
        is_protocol = bool(dataset.catalogue_name and not config.folds)
        planner = self._add_planner(dataset, evaluation, is_protocol)
        return [plan_audit_report(planner, label_message, get_dataset_directory(planner))]
