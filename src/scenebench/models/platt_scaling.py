"""Platt scaling: from least-squares scores to the logits of calibrated probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import xlogy

from scenebench.models.contract import TrainingTask

PRIOR_SLOPE = 10
# Standard deviations of the Gaussian priors.
LOG_SLOPE_STD, SHARED_OFFSET_STD, CLASS_OFFSET_STD = 1, 5, 0.5


def fit_platt_scaling(
    scores: np.ndarray, indicators: np.ndarray, folds: np.ndarray, task: TrainingTask
) -> tuple[float, np.ndarray]:
    """Return the slope and (classes,) offsets that minimise the regularised log loss.

    Each clip's `scores` come from a fit without its fold. Clips of fold -1 are ignored.
    """
    class_counts, is_held_out = indicators.sum(axis=0), folds >= 0
    scores, truth = scores[is_held_out].astype(float), indicators[is_held_out].astype(float)
    folds = folds[is_held_out]
    fold_counts = np.zeros((folds.max() + 1, task.class_count))
    np.add.at(fold_counts, folds, truth)
    # A fit without any clip of a class cannot predict it, unlike the final fit.
    has_unseen_class = ((truth > 0) & (fold_counts == class_counts)[folds]).any(axis=1)
    scores, truth = scores[~has_unseen_class] - 0.5, truth[~has_unseen_class]
    # Platt's label smoothing keeps the slope finite when the scores separate the classes.
    truth += (truth.sum(axis=0) / max(1, len(truth)) - truth) / (len(truth) + 2)
    prior_stds = np.r_[
        LOG_SLOPE_STD, SHARED_OFFSET_STD, np.full(task.class_count, CLASS_OFFSET_STD)
    ]

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = PRIOR_SLOPE * np.exp(parameters[0]) * scores
        logits = scaled + parameters[1] + parameters[2:]
        probabilities = task.target.compute_outputs(logits).clip(1e-15, 1 - 1e-15)
        loss = -xlogy(truth, probabilities).sum()
        if not task.target.is_exclusive:
            loss -= xlogy(1 - truth, 1 - probabilities).sum()
        errors = probabilities - truth
        gradient = np.r_[np.vdot(errors, scaled), errors.sum(), errors.sum(axis=0)]
        penalty = np.square(parameters / prior_stds).sum() / 2
        return loss + penalty, gradient + parameters / prior_stds**2

    bounds = [(-6, 3), *[(None, None)] * (1 + task.class_count)]
    optimum = minimize(compute_loss, np.zeros(len(prior_stds)), jac=True, bounds=bounds).x
    slope = PRIOR_SLOPE * np.exp(optimum[0])
    # Class weights change the priors, which by Bayes's rule adds their logarithm to the logits.
    return slope, optimum[1] + optimum[2:] - slope / 2 + np.log(task.class_weights)
