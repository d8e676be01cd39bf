# Every use of a name that Snakemake does not document, each with its reason.
# tests/workflow/test_snakemake_interface.py checks that there is none elsewhere.

import logging
from functools import cache

from scenebench.pipeline.execute import gpus

# Under `--sdm conda`, a job must use the environment's Python, and not the fork server.
USES_CONDA = "CONDA" in {method.name for method in workflow.deployment_settings.deployment_method}
# Every cluster executor requires `--jobs`.
MAY_USE_CLUSTER = not PLAN or workflow.nodes is not None


def limit_local_resources():
    """Snakemake believes `--cores 32` on 2 cores, and does not limit memory by default."""
    requested_cores = workflow.resource_settings.cores
    if requested_cores and workflow.nodes is None:
        workflow.register_resource("_cores", min(requested_cores, machine.count_cores()))
        if "mem_mb" not in workflow.global_resources:
            workflow.register_resource("mem_mb", int(0.8 * machine.get_memory_mb()))


def is_local_run():
    """With `--jobs`, this is known only once the DAG is being built."""
    return workflow.nodes is None or (workflow.local_exec and not workflow.dryrun)


@cache
def get_local_limits():
    """Return the cores and the megabytes that the jobs of a local run share."""
    memory = workflow.global_resources.get("mem_mb")
    return (
        min(workflow.resource_settings.cores or 1, machine.count_cores()),
        memory.value if memory and memory.value else machine.get_memory_mb(),
    )


@cache
def assign_local_gpus():
    """Called before scheduling begins, and with `--jobs` not before the DAG is being built."""
    if is_local_run():
        limit = workflow.global_resources.get("gpu")
        free_mb = gpus.assign_local_gpus(PLAN.jobs.values(), limit.value if limit else None)
        if free_mb and "gpu_mb" not in workflow.global_resources:
            workflow.register_resource("gpu_mb", sum(free_mb.values()))


def restrict_gpu_model(rule):
    """Return the user's `gpu_model` as a resource of the rule's GPU jobs only.

    The SLURM plugin would otherwise submit CPU jobs with `--gpus=<model>:0`.
    """
    overrides = workflow.resource_settings._parsed_overwrite_resources.get(rule, {})
    defaults = workflow.resource_settings._parsed_default_resources
    if not (model := overrides.get("gpu_model") or defaults.get("gpu_model")):
        return {}

    def get_gpu_model(wildcards, input, attempt, threads, rulename, async_run):
        if get_job(rule, wildcards).requests_gpu:
            context = dict(input=input, attempt=attempt, threads=threads, rulename=rulename)
            return model.evaluate(wildcards, async_run=async_run, **context).value

    if "gpu_model" in overrides:
        overrides["gpu_model"] = get_gpu_model
    return {"gpu_model": get_gpu_model}


def remove_default_rate_limit():
    """Under a limit, each finished job leaves a timer that wakes the scheduler every second.

    After a few hundred jobs that occupies a core, and no option turns the limit off.
    """
    limiter = workflow.scheduler.job_rate_limiter
    if limiter and (limiter.max_jobs, limiter.timespan) == (100, 1):
        workflow.scheduler.job_rate_limiter = None


def start_session():
    """`onstart` is not told which jobs Snakemake has scheduled, or which of them were forced."""
    remove_default_rate_limit()
    jobs = []
    for scheduled in workflow.dag.needrun_jobs():
        if scheduled.output:
            jobs.append(job := PLAN.producers[scheduled.output[0]])
            job.worker_count = scheduled.threads if job.divisibility else 1
    settings = workflow.dag_settings
    forced = [*settings.forcerun, *(settings.targets if settings.forcetargets else [])]
    if settings.forceall:
        forced = [job.rule for job in jobs]
    parallelism = workflow.nodes or 1
    if workflow.local_exec:  # only now is it known that `--jobs` did not mean a cluster
        parallelism = min(workflow.cores, machine.count_cores())
        workflow.register_resource("_cores", parallelism)
    SESSION.start(
        jobs,
        {os.path.relpath(name) for name in forced},
        parallelism,
        is_local=workflow.local_exec,
        uses_forkserver=not USES_CONDA,
    )


if PLAN:
    limit_local_resources()
    # `scenebench run` keeps Snakemake's output in its log file, which `--quiet` would empty too.
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(SESSION.console_filter)
