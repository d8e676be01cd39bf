"""What happens between Snakemake's choice of jobs and the start of the first one."""

from collections.abc import Collection
from pathlib import Path

from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.study_jobs import StudyJobs
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan


def prepare_jobs(plan: WorkflowPlan, jobs: Collection[Job]) -> list[Path]:
    """Save the specs of `jobs`, and archive superseded results. Return the archives."""
    for job in jobs:
        job.save()
        job.error_path.unlink(missing_ok=True)
        job.progress_path.unlink(missing_ok=True)
    outputs = {job.output for job in jobs}
    archives = [
        _archive_superseded(plan, study)
        for study in plan.studies
        if any(job.output in outputs for job in (*study.requested_jobs, *study.models))
    ]
    return [archive for archive in archives if archive]


def _archive_superseded(plan: WorkflowPlan, study: StudyJobs) -> Path | None:
    def is_still_valid(job: Job) -> bool:
        dependencies = plan.list_with_dependencies([job])
        is_recomputed = any(other.is_forced and other.is_cached for other in dependencies)
        return plan.invalid_outputs.get(job.output) != "superseded" and not is_recomputed

    kept_models = [job.wildcards["system"] for job in study.models if is_still_valid(job)]
    archive = study.directory.archive_superseded(is_still_valid(study.score), kept_models)
    study.directory.write_audio_identity(study.planner.dataset.identity)
    return archive
