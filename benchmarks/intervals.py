"""Simulated coverage of the intervals, and false positive rate of the paired comparisons.

python benchmarks/intervals.py [REPEATS]
"""

import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from scenebench.scoring.ground_truth import GroundTruth
from scenebench.scoring.selection import compare_systems
from scenebench.scoring.systems import CandidatePool, assess_system
from scenebench.targets.decisions.thresholds import fit_thresholds
from scenebench.targets.metrics.metric import PredictionArrays
from scenebench.targets.multiple import MULTIPLE
from scenebench.targets.single import SINGLE

GROUP_COUNTS = 2, 3, 6, 10, 20, 60


@dataclass(frozen=True)
class SingleLabelScenario:
    """Groups that differ in difficulty, which is correlated between systems."""

    class_ratios: tuple = (1, 1, 1)
    is_mixed: bool = True  # whether a group has clips of every class, or of one
    clips_per_group: int = 30
    size_sd: float = 0  # of the logarithm of a group's size
    separation: float = 1.6  # the mean excess of the true class's logit
    separation_sd: float = 0.6  # between groups

    @property
    def priors(self):
        return np.divide(self.class_ratios, sum(self.class_ratios))

    def sample_labels(self, rng, group_count):
        """Return each clip's label and group. Every class occurs, as the audit requires."""
        class_count = len(self.class_ratios)
        sizes = self.clips_per_group * rng.lognormal(0, self.size_sd, group_count)
        groups = np.repeat(np.arange(group_count), np.ceil(sizes).astype(int))
        label_count = len(groups) if self.is_mixed else group_count
        labels = rng.choice(class_count, label_count, p=self.priors)
        labels[rng.choice(label_count, class_count, replace=False)] = range(class_count)
        return labels if self.is_mixed else labels[groups], groups

    def sample_predictions(self, rng, labels, groups, offsets):
        """Return one system for each offset to `separation`."""
        shape = len(offsets), groups[-1] + 1
        effects = 0.8 * rng.standard_normal(shape[1]) + 0.6 * rng.standard_normal(shape)
        separations = self.separation + np.array(offsets)[:, None] + self.separation_sd * effects
        logits = rng.standard_normal((len(offsets), len(labels), len(self.priors)), np.float32)
        logits[:, np.arange(len(labels)), labels] += separations[:, groups]
        by_system = softmax(1.5 * logits, axis=2)
        return [
            PredictionArrays(outputs.argmax(axis=1)[None], outputs[None]) for outputs in by_system
        ]

    @cached_property
    def population_scores(self):
        rng, class_count = np.random.default_rng(0), len(self.class_ratios)
        labels = rng.choice(class_count, 400_000, p=self.priors)
        groups = np.arange(len(labels))
        (predictions,) = self.sample_predictions(rng, labels, groups, [0])
        return GroundTruth(labels, groups, class_count, target=SINGLE).compute_values(predictions)


SINGLE_LABEL_SCENARIOS = {
    "Every class in each recording": SingleLabelScenario(),
    "One class in each recording": SingleLabelScenario((1, 1), is_mixed=False),
    "Unequal recordings": SingleLabelScenario(size_sd=1),
    "Unequal classes": SingleLabelScenario((30, 8, 2)),
    "Unequal classes, one in each recording": SingleLabelScenario(
        (9, 1), is_mixed=False, size_sd=0.5
    ),
    "Near-perfect": SingleLabelScenario(separation=4),
    "Near-perfect, but for a few recordings": SingleLabelScenario(
        clips_per_group=200, separation=4.5, separation_sd=1.3
    ),
    "Long, very different recordings": SingleLabelScenario(
        clips_per_group=200, separation=2.2, separation_sd=1
    ),
    "Independent clips": SingleLabelScenario(separation_sd=0),
    "One clip in each recording": SingleLabelScenario((1, 1), clips_per_group=1),
}


@dataclass(frozen=True)
class MultiLabelScenario:
    """Each class occurs in some groups, with a constant difficulty within each group."""

    group_prevalences: tuple = (0.8, 0.5, 0.3)  # the fraction of groups that has each class
    clip_prevalence: float = 0.2  # the fraction of positive clips within such a group
    clips_per_group: int = 30
    separation: float = 2.2
    separation_sd: float = 0.5

    def sample_labels(self, rng, group_count):
        class_count = len(self.group_prevalences)
        groups = np.repeat(np.arange(group_count), self.clips_per_group)
        group_has_class = rng.random((group_count, class_count)) < self.group_prevalences
        is_active = rng.random((len(groups), class_count)) < self.clip_prevalence
        labels = group_has_class[groups] & is_active
        for label in np.flatnonzero(~labels.any(axis=0)):
            labels[rng.integers(len(groups)), label] = True
        return labels, groups

    def sample_probabilities(self, rng, labels, groups, offsets):
        """Return (systems, rows, classes). Groups differ in separation and in background level."""
        shape = 2, groups[-1] + 1, labels.shape[1]
        shared, by_system = rng.standard_normal(shape, np.float32), []
        for offset in offsets:
            individual = rng.standard_normal(shape, np.float32)
            effect, background = self.separation_sd * (0.8 * shared + 0.6 * individual)[:, groups]
            logits = rng.standard_normal(labels.shape, np.float32) + background / 2
            separations = np.where(labels, self.separation + offset + effect, 0)
            by_system.append(expit(2 * (logits + separations) - 4))
        return np.array(by_system)

    @cached_property
    def population(self):
        """The population's scores, and per class its sorted probabilities: (positives, all)."""
        rng, class_count = np.random.default_rng(0), len(self.group_prevalences)
        independent = replace(self, clips_per_group=1)
        labels, groups = independent.sample_labels(rng, 6_000_000 // class_count)
        (outputs,) = independent.sample_probabilities(rng, labels, groups, [0])
        truth = GroundTruth(labels, groups, class_count, target=MULTIPLE)
        scores = truth.compute_values(PredictionArrays(labels[None], outputs[None]))
        columns = zip(outputs.T, labels.T, strict=True)
        return scores, [(np.sort(column[mask]), np.sort(column)) for column, mask in columns]

    def compute_population_scores(self, class_thresholds):
        """Return the population's scores, with F1 at `class_thresholds`."""
        scores, columns = self.population
        f1 = []
        for (positives, rows), threshold in zip(columns, class_thresholds, strict=True):
            true_positives = len(positives) - positives.searchsorted(threshold)
            predicted_count = len(rows) - rows.searchsorted(threshold)
            f1.append(2 * true_positives / (len(positives) + predicted_count))
        return scores | {"macro_f1": 100 * np.mean(f1)}


# Each with its number of groups.
MULTILABEL_SCENARIOS = {
    "Three classes, 6 recordings": (MultiLabelScenario(), 6),
    "Three classes, 20 recordings": (MultiLabelScenario(), 20),
    "Three classes, 100 recordings": (MultiLabelScenario(), 100),
    "One class, 10 recordings": (MultiLabelScenario((0.7,)), 10),
    "Near-perfect, 20 recordings": (MultiLabelScenario(separation=5), 20),
    "20 classes in about 4 of 40 recordings each": (MultiLabelScenario((0.1,) * 20, 0.2, 20), 40),
    "40 classes of about 10 in 500 single clips": (MultiLabelScenario((0.02,) * 40, 1, 1), 500),
    "Common classes and ones of about 3 clips": (
        MultiLabelScenario((0.4, 0.2, 0.01, 0.01), 1, 1),
        300,
    ),
}


def simulate_single_label(scenario, group_count, repeats, offset=0.0):
    """Return, in percent by metric, the coverage and how often two systems differ significantly."""
    rng, outcomes = np.random.default_rng(group_count), []
    expected = scenario.population_scores
    for _ in range(repeats):
        labels, groups = scenario.sample_labels(rng, group_count)
        truth = GroundTruth(
            labels, groups, len(scenario.class_ratios), resample_count=1, target=SINGLE
        )
        first, second = (
            assess_system(truth, [CandidatePool([predictions])], "mean", "accuracy")
            for predictions in scenario.sample_predictions(rng, labels, groups, [0, offset])
        )
        outcomes.append(list(_check_intervals(first, second, expected, offset)))
    return _average_outcomes(outcomes, expected)


def simulate_multilabel(scenario, group_count, repeats, offset=0.0):
    """As `simulate_single_label`, plus the bias of F1 relative to the saved thresholds' F1."""
    rng, outcomes, f1_errors = np.random.default_rng(group_count), [], []
    for _ in range(repeats):
        labels, groups = scenario.sample_labels(rng, group_count)
        truth = GroundTruth(labels, groups, labels.shape[1], resample_count=1, target=MULTIPLE)
        by_system = scenario.sample_probabilities(rng, labels, groups, [0, offset])
        first, second = (
            assess_system(
                truth, [CandidatePool([truth.build_predictions(outputs[None])])], "mean", "map"
            )
            for outputs in by_system
        )
        expected = scenario.compute_population_scores(fit_thresholds(by_system[0], labels))
        outcomes.append(list(_check_intervals(first, second, expected, offset)))
        f1_errors.append(first.estimates["macro_f1"].value - expected["macro_f1"])
    return *_average_outcomes(outcomes, expected), np.mean(f1_errors)


def _check_intervals(first, second, expected, offset):
    """Yield (is covered, is significant) per metric. With an `offset`, the sign must be right."""
    for name, value in expected.items():
        estimate, lead = first.estimates[name], compare_systems(second, first, name)
        yield estimate.low <= value <= estimate.high, lead.low > 0 or (not offset and lead.high < 0)


def _average_outcomes(outcomes, names):
    coverage, significant = 100 * np.mean(outcomes, axis=0).T
    return dict(zip(names, coverage, strict=True)), dict(zip(names, significant, strict=True))


def main(repeats=2000):
    """Print "coverage / false positive rate" cells; for one label, the worst over the metrics."""
    print("| Data |", " | ".join(map(str, GROUP_COUNTS)), "|")
    for title, scenario in SINGLE_LABEL_SCENARIOS.items():
        rates = (simulate_single_label(scenario, count, repeats) for count in GROUP_COUNTS)
        cells = (
            f"{min(coverage.values()):.1f} / {max(significant.values()):.1f}"
            for coverage, significant in rates
        )
        print("|", title, "|", " | ".join(cells), "|", flush=True)
    print("\n| Data | map | macro_auroc | macro_f1 | Bias of F1 |")
    for title, (scenario, group_count) in MULTILABEL_SCENARIOS.items():
        coverage, significant, bias = simulate_multilabel(scenario, group_count, repeats // 2)
        cells = (f"{coverage[name]:.1f} / {significant[name]:.1f}" for name in coverage)
        print("|", title, "|", " | ".join(cells), f"| {bias:+.1f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
