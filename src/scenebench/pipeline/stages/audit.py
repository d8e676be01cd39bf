"""Check the data for bad files, duplicates and leakage, and decide the folds."""

from dataclasses import replace
from pathlib import Path

from scenebench.base.files import read_json
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.pipeline.cache.artifacts import get_checksums
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job, ResourceEstimate
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.annotation_source import AnnotationSource
from scenebench.pipeline.stages.audio_source import AudioSource
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.screen import plan_screening
from scenebench.splitting.options import SplitOptions


class ScreenedAudio(Settings):
    audio: AudioSource
    screenings: list[str]


class AuditParams(Settings):
    dataset: ScreenedAudio
    evaluation: ScreenedAudio | None
    options: SplitOptions
    sample_rate: int
    is_rate_configured: bool
    catalogue_name: str | None
    is_protocol: bool
    target: str
    annotations: AnnotationSource | None
    fails_on_errors: bool  # `scenebench audit` reports them instead

    @unkeyed
    def dump_split_settings(self) -> dict[str, object]:
        """Return the settings that can change the folds."""
        excluded = {"dataset": True, "evaluation": True, "fails_on_errors": True}
        return self.model_dump(exclude={**excluded, "options": {"allow_leaks"}})


def run_audit(params: AuditParams, context: JobContext) -> None:
    import pandas as pd

    from scenebench.checks.audit import ScreenedDataset, run_audit
    from scenebench.checks.screening import Screening

    def load_screened(source: ScreenedAudio) -> ScreenedDataset:
        clips = pd.DataFrame(read_json(source.audio.manifest))
        screenings = list(map(Screening.load, source.screenings))
        return ScreenedDataset(source.audio.name, source.audio.root, clips, screenings)

    def write_audit(path: Path, _: Path) -> None:
        result = run_audit(
            load_screened(params.dataset),
            load_screened(params.evaluation) if params.evaluation else None,
            params.options,
            params.sample_rate,
            params.is_rate_configured,
            params.dataset.audio.channel,
            params.catalogue_name,
            params.is_protocol,
            params.target,
        )
        if params.fails_on_errors:
            result.raise_if_stopped()
        if params.annotations and (splits := result.splits):
            timeline = params.annotations.load_timeline(result.clips, splits.classes)
            result = replace(result, splits=replace(splits, timeline=timeline))
        result.save(path)

    context.write_output([context.job.key, get_checksums(context.job.input_paths)], write_audit)


STAGE = Stage(
    "audit",
    AuditParams,
    run_audit,
    ("{key}/audit.npz",),
    keys_text=True,
    preload=("scipy.stats", "sklearn.metrics"),
)


@unkeyed
def plan_audit(planner: Planner, fails_on_errors: bool = True) -> Job:
    def add_audit_job() -> Job:
        config, dataset = planner.config, planner.dataset
        datasets = [dataset, *filter(None, [planner.evaluation])]
        screened = [
            ScreenedAudio(audio=plan.audio, screenings=plan_screening(planner, plan))
            for plan in datasets
        ]
        params = AuditParams(
            dataset=screened[0],
            evaluation=screened[1] if planner.evaluation else None,
            options=SplitOptions(**config.model_dump(include=set(SplitOptions.model_fields))),
            sample_rate=dataset.sample_rate,
            is_rate_configured=bool(config.sample_rate),
            catalogue_name=dataset.catalogue_name,
            is_protocol=planner.is_protocol,
            target=dataset.target.name,
            annotations=dataset.annotations,
            fails_on_errors=fails_on_errors,
        )
        return planner.add_job(
            STAGE,
            params,
            ResourceEstimate(2 + 1e-3 * dataset.clip_count, 400 + 0.02 * dataset.clip_count),
            settings={"settings": params.model_dump(exclude={"dataset", "evaluation"})},
            data={"data": [[s.audio.name, s.audio.manifest, s.screenings] for s in screened]},
            inputs={
                "manifests": [path for plan in datasets for path in plan.manifest_inputs],
                "screenings": [path for source in screened for path in source.screenings],
            },
        )

    return planner.memoize(("audit", fails_on_errors), add_audit_job)
