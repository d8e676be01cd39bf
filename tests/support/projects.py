"""A finished project for workflow tests to copy, and ways to look at a run."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.pipeline.stages.candidates import FoldResults
from support.helpers import build_command, create_config, run_scenebench, write_clips, write_config

GMM_PARAMS = {"components": 2, "max_iter": 5}
SYSTEMS = {
    "gmm": {"features": ["mfcc", "lfcc"], "model": "gmm", "params": GMM_PARAMS},
    "logistic": {"features": ["mine:level"], "model": "logistic", "grid": {"C": [1]}},
}
USER_MODULE = """import sys

sys.path.append("lib")
from helper import POWER


def level(signal, rate):
    return [abs(signal[::9]).mean() ** POWER]
"""
CACHE, STUDY = Path("results/cache"), Path("results/data/s")


def create_finished_project(directory):
    """Three candidates on three folds, with two shards for each of three feature sets."""
    with contextlib.chdir(directory):
        write_clips()
        write_config(create_config(SYSTEMS))
        Path("mine.py").write_text(USER_MODULE)
        Path("lib").mkdir()
        Path("lib/helper.py").write_text("POWER = 2\n")
        run_scenebench("run")
    return directory


def copy_checkout(directory):
    """Return the package directory of a new copy of scenebench."""
    for name in ("src", "workflow", "profiles", "envs"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(
            WORKFLOW_ROOT / name, directory / name, copy_function=shutil.copy, ignore=ignore
        )
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(WORKFLOW_ROOT / name, directory)
    return directory / "src/scenebench"


def list_fold_files():
    return sorted(CACHE.glob("train/**/fold*.npz"))


def read_probabilities():
    """Every training's probabilities as bytes, by path."""
    return {
        path: [fold.predictions.probabilities.tobytes() for fold in FoldResults.load(path).folds]
        for path in list_fold_files()
    }


def read_training_times():
    """A training that is really repeated records another duration."""
    return {
        path: [fold.record.train_seconds for fold in FoldResults.load(path).folds]
        for path in list_fold_files()
    }


def read_snakemake_log():
    return max(Path(".snakemake/log").iterdir()).read_text()


def write_program(name, script):
    Path(name).write_text(f"#!/bin/sh\n{script}\n")
    Path(name).chmod(0o755)


@contextlib.contextmanager
def start_run(*arguments):
    """Run in the background, in a new process group, with the output in run.log."""
    with open("run.log", "w") as log:
        process = subprocess.Popen(
            build_command("run", *arguments),
            stdout=log,
            stderr=log,
            start_new_session=True,
            # A shell's background job would inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition, process, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        is_running = process.poll() is None and time.monotonic() < deadline
        assert is_running, Path("run.log").read_text()[-3000:]
        time.sleep(0.02)
