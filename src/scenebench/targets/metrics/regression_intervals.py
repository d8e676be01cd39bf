"""95 % confidence intervals for the metrics of numeric labels, on variance-stabilising scales.

The allowances for small samples are set by benchmarks/regression_coverage.py.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scenebench.targets.metrics.influence import Score, Strata
from scenebench.targets.metrics.intervals import (
    MIN_RETAINED_FRACTION,
    estimate_variance,
    get_quantile,
)

EPSILON = 1e-9  # keeps a perfect score finite on its scale
MAX_HALF_WIDTH = 12  # on a logarithmic scale, which keeps an interval from two groups finite
# Extra standard errors, which are divided by the root of the group count. A sample that lacks the
# rare large errors has both a low mean and a low variance, and squared errors have longer tails.
MAE_ALLOWANCE, RMSE_ALLOWANCE, AGREEMENT_ALLOWANCE = 3, 10, 2


def compute_error_interval(
    score: Score, strata: Strata, grouping_margin: float = 0, *, allowance: float
) -> tuple[float, float]:
    """Return Student's interval on a log scale, for a mean or root mean square of errors."""
    if not score.value:
        return 0, 0
    lower, upper = (
        _compute_half_width(score, strata, score.value, extra) for extra in (0, allowance)
    )
    retained = max(1 - grouping_margin, MIN_RETAINED_FRACTION)
    return score.value * float(np.exp(-lower)), score.value * float(np.exp(upper)) / retained


class IntervalScale(NamedTuple):
    """An increasing transform of a score of at most 1, on which the score is about normal."""

    transform: Callable[[Any], Any]
    invert: Callable[[float], float]
    compute_slope: Callable[[float], float]  # of `invert`, at a score
    bounds: tuple[float, float]
    description: str

    def compute_interval(
        self, score: Score, strata: Strata, grouping_margin: float = 0
    ) -> tuple[float, float]:
        slope, centre = self.compute_slope(score.value), self.transform(score.value)
        half_width = _compute_half_width(score, strata, slope, AGREEMENT_ALLOWANCE)
        low = min(self.invert(centre - half_width), score.value)
        high = self.invert(centre + half_width)
        return float(low - grouping_margin * max(low, 0)), float(max(high, score.value))


FISHER_SCALE = IntervalScale(
    lambda value: np.arctanh(np.clip(value, EPSILON - 1, 1 - EPSILON)),
    np.tanh,
    lambda value: max(1 - value**2, 2 * EPSILON),
    (-1, 1),
    "Fisher's z scale",
)
UNEXPLAINED_SCALE = IntervalScale(
    lambda value: -np.log(np.maximum(1 - value, EPSILON)),
    lambda value: 1 - np.exp(-value),
    lambda value: max(1 - value, EPSILON),
    (-np.inf, 1),
    "the logarithm of the unexplained fraction of the variance",
)


def _compute_half_width(score: Score, strata: Strata, slope: float, allowance: float) -> float:
    """Return the distance to one end, on a scale that has `slope` at the score."""
    quantile = get_quantile(strata.degrees_of_freedom) + allowance / strata.effective_groups**0.5
    return min(quantile * estimate_variance(score) ** 0.5 / slope, MAX_HALF_WIDTH)
