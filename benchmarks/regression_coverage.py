"""The coverage of regression's 95 % confidence intervals and 90 % prediction intervals.

Usage: python benchmarks/regression_coverage.py [TRIALS]
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.regression import REGRESSION

GROUP_COUNTS = 6, 15, 60
POPULATION_GROUPS = 100_000


class Sample(NamedTuple):
    labels: np.ndarray
    predicted: np.ndarray
    groups: np.ndarray


class Scenario(NamedTuple):
    """A prediction is the shrunk latent label plus noise, both passed through `transform`."""

    shared_label: float = 1  # the fraction of the labels' variance that lies between groups
    shared_error: float = 0.5  # the same for the noise
    noise: float = 0.5
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    levels: int = 0  # if set, the labels are this many equally likely values
    size_spread: float = 0.3  # the standard deviation of the groups' log sizes
    scale_spread: float = 0  # and of their log noise levels

    def draw_sample(self, group_count: int, rng: np.random.Generator) -> Sample:
        sizes = np.ceil(8 * rng.lognormal(0, self.size_spread, group_count)).astype(int)
        groups = np.repeat(np.arange(group_count), sizes)

        def draw_normal(shared: float) -> np.ndarray:
            by_group, by_row = rng.normal(size=group_count), rng.normal(size=len(groups))
            return np.sqrt(shared) * by_group[groups] + np.sqrt(1 - shared) * by_row

        latent = draw_normal(self.shared_label)
        if self.levels:
            latent = rng.choice(np.linspace(-1.4, 1.4, self.levels), group_count)[groups]
        scales = self.noise * rng.lognormal(0, self.scale_spread, group_count)[groups]
        predicted = (latent + scales * draw_normal(self.shared_error)) / (1 + self.noise**2)
        return Sample(self.transform(latent), self.transform(predicted), groups)


SCENARIOS = {
    "one label per recording": Scenario(),
    "one error per recording": Scenario(shared_error=1),
    "independent clips": Scenario(shared_label=0, shared_error=0),
    "weak model": Scenario(noise=1.5),
    "unequal recordings": Scenario(size_spread=1),
    "unequal noise": Scenario(shared_label=0.2, noise=0.2, scale_spread=0.5),
    "four speeds": Scenario(levels=4, noise=0.15),
    "log-normal labels": Scenario(transform=lambda latent: np.exp(0.6 * latent)),
}


def measure_coverage(
    scenario: Scenario, group_counts: tuple[int, ...], trial_count: int
) -> pd.DataFrame:
    """Return percentages by group count: of each metric's intervals, and of new labels."""
    rng, rows = np.random.default_rng(0), []
    labels, predicted, _ = scenario.draw_sample(POPULATION_GROUPS, rng)
    errors, covariance = predicted - labels, np.cov(labels, predicted, bias=True)
    expected = {
        "mae": np.abs(errors).mean(),
        "rmse": np.sqrt(np.square(errors).mean()),
        "pearson_r": np.corrcoef(labels, predicted)[0, 1],
        "ccc": 2 * covariance[0, 1] / (covariance.trace() + errors.mean() ** 2),
        "r2": 1 - np.square(errors).mean() / labels.var(),
    }
    new_rows = rng.choice(len(labels), 1000)
    for group_count in np.repeat(group_counts, trial_count):
        sample, row = scenario.draw_sample(group_count, rng), {"recordings": group_count}
        truth = GroundTruth(sample.labels, sample.groups, 1, target=REGRESSION)
        for name, score in truth.compute_scores(PredictionArrays(sample.predicted[None])).items():
            low, high = REGRESSION.metrics[name].compute_interval(score, truth.pooled, 0)
            row[name] = low <= expected[name] <= high
        parameters = REGRESSION.fit_decision_parameters(
            sample.predicted[None, :, None], sample.labels, sample.groups
        )
        low, high = parameters.interval.compute_bounds(predicted[new_rows]).T
        row["prediction"] = np.mean((low <= labels[new_rows]) & (labels[new_rows] <= high))
        rows.append(row)
    return 100 * pd.DataFrame(rows).astype(float).groupby("recordings").mean()


if __name__ == "__main__":
    trial_count = int(sys.argv[1]) if sys.argv[1:] else 1000
    tables = {
        name: measure_coverage(scenario, GROUP_COUNTS, trial_count)
        for name, scenario in SCENARIOS.items()
    }
    print(pd.concat(tables).round(1).to_string())
