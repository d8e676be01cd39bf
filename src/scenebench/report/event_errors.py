"""One system's annotated and detected events, with their counts and errors by class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

MIN_USABLE_F1, MIN_EVENT_COUNT = 50, 10

ClassStatus = Literal["usable", "uncertain", "poor"]


class EventCounts(NamedTuple):
    """Rates are percentages, or None if their denominator is 0."""

    annotated: int
    matched: int
    false_alarms: int

    @property
    def missed(self) -> int:
        return self.annotated - self.matched

    @property
    def recall(self) -> float | None:
        return _compute_percentage(self.matched, self.annotated)

    @property
    def precision(self) -> float | None:
        return _compute_percentage(self.matched, self.matched + self.false_alarms)

    @property
    def f1(self) -> float | None:
        return _compute_percentage(
            2 * self.matched, self.annotated + self.matched + self.false_alarms
        )

    @property
    def status(self) -> ClassStatus:
        if self.f1 is not None and self.f1 < MIN_USABLE_F1:
            return "poor"
        return "usable" if self.annotated >= MIN_EVENT_COUNT else "uncertain"


def _compute_percentage(count: int, total: int) -> float | None:
    return 100 * count / total if total else None


@dataclass(frozen=True)
class MatchedEvents:
    """Both tables have `filename`, `start`, `end`, `label`, `confidence` and `is_matched`.

    A label is a class index, and an unknown confidence is NaN. The matching is one-to-one.
    """

    annotated: pd.DataFrame
    detected: pd.DataFrame
    class_count: int

    @cached_property
    def class_counts(self) -> list[EventCounts]:
        annotated, detected = self.annotated, self.detected
        subsets = annotated, annotated[annotated.is_matched], detected[~detected.is_matched]
        columns = (np.bincount(rows.label, minlength=self.class_count).tolist() for rows in subsets)
        return list(map(EventCounts, *columns))

    @cached_property
    def errors(self) -> pd.DataFrame:
        """The unmatched events, with `is_miss`, and their `rank` within class and kind.

        The most confident errors rank first: misses by ascending confidence, and false alarms by
        descending confidence.
        """
        misses, false_alarms = (
            events[~events.is_matched].sort_values("confidence", ascending=is_miss, kind="stable")
            for events, is_miss in ((self.annotated, True), (self.detected, False))
        )
        errors = pd.concat(
            [misses.assign(is_miss=True), false_alarms.assign(is_miss=False)], ignore_index=True
        )
        return errors.assign(rank=errors.groupby(["is_miss", "label"]).cumcount())
