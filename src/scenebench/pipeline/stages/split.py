"""Copy the folds out of the audit, under a key that covers only what can change them.

Trainings read this file and not the audit, so a new column or message does not repeat them.
"""

import numpy as np

from scenebench.base import arrays
from scenebench.base.files import hash_values
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.pipeline.cache.artifacts import get_checksums
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.job import ResourceEstimate
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages import audit, screen
from scenebench.pipeline.stages.contract import METRICS_PACKAGES, Stage


class SplitParams(Settings):
    audit: str
    screenings: list[str]


def run_split(params: SplitParams, context: JobContext) -> None:
    from scenebench.checks.findings import AuditResult

    result = AuditResult.load(params.audit)
    assert result.splits
    columns = result.splits.dump_values()
    columns["shard"] = result.clips.shard.to_numpy()
    for name in ("clipped", "zeros"):
        shards = (arrays.load_npz(path, name)[name] for path in params.screenings)
        columns[name] = np.concatenate([[], *shards])
    checksums = get_checksums(context.job.input_paths)
    context.write_output(checksums, lambda path, _: arrays.save_npz(path, **columns))


STAGE = Stage("split", SplitParams, run_split, ("{key}/splits.npz",))


@unkeyed
def get_split_key(planner: Planner, includes_final: bool = False) -> str:
    """Cover all that the folds depend on, but not the sharding.

    With `includes_final`, also cover the split on all clips, which leaves out duplicates of the
    evaluation set.
    """

    def compute_key() -> str:
        code = planner.hasher.hash_modules(
            [audit.__name__, screen.__name__], excluded=METRICS_PACKAGES
        )
        settings = audit.plan_audit(planner).params.dump_split_settings()
        return hash_values(planner.dataset.label_key, settings, code.key)

    key = planner.memoize("split key", compute_key)
    if includes_final and planner.evaluation:
        return hash_values(key, planner.evaluation.label_key)
    return key


@unkeyed
def plan_split(planner: Planner, includes_final: bool = False) -> str:
    def add_split_job() -> str:
        audit_job = audit.plan_audit(planner)
        screenings = audit_job.params.dataset.screenings
        return planner.add_job(
            STAGE,
            SplitParams(audit=audit_job.output, screenings=screenings),
            ResourceEstimate(0.5, 200 + 5e-3 * planner.dataset.clip_count),
            settings={},
            data={
                "labels or folds": get_split_key(planner, includes_final),
                "audio": planner.dataset.shard_keys,
            },
            inputs={"audit": audit_job.outputs, "screenings": screenings},
        ).output

    return planner.memoize(("split", includes_final), add_split_job)
