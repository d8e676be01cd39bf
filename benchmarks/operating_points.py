"""Simulated coverage of the intervals of sensitivity, specificity and precision.

    python benchmarks/operating_points.py [REPEATS]

The true value is the population's rate at the threshold that a saved model gets.
"""

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.operating_rates import RATE_NAMES, compute_class_rates, widen_intervals
from scenebench.scoring.threshold_policy import ThresholdPolicy
from scenebench.targets.decisions.operating_curve import Requirement, compute_operating_curve
from scenebench.targets.multiple import MULTIPLE

GROUP_COUNTS = 6, 10, 20, 60
POPULATION_SIZE = 400_000
REQUIREMENTS = Requirement("recall", 0.9), Requirement("precision", 0.8)


@dataclass(frozen=True)
class ScreeningScenario:
    """One class, in groups that differ in separation and in background level."""

    group_prevalence: float = 1  # the fraction of groups that has the class
    clip_prevalence: float = 0.3  # the fraction of positive clips within such a group
    clips_per_group: int = 30
    size_sd: float = 0  # of the logarithm of a group's size
    separation: float = 2
    group_sd: float = 0.5

    def sample_clips(self, rng, sizes):
        """Return (clips,) labels, groups and probabilities."""
        groups = np.repeat(np.arange(len(sizes)), sizes)
        has_class = rng.random(len(sizes)) < self.group_prevalence
        labels = has_class[groups] & (rng.random(len(groups)) < self.clip_prevalence)
        effect, background = self.group_sd * rng.standard_normal((2, len(sizes)))[:, groups]
        logits = rng.standard_normal(len(groups)) + background + labels * (self.separation + effect)
        return labels, groups, expit(logits - 1).astype(np.float32)

    @cached_property
    def population(self):
        """The sorted probabilities of the positives, and of the negatives."""
        rng, sizes = np.random.default_rng(0), np.ones(POPULATION_SIZE, int)
        labels, _, probabilities = self.sample_clips(rng, sizes)
        return np.sort(probabilities[labels]), np.sort(probabilities[~labels])

    def compute_true_rates(self, threshold):
        positives, negatives = self.population
        hits, false_positives = (
            len(values) - values.searchsorted(np.float32(threshold)) for values in self.population
        )
        precision = hits / max(hits + false_positives, 1)
        return 100 * np.array(
            [hits / len(positives), 1 - false_positives / len(negatives), precision]
        )


SCENARIOS = {
    "Both classes in each recording": ScreeningScenario(),
    "Unequal recordings": ScreeningScenario(size_sd=1),
    "One class in each recording": ScreeningScenario(0.5, 1, clips_per_group=10),
    "A rare class": ScreeningScenario(0.5, 0.1, clips_per_group=100, separation=3),
    "Long, very different recordings": ScreeningScenario(clips_per_group=200, group_sd=1),
    "Near-perfect": ScreeningScenario(separation=5),
}


def simulate_coverage(scenario, group_count, requirement, repeat_count):
    """Return each rate's coverage where it has an interval, and its mean true value, in percent."""
    rng, is_covered, true_rates = np.random.default_rng(group_count), [], []
    while len(true_rates) < repeat_count:
        sizes = scenario.clips_per_group * rng.lognormal(0, scenario.size_sd, group_count)
        labels, groups, probabilities = scenario.sample_clips(rng, np.ceil(sizes).astype(int))
        if labels.all() or not labels.any():
            continue
        policy = ThresholdPolicy({0: requirement})
        truth = GroundTruth(labels[:, None], groups, 1, target=MULTIPLE, policy=policy)
        outputs = probabilities[:, None]
        decisions = truth.apply_policy(outputs, MULTIPLE.make_decisions(outputs))
        threshold = compute_operating_curve(probabilities, labels).select_threshold(requirement)
        (cross_fitted,), (saved,) = (
            compute_class_rates(truth, marks[None]) for marks in (decisions, outputs >= threshold)
        )
        rates = widen_intervals(cross_fitted, saved)
        true_rates.append(scenario.compute_true_rates(threshold))
        intervals = (getattr(rates, name) for name in RATE_NAMES)
        is_covered.append(
            [
                rate.low <= value <= rate.high if rate and rate.low is not None else np.nan
                for rate, value in zip(intervals, true_rates[-1], strict=True)
            ]
        )
    return 100 * np.nanmean(np.array(is_covered, float), axis=0), np.mean(true_rates, axis=0)


def print_coverage_tables(repeat_count):
    for requirement in REQUIREMENTS:
        print(
            f"\nmin_{requirement.rate}: {requirement.minimum}. Coverage of {', '.join(RATE_NAMES)}"
        )
        print(f"(and the mean true {requirement.rate}), for {GROUP_COUNTS} recordings:")
        for title, scenario in SCENARIOS.items():
            cells = []
            for group_count in GROUP_COUNTS:
                coverage, means = simulate_coverage(
                    scenario, group_count, requirement, repeat_count
                )
                mean = means[0 if requirement.rate == "recall" else 2]
                cells.append(f"{' / '.join(f'{value:.0f}' for value in coverage)} ({mean:.0f})")
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print_coverage_tables(int(sys.argv[1]) if sys.argv[1:] else 1000)
