"""The number of workers, and that no result depends on it."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.helpers import GMM, create_config, run_in_process
from support.projects import CACHE, read_probabilities

from scenebench.base import parallel
from scenebench.base.paths import PACKAGE_DIRECTORY
from scenebench.checks.screening import Screening, screen_clips
from scenebench.data import clips as clips_module
from scenebench.data.clips import Clip, split_into_tasks
from scenebench.features import FEATURE_KINDS
from scenebench.models import MODELS, forest
from scenebench.pipeline.execute.context import JobContext
from scenebench.pipeline.execute.fused_extraction import fuse_extractions
from scenebench.pipeline.execute.preparation import prepare_jobs
from scenebench.pipeline.execute.runner import run_stage
from scenebench.pipeline.job import Divisibility, Job, ResourceEstimate
from scenebench.pipeline.plan.workers import choose_worker_count
from scenebench.pipeline.plan.workflow_plan import WorkflowPlan


@pytest.mark.skipif(not parallel.CAN_FORK, reason="workers need fork")
@pytest.mark.parametrize(
    ("shard_count", "core_count", "memory_mb", "expected"),
    [(2, 2, 1e5, 1), (2, 16, 1e5, 8), (8, 12, 1e5, 3), (32, 16, 1e5, 1), (2, 16, 3000, 3)],
)
def test_shards_fill_the_cores_within_the_memory(shard_count, core_count, memory_mb, expected):
    job = SimpleNamespace(
        divisibility=Divisibility(100, 1, 1000, shard_count),
        estimate=ResourceEstimate(100, 1000),
        requests_gpu=False,
    )
    assert choose_worker_count(job, core_count, memory_mb) == expected


def test_tasks_cover_every_clip_once_and_keep_a_file_together(monkeypatch):
    monkeypatch.setattr(clips_module, "CLIPS_PER_TASK", 2)
    clips = [Clip(name, 0, 1, "") for name in "abbbcde"]
    assert split_into_tasks(clips) == [range(4), range(4, 6), range(6, 7)]
    assert split_into_tasks(clips, 5) == [range(5, 7)] and split_into_tasks(clips, 7) == []


def test_concatenated_screenings_equal_one_pass(clips):
    rows = [Clip(name, np.nan, np.nan, "") for name in [*clips.filename[:4], "missing.wav"]]
    actual = Screening.concatenate(screen_clips("data", part) for part in (rows[:2], rows[2:]))
    expected = screen_clips("data", rows)
    assert len(expected.landmarks) and expected.error[-1]
    scatter = vars(expected).pop("within_clip_scatter")
    np.testing.assert_allclose(actual.within_clip_scatter, scatter, atol=1e-4)
    for name, values in vars(expected).items():
        np.testing.assert_array_equal(getattr(actual, name), values, name)


def test_workers_change_no_cached_file_or_prediction(clips, monkeypatch):
    def read_shards():
        paths = [*CACHE.glob("extract/*/*/shard*"), *CACHE.glob("screen/*/shard*")]
        return {path: path.read_bytes() for path in paths}

    monkeypatch.setattr(clips_module, "CLIPS_PER_TASK", 3)
    trees = {"features": ["logmel"], "model": "forest", "params": {"trees": 30}}
    settings = create_config({"gmm": GMM, "forest": trees})
    run_in_process(settings)
    expected = read_shards(), read_probabilities()
    Path("results").rename("serial")
    monkeypatch.setattr(parallel, "_default_worker_count", 3)
    plan = WorkflowPlan(settings)
    jobs = plan.list_with_dependencies([plan.studies[0].score])
    fuse_extractions([job for job in jobs if job.wildcards.get("feature_set") != "logmel"], 1)
    prepare_jobs(plan, jobs)
    for job in jobs:
        run_stage(JobContext(Job.load(job.spec_path)))
    assert len(expected[0]) == 6 and (read_shards(), read_probabilities()) == expected


def test_blocks_of_trees_equal_one_forest():
    from sklearn.ensemble import RandomForestClassifier

    rng, estimator = np.random.default_rng(0), RandomForestClassifier(30, random_state=7)
    vectors, labels = rng.random((40, 6)), rng.integers(3, size=40)
    trees = forest._fit_trees(estimator, vectors, labels)
    for actual, expected in zip(trees, estimator.fit(vectors, labels), strict=True):
        np.testing.assert_array_equal(actual.threshold, expected.tree_.threshold)


def test_training_keys_omit_the_metrics_which_no_training_code_uses(clips):
    plan = WorkflowPlan(create_config())
    files = {job.rule: list(job.source_files) for job in plan.jobs.values()}
    assert not any("targets/metrics" in path for path in files["train"])
    assert any("targets/metrics" in path for path in files["score"])
    for pattern in ("training.py", "models/**/*.py", "checks/**/*.py", "splitting/*.py"):
        for path in PACKAGE_DIRECTORY.glob(pattern):
            assert not re.search(r"(?<!sklearn)\.metrics\b", path.read_text()), path


def test_every_preloaded_module_exists():
    """The fork server skips a module that it cannot import."""
    from importlib.util import find_spec

    from scenebench.base.component import import_component_class
    from scenebench.pipeline.stages import STAGE_NAMES, load_stage

    names = {name for stage in STAGE_NAMES for name in load_stage(stage).preload}
    for package, kinds in (("models", MODELS), ("features", FEATURE_KINDS)):
        for kind in kinds:
            modules = import_component_class(f"scenebench.{package}", kind).preload_modules
            names.update(modules if isinstance(modules, tuple) else ())  # some are properties
    assert "tensorboardX" in names and [name for name in names if not find_spec(name)] == []
