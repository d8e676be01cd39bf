"""Assigning this machine's GPUs to jobs, without importing torch during planning."""

import logging
import os
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from scenebench.base import devices
from scenebench.base.errors import InputError
from scenebench.base.files import read_json, write_json
from scenebench.pipeline.cache.paths import STATUS
from scenebench.pipeline.job import Job

RESERVATIONS = STATUS / "gpus.json"  # [pid, device name, megabytes] of each running job
QUERY = ["nvidia-smi", "--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
log = logging.getLogger(__name__)


def query_free_memory() -> dict[str, int]:
    """Return the free megabytes of each visible GPU, by a name that CUDA accepts."""
    try:
        process = subprocess.run(QUERY, capture_output=True, text=True, timeout=30, check=True)
        rows = [line.split(", ") for line in process.stdout.splitlines()]
        gpus = [(index, uuid, int(free_mb)) for index, uuid, free_mb in rows]
    except (OSError, subprocess.SubprocessError, ValueError):
        return {}  # each job then takes CUDA's default device, if there is one
    if devices.VISIBLE_DEVICES_VARIABLE not in os.environ:
        return {uuid: free_mb for _, uuid, free_mb in gpus}
    return {
        name: free_mb
        for name in map(str.strip, os.environ[devices.VISIBLE_DEVICES_VARIABLE].split(","))
        for index, uuid, free_mb in gpus
        if name == index or (name and uuid.startswith(name))
    }


def _is_cpu_build_of_torch() -> bool:
    from importlib.metadata import version

    return version("torch").endswith("+cpu")


def assign_local_gpus(jobs: Iterable[Job], max_gpu_jobs: int | None) -> dict[str, int]:
    """Adapt jobs to a local run, where short jobs use a GPU too. Return the shared GPUs."""
    gpu_jobs = [job for job in jobs if job.estimate.gpu_mb and job.device != "cpu"]
    for job in gpu_jobs:
        if job.device == "auto" and (max_gpu_jobs == 0 or not job.benefits_from_gpu):
            job.device = "cpu"
    gpu_jobs = [job for job in gpu_jobs if job.device != "cpu"]
    gpus = query_free_memory() if gpu_jobs else {}
    if gpus and _is_cpu_build_of_torch():
        log.warning("This machine has a GPU, but its PyTorch is a build without CUDA.")
        gpus = {}
    max_free_mb, displaced_count = max(gpus.values(), default=0), 0
    for job in gpu_jobs:
        min_mb = max(job.estimate.gpu_mb - job.estimate.optional_gpu_mb, devices.MIN_FREE_GPU_MB)
        if gpus and job.device == "auto" and min_mb > max_free_mb:
            job.device = "cpu"
            displaced_count += 1
            continue
        job.requires_gpu = job.device == "gpu"
        job.requests_gpu = bool(job.requires_gpu or gpus or max_gpu_jobs)
        if gpus:
            job.local_gpus = gpus
            job.estimate = job.estimate._replace(gpu_mb=min(job.estimate.gpu_mb, max_free_mb))
    if displaced_count:
        log.warning(
            "No GPU has more than %d MB free, so %d jobs that need more use the CPU.",
            max_free_mb,
            displaced_count,
        )
    return gpus


def acquire_device(job: Job) -> None:
    """Restrict this process to the job's GPU, or to none. CUDA must not be initialised yet."""
    if job.device == "cpu":
        os.environ[devices.VISIBLE_DEVICES_VARIABLE] = ""
    elif job.local_gpus:
        while not (name := reserve_gpu(job.local_gpus, job.estimate.gpu_mb, os.getpid())):
            time.sleep(0.5)
        os.environ[devices.VISIBLE_DEVICES_VARIABLE] = name
    if not (job.requires_gpu or job.local_gpus):
        return
    # A full GPU raises if it is required, so that the job is retried.
    if gpu_error := devices.get_gpu_error(raise_if_full=job.requires_gpu):
        if job.requires_gpu:
            raise InputError(
                f"`gpu: true` asks for a GPU, and none can be used: {gpu_error}. Fix that, or set"
                " `gpu: false` to use the CPU."
            )
        log.warning("using the CPU, since the GPU cannot be used: %s", gpu_error)
        os.environ[devices.VISIBLE_DEVICES_VARIABLE] = ""


def reserve_gpu(gpus: dict[str, int], megabytes: float, pid: int) -> str | None:
    """Reserve memory until `pid` exits, on the GPU with the fewest jobs that has enough."""
    from filelock import FileLock

    RESERVATIONS.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(RESERVATIONS.with_suffix(".lock")):
        reservations = []
        with suppress(FileNotFoundError):
            reservations = [row for row in read_json(RESERVATIONS) if psutil.pid_exists(row[0])]
        reserved = {name: [mb for _, gpu, mb in reservations if gpu == name] for name in gpus}
        free_mb = {name: gpus[name] - sum(reserved[name]) for name in gpus}
        eligible = [name for name in gpus if free_mb[name] >= megabytes]
        name = min(eligible, key=lambda gpu: (len(reserved[gpu]), -free_mb[gpu]), default=None)
        if name:
            write_json(RESERVATIONS, [*reservations, [pid, name, megabytes]])
        return name
