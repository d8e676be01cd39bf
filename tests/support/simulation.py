"""Simulated ground truth and predictions, for the tests of scoring."""

import numpy as np

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import Assessment
from scenebench.scoring.systems import CandidatePool, assess_system
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.multiple import MULTIPLE
from scenebench.targets.single import SINGLE


def sample_single_label(
    scenario, group_count, offsets=(0,), seed=0, resample_count=300, **options
) -> tuple[GroundTruth, list[PredictionArrays]]:
    """Return the ground truth, and one system's predictions for each of `offsets`."""
    rng = np.random.default_rng(seed)
    labels, groups = scenario.sample_labels(rng, group_count)
    truth = GroundTruth(
        labels, groups, len(scenario.priors), resample_count, target=SINGLE, **options
    )
    return truth, scenario.sample_predictions(rng, labels, groups, offsets)


def sample_multilabel(
    scenario, group_count, offsets=(0,), seed=0, resample_count=100, **options
) -> tuple[GroundTruth, np.ndarray]:
    """Return the ground truth, and (systems, rows, classes) probabilities."""
    rng = np.random.default_rng(seed)
    labels, groups = scenario.sample_labels(rng, group_count)
    truth = GroundTruth(labels, groups, labels.shape[1], resample_count, target=MULTIPLE, **options)
    return truth, scenario.sample_probabilities(rng, labels, groups, offsets)


def assess_best(truth: GroundTruth, *candidates, metric_name=None) -> Assessment:
    """Assess the system that selects the best of `candidates`."""
    pool = CandidatePool(list(candidates))
    return assess_system(truth, [pool], "mean", metric_name or truth.target.primary_metric)
