"""Findings about folds: too few groups, unscored classes and incomplete coverage."""

import numpy as np

from scenebench.base.errors import format_truncated_list
from scenebench.checks.findings import Finding
from scenebench.data.splits import TEST, TRAIN
from scenebench.splitting.folds import Folds, count_folds
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import MAX_FOLD_COUNT, SplitOptions


def check_enough_groups(
    groups: np.ndarray, labels: ClipLabels, options: SplitOptions
) -> Finding | None:
    """Return a `stop` if `groups` are too few for the requested folds."""
    fold_count = count_folds(groups, labels, options)
    group_counts = format_truncated_list(
        f"class {name!r} has {count}"
        for name, count in zip(labels.classes, labels.count_groups_per_class(groups), strict=True)
    )
    if not fold_count:
        message = (
            f"There are too few recordings to split: {group_counts}. A class needs one to train on"
            " and one to test. Add recordings, or if a file holds several, name them in a"
            " `recording` column."
        )
    elif isinstance(options.folds, int) and fold_count < options.folds:
        message = (
            f"There are too few recordings for {options.folds} folds: {group_counts}. Add"
            f" recordings, or set `folds: {fold_count}`."
        )
    else:
        return None
    return Finding("too few recordings", "stop", message)


def check_fold_limit(groups: np.ndarray, options: SplitOptions) -> Finding | None:
    if options.folds != "each" or groups.max() < MAX_FOLD_COUNT:
        return None
    message = (
        f"`folds: each` would make {groups.max() + 1:,} folds. Give a number, up to"
        f" {MAX_FOLD_COUNT:,}."
    )
    return Finding("too many folds", "stop", message)


def drop_unscored_classes(
    labels: ClipLabels, folds: Folds, is_trained: bool
) -> tuple[ClipLabels, list[Finding]]:
    """Report the classes that no fold scores, and drop those that training does not need."""
    is_scored = np.zeros(len(labels.classes), bool)
    for row in folds.roles:
        is_scorable = labels.mark_classes_in(row == TEST)
        if is_trained:
            in_training = labels.mark_classes_in(row == TRAIN)
            is_scorable = labels.target.mark_scorable_classes(is_scorable, in_training)
        is_scored |= is_scorable
    if is_scored.all():
        return labels, []
    message = (
        f"{(~is_scored).sum():,} of {len(is_scored):,} classes have too few recordings to be both"
        " trained on and tested, and are in no score:"
        f" {format_truncated_list(labels.quote_classes(~is_scored))}."
    )
    rows = np.flatnonzero(labels.mark_clips_with(~is_scored)).tolist()
    if is_scored.any():
        action = "These classes are excluded from every score."
        finding = Finding("rare class", "caveat", message, rows, action=action)
    else:
        finding = Finding("rare class", "stop", message, rows)
    return labels.drop_unscored_classes(is_scored), [finding]


def check_clip_coverage(folds: Folds) -> list[Finding]:
    test_counts = (folds.roles == TEST).sum(axis=0)
    masks = {
        "The folds are not a partition: {} clips are tested more than once, and count each time.": (
            test_counts > 1
        ),
        "{} clips are in no fold's lists.": ~folds.roles.any(axis=0),
        "{} clips are never tested.": (test_counts == 0) & (len(folds.names) > 1),
    }
    return [
        Finding("coverage", "note", message.format(f"{len(rows):,}"), rows.tolist())
        for message, mask in masks.items()
        if len(rows := np.flatnonzero(mask))
    ]


def check_class_coverage(folds: Folds, labels: ClipLabels, is_trained: bool) -> list[Finding]:
    """`is_trained` is false if predictions are only imported."""
    findings, incomplete_folds = [], []
    for name, row in zip(folds.names, folds.roles, strict=True):
        in_training, in_test = (labels.mark_classes_in(row == role) for role in (TRAIN, TEST))
        is_trainable = (row == TRAIN).any() and labels.target.is_trainable(in_training)
        if not (row == TEST).any() or (is_trained and not is_trainable):
            message = f"Fold {name} needs test clips, and at least two classes to train on."
            findings.append(Finding("empty fold", "stop", message))
        elif is_trained and (
            absent := format_truncated_list(labels.quote_classes(in_test & ~in_training))
        ):
            message = f"Fold {name} has no training clips of {absent}, so it misclassifies them."
            findings.append(Finding("absent class", "note", message))
        if absent := format_truncated_list(labels.quote_classes(in_training & ~in_test), 3):
            incomplete_folds.append(f"fold {name} has no test clips of {absent}")
    if incomplete_folds:
        details = format_truncated_list(incomplete_folds, 3)
        message = f"The per-fold scores cover different classes: {details}."
        findings.append(Finding("absent class", "note", message))
    return findings
