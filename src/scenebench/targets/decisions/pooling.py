"""Reducing the rows of clips to one row per subject."""

import numpy as np


def reduce_by_subject(operation: np.ufunc, values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Reduce (clips, ...) `values` by the (clips,) indices `subjects`, which skip no index."""
    order = np.argsort(subjects, kind="stable")
    return operation.reduceat(values[order], np.flatnonzero(np.diff(subjects[order], prepend=-1)))


def average_by_subject(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Return the (subjects, ...) means of (clips, ...) `values`, as float64."""
    totals = reduce_by_subject(np.add, values.astype(float), subjects)
    return (totals.T / np.bincount(subjects)).T
