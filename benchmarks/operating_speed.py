"""The time that operating points and `aggregate_by` take, for an input and one ten times larger."""

import time

import inputs
import numpy as np
from measure import create_project, measure_scenebench
from scipy.special import expit

import scenebench
from scenebench.config.study import Study, System
from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.scoring.results import OutOfFoldIndex
from scenebench.scoring.study import score_study
from scenebench.targets.decisions.operating_point import OperatingPoint

SYSTEM_NAMES = "a", "b", "c"


def time_subject_scoring(clip_count):
    """Return the CPU seconds to score three two-class systems per clip and per subject."""
    rng, subjects = np.random.default_rng(0), np.arange(clip_count) // 10
    labels = (rng.random(clip_count) < rng.random(clip_count)[subjects] ** 2).astype(int)
    roles = np.where(subjects % 4 == np.arange(5)[:, None], TEST, TRAIN)
    splits = Splits(["normal", "wheeze"], list("1234"), labels, subjects, roles)
    index, results = OutOfFoldIndex(splits), {}
    for name in SYSTEM_NAMES:
        probabilities = expit(2 * index.truth.labels - 1 + rng.standard_normal(clip_count))
        outputs = np.float32(np.c_[1 - probabilities, probabilities])
        results[name] = [index.build_result(name, outputs.argmax(axis=1), outputs)]
    study = Study(
        name="study",
        title="study",
        dataset="simulated",
        systems=[System(name=name, model="imported") for name in SYSTEM_NAMES],
        rank_by="balanced_accuracy",
        class_weight="none",
        seeds=[0],
        operating_point=OperatingPoint(min_recall=0.9),
    )
    start_time = time.process_time()
    score_study(study, splits, results, subject_names=subjects)
    return time.process_time() - start_time


def benchmark_operating_points():
    """Scoring with `min_recall` and `aggregate_by`, and predicting with them."""
    time_subject_scoring(1000)  # imports SciPy
    for clip_count in (5000, 50_000):
        print(f"scoring {clip_count:,} clips: {time_subject_scoring(clip_count):.2f} s")
    tables = [inputs.write_dataset(f"subjects{n}", n, 1, 8000, classes=2) for n in (96, 960)]
    systems = {"ridge": {"features": ["summary"], "model": "ridge"}}
    project = create_project(tables[0], systems, final=True, aggregate_by="recording")
    measure_scenebench("run", "results/b/s/models/ridge", cwd=project)
    path, pattern = project / "results/b/s/models/ridge", r"(\d+)"
    for directory in (table.parent for table in tables):
        command = measure_scenebench(
            "predict", path, directory, "--min-recall", 0.9, "--aggregate-by", pattern
        )
        start_time = time.perf_counter()
        scenebench.load(path).with_operating_point(min_recall=0.9).label_subjects(
            directory, pattern
        )
        print(f"{directory}: predict {command}; Python {time.perf_counter() - start_time:.1f} s")
