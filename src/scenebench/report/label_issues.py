"""Possible label errors, ranked by out-of-fold probability."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.report.context import ReportContext

REPEAT_PENALTY = 4


class LabelIssues(NamedTuple):
    """(issues,) arrays, with the least likely label first."""

    clips: np.ndarray
    suggested: np.ndarray  # label texts
    label_probability: np.ndarray
    suggested_probability: np.ndarray


def find_label_issues(context: ReportContext) -> LabelIssues:
    """Return the clips for which another label is more probable than the given one."""
    suggested, label_probability, suggested_probability = context.target.suggest_labels(
        context.labels, _average_probabilities(context)
    )
    rows = np.argsort(label_probability, kind="stable")
    rows = rows[label_probability[rows] < suggested_probability[rows]]
    rows = rows[np.sort(np.unique(context.row_clips[rows], return_index=True)[1])]
    texts = context.format_labels(suggested[rows])
    # An atypical recording causes the same error on all its clips, so repeats are ranked lower.
    keys = context.truth.groups[rows], context.format_labels(context.labels[rows]), texts
    penalties = np.where(pd.MultiIndex.from_arrays(keys).duplicated(), REPEAT_PENALTY, 1)
    order = np.argsort(label_probability[rows] * penalties, kind="stable")
    rows = rows[order]
    return LabelIssues(
        context.row_clips[rows], texts[order], label_probability[rows], suggested_probability[rows]
    )


def _average_probabilities(context: ReportContext) -> np.ndarray:
    """Average the better half of the systems, or all votes if no system has probabilities."""
    target, class_count = context.target, len(context.classes)
    if not context.ranking:
        return target.encode_indicators(context.labels, class_count).astype(np.float32)
    probabilistic = context.systems_with_probabilities
    names = probabilistic[: len(probabilistic) // 2 + 1] or context.ranking
    total = np.zeros((len(context.labels), class_count), np.float32)
    for system in (context.systems[name] for name in names):
        probabilities = system.probabilities
        if probabilities is None:
            probabilities = target.encode_indicators(system.decisions[0], class_count)[None]
        total += probabilities.mean(axis=0) / len(names)
    return total
