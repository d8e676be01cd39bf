"""The benchmarks of size: many clips, little memory."""

import re
import sys
import time
from collections import Counter
from pathlib import Path

import inputs
from measure import create_project, measure_command, measure_scenebench

SYSTEMS = {
    "gmm": {"features": ["mfcc"], "model": "gmm", "params": {"components": 4, "max_iter": 10}},
    "cnn": {
        "features": ["logmel"],
        "model": "cnn",
        "params": {"width": 8, "pools": [8], "depth": 1, "max_epochs": 1},
    },
}


def write_short_clips(count):
    return inputs.write_dataset(f"clips{count}", count, 1, 8000, classes=10, per_recording=10)


def sum_stage_seconds(project_directory):
    """The CPU time that each rule's jobs took together, from their logs."""
    durations, log_directory = Counter(), project_directory / "results" / "logs"
    for log in log_directory.rglob("*.log"):
        rule = log.relative_to(log_directory).parts[0]
        durations[rule] += sum(map(float, re.findall(r"done in (\S+) CPU s", log.read_text())))
    return durations


def benchmark_growth():
    """Ten times the clips, stage by stage on one core; the audit; and `plan` against the run."""
    durations = []
    for count in (2_000, 20_000):
        project_directory = create_project(write_short_clips(count), SYSTEMS)
        audit = measure_scenebench("run", "--cores=1", "--until", "audit", cwd=project_directory)
        planned = re.findall(
            r"(?:time|memory): +about (.*?)(?:,| at)",
            measure_scenebench("plan", "--cores=1", cwd=project_directory).text,
        )
        rest = measure_scenebench("run", "--cores=1", cwd=project_directory)
        print(f"{count} clips: audit {audit}; the rest {rest}, planned as {', '.join(planned)}")
        durations.append(sum_stage_seconds(project_directory))
    print(
        ", ".join(
            f"{rule} {durations[1][rule] / durations[0][rule]:.1f}x ({durations[1][rule]:.0f} s)"
            for rule in durations[0]
        )
    )


def benchmark_dry_runs():
    """Planning both full studies, and 230,350 clips."""
    project_directory = create_project(".", dataset="paper", size="full")
    print(
        "both full studies, twice",
        *(measure_scenebench("run", "--dry-run", cwd=project_directory) for _ in range(2)),
        sep="; ",
    )
    project_directory = create_project(inputs.write_noise_dataset("noise", 230_350), SYSTEMS)
    first, second = (
        measure_scenebench("run", "--dry-run", cwd=project_directory) for _ in range(2)
    )
    print(f"230,350 clips: {second}; the first time, reading every file, {first}")


def benchmark_capped():
    """A study under a memory limit of half its features. Needs root and cgroup 1."""
    cgroup_match = re.search(r":memory:/(.*)", Path("/proc/self/cgroup").read_text())
    group = Path(
        "/sys/fs/cgroup/memory", cgroup_match[1] if cgroup_match else "absent", "scenebench"
    )
    try:
        group.mkdir()
    except OSError as error:
        return print(f"not run: {error}")
    try:
        wide = {"wide": {"base": "logmel", "bands": 128, "hop_ms": 4}}
        systems = {
            "gmm": {
                "features": ["wide"],
                "model": "gmm",
                "params": {"components": 2, "max_iter": 2, "max_frames": 100_000},
            },
            "dnn": {"features": ["wide"], "model": "dnn", "params": {"steps": 40}},
        }
        project_directory = create_project(
            write_short_clips(20_000), systems, features=wide, folds=1
        )
        limit = 20_000 * 251 * 128 * 4 // 2
        (group / "memory.limit_in_bytes").write_text(str(limit))
        shell_command = f'echo $$ > {group}/cgroup.procs && exec "$0" run'
        measurement = measure_command(
            "sh",
            "-c",
            shell_command,
            Path(sys.executable).with_name("scenebench"),
            cwd=project_directory,
        )
        stored = sum(
            path.stat().st_size for path in project_directory.glob("results/cache/extract/**/*.*")
        )
        print(
            f"{stored / 1e6:.0f} MB of features under a limit of {limit / 1e6:.0f} MB:"
            f" {measurement}"
        )
    finally:
        while (group / "cgroup.procs").read_text():  # the preloader outlasts its run by a moment
            time.sleep(0.2)
        group.rmdir()


SECTIONS = [benchmark_growth, benchmark_dry_runs, benchmark_capped]
