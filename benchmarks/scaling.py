"""How a run scales with the cores: `scaling.py [--clips N] [--table CSV] [baselines] [demo]`.

A run on one core gives each job's CPU time. From those, a simulation predicts the time on any
number of cores, and the critical path gives its lower bound. The simulation assumes that busy
cores do not slow each other. With more than two cores, real runs are timed as well.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import inputs
import psutil
import yaml
from measure import measure_command

from scenebench.base import machine
from scenebench.commands.run import COMMON_RULES
from scenebench.pipeline.cache.paths import JOB_SPECS, STATUS
from scenebench.pipeline.execute.session import SERIAL_PATH_RULES
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.workers import choose_worker_count

RUN_COMMAND = sys.executable, "-m", "scenebench", "run"
PREDICTED_CORE_COUNTS = 2, 4, 8, 16, 32
STARTUP = "start-up"


@dataclass
class Activity:
    """A job, or the work of Snakemake or the fork server."""

    name: str
    phases: list[tuple[float, float]]  # CPU seconds, and the cores that can share them
    dependencies: list[str] = field(default_factory=list)
    reserved_cores: int = 0
    priority: float = 0

    @property
    def min_seconds(self):
        return sum(seconds / width for seconds, width in self.phases)


@dataclass
class Trace:
    startup_seconds: float  # of the main process before the first job
    dispatch_seconds: float  # of the main process, per job
    launch_seconds: float  # of the shell and run_job.py, per job
    jobs: list[Job]
    logs: list[str]


def record_trace(directory):
    measure_command(*RUN_COMMAND, "--dry-run", cwd=create_project({}))  # caches the source hashes
    with chdir(directory), open("run.log", "w") as log:
        process = psutil.Popen([*RUN_COMMAND, "--cores=1"], stdout=log, stderr=log)
        startup_seconds = 0
        while process.status() != psutil.STATUS_ZOMBIE:
            if not any(STATUS.glob("*.progress")):
                startup_seconds = sum(process.cpu_times()[:2])
            time.sleep(0.1)
        times = process.cpu_times()
        if process.wait():
            raise subprocess.SubprocessError(Path("run.log").read_text()[-3000:])
        jobs = list(map(Job.load, JOB_SPECS.glob("*/*.json")))
        return Trace(
            startup_seconds,
            (times.user + times.system - startup_seconds) / len(jobs),
            (times.children_user + times.children_system) / len(jobs),
            jobs,
            [job.log_path.read_text() for job in jobs],
        )


def list_activities(trace, core_count):
    """Return the activities by id."""
    activities = {STARTUP: Activity(STARTUP, [(trace.startup_seconds, 1)])}
    producers = {path: job.output for job in trace.jobs for path in job.outputs}
    import_times = {}
    for job, log in zip(trace.jobs, trace.logs, strict=True):
        reserved_cores = choose_worker_count(job, core_count, 4000 * core_count)
        reserved_cores = 1 if job.is_fusable else reserved_cores
        worker_count = core_count if job.rule in SERIAL_PATH_RULES else reserved_cores
        phases = [
            (float(total), max(1, min(worker_count, float(total) / max(1e-3, float(longest)))))
            for total, longest in re.findall(r"tasks in (\S+) CPU s, at most (\S+)", log)
        ]
        serial_seconds = float(re.search(r"done in (\S+) CPU s", log)[1]) + trace.launch_seconds
        phases.append((serial_seconds - sum(seconds for seconds, _ in phases), 1))
        paths = *job.input_paths, *job.order_only_inputs
        dependencies = [STARTUP, *(producers[path] for path in paths)]
        if match := re.search(r"forked from (\d+) after (\S+) CPU s", log):
            import_times[job.worker_type] = match[1], float(match[2])
            dependencies.append(job.worker_type)
        priority = 1e9 if job.rule == "extract" else job.seconds
        activities[job.output] = Activity(job.rule, phases, dependencies, reserved_cores, priority)
    for server_id in {server_id for server_id, _ in import_times.values()}:
        chain = sorted((s, name) for name, (pid, s) in import_times.items() if pid == server_id)
        # One server starts with the command, and the others when the jobs are known.
        previous_ids, previous_seconds = [] if chain[0][1] in COMMON_RULES else [STARTUP], 0
        for seconds, worker_type in chain:
            phases = [(seconds - previous_seconds, 1)]
            activities[worker_type] = Activity("imports", phases, previous_ids)
            previous_ids, previous_seconds = [worker_type], seconds
    return activities


def simulate_schedule(activities, core_count, dispatch_seconds, step_seconds=0.01):
    """Return the makespan of greedy scheduling. Running activities share the cores equally."""
    waiting = dict(sorted(activities.items(), key=lambda item: -item[1].priority))
    running, finished, now, scheduler_free_time = {}, set(), 0, 0
    while waiting or running:
        free_cores = core_count - sum(activities[key].reserved_cores for key in running)
        for key, activity in list(waiting.items()):
            is_job = activity.reserved_cores > 0
            if is_job and (activity.reserved_cores > free_cores or scheduler_free_time > now):
                continue
            if finished.issuperset(activity.dependencies):
                phases = [(is_job * dispatch_seconds, 1), *waiting.pop(key).phases]
                running[key] = list(map(list, phases))
                free_cores -= activity.reserved_cores
                scheduler_free_time = now + dispatch_seconds if is_job else scheduler_free_time
        share = min(1, core_count / max(1, sum(phases[0][1] for phases in running.values())))
        for key, phases in list(running.items()):
            phases[0][0] -= step_seconds * share * phases[0][1]
            while phases and phases[0][0] <= 0:
                phases.pop(0)
            if not phases:
                finished.add(key)
                del running[key]
        now += step_seconds
    return now


def find_critical_path(activities):
    """Return the longest chain of dependent activities, and its duration."""
    paths = {}

    def find_path_to(key):
        if key not in paths:
            candidates = map(find_path_to, activities[key].dependencies)
            path, seconds = max(candidates, key=lambda item: item[1], default=([], 0))
            paths[key] = [*path, activities[key]], seconds + activities[key].min_seconds
        return paths[key]

    return max(map(find_path_to, activities), key=lambda item: item[1])


def print_prediction(trace):
    seconds_by_name = Counter(Snakemake=trace.dispatch_seconds * len(trace.jobs))
    for activity in list_activities(trace, 1).values():
        seconds_by_name[activity.name] += activity.min_seconds
    profile = ", ".join(f"{name} {seconds:.1f}" for name, seconds in seconds_by_name.most_common())
    print(f"  {len(trace.jobs)} jobs, {seconds_by_name.total():.1f} CPU s: {profile}")
    times = {
        count: simulate_schedule(list_activities(trace, count), count, trace.dispatch_seconds)
        for count in PREDICTED_CORE_COUNTS
    }
    predictions = (f"{n} cores {s:.1f} s ({times[2] / s:.1f}x)" for n, s in times.items())
    print(f"  predicted: {', '.join(predictions)}")
    path, seconds = find_critical_path(list_activities(trace, 16))
    steps = ", ".join(f"{activity.name} {activity.min_seconds:.1f}" for activity in path)
    print(f"  critical path on 16 cores, {seconds:.1f} s: {steps}")


def create_project(config):
    directory = Path(tempfile.mkdtemp(dir="."))
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    return directory


def print_measurements(config):
    """`taskset` also confines the fork server and Snakemake, which `--cores` would not."""
    cpus, times = psutil.Process().cpu_affinity()[: machine.count_cores()], {}
    for count in (len(cpus), 2):
        cpu_list = ",".join(map(str, cpus[:count]))
        command = "taskset", "--cpu-list", cpu_list, *RUN_COMMAND
        times[count] = measure_command(*command, cwd=create_project(config)).seconds
    print(
        f"  measured: 2 cores {times[2]:.1f} s, {len(cpus)} cores {times[len(cpus)]:.1f} s"
        f" ({times[2] / times[len(cpus)]:.1f}x)"
    )


def benchmark_scaling(workloads=("baselines", "demo"), clip_count=4000, table=None):
    """`baselines` on WAV clips of 5 s, and `make`'s run, from 2 cores to more; needs Linux."""
    for workload in workloads:
        config = {"dataset": "demo"}
        if workload == "baselines":
            path = table or inputs.write_dataset(f"wav{clip_count}", clip_count, 5, classes=10)
            config = {"dataset": str(path.resolve()), "run": "baselines"}
        print(f"{workload}:", flush=True)
        print_prediction(record_trace(create_project(config)))
        if machine.count_cores() > 2:
            print_measurements(config)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["baselines", "demo"])
    parser.add_argument("--clips", type=int, default=4000)
    parser.add_argument("--table", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory, chdir(temp_directory):
        benchmark_scaling(options.workloads, options.clips, options.table)
