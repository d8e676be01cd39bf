"""A cheap classifier that measures how the choice of folds changes a score."""

from typing import NamedTuple

import numpy as np

from scenebench.data.splits import TEST, TRAIN

MAX_CLIPS = 2000
RIDGE_PENALTY = 0.1
MIN_RELEVANT_DROP = 3  # percentage points
MIN_STANDARD_ERRORS = 2.5


class ProbeComparison(NamedTuple):
    """Balanced accuracies in percent, on a baseline split and with further groups held out."""

    baseline: float
    grouped: float
    standard_error: float  # of the difference

    @property
    def is_relevant(self) -> bool:
        return self.baseline - self.grouped >= MIN_RELEVANT_DROP

    @property
    def is_significant(self) -> bool:
        return self.baseline - self.grouped > MIN_STANDARD_ERRORS * self.standard_error

    @property
    def relative_drop(self) -> float:
        return 1 - self.grouped / self.baseline if self.baseline > self.grouped else 0.0


def compute_balanced_accuracy(is_correct: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean recall in percent, over the classes that occur in `labels`."""
    sizes = np.bincount(labels)
    return 100 * np.mean(np.bincount(labels, is_correct)[sizes > 0] / sizes[sizes > 0])


class ProbeClassifier:
    """Kernel ridge regression on band levels. One matrix inverse gives every fold's predictions."""

    def __init__(self, levels: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> None:
        from sklearn.metrics.pairwise import rbf_kernel

        # Sample small groups whole, or few related clips would remain to leak.
        group_ranks, clip_ranks = np.random.default_rng(0).random((2, len(groups)))
        is_small = np.bincount(groups)[groups] <= MAX_CLIPS // 100
        self.rows = np.argsort(np.where(is_small, group_ranks[groups], clip_ranks))[:MAX_CLIPS]
        self.labels = np.unique(strata[self.rows], return_inverse=True)[1]
        table = levels[self.rows].astype(np.float32)
        table = np.c_[table - table.mean(axis=1, keepdims=True), np.diff(table, axis=1)]
        table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-6)
        kernel = rbf_kernel(table, gamma=0.5 / table.shape[1])
        sizes = np.bincount(self.labels)
        kernel[np.diag_indices_from(kernel)] += RIDGE_PENALTY * sizes[self.labels] / sizes.mean()
        self.inverse = np.linalg.inv(kernel)
        self.targets = np.eye(len(sizes), dtype=np.float32)[self.labels] - 1 / len(sizes)
        self.duals = self.inverse @ self.targets

    def compute_outcomes(self, roles: np.ndarray) -> np.ndarray:
        """Return, for each of `self.rows`, 1 if correct, 0 if wrong and NaN if not tested."""
        outcomes = np.full(len(self.rows), np.nan)
        for row in roles[:, self.rows]:
            held_out = np.flatnonzero(row != TRAIN)
            block = self.inverse[np.ix_(held_out, held_out)]
            outputs = self.targets[held_out] - np.linalg.solve(block, self.duals[held_out])
            is_correct = outputs.argmax(axis=1) == self.labels[held_out]
            outcomes[row == TEST] = is_correct[row[held_out] == TEST]
        return outcomes

    def compare_splits(
        self, baseline_roles: np.ndarray, grouped_roles: np.ndarray
    ) -> ProbeComparison | None:
        """Score both (folds, clips) splits on the clips that both test; None if there are none."""
        outcomes = np.stack(list(map(self.compute_outcomes, (baseline_roles, grouped_roles))))
        is_tested = ~np.isnan(outcomes).any(axis=0)
        if not is_tested.any():
            return None
        (baseline, grouped), labels = outcomes[:, is_tested], self.labels[is_tested]
        weights = 100 / np.bincount(labels)[labels] / len(np.unique(labels))
        return ProbeComparison(
            compute_balanced_accuracy(baseline, labels),
            compute_balanced_accuracy(grouped, labels),
            float(np.linalg.norm(weights * (baseline - grouped))),
        )
