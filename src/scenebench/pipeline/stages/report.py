"""Write a study's tables, figures and page."""

import tempfile
from pathlib import Path

from scenebench import report
from scenebench.base.files import hash_file, read_json
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.config.study import Study
from scenebench.pipeline.cache.artifacts import has_result
from scenebench.pipeline.cache.paths import EXCERPTS
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job, ResourceEstimate
from scenebench.pipeline.plan.estimates import DECODING_SECONDS_PER_SAMPLE, estimate_tabulation
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.pipeline.stages.contract import Stage
from scenebench.report.contents import SCORES_FILE
from scenebench.report.dataset_info import DatasetInfo


class ReportParams(Settings):
    audit: str
    study: Study
    dataset_info: DatasetInfo
    directory: str
    audio: AudioSource
    learning_curve: str | None
    embed_audio: bool
    saved_systems: list[str]


def run_report(params: ReportParams, context: JobContext) -> None:
    import pandas as pd

    from scenebench.checks.findings import AuditResult
    from scenebench.report.build import ReportSources, write_report
    from scenebench.report.context import ReportContext
    from scenebench.report.learning_curve import LearningCurve
    from scenebench.scoring.scores import Scores

    directory, curve_path = Path(params.directory), params.learning_curve
    audit, scores = AuditResult.load(params.audit), Scores.load(directory / SCORES_FILE)
    scored = ReportContext(params.study, params.dataset_info, audit, scores, directory)
    sources = ReportSources(
        params.audio.root,
        pd.DataFrame(read_json(params.audio.manifest)),
        EXCERPTS / directory.parent.name / f"{directory.name}.flac",
        LearningCurve.load(curve_path) if curve_path and has_result(curve_path) else None,
        params.saved_systems,
    )
    with context.stage_results() as staging:
        write_report(scored, sources, params.embed_audio, staging)


@unkeyed
def warm_up_figures() -> None:
    """Load matplotlib's fonts and backends, which each worker would otherwise do."""
    from scenebench.report.figures.figure import Plot, create_panels

    with tempfile.TemporaryDirectory() as directory:
        Plot("figure", "title", create_panels(1, 1, 1)[0]).save(Path(directory), "caption")


STAGE = Stage("report", ReportParams, run_report, keys_text=True, warm_up=warm_up_figures)


@unkeyed
def hash_templates() -> list[str]:
    return list(map(hash_file, sorted(Path(report.__file__).parent.rglob("templates/*.*"))))


@unkeyed
def create_report_job(
    planner: Planner, params: ReportParams, score_job: Job, figure_count: int
) -> Job:
    dataset, study = planner.dataset, params.study
    tabulation = estimate_tabulation(dataset, len(study.systems))
    sample_count = dataset.sample_rate * min(dataset.mean_seconds, 10)
    spectrogram_seconds = min(dataset.clip_count // 3, 600) * (
        2e-3 + 2 * DECODING_SECONDS_PER_SAMPLE * sample_count
    )
    page_settings = params.model_dump(
        include={"audio", "learning_curve", "embed_audio", "saved_systems"}
    )
    return planner.create_job(
        STAGE,
        params,
        ResourceEstimate(
            tabulation.seconds + 0.4 * figure_count + spectrogram_seconds,
            tabulation.memory_mb + 150,
        ),
        settings={
            "study": score_job.key,
            "page": [hash_templates(), page_settings],
        },
        inputs={
            "scores": [str(Path(params.directory, SCORES_FILE))],
            "audit": [params.audit],
            "manifest": dataset.manifest_inputs,
            "learning_curve": filter(None, [params.learning_curve]),
        },
    )
