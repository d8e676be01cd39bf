"""The map between a target's labels and the values that a model is trained on."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from scenebench.data.numbers import apply_log_shift, select_log_shift

if TYPE_CHECKING:
    from torch import Tensor

EXTRAPOLATION_LIMIT = 0.5  # beyond either end of the training labels, as a fraction of their range


class LabelScaling(NamedTuple):
    """Standardises numeric labels, after a logarithm if they have a long upper tail.

    It is stored as an array, so the field order is fixed.
    """

    log_shift: float  # added before the logarithm; NaN for a linear scale
    mean: float
    deviation: float
    minimum: float  # the bounds of a prediction, in the labels' unit
    maximum: float

    @classmethod
    def fit(cls, labels: np.ndarray) -> Self:
        log_shift = select_log_shift(labels)
        values = apply_log_shift(labels, log_shift)
        low, high = float(labels.min()), float(labels.max())
        margin = EXTRAPOLATION_LIMIT * (high - low)
        minimum = max(low - margin, 0) if low >= 0 else low - margin
        return cls(log_shift, values.mean(), values.std() or 1, minimum, high + margin)

    def scale_labels(self, labels: np.ndarray) -> np.ndarray:
        values = apply_log_shift(labels, self.log_shift)
        return ((values - self.mean) / self.deviation).astype(np.float32)

    def unscale_outputs(self, outputs: np.ndarray) -> np.ndarray:
        values = outputs.astype(float) * self.deviation + self.mean
        if not np.isnan(self.log_shift):
            with np.errstate(over="ignore"):
                values = np.exp(values) - self.log_shift
        return values.clip(self.minimum, self.maximum)

    def unscale_tensor(self, outputs: "Tensor") -> "Tensor":
        """`unscale_outputs` in PyTorch, for export."""
        values = outputs * float(self.deviation) + float(self.mean)
        if not np.isnan(self.log_shift):
            values = values.exp() - float(self.log_shift)
        return values.clamp(float(self.minimum), float(self.maximum))
