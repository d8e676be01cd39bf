"""The result for one file or window."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from scenebench.targets.contract import Target
from scenebench.targets.decisions.parameters import DecisionParameters


class Prediction(NamedTuple):
    filename: str
    predicted: str | float  # multiple labels are joined by "; "
    confidence: float | None  # with multiple labels, the highest probability; None for a number
    probabilities: dict[str, float]
    start: float  # seconds
    end: float
    labels: list[str]
    unfamiliar: bool | None  # out of distribution; None for a model of format 1
    low: float | None = None  # the 90 % prediction interval of a number
    high: float | None = None


@dataclass
class Span:
    """The extent of the audio that is pooled into one prediction. Times are in seconds."""

    filename: str = ""
    start: float = np.inf
    end: float = 0
    seconds: float = 0
    unfamiliar_seconds: float = 0

    @property
    def is_unfamiliar(self) -> bool:
        return self.unfamiliar_seconds > self.seconds / 2


class PooledResult(NamedTuple):
    span: Span
    outputs: np.ndarray  # (1, classes)
    decisions: np.ndarray  # one row of the target's label array

    def build_prediction(
        self,
        target: Target,
        classes: Sequence[str],
        parameters: DecisionParameters,
        has_unfamiliar_flag: bool,
    ) -> Prediction:
        span, outputs, decisions = self
        (is_predicted,) = target.encode_indicators(decisions, len(classes))
        (values,) = target.compute_uncertainty(outputs, decisions, parameters)
        uncertainty = dict(zip(target.uncertainty_columns, values.tolist(), strict=True))
        probability_classes = classes if target.has_probabilities else []
        return Prediction(
            filename=span.filename,
            predicted=target.label_type(target.format_labels(decisions, classes)[0]),
            confidence=uncertainty.get("confidence"),
            low=uncertainty.get("low"),
            high=uncertainty.get("high"),
            probabilities=dict(zip(probability_classes, outputs[0].tolist(), strict=False)),
            start=span.start,
            end=span.end,
            labels=list(compress(probability_classes, is_predicted)),
            unfamiliar=span.is_unfamiliar if has_unfamiliar_flag else None,
        )
