"""Average precision and ROC area of one class, with each row's influence on them.

The values equal scikit-learn's, which gives no influences. Both come from one sort.
"""

from typing import NamedTuple

import numpy as np


class RankingTerm(NamedTuple):
    """One class's score, and the rows' influences on it."""

    value: float
    of_positives: np.ndarray  # (positives,)
    as_negative: np.ndarray  # (rows,) in ranked order: each row's influence if it is a negative


class ClassRanking:
    """One class's rows by descending probability. A level is a positive's distinct probability."""

    def __init__(self, probabilities: np.ndarray, positives: np.ndarray) -> None:
        """`probabilities` are (rows,), and `positives` are the indices of at least one row."""
        keys = -probabilities
        self.order = np.argsort(keys)
        sorted_keys = keys[self.order]
        levels, self.level_of_positive, self.positives_at = np.unique(
            keys[positives], return_inverse=True, return_counts=True
        )
        # Per level: the rows above it, the rows at or above it, and the positives among those.
        self.rows_above = sorted_keys.searchsorted(levels)
        self.predicted_counts = sorted_keys.searchsorted(levels, "right")
        self.true_positives = np.cumsum(self.positives_at)
        self.positive_count, self.negative_count = len(positives), len(keys) - len(positives)

    def compute_average_precision(self) -> RankingTerm:
        weights = self.positives_at / self.positive_count
        precision = self.true_positives / self.predicted_counts
        value = float(weights @ precision)
        # A row is predicted positive at its own level and at every level below.
        via_denominator = _sum_suffixes(weights * precision / self.predicted_counts)
        via_numerator = _sum_suffixes(weights / self.predicted_counts)
        via_numerator += (precision - value) / self.positive_count
        run_lengths = np.diff(self.predicted_counts, prepend=0, append=len(self.order))
        return RankingTerm(
            value,
            (via_numerator - via_denominator)[self.level_of_positive],
            np.repeat([*-via_denominator, 0], run_lengths),
        )

    def compute_roc_area(self) -> RankingTerm:
        if not self.negative_count:
            return RankingTerm(np.nan, np.zeros(self.positive_count), np.zeros(len(self.order)))
        positives_above = self.true_positives - self.positives_at
        false_positives = self.predicted_counts - self.true_positives
        # Ties count as half.
        negatives_above = (false_positives + self.rows_above - positives_above) / 2
        outranked_fractions = 1 - negatives_above / self.negative_count
        value = float(self.positives_at @ outranked_fractions / self.positive_count)
        # The rows form runs above each level, at each level, and below the last.
        edges = np.column_stack([self.rows_above, self.predicted_counts]).ravel()
        run_lengths = np.diff(edges, prepend=0, append=len(self.order))
        outranking = np.column_stack([positives_above, positives_above + self.positives_at / 2])
        outranking_fractions = np.append(outranking / self.positive_count, 1)
        return RankingTerm(
            value,
            (outranked_fractions - value)[self.level_of_positive] / self.positive_count,
            np.repeat((outranking_fractions - value) / self.negative_count, run_lengths),
        )

    def compute_debiased_precision(self, positive_groups: np.ndarray) -> float:
        """Return the average precision if no positive is credited with those of its own group.

        A positive counts towards the precision at its own level, which biases a rare class upwards.
        """
        levels, level_count = self.level_of_positive, len(self.positives_at)
        offsets = positive_groups.astype(np.int64) * level_count
        keys = np.sort(offsets + levels)
        starts = keys.searchsorted(offsets)
        hits_in_group = keys.searchsorted(offsets + levels, "right") - starts
        in_other_groups = self.positive_count - (keys.searchsorted(offsets + level_count) - starts)
        hits = self.true_positives[levels]
        false_positives = self.predicted_counts[levels] - hits
        rescaled = (hits - hits_in_group) * self.positive_count / np.maximum(in_other_groups, 1)
        hits = np.where(in_other_groups, rescaled, hits)
        return float(np.mean(1 - false_positives / np.maximum(hits + false_positives, 1)))


def _sum_suffixes(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values[::-1])[::-1]
