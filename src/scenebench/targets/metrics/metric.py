"""The `Metric` contract and its two arguments: the labelled rows and a system's predictions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scenebench.data.events import EventArrays
from scenebench.targets.decisions.track import Track
from scenebench.targets.metrics.event_outcomes import EventTruth
from scenebench.targets.metrics.influence import Score, Strata
from scenebench.targets.metrics.intervals import compute_proportion_interval


@dataclass(frozen=True, eq=False)
class PredictionArrays:
    """A system's predictions for every row, for each seed."""

    decisions: np.ndarray  # (seeds, rows, ...), encoded as the target encodes labels
    probabilities: np.ndarray | None = None  # (seeds, rows, classes)
    events: list[EventArrays] | None = None  # the detections, for timed events
    tracks: list[Track] | None = None  # what `events` were decoded from


class LabelledRows(ABC):
    """The label and group of each row that is scored."""

    event_truth: EventTruth | None = None  # if the rows are windows with timed events

    def __init__(self, labels: np.ndarray, groups: np.ndarray, class_count: int) -> None:
        self.labels, self.class_count = labels, class_count
        self.groups = np.unique(groups, return_inverse=True)[1]
        self.group_count = int(self.groups.max()) + 1

    @abstractmethod
    def list_positives(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (row, class) indices of every positive."""

    @cached_property
    def pooled(self) -> Strata:
        """All rows as one stratum."""
        return Strata.pool_rows(self.groups)

    @cached_property
    def by_class(self) -> Strata:
        """One stratum per class."""
        return Strata(self.groups, *self.list_positives())

    @cached_property
    def prevalences(self) -> np.ndarray:
        """The fraction of rows that has each class, for the classes that occur."""
        counts = np.bincount(self.list_positives()[1])
        return counts[counts > 0] / len(self.labels)


@dataclass(frozen=True)
class Metric:
    """A metric. Its functions and `bounds` are in its unit before `scale` is applied."""

    name: str
    title: str
    compute: Callable[[LabelledRows, PredictionArrays], Score | None]  # None where it is undefined
    compute_chance: Callable[[LabelledRows], float]  # the best score that ignores the audio
    sign: int = 1  # 1 if higher is better, -1 if lower is
    is_percent: bool = True
    is_class_mean: bool = True
    needs_probabilities: bool = False
    needs_events: bool = False
    max_class_count: int | None = None  # above which it is undefined
    bounds: tuple[float, float] = (0, 1)
    magnitude: float = 1  # a typical value, for a metric in the unit of the labels
    # From the score, its strata and the grouping margin.
    compute_interval: Callable[[Score, Strata, float], tuple[float, float]] = (
        compute_proportion_interval
    )
    interval_method: str = " and Wilson's interval"  # follows "Student's t" in the methods text

    @property
    def scale(self) -> int:
        """The factor from the computed value to the reported one."""
        return 100 if self.is_percent else 1

    @property
    def decimals(self) -> int:
        """The number of decimals to show."""
        return 1 if self.is_percent else max(3 - math.floor(math.log10(self.magnitude)), 0)

    def get_strata(self, truth: LabelledRows) -> Strata:
        return truth.by_class if self.is_class_mean else truth.pooled
