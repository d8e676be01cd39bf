"""One trained model of a system."""

from typing import NamedTuple

import numpy as np

from scenebench.features.frontend import FrontEnd
from scenebench.models.contract import Weights
from scenebench.models.trained_model import TrainedModel


class Member(NamedTuple):
    """A trained model with its feature extraction."""

    front_end: FrontEnd
    model: TrainedModel
    front_end_weights: Weights
    weight: float = 1  # in the ensemble
    # (rows, classes), on a sample of the training clips. Dropped after the thresholds are set.
    training_outputs: np.ndarray | None = None
