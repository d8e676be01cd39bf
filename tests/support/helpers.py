"""Small data sets, and ways to run the workflow on them."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml

from scenebench.base.paths import WORKFLOW_ROOT
from scenebench.checks.findings import AuditResult
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.execute.preparation import prepare_jobs
from scenebench.pipeline.execute.runner import run_stage
from scenebench.pipeline.job import Job
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan
from scenebench.pipeline.stages.candidates import FoldResults
from support.command_server import run_module

SHARED = WORKFLOW_ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is not here")
RATE = 8000
TABLE = "data/meta.csv"
GMM = {"features": ["mfcc"], "model": "gmm", "params": {"components": 2, "max_iter": 5}}
TINY = {
    "width": 8,
    "pools": [8],
    "depth": 1,
    "max_epochs": 6,
    "batch_size": 8,
    "learning_rate": 0.02,
}
CRNN = {"features": ["logmel"], "model": "crnn", "params": TINY}


def require_program(is_available, name):
    """CI installs these programs, so there a missing one is a failure."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not available")


def synthesize_tone(label, rng, seconds=0.5, rate=RATE, level=0.1):
    """Noise with a tone whose pitch identifies class number `label`."""
    time = np.arange(round(seconds * rate)) / rate
    pitch = 300 * 1.18 ** (label * 3 % 14 + label // 14) * rng.uniform(0.98, 1.02)
    return level * np.sin(2 * np.pi * pitch * time) + 0.05 * rng.standard_normal(len(time))


def write_clips(
    labels=("bus", "park", "tram"), recordings=6, takes=2, directory="data", seed=0, **tone_options
):
    rng, rows = np.random.default_rng(seed), []
    Path(directory, "audio").mkdir(parents=True, exist_ok=True)
    for class_index, label in enumerate(labels):
        for recording in range(recordings):
            for take in range(takes):
                name = f"audio/r{class_index}x{recording}_{take}.wav"
                soundfile.write(
                    Path(directory, name), synthesize_tone(class_index, rng, **tone_options), RATE
                )
                rows.append(
                    (name, label, str(recording % 3 + 1), f"r{seed}-{class_index}x{recording}")
                )
    table = pd.DataFrame(rows, columns=["filename", "label", "fold", "recording"])
    return write_table(table, Path(directory, "meta.csv"))


def write_table(table, path=TABLE):
    table.to_csv(path, index=False)
    return table


def create_config(systems=None, **more):
    return {"dataset": TABLE, "studies": {"s": {"systems": systems or {"gmm": GMM}}}} | more


def run_in_process(settings, until="score"):
    """Run the stages in this process, without Snakemake or any repeated import. Return the plan.

    `until` is "audit", "score" (which includes saved models) or "report".
    """
    plan = WorkflowPlan(settings)
    if until == "audit":
        targets = [study.audit for study in plan.studies]
    else:
        later_rules = () if until == "report" else ("report", "publish")
        targets = [job for job in plan.requested_jobs if job.rule not in later_rules]
    pending, stale_paths = [], set()
    for job in plan.list_with_dependencies(targets):
        if not plan.is_complete(job) or stale_paths.intersection(job.input_paths):
            pending.append(job)
            stale_paths.update(job.outputs)
    prepare_jobs(plan, pending)
    for job in pending:
        run_stage(JobContext(Job.load(job.spec_path)))
    return plan


def load_audit(plan):
    return AuditResult.load(plan.studies[0].audit.output)


def load_fold_results(plan):
    """For each system that trains, its results on every fold, candidate by candidate."""
    (study,) = plan.studies
    paths = {name: study.list_trainings(name) for name in study.score.params.results}
    return {
        name: [fold for path in paths[name] for fold in FoldResults.load(path).folds]
        for name in paths
        if paths[name]
    }


def concatenate_probabilities(folds):
    return np.concatenate([fold.predictions.probabilities for fold in folds])


def read_result(name, directory="results/data/s", **options):
    return pd.read_csv(Path(directory, f"{name}.csv"), keep_default_na=False, **options)


def find_files_without_stamp(stamp, directory):
    """The result files that hold more than a header, and not `stamp`."""
    files = {path.name: path.read_bytes() for path in Path(directory).rglob("[!.]*.*")}
    assert len(files) > 40
    return [name for name, text in files.items() if text.count(b"\n") > 1 and stamp not in text]


def write_config(settings, directory="."):
    Path(directory, "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))


def build_command(*arguments):
    return [sys.executable, "-P", "-m", "scenebench", *map(str, arguments)]


def run_scenebench(*arguments, ok=True, **options):
    """Run the real command. `.text` is all that it printed."""
    process = subprocess.run(build_command(*arguments), capture_output=True, text=True, **options)
    return check_exit_status(process, ok)


def run_preloaded(*arguments, ok=True):
    """Like `run_scenebench`, but with the third-party libraries already imported."""
    return check_exit_status(run_module("scenebench", *arguments), ok)


def check_exit_status(process, ok):
    process.text = process.stdout + process.stderr
    assert (process.returncode == 0) == ok, process.text[-4000:]
    return process


def parse_job_counts(text):
    stats = text.partition("Job stats:")[2].partition("total")[0]
    return Counter({rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", stats, re.M)})


def count_pending_jobs(*arguments):
    """The jobs that a real dry run lists, by rule."""
    return parse_job_counts(run_preloaded("run", *arguments, "--dry-run").text)
