"""The RBF kernel of the SVM and of kernel ridge regression.

scikit-learn's `rbf_kernel` is equivalent, but its import would add over a second to `predict`.
"""

import numpy as np

MIN_EXPONENT = -30  # avoids subnormal numbers, on which arithmetic is very slow


def compute_rbf_kernel(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    """Return exp(-gamma * mean squared difference) for each pair of rows, as (left, right)."""
    exponents = left @ right.T
    exponents -= np.vecdot(left, left)[:, None] / 2
    exponents -= np.vecdot(right, right) / 2
    exponents *= 2 * gamma / left.shape[1]
    return np.exp(np.clip(exponents, MIN_EXPONENT, 0, out=exponents), out=exponents)
