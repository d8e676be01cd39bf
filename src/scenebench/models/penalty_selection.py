"""Selecting a regressor's penalty on held-out training groups.

Numeric labels range from exact, as a motor's speed, to mostly noise, so no one penalty suits all.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

Fit = TypeVar("Fit")
INNER_FOLD_COUNT = 5


def search_penalties(
    penalties: Sequence[float], evaluate: Callable[[float], tuple[float, Fit]]
) -> Fit:
    """Return the fit at a local minimum of the error, descending from the middle of `penalties`.

    `evaluate(penalty)` returns the held-out error and the fit.
    """
    start = index = len(penalties) // 2
    best_error, best_fit = evaluate(penalties[start])
    for step in (1, -1):
        while 0 <= index + step < len(penalties):
            error, fit = evaluate(penalties[index + step])
            if error >= best_error:
                break
            index, best_error, best_fit = index + step, error, fit
        if index != start:
            break
    return best_fit


def list_inner_test_masks(
    labels: np.ndarray, groups: np.ndarray, fold_count: int = INNER_FOLD_COUNT
) -> list[np.ndarray]:
    """Return a mask per fold, stratified on the groups' mean labels. One group is split by clip."""
    groups = np.unique(groups, return_inverse=True)[1]
    if not groups.any():
        groups = np.arange(len(groups))
    means = np.bincount(groups, labels) / np.bincount(groups)
    folds = (means.argsort(kind="stable").argsort() % fold_count)[groups]
    return [folds == fold for fold in np.unique(folds)] if folds.any() else []
