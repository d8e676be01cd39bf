"""The time to score many candidates, and many classes."""

import time

import numpy as np
from scipy.special import expit, softmax

from scenebench.config.study import Study, System
from scenebench.data.splits import TEST, TRAIN, Splits
from scenebench.scoring.results import OutOfFoldIndex
from scenebench.scoring.study import score_study
from scenebench.targets.contract import Target
from scenebench.targets.multiple import MULTIPLE
from scenebench.targets.single import SINGLE


def time_scoring(target: Target, labels, class_count, systems, simulate_outputs):
    """Return seconds. `systems` maps each name to its (candidate count, voter count)."""
    groups = np.arange(len(labels)) // 100
    roles = np.where(groups % 4 == np.arange(5)[:, None], TEST, TRAIN)
    classes = list(map(str, range(class_count)))
    splits = Splits(classes, list("1234"), labels, groups, roles, target.name)
    out_of_fold, results = OutOfFoldIndex(splits), {name: [] for name in systems}
    for name, (candidate_count, _) in systems.items():
        for index in range(candidate_count):
            outputs = simulate_outputs(labels[out_of_fold.clips])
            result = out_of_fold.build_result(str(index), target.make_decisions(outputs), outputs)
            results[name].append(result)
    study = Study(
        name="study",
        title="study",
        dataset="simulated",
        systems=[
            System(name=name, model="imported", vote=voter_count)
            for name, (_, voter_count) in systems.items()
        ],
        rank_by=target.primary_metric,
        class_weight="none",
        seeds=[0],
    )
    start_time = time.perf_counter()
    score_study(study, splits, results)
    return time.perf_counter() - start_time


def benchmark_scoring():
    """Scores, intervals and comparisons, from predictions in memory."""
    rng = np.random.default_rng(0)

    def simulate_single_label(labels):
        logits = 2.5 * np.eye(15)[labels] + rng.standard_normal((len(labels), 15))
        return np.float32(softmax(logits, axis=1))

    def simulate_multilabel(labels):
        return expit(np.float32(3) * labels + rng.standard_normal(labels.shape, np.float32) - 3)

    systems = {"a": (84, 1), "b": (84, 1), "vote": (84, 7)}
    seconds = time_scoring(SINGLE, np.arange(30_000) // 10 % 15, 15, systems, simulate_single_label)
    print(f"3 systems of 84 candidates, one of them a vote, on 30,000 clips: {seconds:.1f} s")
    labels = rng.random((100_000, 100)) < np.geomspace(1e-3, 0.1, 100)
    systems = {str(index): (1, 1) for index in range(20)}
    seconds = time_scoring(MULTIPLE, labels, 100, systems, simulate_multilabel)
    print(f"20 systems on 100,000 windows and 100 classes: {seconds:.1f} s")
