"""Creating jobs: their keys, their paths and their devices."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from scenebench.base import imports, limits
from scenebench.base.component import Component
from scenebench.base.files import hash_values
from scenebench.base.settings import Settings
from scenebench.config.schema import Config
from scenebench.pipeline.cache.paths import CACHE
from scenebench.pipeline.cache.source_hash import SourceHasher
from scenebench.pipeline.job import SMALL_JOB_SECONDS, Divisibility, Job, ResourceEstimate
from scenebench.pipeline.plan.dataset import DatasetPlan
from scenebench.pipeline.plan.precomputed import ArrayInspector
from scenebench.pipeline.stages.contract import Stage

Value = TypeVar("Value")


def list_modules(component: Component) -> list[str]:
    """Return the modules that implement a feature set or a model, the user's included."""
    user_modules = (
        [imports.split_import_path(component.user_import_path)[0]]
        if component.user_import_path
        else []
    )
    wrapped = list_modules(component.wrapped_component) if component.wrapped_component else []
    return [type(component).__module__, *user_modules, *wrapped]


def slugify(text: str, max_length: int = 40) -> str:
    """Make `text` safe as a wildcard value. The key, not this label, makes a path unique."""
    return re.sub(r"[^A-Za-z0-9._+]+", "-", text)[:max_length].strip(".-_") or "unnamed"


def format_outputs(stage: Stage, wildcards: Mapping[str, str]) -> list[str]:
    return [f"{CACHE}/{stage.name}/{pattern.format(**wildcards)}" for pattern in stage.outputs]


def create_job(
    hasher: SourceHasher,
    stage: Stage,
    params: Settings,
    estimate: ResourceEstimate,
    *,
    settings: Mapping[str, Any],
    data: Mapping[str, Any] = {},
    modules: Iterable[str] = (),
    wildcards: Mapping[str, str] = {},
    inputs: Mapping[str, Iterable[str]] = {},
    divisibility: Divisibility | None = None,
) -> Job:
    """Key a job by `settings`, `data`, and the code of its stage and of `modules`.

    The entries of `settings` and `data` are named, so that `scenebench plan` can say which changed.
    """
    code = hasher.hash_modules([stage.module, *modules], stage.keys_text, stage.unkeyed_packages)
    base_parts = {name: hash_values(value) for name, value in settings.items()} | {"code": code.key}
    key_parts = base_parts | {name: hash_values(value) for name, value in data.items()}
    key = hash_values(key_parts)
    wildcards = {**wildcards, "key": key} if stage.outputs else dict(wildcards)
    return Job(
        rule=stage.name,
        wildcards=wildcards,
        outputs=format_outputs(stage, wildcards),
        params=params,
        key=key,
        key_parts=key_parts,
        base_key=hash_values(base_parts),
        source_files=code.files,
        estimate=estimate,
        divisibility=divisibility,
        inputs={name: list(dict.fromkeys(paths)) for name, paths in inputs.items()},
    )


@dataclass
class Planner:
    """Collects the jobs for one data set in `jobs`, by output, so that studies share them."""

    config: Config
    hasher: SourceHasher
    dataset: DatasetPlan
    evaluation: DatasetPlan | None
    is_protocol: bool  # the splits are a paper's or a named set's, and the audit never alters them
    jobs: dict[str, Job]
    arrays: ArrayInspector
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def memoize(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def create_job(
        self, stage: Stage, params: Settings, estimate: ResourceEstimate, **arguments: Any
    ) -> Job:
        job = create_job(self.hasher, stage, params, estimate, **arguments)
        job.benefits_from_gpu = estimate.gpu_seconds < estimate.seconds
        if self.config.gpu is False:
            job.device = "cpu"
        elif self.config.gpu is True and estimate.gpu_mb:
            job.device = "gpu"
            # On a cluster, a short job would queue for a GPU longer than it takes on a CPU.
            job.requests_gpu = job.requires_gpu = estimate.seconds > SMALL_JOB_SECONDS
        return job

    def add(self, job: Job) -> Job:
        """Return the job that is registered for this output."""
        limits.enforce_limit(
            len(self.jobs) + 1, limits.MAX_JOBS, "jobs", "Use fewer points, folds or seeds."
        )
        return self.jobs.setdefault(job.output, job)

    def add_job(
        self, stage: Stage, params: Settings, estimate: ResourceEstimate, **arguments: Any
    ) -> Job:
        return self.add(self.create_job(stage, params, estimate, **arguments))
