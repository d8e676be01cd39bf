"""A class's out-of-fold counts at each threshold, and the threshold that meets a requirement."""

from typing import Literal, NamedTuple

import numpy as np

RECALL_STEPS = 200  # a curve has a point at each multiple of 1 / RECALL_STEPS of the recall
TOLERANCE = 1e-9

RateName = Literal["recall", "precision"]


class Requirement(NamedTuple):
    """The minimum, from 0 to 1, for one rate of one class."""

    rate: RateName
    minimum: float


class OperatingCurve(NamedTuple):
    """(points,) arrays at descending thresholds. Counts are means over the seeds.

    It counts clips, windows or events. The counts need not be monotonic.
    """

    thresholds: np.ndarray  # a probability at or above the threshold is a positive
    true_positives: np.ndarray
    false_positives: np.ndarray
    positive_count: float
    negative_count: float | None = None  # None for events, which have no true negatives
    hours: float | None = None  # of audio, for false positives per hour
    # Where several predictions can match one positive. None means `true_positives`.
    correct_predictions: np.ndarray | None = None

    def compute_rates(self, rate: RateName, extra_errors: int = 0) -> np.ndarray:
        """Return (points,) fractions, with `extra_errors` added to the errors at each point."""
        if rate == "recall":
            return self.true_positives / (self.positive_count + extra_errors)
        correct = self.correct_predictions
        correct = self.true_positives if correct is None else correct
        return correct / np.maximum(correct + self.false_positives + extra_errors, TOLERANCE)

    def can_reach(self, requirement: Requirement, extra_errors: int = 0) -> bool:
        """Return whether any threshold meets `requirement` on the curve's own data."""
        best = self.compute_rates(requirement.rate, extra_errors).max()
        return bool(best >= requirement.minimum - TOLERANCE)

    def count_evidence(self, requirement: Requirement) -> float:
        """Return the denominator of the required rate, at the selected threshold."""
        if requirement.rate == "recall":
            return self.positive_count
        is_selected = self.thresholds == self.select_threshold(requirement)
        return float((self.true_positives + self.false_positives)[is_selected][0])

    def select_threshold(self, requirement: Requirement) -> float:
        """Return the best threshold that meets `requirement`, or else the one that comes closest.

        The rates count one more error than was observed, as in conformal prediction. Otherwise the
        mean rate on new data would be below the minimum.
        """
        rates = self.compute_rates(requirement.rate, extra_errors=1)
        eligible = np.flatnonzero(rates >= min(requirement.minimum, rates.max()) - TOLERANCE)
        misses, false_positives = -self.true_positives[eligible], self.false_positives[eligible]
        # The last key is the primary one.
        is_recall = requirement.rate == "recall"
        keys = (misses, false_positives) if is_recall else (false_positives, misses)
        return float(self.thresholds[eligible[np.lexsort(keys)[0]]])


def compute_operating_curve(
    probabilities: np.ndarray, is_positive: np.ndarray
) -> OperatingCurve | None:
    """Return the curve for one class's (rows,) or (seeds, rows) `probabilities`.

    It is None if the (rows,) mask `is_positive` has no positive.
    """
    if not (positive_count := int(is_positive.sum())):
        return None
    by_seed = probabilities.reshape(-1, len(is_positive))
    seed_count = len(by_seed)
    positives, values = np.sort(by_seed[:, is_positive], axis=None), np.sort(by_seed, axis=None)
    recalls = np.arange(RECALL_STEPS + 1) / RECALL_STEPS
    ranks = np.ceil(recalls * seed_count * (positive_count + 1) - TOLERANCE).astype(int)
    levels = np.unique(positives[-ranks.clip(1, len(positives))])[::-1]
    rows_below = values.searchsorted(levels)
    next_lower = np.where(rows_below > 0, values[rows_below - 1], 0)
    true_positives = len(positives) - positives.searchsorted(levels)
    return OperatingCurve(
        _round_midpoints(next_lower.astype(float), levels.astype(float)),
        true_positives / seed_count,
        (len(values) - rows_below - true_positives) / seed_count,
        positive_count,
        len(is_positive) - positive_count,
    )


def _round_midpoints(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return a short decimal in the middle half of each range, so that printing it is exact."""
    half_gaps = (upper - lower) / 2
    decimals = np.ceil(-np.log10(np.where(half_gaps > 0, half_gaps, 1))).clip(min=2)
    scales = 10**decimals
    return np.where(half_gaps > 0, np.round((lower + half_gaps) * scales) / scales, upper)
