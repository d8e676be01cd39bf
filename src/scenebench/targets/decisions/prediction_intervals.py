"""90 % prediction intervals for numeric labels, by conformal calibration on held-out residuals."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

COVERAGE = 0.9
# The width follows the predicted value through up to MAX_KNOTS bins of at least these sizes.
MAX_KNOTS, MIN_ROWS_PER_KNOT, MIN_GROUPS_PER_KNOT = 5, 40, 8
MIN_RELATIVE_SCALE = 0.02  # of a bin's mean residual, to that of all rows


class PredictionInterval(NamedTuple):
    """A half width that is linear in the predicted value between `knots`, and constant outside."""

    knots: list[float]  # ascending predicted values
    half_widths: list[float]
    minimum: float | None  # 0 if no label is negative

    def compute_bounds(self, values: np.ndarray) -> np.ndarray:
        """Return (clips, 2) lower and upper bounds for (clips,) predicted `values`."""
        half_widths = np.interp(values, self.knots, self.half_widths)
        bounds = np.c_[values - half_widths, values + half_widths]
        return bounds if self.minimum is None else np.maximum(bounds, self.minimum)

    def compute_tensor_bounds(self, values: "Tensor") -> "Tensor":
        """`compute_bounds` in PyTorch, for (clips, 1) `values`, for export."""
        import torch

        half_widths = torch.zeros_like(values) + self.half_widths[0]
        segments = zip(self.knots, np.diff(self.knots), np.diff(self.half_widths), strict=False)
        for start, length, rise in segments:
            half_widths = half_widths + float(rise) * ((values - start) / float(length)).clamp(0, 1)
        bounds = torch.cat([values - half_widths, values + half_widths], 1)
        return bounds if self.minimum is None else bounds.clamp(min=self.minimum)


def fit_prediction_interval(
    values: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> PredictionInterval:
    """Fit on (seeds, rows) out-of-fold predicted `values`. The seeds are pooled."""
    groups = np.unique(groups, return_inverse=True)[1]
    errors = np.abs(values - labels)
    knot_count = min(
        MAX_KNOTS, len(labels) // MIN_ROWS_PER_KNOT, (groups.max() + 1) // MIN_GROUPS_PER_KNOT
    )
    edges = np.quantile(values, np.linspace(0, 1, max(knot_count, 1) + 1)[1:-1])
    bins = np.unique(edges.searchsorted(values.ravel()), return_inverse=True)[1]
    knots, scales = (np.bincount(bins, x.ravel()) / np.bincount(bins) for x in (values, errors))
    scales = np.maximum(scales, MIN_RELATIVE_SCALE * errors.mean() or 1)
    scores = errors / np.interp(values, knots, scales)
    is_large = (scores > np.quantile(scores, COVERAGE)).mean(axis=0)
    level = min(COVERAGE * (1 + 1 / _estimate_effective_rows(is_large, groups)), 1)
    half_widths = np.quantile(scores, level) * scales
    return PredictionInterval(
        knots.tolist(), half_widths.tolist(), 0 if labels.min() >= 0 else None
    )


def cross_fit_bounds(
    values: np.ndarray, labels: np.ndarray, groups: np.ndarray, partitions: np.ndarray
) -> np.ndarray:
    """Return (rows, 2) bounds, each calibrated on the other partitions; NaN if there are none."""
    bounds = np.full((len(labels), 2), np.nan)
    for partition in np.unique(partitions):
        if (others := partitions != partition).any():
            interval = fit_prediction_interval(values[None, others], labels[others], groups[others])
            bounds[~others] = interval.compute_bounds(values[~others])
    return bounds


def _estimate_effective_rows(indicators: np.ndarray, groups: np.ndarray) -> float:
    """Return the number of independent rows that would estimate the mean as precisely."""
    deviations = indicators - indicators.mean()
    row_variance = deviations @ deviations
    group_variance = np.square(np.bincount(groups, deviations)).sum()
    design_effect = max(group_variance / row_variance, 1) if row_variance else 1
    return max(len(groups) / design_effect, groups.max() + 1)
