"""Class balancing for classifiers on which sample weights have no effect.

A model that separates its training clips ignores their weights, yet its scores on new clips still
favour large classes. That bias is measured by cross-validation and removed by a shift per class.
"""

from collections.abc import Callable

import numpy as np

from scenebench.models.contract import TrainingTask, Weights

FOLD_COUNT = 4
L2_PENALTY = 1e-3  # keeps the solution finite when the classes are separable
NEVER_HELD_OUT = -1


def fit_balancing(
    task: TrainingTask, fit_and_score: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Weights:
    """Return the weights for `apply_balancing`, or none if the task needs no balancing.

    `fit_and_score(train_mask, test_mask)` returns the (test clips, classes) scores of a new fit.
    """
    if not (task.options.balanced and task.target.is_exclusive):
        return {}
    folds = _assign_folds(task)
    test_masks = [folds == fold for fold in np.unique(folds[folds != NEVER_HELD_OUT])]
    if not test_masks:
        return {}
    scores = np.concatenate([fit_and_score(~mask, mask) for mask in test_masks])
    labels = np.concatenate([task.examples.labels[mask] for mask in test_masks])
    return _fit_gain_and_shifts(scores - scores.mean(axis=1, keepdims=True), labels)


def apply_balancing(scores: np.ndarray, weights: Weights) -> np.ndarray:
    return scores * weights["gain"] + weights["shifts"] if "gain" in weights else scores


def _assign_folds(task: TrainingTask) -> np.ndarray:
    """Return each example's fold, by group. Groups that a class depends on are never held out."""
    labels, groups = task.examples.labels, np.unique(task.groups, return_inverse=True)[1]
    # Assigning groups round-robin, in the order of their rarest class, stratifies the folds.
    sort_keys = np.full(groups.max() + 1, np.inf)
    np.minimum.at(sort_keys, groups, np.bincount(labels)[labels] + labels / task.class_count)
    folds = (sort_keys.argsort(kind="stable").argsort() % FOLD_COUNT)[groups]
    for fold in range(FOLD_COUNT):
        is_class_only_in_fold = ~np.isin(labels, labels[folds != fold])
        folds[np.isin(groups, groups[is_class_only_in_fold])] = NEVER_HELD_OUT
    return folds


def _fit_gain_and_shifts(scores: np.ndarray, labels: np.ndarray) -> Weights:
    """Minimise the class-balanced log loss of softmax(gain * scores + shifts)."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    indicators = np.eye(scores.shape[1])[labels]
    counts, std = indicators.sum(axis=0), scores.std() or 1
    sample_weights = 1 / counts[labels, None] / np.count_nonzero(counts)
    # A class that was never held out is masked, so that its shift stays zero.
    class_mask = np.where(counts == 0, -1e3, 0)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax(parameters[0] * scores / std + parameters[1:] + class_mask, axis=1)
        errors = sample_weights * (probabilities - indicators)
        gradient = np.r_[(errors * scores).sum() / std, errors.sum(axis=0)]
        loss = -(sample_weights * indicators * np.log(probabilities + 1e-300)).sum()
        return loss + L2_PENALTY * parameters @ parameters / 2, gradient + L2_PENALTY * parameters

    initial = np.r_[1.0, np.zeros(len(counts))]
    bounds = [(0.01, None), *[(None, None)] * len(counts)]
    optimum = minimize(compute_loss, initial, jac=True, bounds=bounds).x
    return {"gain": optimum[:1] / std, "shifts": optimum[1:]}
