"""Score a cheap model on increasing fractions of the training set."""

from pathlib import Path

from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.config.study import Study
from scenebench.features.store import FeatureStore
from scenebench.pipeline.cache.artifacts import get_checksums
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import ResourceEstimate
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.contract import Stage
from scenebench.pipeline.stages.extract import plan_extraction
from scenebench.pipeline.stages.split import plan_split
from scenebench.pipeline.stages.split_file import load_clip_column, load_splits


class LearningCurveParams(Settings):
    splits: str
    shards: list[str]
    rank_by: str
    is_balanced: bool


def run_learning_curve(params: LearningCurveParams, context: JobContext) -> None:
    from scenebench.report.learning_curve import compute_learning_curve

    def write_curve(path: Path, _: Path) -> None:
        store = FeatureStore.open(params.shards, load_clip_column(params.splits, "shard"))
        compute_learning_curve(
            load_splits(params.splits), store, params.rank_by, params.is_balanced
        ).save(path)

    context.write_output(get_checksums(context.job.input_paths), write_curve)


STAGE = Stage(
    "learning_curve",
    LearningCurveParams,
    run_learning_curve,
    ("{key}/curve.npz",),
    requires_encoders=True,
)


@unkeyed
def plan_learning_curve(planner: Planner, study: Study) -> str | None:
    """Use features that the study extracts anyway, preferably one vector per clip."""
    candidates = [candidate for system in study.systems for candidate in system.candidates]
    if study.paper or not candidates:
        return None
    parts = [part for candidate in candidates for part in candidate.feature.parts]
    feature = min(parts, key=lambda part: (bool(part.frame_rate), bool(part.weights_source)))
    dataset = planner.dataset
    params = LearningCurveParams(
        splits=plan_split(planner),
        shards=[job.output for job in plan_extraction(planner, feature)],
        rank_by=study.rank_by,
        is_balanced=study.class_weight == "balanced" and dataset.target.is_exclusive,
    )
    sample_count = min(dataset.clip_count, 40_000)
    memory_mb = 300 + 0.015 * sample_count + 1e-5 * dataset.clip_count * dataset.class_count
    return planner.add_job(
        STAGE,
        params,
        ResourceEstimate(1.5 + 3e-4 * sample_count, memory_mb),
        settings={"study": [params.rank_by, params.is_balanced]},
        data={"data": [params.splits, params.shards]},
        inputs={"splits": [params.splits], "features": params.shards},
    ).output
