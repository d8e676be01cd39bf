"""Write the page and the tables of `scenebench audit` to results/<name>/."""

from pathlib import Path
from typing import TYPE_CHECKING

from scenebench.base.files import read_json
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job, ResourceEstimate
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.pipeline.stages.audit import plan_audit
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.report import hash_templates
from scenebench.report.contents import AUDIT_FILES

if TYPE_CHECKING:
    from scenebench.report.audit_report import AuditReport
    from scenebench.report.playlist import Playlist


class AuditReportParams(Settings):
    audit: str
    audio: AudioSource
    evaluation_roots: list[str]
    title: str
    notes: list[str]
    label_error: str  # why a run would reject the labels
    embed_audio: bool
    directory: str

    def load_report(self) -> tuple["AuditReport", "Playlist"]:
        from scenebench.checks.findings import AuditResult, Finding
        from scenebench.report.audit_report import build_audit_report
        from scenebench.report.findings import build_clip_table
        from scenebench.report.playlist import Playlist

        audit = AuditResult.load(self.audit)
        if self.label_error:
            audit = audit.restrict_to_audio_findings(self.label_error)
        audit.findings.extend(Finding("reading", "note", note) for note in self.notes)
        labels = read_json(self.audio.manifest)["label"]
        clips = build_clip_table(audit, labels, self.audio.root, *self.evaluation_roots)
        report = build_audit_report(audit, self.title, clips, Path(self.directory))
        return report, Playlist(clips, self.audio.channel, self.embed_audio)


def run_audit_report(params: AuditReportParams, context: JobContext) -> None:
    from scenebench.report.audit_report import write_audit_report

    with context.stage_results() as staging:
        write_audit_report(*params.load_report(), staging)


STAGE = Stage("audit_report", AuditReportParams, run_audit_report, keys_text=True)


@unkeyed
def plan_audit_report(planner: Planner, label_error: str, directory: Path) -> Job:
    dataset = planner.dataset
    params = AuditReportParams(
        audit=plan_audit(planner, fails_on_errors=False).output,
        audio=dataset.audio,
        evaluation_roots=[planner.evaluation.audio.root] if planner.evaluation else [],
        title=dataset.audio.name + (" (synthetic)" if dataset.catalogue_name == "demo" else ""),
        notes=dataset.notes,
        label_error=label_error,
        embed_audio=planner.config.embed_audio,
        directory=str(directory),
    )
    job = planner.create_job(
        STAGE,
        params,
        ResourceEstimate(2, 300 + 5e-3 * dataset.clip_count),
        settings={"page": [hash_templates(), params.model_dump(mode="json")]},
        wildcards={"name": directory.name},
        inputs={"audit": [params.audit], "manifest": dataset.manifest_inputs},
    )
    job.outputs, job.record_name = [str(directory / name) for name in AUDIT_FILES], STAGE.name
    return planner.add(job)
