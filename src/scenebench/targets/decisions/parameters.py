"""The parameters that turn a saved model's outputs into decisions."""

from collections.abc import Mapping
from typing import NamedTuple

from scenebench.targets.decisions.event_decoding import EventDecoder
from scenebench.targets.decisions.operating_curve import OperatingCurve
from scenebench.targets.decisions.prediction_intervals import PredictionInterval


class DecisionParameters(NamedTuple):
    """What a saved model fits on out-of-fold outputs. A target uses the fields that it needs."""

    temperature: float = 1.0
    thresholds: list[float] | None = None  # per class, on the calibrated outputs
    # Of two exclusive classes, the one whose threshold decides.
    positive_class: int | None = None
    curves: Mapping[int, OperatingCurve] | None = None  # by class, to select other thresholds
    interval: PredictionInterval | None = None
    decoders: list[EventDecoder] | None = None  # per class; `thresholds` then apply to events
