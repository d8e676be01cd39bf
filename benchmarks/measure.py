"""Timing a command, with the peak memory of all its processes together."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

BENCHMARK_DIRECTORY = Path(__file__).parent.resolve()
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # without mapped files, which the system can drop
    text: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def sum_memory_bytes(processes, file, field):
    """Needs Linux."""
    text = "".join(Path(f"/proc/{process.pid}/{file}").read_text() for process in processes)
    return 1024 * sum(map(int, re.findall(rf"^{field}:\s*(\d+)", text, re.M)))


def measure_command(*command, env=None, cwd=None):
    start_time, peak, resident_peak = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            cwd=cwd,
            start_new_session=True,  # the session id identifies orphaned descendants too
            env=os.environ | (env or {}),
        )
        while process.returncode is None:
            with suppress(psutil.Error, OSError):
                processes = [
                    candidate
                    for candidate in psutil.process_iter()
                    if os.getsid(candidate.pid) == process.pid
                ]
                # Counting shared pages once is slow enough to disturb the timing, so it is done
                # only when the resident total reaches a new maximum.
                if (
                    resident := sum_memory_bytes(processes, "status", "RssAnon")
                ) > 1.01 * resident_peak:
                    peak = max(peak, sum_memory_bytes(processes, "smaps_rollup", "Pss_Anon"))
                    resident_peak = resident
            with suppress(psutil.TimeoutExpired):
                process.wait(0.2)
        seconds = time.perf_counter() - start_time
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise subprocess.SubprocessError(f"{command} failed:\n{text[-3000:]}")
    return Measurement(seconds, peak / 1e6, text)


def measure_scenebench(*arguments, **options):
    return measure_command(Path(sys.executable).with_name("scenebench"), *arguments, **options)


def create_project(table, systems=None, **settings):
    """Create a temporary project directory with a config.yaml."""
    directory = Path(tempfile.mkdtemp(dir="."))
    settings |= {"studies": {"s": {"systems": systems}}} if systems else {}
    (directory / "config.yaml").write_text(
        yaml.safe_dump({"dataset": str(Path(table).resolve()), "name": "b"} | settings)
    )
    return directory
