"""A job's specification: all that its rule and its stage need, without the config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from scenebench.base.files import hash_values, read_json, write_json
from scenebench.pipeline.cache.paths import CACHE, JOB_SPECS, LOGS, STATUS

SMALL_JOB_SECONDS = 120  # shorter jobs are submitted to a cluster in groups


class ResourceEstimate(NamedTuple):
    seconds: float  # on one core
    memory_mb: float
    disk_mb: float = 0
    gpu_seconds: float = 0
    gpu_mb: float = 0  # 0 if the job cannot use a GPU
    optional_gpu_mb: float = 0  # the part of `gpu_mb` that it does without if memory is short


class Divisibility(NamedTuple):
    """Describes a job whose tasks can run in several worker processes."""

    task_count: int
    serial_seconds: float  # the part of its estimate that does not divide
    worker_mb: float  # for each worker after the first
    sibling_count: int  # jobs like it that become ready together, itself included


def get_spec_path(rule: str, wildcards: Mapping[str, str]) -> Path:
    return JOB_SPECS / rule / f"{hash_values(dict(wildcards))}.json"


@dataclass
class Job:
    rule: str
    wildcards: dict[str, str]
    outputs: list[str]
    params: Any  # an instance of the stage's `params_type`; JSON data after `load`
    key: str
    key_parts: dict[str, str]  # the digests that make up `key`, by what they cover
    base_key: str  # covers settings and code, without data
    source_files: dict[str, list[str]]  # as in CodeKey
    estimate: ResourceEstimate
    inputs: dict[str, list[str]] = field(default_factory=dict)
    order_only_inputs: list[str] = field(default_factory=list)  # validations that it waits for
    threads: int = 1  # of numerical libraries; it can change results
    divisibility: Divisibility | None = None
    is_fusable: bool = False  # the `screen` job of its shard can compute its features

    device: Literal["auto", "cpu", "gpu"] = "auto"
    requests_gpu: bool = False  # from the scheduler
    requires_gpu: bool = False  # it fails without one
    benefits_from_gpu: bool = False
    local_gpus: dict[str, int] = field(default_factory=dict)  # free megabytes by device name
    precisions: list[str] = field(default_factory=list)  # requested by each of its networks
    preload_modules: list[str] = field(default_factory=list)  # slow imports besides its stage's

    # Jobs that write to a results directory:
    record_name: str = ""  # of its OutputRecord
    deferred_files: list[str] = field(default_factory=list)  # installed by the rule `publish_*`

    # Set when a run starts:
    worker_count: int = 1
    fused_specs: list[str] = field(default_factory=list)  # extractions that share its decoding
    is_forced: bool = False

    @property
    def output(self) -> str:
        return self.outputs[0]

    @property
    def input_paths(self) -> list[str]:
        return [path for paths in self.inputs.values() for path in paths]

    @property
    def is_cached(self) -> bool:
        return not self.record_name

    @property
    def seconds(self) -> float:
        return self.estimate.gpu_seconds if self.requests_gpu else self.estimate.seconds

    @property
    def worker_type(self) -> str:
        """Jobs of one type need the same imports from the fork server."""
        return (
            f"{self.rule}-{hash_values(self.preload_modules)}"
            if self.preload_modules
            else self.rule
        )

    @property
    def spec_path(self) -> Path:
        return get_spec_path(self.rule, self.wildcards)

    @property
    def log_path(self) -> Path:
        if self.is_cached:
            return LOGS / Path(self.output).relative_to(CACHE).with_suffix(".log")
        return LOGS / self.rule / f"{'/'.join(self.wildcards.values())}.log"

    @property
    def progress_path(self) -> Path:
        """Holds the completed fraction while the job runs."""
        return STATUS / f"{self.rule}-{self.spec_path.stem}.progress"

    @property
    def error_path(self) -> Path:
        """Holds the JobError of a failure that more memory or time would not fix."""
        return self.progress_path.with_suffix(".error")

    def save(self) -> None:
        write_json(self.spec_path, vars(self) | {"params": self.params.model_dump(mode="json")})

    @classmethod
    def load(cls, spec_path: str | Path) -> Self:
        fields = read_json(spec_path)
        fields["estimate"] = ResourceEstimate(*fields["estimate"])
        fields["divisibility"] = fields["divisibility"] and Divisibility(*fields["divisibility"])
        return cls(**fields)


class JobError(NamedTuple):
    signature: str  # equal for jobs that failed for the same reason
    message: str
    is_transient: bool = False  # the same command can succeed, with no change to config or data
