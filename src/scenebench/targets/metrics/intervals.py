"""95 % confidence intervals that hold with few or unequal groups, rare classes and few errors.

`grouping_margin`, from 0 to 1, is the fraction of a score that may be lost on new data because
the true groups are unknown. It moves only the worse end of an interval, and is 0 for named groups.
"""

from statistics import NormalDist

import numpy as np

from scenebench.targets.metrics.influence import Score, Strata

CONFIDENCE_LEVEL = 0.95
TYPICAL_ERROR_LOSS = 2  # the log loss of a probability of about 1/7 for the true class
MIN_RETAINED_FRACTION = 0.01  # keeps a rate's interval finite for any `grouping_margin`


def compute_proportion_interval(
    score: Score, strata: Strata, grouping_margin: float = 0
) -> tuple[float, float]:
    """Return Wilson's interval for a score from 0 to 1, at its effective sample size."""
    proportion = min(max(score.value, 0), 1)
    # Half an error on the heaviest row keeps a small class without errors from looking certain.
    variance = estimate_variance(score, row_floor=(strata.max_row_weight / 2) ** 2)
    # Few errors cannot show whether errors are independent or cluster by group.
    error_count = min(proportion, 1 - proportion) * strata.effective_rows
    max_size = strata.effective_groups * (1 + error_count) ** 2
    size = min(proportion * (1 - proportion) / variance, max_size) or strata.effective_groups
    low, high = _compute_wilson_interval(proportion, size, get_quantile(strata.degrees_of_freedom))
    low = min(low, proportion * (1 - _estimate_unsampled_fraction(strata)))
    return max(low - score.bias, 0) * (1 - grouping_margin), high


def compute_loss_interval(
    score: Score, strata: Strata, grouping_margin: float = 0, *, max_loss: float
) -> tuple[float, float]:
    """Return Student's interval on a log scale, for a mean of losses from 0 to `max_loss`."""
    standard_error = np.sqrt(estimate_variance(score))
    quantile = get_quantile(strata.degrees_of_freedom)
    if standard_error < 1e-9:
        bounds = _compute_wilson_interval(score.value / max_loss, strata.effective_groups, quantile)
        low, high = (bound * max_loss for bound in bounds)
    else:
        factor = np.exp(quantile * standard_error / score.value)
        # Confident errors dominate the loss, and a small sample may contain none.
        error_rate = max(quantile**2 / strata.effective_rows, _estimate_unsampled_fraction(strata))
        low = score.value / factor
        high = max(score.value * factor, score.value + TYPICAL_ERROR_LOSS * error_rate)
    return float(low), float(min(high + TYPICAL_ERROR_LOSS * grouping_margin, max_loss))


def compute_rate_interval(
    counts: np.ndarray, hours: np.ndarray, grouping_margin: float = 0
) -> tuple[float, float]:
    """Return the interval of events per hour, from the `counts` and `hours` of 2 or more groups."""
    total, fractions = float(counts.sum()), hours / hours.sum()
    quantile = get_quantile(max(1 / (fractions @ fractions) - 1, 1))
    variance = (np.square(counts - total * fractions) / (1 - fractions)).sum()
    # A quasi-Poisson score interval, since events come in bursts.
    dispersion = max(variance / max(total, 1), 1)
    shift = dispersion * quantile**2
    high = total + shift / 2 + np.sqrt(shift * total + shift**2 / 4)
    retained = max(1 - grouping_margin, MIN_RETAINED_FRACTION)
    return float(total**2 / high / hours.sum()), float(high / hours.sum() / retained)


def compute_half_width(
    difference: Score, strata: Strata, is_proportion: bool, comparison_count: int
) -> float:
    """Return half the width of a paired difference's interval, with Bonferroni's correction."""
    # A few rows may all agree by chance, so a difference is at least as uncertain as a count.
    row_floor = (strata.max_row_weight / 2) ** 2 if is_proportion else 0
    row_floor += difference.value**2 / strata.effective_rows
    quantile = get_quantile(strata.degrees_of_freedom, comparison_count)
    return quantile * float(np.sqrt(estimate_variance(difference, row_floor)))


def inflate_optimism(optimism: float, strata: Strata) -> float:
    """Return the selection bias that an interval allows for. Few groups estimate it poorly."""
    normal_quantile = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)
    return optimism * (get_quantile(strata.degrees_of_freedom) / normal_quantile) ** 2


def get_quantile(degrees_of_freedom: float, comparison_count: int = 1) -> float:
    """Return the two-sided quantile of Student's t distribution."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 1 - (1 - CONFIDENCE_LEVEL) / 2 / comparison_count))


def _compute_wilson_interval(
    proportion: float, size: float, quantile: float
) -> tuple[float, float]:
    """SciPy's version takes neither a fractional `size` nor a t quantile."""
    shift = quantile**2 / size
    centre = proportion + shift / 2
    half_width = np.sqrt(shift * proportion * (1 - proportion) + shift**2 / 4)
    low, high = (centre - half_width) / (1 + shift), (centre + half_width) / (1 + shift)
    return float(np.clip(low, 0, proportion)), float(np.clip(high, proportion, 1))


def _estimate_unsampled_fraction(strata: Strata) -> float:
    """Return the fraction of rows that may fail in a kind of group that a small sample lacks.

    Set by simulation: 6 % for 6 groups, 1.3 % for 20, and 0 from 60 on.
    """
    return 0.4 * max(1 / strata.effective_groups - 1 / 60, 0)


def estimate_variance(score: Score, row_floor: float = 0) -> float:
    """Return the variance over groups, or that of independent rows plus `row_floor` if larger."""
    return float(max(score.by_group @ score.by_group, score.by_row @ score.by_row + row_floor))
