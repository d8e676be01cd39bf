"""Misclassifications, counted for the first seed."""

from typing import NamedTuple

import numpy as np

from scenebench.report.context import ReportContext

MAX_SHOWN_CLASSES = 60


class CommonErrors(NamedTuple):
    """The rows that every system gets wrong, by descending agreement between the systems."""

    rows: np.ndarray
    predicted: np.ndarray  # the most frequent prediction
    vote_counts: np.ndarray  # the number of systems that make it


def compute_cell_indices(context: ReportContext, system: str) -> np.ndarray:
    """Return each row's flat index in the confusion matrix."""
    return context.labels.astype(int) * len(context.classes) + context.get_decisions(system)[0]


def compute_confusion_matrix(context: ReportContext, system: str) -> np.ndarray:
    """Return the (true, predicted) counts."""
    class_count = len(context.classes)
    counts = np.bincount(compute_cell_indices(context, system), minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def select_shown_classes(matrix: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the `MAX_SHOWN_CLASSES` classes with the most errors."""
    error_counts = matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal()
    return np.sort(np.argsort(-error_counts, kind="stable")[:MAX_SHOWN_CLASSES])


def find_common_errors(context: ReportContext) -> CommonErrors:
    if not context.ranking:
        return CommonErrors(np.zeros(0, int), context.labels[:0], np.zeros(0, int))
    match_labels = context.target.match_labels
    decisions = [context.get_decisions(name)[0] for name in context.ranking]
    is_correct = [match_labels(decided, context.labels) for decided in decisions]
    rows = np.flatnonzero(~np.any(is_correct, axis=0))
    predicted = np.array([decided[rows] for decided in decisions])
    votes = np.array([match_labels(predicted, decided).sum(axis=0) for decided in predicted])
    majority, vote_counts = predicted[votes.argmax(axis=0), np.arange(len(rows))], votes.max(axis=0)
    order = np.argsort(-vote_counts, kind="stable")
    return CommonErrors(rows[order], majority[order], vote_counts[order])
