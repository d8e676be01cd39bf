"""Numeric labels: their text in the manifest, and the scale on which they are symmetric."""

import math

import numpy as np

MAX_LINEAR_SKEWNESS = 0.5
EXTRA_SHIFTS = np.r_[0, np.geomspace(0.001, 3, 15)]  # as fractions of the range


def format_number_label(value: float | np.floating) -> str:
    """Return the shortest text without an exponent that identifies `value` in its precision."""
    return np.format_float_positional(value + 0, trim="-")


def select_log_shift(values: np.ndarray) -> float:
    """Return the shift for `apply_log_shift` that best removes an upper tail, or NaN for none."""
    skewness = _compute_skewness(values)
    if skewness <= MAX_LINEAR_SKEWNESS:
        return math.nan
    lowest = float(values.min())
    # A ratio scale needs no shift. Otherwise the smallest excess sets the scale near the minimum.
    shift = 0.0 if lowest > 0 else float(np.quantile(values[values > lowest], 0.1)) - 2 * lowest
    shifts = shift + EXTRA_SHIFTS * np.ptp(values)
    remaining = [abs(_compute_skewness(np.log(values + candidate))) for candidate in shifts]
    return float(shifts[np.argmin(remaining)]) if min(remaining) < 0.9 * skewness else math.nan


def apply_log_shift(values: np.ndarray, shift: float) -> np.ndarray:
    return values if math.isnan(shift) else np.log(values + shift)


def _compute_skewness(values: np.ndarray) -> float:
    """Importing `scipy.stats` for this would add half a second to planning."""
    deviation = values.std()
    return float((((values - values.mean()) / deviation) ** 3).mean()) if deviation else 0.0
