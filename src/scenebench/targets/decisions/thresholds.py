"""Per-class decision thresholds. A probability at or above the threshold is a positive."""

import numpy as np

DEFAULT_THRESHOLD = 0.5
GRID_SIZE = 2048
MAX_PARTITIONS = 5
# The weight of the macro F1 in each class's objective, in positives of that class.
SHRINKAGE_WEIGHT = 10


def fit_thresholds(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (classes,) thresholds that maximise F1 on (rows, classes) out-of-fold probabilities.

    Few positives give a noisy optimum, so rare classes shrink towards the best common threshold.
    `probabilities` may have a leading axis of seeds, which are pooled.
    """
    by_seed = probabilities.reshape(-1, *labels.shape) if labels.size else probabilities[None]
    columns = np.concatenate(by_seed.transpose(0, 2, 1), axis=1, dtype=np.float32)
    positives = [
        np.sort(column[mask])
        for column, mask in zip(columns, np.tile(labels.T, len(by_seed)), strict=True)
    ]
    counts = np.array([len(values) for values in positives])
    if not counts.any():
        return np.full(len(columns), DEFAULT_THRESHOLD, np.float32)
    points_per_class = max(GRID_SIZE // len(columns), 8)
    grid = np.unique(
        np.concatenate([values[:: len(values) // points_per_class + 1] for values in positives])
    )
    columns = np.ascontiguousarray(columns)
    columns.sort()
    false_negatives = np.array([values.searchsorted(grid) for values in positives])
    rows_below = np.array([column.searchsorted(grid) for column in columns])
    counts = counts[:, None]
    f1 = 2 * (counts - false_negatives) / np.maximum(counts + columns.shape[1] - rows_below, 1)
    macro_f1 = f1[counts[:, 0] > 0].mean(axis=0)
    best = (counts / len(by_seed) * f1 + SHRINKAGE_WEIGHT * macro_f1).argmax(axis=1)

    # A grid point is a positive's own probability, so move halfway to the next lower probability.
    classes = np.arange(len(columns))
    upper, index = grid[best], rows_below[classes, best]
    lower = np.where(index > 0, columns[classes, index - 1], 0)
    midpoint = (lower + upper) / 2
    return np.where(midpoint > lower, midpoint, upper)


def partition_rows(groups: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
    """Return each row's partition: by its group's first fold, or by group if there is one fold."""
    if folds is not None:
        first_rows = np.unique(groups, return_index=True)[1]
        distinct, fold_of_group = np.unique(np.asarray(folds)[first_rows], return_inverse=True)
        if len(distinct) > 1:
            return fold_of_group[groups] % MAX_PARTITIONS
    return groups % MAX_PARTITIONS


def cross_fit_decisions(
    probabilities: np.ndarray, labels: np.ndarray, partitions: np.ndarray
) -> np.ndarray:
    """Return (rows, classes) decisions, each by thresholds fitted on the other partitions."""
    decisions = np.empty(labels.shape, bool)
    for partition in np.unique(partitions):
        held_out = partitions == partition
        fitted = fit_thresholds(probabilities[~held_out], labels[~held_out])
        decisions[held_out] = probabilities[held_out] >= fitted
    return decisions
