"""Combining an ensemble's members, in the same way for scoring and for prediction."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

EnsembleRule = Literal["mean", "vote"]


def resolve_weights(weights: Sequence[float], rule: EnsembleRule) -> Sequence[float]:
    """Return the members' effective weights, which a vote makes equal."""
    return [1.0] * len(weights) if rule == "vote" else weights


def combine_single_label(
    probabilities: Sequence[np.ndarray],
    decisions: Sequence[np.ndarray],
    weights: Sequence[float],
    rule: EnsembleRule,
) -> tuple[np.ndarray, np.ndarray]:
    """Combine the members' (rows, classes) probabilities and (rows,) class indices.

    `mean` decides by the weighted mean. `vote` ignores `weights`, and decides by count, then by
    summed probability, then by class index. Either returns the mean probabilities.
    """
    mean = average_outputs(probabilities, weights, rule)
    if rule == "mean":
        return mean, _find_row_argmax(mean)
    classes = np.arange(mean.shape[1], dtype=decisions[0].dtype)[:, None]
    votes = np.zeros(mean.shape, np.int16, order="F")
    for member_decisions in decisions:
        votes += (member_decisions == classes).T
    has_most_votes = votes == votes.max(axis=1, keepdims=True)
    # Masking by arithmetic, here and below, is a quarter faster than `np.where`.
    return mean, _find_row_argmax(mean * has_most_votes - ~has_most_votes)


def average_outputs(
    outputs: Sequence[np.ndarray], weights: Sequence[float], rule: EnsembleRule
) -> np.ndarray:
    """Return the weighted mean of the members' outputs, without stacking them in memory."""
    weights = resolve_weights(weights, rule)
    mean = outputs[0] * np.float32(weights[0])
    for member, weight in zip(outputs[1:], weights[1:], strict=True):
        mean += member if weight == 1 else member * np.float32(weight)
    mean /= np.float32(sum(weights))
    return mean


def _find_row_argmax(scores: np.ndarray) -> np.ndarray:
    """As `argmax(axis=1)`, but faster on column-major scores, which speeds up the bootstrap."""
    countdown = np.arange(scores.shape[1], 0, -1, dtype=np.int16)
    is_max = scores == scores.max(axis=1, keepdims=True)
    return countdown[0] - (is_max * countdown).max(axis=1)


def average_segments(segments: Iterable[tuple[float, np.ndarray]]) -> list[np.ndarray]:
    """Return each member's duration-weighted (1, classes) mean.

    A segment is its seconds and its (members, classes) outputs.
    """
    total, total_seconds = np.zeros(()), 0.0
    for seconds, outputs in segments:
        total, total_seconds = total + seconds * outputs, total_seconds + seconds
    return list(total[:, None] / total_seconds)
