"""How many processes a job divides its work among. No key and no result depends on the number."""

import math

from scenebench.base.parallel import CAN_FORK
from scenebench.data.clips import CLIPS_PER_TASK
from scenebench.pipeline.job import Divisibility, Job, ResourceEstimate
from scenebench.pipeline.plan.dataset import DatasetPlan

# A worker holds a task's result in memory, and an interrupted run loses it.
MAX_TASK_SECONDS, MAX_TASK_MB = 60, 256


def estimate_shard_divisibility(
    dataset: DatasetPlan, estimate: ResourceEstimate, startup_seconds: float, worker_mb: float
) -> Divisibility | None:
    """For a job that decodes one shard. Return None if the tasks would be too large."""
    shard_count = len(dataset.shard_keys)
    task_count = dataset.clip_count / shard_count / max(CLIPS_PER_TASK, dataset.max_clips_per_file)
    if estimate.seconds > MAX_TASK_SECONDS * task_count + startup_seconds:
        return None
    if estimate.disk_mb > MAX_TASK_MB * task_count:
        return None
    return Divisibility(math.ceil(task_count), startup_seconds, worker_mb, shard_count)


def choose_worker_count(job: Job, core_count: int, memory_mb: float) -> int:
    """Return the number of workers with which `job` and its siblings finish soonest."""
    if not (job.divisibility and CAN_FORK) or job.requests_gpu:
        return 1
    task_count, serial_seconds, worker_mb, sibling_count = job.divisibility

    def estimate_makespan(worker_count: int) -> float:
        job_mb = job.estimate.memory_mb + (worker_count - 1) * worker_mb
        if worker_count > 1 and job_mb > memory_mb:
            return math.inf
        concurrency = max(1, min(core_count // worker_count, memory_mb // job_mb))
        seconds = serial_seconds + (job.estimate.seconds - serial_seconds) / worker_count
        return math.ceil(sibling_count / concurrency) * seconds

    return min(range(1, min(core_count, task_count) + 1), key=estimate_makespan)
