"""Validation sets of whole groups, drawn from each fold's training clips."""

import math

import numpy as np

from scenebench.data.splits import TRAIN, VALIDATE
from scenebench.splitting.labels import ClipLabels

VALIDATION_FRACTION = 0.1
MAX_DRAWS = 1000
MAX_DRAWN_VALUES = 200_000  # with many groups, any draw is close to VALIDATION_FRACTION


def select_validation_clips(
    groups: np.ndarray, labels: ClipLabels, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of about a tenth of each class's groups. Every class keeps training clips."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts, group_sizes = labels.count_clips_per_group(groups), np.bincount(groups)
    main_strata, is_selected = counts.argmax(axis=1), np.zeros(len(group_sizes), bool)
    for stratum in np.unique(main_strata):
        members = np.flatnonzero(main_strata == stratum)
        if draw_size := min(math.ceil(VALIDATION_FRACTION * len(members)), len(members) - 1):
            draw_count = max(1, min(MAX_DRAWS, MAX_DRAWN_VALUES // len(members)))
            draws = rng.random((draw_count, len(members))).argsort(axis=1)[:, :draw_size]
            fractions = group_sizes[members][draws].sum(axis=1) / group_sizes[members].sum()
            is_selected[members[draws[np.abs(fractions - VALIDATION_FRACTION).argmin()]]] = True
    has_no_training_clips = ~is_selected @ counts == 0
    is_selected[counts @ has_no_training_clips > 0] = False
    return is_selected[groups]


def add_validation_roles(
    roles: np.ndarray, groups: np.ndarray, labels: ClipLabels, seed: int
) -> np.ndarray:
    """Return a copy of (folds, clips) `roles` with VALIDATE in place of some TRAIN entries."""
    roles = roles.astype(np.int8)
    for fold, row in enumerate(roles):
        if len(training := np.flatnonzero(row == TRAIN)):
            training_labels = ClipLabels(labels.target, labels.classes, labels.values[training])
            rng = np.random.default_rng([seed, fold])
            is_selected = select_validation_clips(groups[training], training_labels, rng)
            row[training[is_selected]] = VALIDATE
    return roles
