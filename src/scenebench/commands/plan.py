"""`scenebench plan`: which jobs are done, which are pending and why, and their estimated cost."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench.base import machine
from scenebench.base.errors import InputError
from scenebench.commands.configured import load_config_values
from scenebench.pipeline.cache.paths import CHECKPOINTS, JOB_SPECS
from scenebench.pipeline.execute.console import format_duration
from scenebench.pipeline.execute.context import get_checkpoint_prefix
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan

SNAKEMAKE_SECONDS, SNAKEMAKE_MB = 3, 150
ROWS_BEFORE_SYSTEMS = {
    "data and audit": ("fetch", "screen", "audit", "split", "match"),
    "features": ("weights", "extract"),
}
ROWS_AFTER_SYSTEMS = {
    "learning curve": ("learning_curve",),
    "leak replays": ("replay",),
    "final models": ("final", "evaluate"),
}


def main(cores: str, **options: Any) -> None:
    if cores != "all" and not (cores.isdigit() and int(cores)):
        raise InputError(f"--cores takes a number or `all`, not {cores!r}.")
    plan = WorkflowPlan(load_config_values(**options))
    jobs, explainer = plan.list_with_dependencies(plan.requested_jobs), RerunExplainer(plan)
    pending = {job.output: job for job in jobs if not plan.is_complete(job)}

    def group_by_rule(rows: Mapping[str, tuple[str, ...]]) -> dict[str, list[Job]]:
        return {name: [job for job in jobs if job.rule in rules] for name, rules in rows.items()}

    def create_row(row_jobs: list[Job]) -> dict[str, Any]:
        row_pending = [job for job in row_jobs if job.output in pending]
        row: dict[str, Any] = {"done": len(row_jobs) - len(row_pending), "due": len(row_pending)}
        if not row_pending:
            return row | dict.fromkeys(["core time", "memory", "disk", "why"], "")
        reasons = Counter(map(explainer.explain, row_pending)).most_common()
        return row | {
            "core time": format_duration(sum(job.seconds for job in row_pending)),
            "memory": format_size(max(job.estimate.memory_mb for job in row_pending)),
            "disk": format_size(sum(job.estimate.disk_mb for job in row_pending)),
            "why": ", ".join(f"{why} ({n})" if len(reasons) > 1 else why for why, n in reasons),
        }

    systems = {
        f"{study.study.name}: {system.name}": [
            plan.jobs[path] for path in study.list_trainings(system.name)
        ]
        for study in plan.studies
        for system in study.study.systems
    }
    rows = group_by_rule(ROWS_BEFORE_SYSTEMS) | systems | group_by_rule(ROWS_AFTER_SYSTEMS)
    table = pd.DataFrame({name: create_row(row) for name, row in rows.items() if row}).T
    for note in dict.fromkeys(note for dataset in plan.datasets for note in dataset.notes):
        print(note)
    print(table.assign(why=table.why.str.ljust(table.why.str.len().max())).to_string())
    core_count = machine.count_cores() if cores == "all" else int(cores)
    print("\n" + (format_totals([*pending.values()], core_count) if pending else "Nothing is due."))


def format_size(megabytes: float) -> str:
    return f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{max(1, megabytes):.0f} MB"


def format_totals(jobs: list[Job], core_count: int) -> str:
    seconds, peak_mb = float(SNAKEMAKE_SECONDS), 0.0
    # Each rule waits for the previous one, and takes at least as long as its longest job.
    for rule in {job.rule for job in jobs}:
        durations = [job.seconds for job in jobs if job.rule == rule]
        memory = sorted(job.estimate.memory_mb for job in jobs if job.rule == rule)
        seconds += max(sum(durations) / core_count, *durations)
        peak_mb = max(peak_mb, sum(memory[-core_count:]))
    largest_job = format_size(max(job.estimate.memory_mb for job in jobs))
    return (
        f"{len(jobs)} jobs are due; systems that share a job each list it.\n"
        f"Roughly, with --cores {core_count} and without downloads:\n"
        f"  time:   about {format_duration(seconds)}, if every epoch limit is reached\n"
        f"  memory: about {format_size(SNAKEMAKE_MB + peak_mb)} at the peak;"
        f" one job takes {largest_job}\n"
        f"  disk:   about {format_size(sum(job.estimate.disk_mb for job in jobs))} more"
    )


class RerunExplainer:
    """Explains a pending job by how its key differs from that of the most similar finished job."""

    IDENTIFYING_PARTS = ("candidate", "settings", "seed")

    def __init__(self, plan: WorkflowPlan) -> None:
        self.invalid_outputs = plan.invalid_outputs
        self.finished_jobs: dict[tuple[Any, ...], list[Job]] = defaultdict(list)
        for spec_path in JOB_SPECS.glob("*/*.json"):
            with suppress(ValueError, TypeError, KeyError):  # written by another version
                if Path((job := Job.load(spec_path)).output).exists():
                    self.finished_jobs[self._get_identity(job)].append(job)

    def _get_identity(self, job: Job) -> tuple[Any, ...]:
        wildcards = frozenset(item for item in job.wildcards.items() if item[0] != "key")
        return job.rule, wildcards, *map(job.key_parts.get, self.IDENTIFYING_PARTS)

    def explain(self, job: Job) -> str:
        if reason := self.invalid_outputs.get(job.output):
            return "damaged" if reason == "corrupt" else reason
        differences = [
            [part for part, value in job.key_parts.items() if other.key_parts.get(part) != value]
            for other in self.finished_jobs[self._get_identity(job)]
        ]
        if not differences:
            has_checkpoint = any(CHECKPOINTS.glob(f"{get_checkpoint_prefix(job.output)}-*"))
            return "begun" if has_checkpoint else "new"
        parts = min(differences, key=len)
        if "audio" in parts:  # which implies another key for the folds
            parts = [part for part in parts if part != "labels or folds"]
        return "changed " + " and ".join(parts) if parts else "lost"
