"""Match another toolkit's predictions to the data set's clips."""

from pathlib import Path

import numpy as np

from scenebench.base.errors import InputError
from scenebench.base.files import hash_file
from scenebench.base.markers import unkeyed
from scenebench.base.settings import Settings
from scenebench.pipeline.cache.artifacts import get_checksums
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.plan.estimates import estimate_tabulation
from scenebench.pipeline.plan.planner import Planner
from scenebench.pipeline.stages.audit import plan_audit
from scenebench.pipeline.stages.contract import Stage


class MatchParams(Settings):
    audit: str
    table: str
    checksum: str
    encoding: str | None
    voter_count: int
    needs_probabilities: bool


def run_match(params: MatchParams, context: JobContext) -> None:
    from scenebench.checks.findings import AuditResult
    from scenebench.scoring.results import CandidateResultList, OutOfFoldIndex
    from scenebench.targets import get_target
    from scenebench.targets.imported_predictions import import_predictions

    def write_results(path: Path, _: Path) -> None:
        audit = AuditResult.load(params.audit)
        assert audit.splits
        index = OutOfFoldIndex(audit.splits)
        names, decisions, probabilities = import_predictions(
            Path(params.table),
            audit.splits,
            audit.clips,
            params.voter_count,
            params.needs_probabilities,
            params.encoding,
        )
        if hash_file(params.table) != params.checksum:
            raise InputError(f"{params.table} changed after this run was planned. Start it again.")
        if decisions is None:
            decisions = get_target(audit.splits).make_decisions(np.asarray(probabilities))
        candidates = [
            index.build_result(
                name, decisions[n], None if probabilities is None else probabilities[n]
            )
            for n, name in enumerate(names)
        ]
        CandidateResultList(candidates=candidates).save(path)

    context.write_output(get_checksums([params.audit]), write_results)


STAGE = Stage("match", MatchParams, run_match, ("{key}/predictions.npz",), keys_text=True)


@unkeyed
def plan_match(planner: Planner, table: str, voter_count: int, needs_probabilities: bool) -> str:
    params = MatchParams(
        audit=plan_audit(planner).output,
        table=table,
        checksum=hash_file(table),
        encoding=planner.config.encoding,
        voter_count=voter_count,
        needs_probabilities=needs_probabilities,
    )
    return planner.add_job(
        STAGE,
        params,
        estimate_tabulation(planner.dataset),
        settings={"table": params.model_dump(exclude={"audit", "table"})},
        data={"data": params.audit},
        inputs={"audit": [params.audit]},
    ).output
