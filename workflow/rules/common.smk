# Functions that look up a rule's job in the plan, by its wildcards.
#
# A cached file's path contains its key, so a file that exists is up to date. Outputs are flagged
# `update`, so that Snakemake does not delete them before a job: a job that finds its output
# unchanged by its inputs then has nothing to do, and a file that the user edited is archived.

import inspect
import math
import time

from scenebench.pipeline.cache.paths import INVALIDATION_STAMP, PACKAGE_LINK
from scenebench.pipeline.job import SMALL_JOB_SECONDS, Job, get_spec_path
from scenebench.pipeline.plan.workers import choose_worker_count
from scenebench.report.contents import AUDIT_FILES

ENVIRONMENT = str(ROOT / "envs" / "environment.yaml")
STUDIES = PLAN.studies if PLAN else []
JOBS = (
    {(job.rule, frozenset(job.wildcards.items())): job for job in PLAN.jobs.values()}
    if PLAN
    else {}
)
SNAKEMAKE_MB = 250  # on a cluster node, two Snakemake processes wait for the job


wildcard_constraints:
    **dict.fromkeys(
        ["feature", "feature_set", "model", "point", "name", "study", "system"], "[^/]+"
    ),
    key=r"[0-9a-f]{16}",
    fold=r"\d+",
    shard=r"\d+",
    rank=r"\d+",


def get_job(rule, wildcards):
    job_id = rule, frozenset(wildcards.items())
    if PLAN:
        assign_local_gpus()
    elif job_id not in JOBS:
        JOBS[job_id] = Job.load(get_spec_path(rule, dict(wildcards.items())))
    if job_id not in JOBS:
        directories = ", ".join(str(study.directory.path) for study in STUDIES)
        raise WorkflowError(
            f"This config has no `{rule}` job for {dict(wildcards.items())}. It writes to"
            f" {directories}, and `--summary` lists its files."
        )
    return JOBS[job_id]


def get_default_targets(wildcards):
    jobs = PLAN.list_with_dependencies(PLAN.requested_jobs) if PLAN else []
    return [path for job in jobs for path in job.outputs]


def bind(rule, function):
    """Turn a function of a job into a function of the rule's wildcards."""

    def evaluate(wildcards):
        return function(get_job(rule, wildcards))

    return cache_signature(evaluate)


def bind_resource(rule, function):
    """Likewise for a function of a job and an attempt. None requests nothing."""

    def evaluate(wildcards, attempt):
        amount = function(get_job(rule, wildcards), attempt)
        return None if amount is None else math.ceil(amount)

    return cache_signature(evaluate)


def cache_signature(function):
    """Snakemake inspects it several times per job, which took a tenth of a dry run."""
    function.__signature__ = inspect.signature(function)
    return function


def get_input(rule, name):
    return bind(rule, lambda job: job.inputs[name])


def get_triggers(rule):
    return bind(rule, list_triggers)


def list_triggers(job):
    """Return the inputs that a job does not read.

    A job whose output is corrupt, or is a result file of another key, depends on a new file.
    A job that has yet to run waits for the validation of the data.
    """
    if PLAN and PLAN.is_invalid(job):
        return [write_invalidation_stamp(), *job.order_only_inputs]
    return job.order_only_inputs if job.order_only_inputs and not os.path.exists(job.output) else []


@cache
def write_invalidation_stamp():
    INVALIDATION_STAMP.parent.mkdir(parents=True, exist_ok=True)
    INVALIDATION_STAMP.write_text(str(time.time_ns()))  # Snakemake compares checksums too
    return str(INVALIDATION_STAMP)


def get_job_arguments(rule):
    return bind(rule, list_job_arguments)


def list_job_arguments(job):
    return [job.worker_type, str(job.spec_path)]


def get_threads(rule):
    """A divisible job of a local run gets the cores that its siblings would leave idle."""
    jobs = [job for job in PLAN.jobs.values() if job.rule == rule] if PLAN else []
    if PLAN and not any(job.divisibility for job in jobs):
        return max((job.threads for job in jobs), default=1)
    return bind(rule, lambda job: max(job.threads, count_workers(job)))


def count_workers(job):
    if not PLAN:
        return job.worker_count
    is_fused = job.is_fusable and not all(map(os.path.exists, list_screenings(job)))
    return choose_worker_count(job, *get_local_limits()) if is_local_run() and not is_fused else 1


def list_screenings(job):
    """Return the screenings of the audit that an `extract` job waits for."""
    return PLAN.producers[job.order_only_inputs[0]].inputs["screenings"]


def get_memory_mb(rule):
    """It doubles with each retry, as do the runtime and the GPU memory."""

    def estimate_mb(job, attempt):
        workers_mb = (
            job.divisibility.worker_mb * (count_workers(job) - 1) if job.divisibility else 0
        )
        return (1.3 * job.estimate.memory_mb + workers_mb + SNAKEMAKE_MB) * 2 ** (attempt - 1)

    return bind_resource(rule, estimate_mb)


def get_priority(rule):
    """Longest first, so that a run does not end with one long job and idle cores."""
    return bind(rule, lambda job: math.ceil(job.seconds))


def get_resources(rule):
    """For a rule that can run on a cluster or a GPU.

    Resources that no job needs are left out, since each costs Snakemake 0.3 ms per job.
    """
    resources = {"mem_mb": get_memory_mb(rule)}
    if MAY_USE_CLUSTER:
        resources["runtime"] = bind_resource(rule, estimate_runtime)
    else:
        assign_local_gpus()
    if MAY_USE_CLUSTER or any(job.requests_gpu for job in PLAN.jobs.values()):
        resources["gpu"] = bind(rule, lambda job: int(job.requests_gpu))
        resources["gpu_mb"] = bind_resource(rule, estimate_gpu_mb)
        resources |= restrict_gpu_model(rule)
    return resources


def estimate_runtime(job, attempt):
    """In minutes: three times the estimate, and five for the start."""
    return (5 + job.seconds / 20) * 2 ** (attempt - 1)


def estimate_gpu_mb(job, attempt):
    """It applies to jobs that share this machine's GPUs. A cluster allocates whole ones."""
    return job.estimate.gpu_mb * 2 ** (attempt - 1) if job.local_gpus else None


def get_group(rule):
    """Small jobs go to a cluster together, unless the group would request several GPUs."""

    def get_group_name(job):
        return f"small_{rule}" if job.seconds < SMALL_JOB_SECONDS and not job.requests_gpu else None

    return bind(rule, get_group_name) if MAY_USE_CLUSTER else None


def list_result_outputs(rule):
    """Return the files that `score` or `report` writes for every study."""
    names = STUDIES[0].list_files(getattr(STUDIES[0], rule)) if STUDIES else [f".{rule}"]
    return [flag_result(f"results/{{name}}/{{study}}/{name}", "{study}") for name in names]


def flag_result(path, study):
    """Tables and figures also go into `snakemake --report`."""
    if Path(path).suffix in (".png", ".csv"):
        subcategory = Path(path).parent.name.replace("{study}", "results")
        path = report(
            path, category=study, subcategory=subcategory, labels={"name": Path(path).stem}
        )
    return update(path)


def format_job_command(redirection):
    python, package_directory = shlex.quote(sys.executable), paths.PACKAGE_DIRECTORY.parent
    if USES_CONDA:
        # The environment gets this package, without the libraries that are installed beside it.
        python, package_directory, link = "python", PACKAGE_LINK, PACKAGE_LINK / "scenebench"
        if link.resolve() != paths.PACKAGE_DIRECTORY:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(paths.PACKAGE_DIRECTORY)
    variables = [f"{name}={value}" for name, value in machine.ALLOCATOR_ENVIRONMENT.items()]
    if USES_CONDA or package_directory == ROOT / "src":
        directory = shlex.quote(str(package_directory))
        variables.append(f"PYTHONPATH={directory}${{{{PYTHONPATH:+:$PYTHONPATH}}}}")
    script = shlex.quote(str(ROOT / "workflow" / "scripts" / "run_job.py"))
    return f"{' '.join(variables)} {python} -S {script} {{params.job:q}} {redirection}"


RUN_JOB = format_job_command(">{log:q} 2>&1")
RUN_JOB_WITH_STDERR = format_job_command(">{log:q}")
