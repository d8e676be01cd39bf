"""Influence functions: how far each row and each group moves a score."""

from typing import NamedTuple

import numpy as np


class Score(NamedTuple):
    """An uncorrected score. The squares of either array of influences sum to its variance."""

    value: float
    by_row: np.ndarray  # (rows,), as if the rows were independent
    by_group: np.ndarray  # (groups,)
    bias: float = 0  # the possible upward small-sample bias of `value`


class Strata:
    """Sets of rows that have equal weight in a score: the classes, or all rows as one.

    Entry i assigns row `rows[i]` to stratum `strata[i]`. `groups` is each row's group index.
    """

    def __init__(self, groups: np.ndarray, rows: np.ndarray, strata: np.ndarray) -> None:
        from scipy.sparse import csr_array

        self.groups, self.rows, self.strata = groups, rows, strata
        group_count, sizes = int(groups.max()) + 1, np.bincount(strata)
        # A cell is the intersection of a stratum and a group.
        cells, cell_of_entry, cell_sizes = np.unique(
            strata.astype(np.int64) * group_count + groups[rows],
            return_inverse=True,
            return_counts=True,
        )
        leverages = cell_sizes / sizes[cells // group_count]
        self.count = int(np.count_nonzero(sizes))
        self._sizes, self._entry_weights = sizes, 1 / sizes[strata]
        weights = self._entry_weights / self.count
        self.max_row_weight = float(weights.max())
        self.effective_rows = float(1 / np.square(weights).sum())
        self.effective_groups = float(1 / np.square(np.bincount(groups[rows], weights)).sum())

        # Bell and McCaffrey's bias reduction: a group's leverage on its stratum's mean shrinks its
        # residual. A group that is a whole stratum has no residual, and is handled separately.
        is_whole_stratum = leverages[cell_of_entry] == 1
        inflation = np.zeros(len(rows))
        inflation[~is_whole_stratum] = (1 - leverages[cell_of_entry[~is_whole_stratum]]) ** -0.5
        self._whole_stratum_entries = np.flatnonzero(is_whole_stratum & (self.count > 1))
        entries, ones = np.arange(len(rows)), np.ones(len(rows))
        self._to_groups = csr_array((inflation, (groups[rows], entries)), (group_count, len(rows)))
        self._to_rows = csr_array((ones, (rows, entries)), (len(groups), len(rows)))
        self._to_strata = csr_array((ones, (strata, entries)))

        # Satterthwaite's approximation over the strata.
        variances = np.bincount(cells // group_count, np.square(leverages))[sizes > 0]
        pooled = variances.sum() ** 2 / (variances**2 / np.maximum(1 / variances - 1, 1)).sum()
        self.degrees_of_freedom = max(min(float(pooled), self.effective_groups - 1), 1)

    @classmethod
    def pool_rows(cls, groups: np.ndarray) -> "Strata":
        """Return one stratum of all rows."""
        return cls(groups, np.arange(len(groups)), np.zeros(len(groups), int))

    def average_terms(
        self, terms: np.ndarray, within: np.ndarray, outside: np.ndarray | None = None
    ) -> Score:
        """Return the mean of the (strata,) `terms`, skipping those that are NaN.

        `within` is each entry's influence on the term of its stratum. `outside` is each row's
        summed influence on the terms of the strata that it is not in.
        """
        term_count, value = np.count_nonzero(~np.isnan(terms)), float(np.nanmean(terms))
        by_row, by_group = self._to_rows @ within, self._to_groups @ within
        group_count = len(by_group)
        if len(entries := self._whole_stratum_entries):
            # With one group in a stratum, the variation between strata is the only estimate.
            deviations = (terms[self.strata[entries]] - value) * self._entry_weights[entries]
            deviations = np.bincount(self.groups[self.rows[entries]], deviations, group_count)
            by_group += deviations * np.sqrt(self.count / (self.count - 1))
        if outside is not None:
            by_row += outside
            inflation = np.sqrt(group_count / max(group_count - 1, 1))
            by_group += inflation * np.bincount(self.groups, outside)
        return Score(value, by_row / term_count, (by_group - by_group.mean()) / term_count)

    def average_entries(self, values: np.ndarray) -> Score:
        """Return the mean over the strata of each stratum's mean of the (entries,) `values`."""
        with np.errstate(invalid="ignore"):
            terms = self._to_strata @ values / self._sizes
        return self.average_terms(terms, (values - terms[self.strata]) * self._entry_weights)


class GroupSizes(Strata):
    """`Strata.pool_rows` for the interval of a proportion, from the (groups,) row counts alone.

    The counts are positive, and may be fractional. Its cost does not grow with the rows.
    """

    def __init__(self, sizes: np.ndarray) -> None:
        self._group_sizes, self.effective_rows = sizes, float(sizes.sum())
        self._leverages = sizes / self.effective_rows
        self.max_row_weight = 1 / self.effective_rows
        self.effective_groups = float(1 / (self._leverages @ self._leverages))
        self.degrees_of_freedom = max(self.effective_groups - 1, 1)

    def average_hits(self, hits: np.ndarray) -> Score:
        """Return the proportion for the (groups,) hit counts of two or more groups."""
        total = self.effective_rows
        value = min(max(float(hits.sum() / total), 0), 1)
        by_group = (hits - value * self._group_sizes) / total / np.sqrt(1 - self._leverages)
        by_row = np.sqrt([value * (1 - value) / total])
        return Score(value, by_row, by_group - by_group.mean())
