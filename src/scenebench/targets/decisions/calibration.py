"""Temperature scaling, so that a single-label model's confidence matches its accuracy."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

PROBABILITY_FLOOR = float(np.finfo(np.float32).tiny)
LOG_TEMPERATURE_BOUNDS = -5, 5


def fit_temperature(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Fit on (rows, classes) out-of-fold probabilities. A temperature above 1 lowers confidence.

    Seeds, on a leading axis, are pooled. A prior keeps the temperature near 1 on little data.
    """
    from scipy.optimize import minimize_scalar

    row_count = len(labels)
    if not row_count or probabilities.shape[-1] < 2:
        return 1.0
    predicted, logits = probabilities.argmax(axis=-1), _compute_logits(probabilities)
    rival_logits = logits - logits.max(axis=-1, keepdims=True)
    np.put_along_axis(rival_logits, predicted[..., None], -np.inf, axis=-1)
    # Shifting once here is 3 times faster than `scipy.special.logsumexp` in each evaluation.
    max_rival_logits = rival_logits.max(axis=-1)
    rival_logits -= max_rival_logits[..., None]
    # Laplace smoothing, so that data without errors does not drive the confidence to 1.
    error_targets = np.where(predicted != labels, row_count + 1, 1) / (row_count + 2)

    def compute_loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature)
        rival_odds = np.exp(rival_logits * scale).sum(axis=-1)
        error_log_odds = max_rival_logits * scale + np.log(rival_odds)
        cross_entropy = np.logaddexp(0, error_log_odds) - error_targets * error_log_odds
        return row_count * cross_entropy.mean() + log_temperature**2 / 2

    optimum = minimize_scalar(compute_loss, bounds=LOG_TEMPERATURE_BOUNDS, method="bounded")
    return float(np.exp(optimum.x))


def apply_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Return float32 (rows, classes) probabilities at `temperature`, with the same argmax."""
    from scipy.special import softmax

    result = softmax(_compute_logits(probabilities) / temperature, axis=1).astype(np.float32)
    predicted = probabilities.argmax(axis=1)
    tied = np.flatnonzero(result.argmax(axis=1) != predicted)  # by rounding to float32
    result[tied, predicted[tied]] = np.nextafter(result[tied].max(axis=1), np.float32(1))
    return result


def calibrate_outputs(outputs: np.ndarray, temperature: float) -> np.ndarray:
    """As `apply_temperature`, for (..., rows, classes). At temperature 1, return `outputs`."""
    if temperature == 1:
        return outputs
    rows = outputs.reshape(-1, outputs.shape[-1])
    return apply_temperature(rows, temperature).reshape(outputs.shape)


def apply_tensor_temperature(probabilities: "Tensor", temperature: float) -> "Tensor":
    """`apply_temperature` in PyTorch, for export."""
    if temperature == 1:
        return probabilities
    return (probabilities.clamp(min=PROBABILITY_FLOOR).log() / temperature).softmax(1)


def _compute_logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, PROBABILITY_FLOOR, dtype=float))
