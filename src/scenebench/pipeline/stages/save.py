"""Write a system to the results directory as one saved model."""

from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import Job, ResourceEstimate
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.audit import plan_audit
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.ensemble import EnsembleSpec
from scenebench.serving.provenance import Provenance


class SaveParams(Settings):
    audit: str
    ensemble: EnsembleSpec
    provenance: Provenance


def run_save(params: SaveParams, context: JobContext) -> None:
    from scenebench.checks.findings import AuditResult
    from scenebench.scoring.subjects import list_subject_names
    from scenebench.serving import serialization

    audit = AuditResult.load(params.audit)
    assert audit.splits
    column = params.provenance.aggregate_by
    subject_names = list_subject_names(audit.clips, audit.groups, column) if column else None
    model = params.ensemble.load_classifier(audit.splits, subject_names)
    model.provenance = params.provenance.model_copy(update={"is_leaky": audit.is_leaky})
    with context.stage_results() as staging:
        (staging / "models").mkdir()
        serialization.save_model(model, staging / "models" / params.provenance.system)


STAGE = Stage("save", SaveParams, run_save)


@unkeyed
def create_save_job(planner: Planner, ensemble: EnsembleSpec, provenance: Provenance) -> Job:
    params = SaveParams(audit=plan_audit(planner).output, ensemble=ensemble, provenance=provenance)
    return planner.create_job(
        STAGE,
        params,
        ResourceEstimate(1, 1000),
        settings={"model": [params.model_dump(exclude={"audit"}), planner.config.allow_leaks]},
        # No training's key covers the column that the subjects' thresholds are fitted to.
        data={"subjects": planner.dataset.audio.manifest} if provenance.aggregate_by else {},
        inputs={"audit": [params.audit], "models": ensemble.list_paths()},
    )
