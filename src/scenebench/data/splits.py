"""A data set's labels and folds, as training and scoring read them."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import xxhash

from scenebench.base.files import hash_values
from scenebench.data.events import EventArrays, EventScales, Timeline, WindowArrays

UNUSED, TRAIN, VALIDATE, TEST = range(4)
ALL_CLIPS = -1  # the fold index of the final training, which uses every clip
TIMELINE_NAMES = [
    *(f"window_{name}" for name in WindowArrays._fields),
    *(f"event_{name}" for name in EventArrays._fields[:4]),
    "event_scales",
]


@dataclass(frozen=True)
class Splits:
    classes: list[str]
    folds: list[str]
    labels: np.ndarray  # one row per clip, in the encoding of `target`
    groups: np.ndarray  # (clips,) group indices
    roles: np.ndarray  # (folds + 1, clips); the last row is ALL_CLIPS
    target: str = "single"  # a key of `targets.TARGETS`
    timeline: Timeline | None = None  # for timed events, with a window per clip

    def dump_values(self) -> dict[str, Any]:
        """Return arrays and JSON-compatible values, by the names in `VALUE_NAMES`."""
        values = {name: value for name, value in vars(self).items() if name != "timeline"}
        if timeline := self.timeline:
            columns = *timeline.windows, *timeline.events[:4], timeline.scales
            values |= dict(zip(TIMELINE_NAMES, columns, strict=True))
        return values

    @classmethod
    def load_values(cls, values: dict[str, Any]) -> Self:
        """Invert `dump_values`."""
        timeline = None
        if columns := [values[name] for name in TIMELINE_NAMES if name in values]:
            windows, events = WindowArrays(*columns[:3]), EventArrays(*columns[3:7])
            timeline = Timeline(windows, events, EventScales(*columns[7]))
        others = {name: values[name] for name in values.keys() - TIMELINE_NAMES}
        return cls(**others, timeline=timeline)

    def get_training_indices(self, fold: int) -> np.ndarray:
        """Return the indices of the fold's training clips, including its validation clips."""
        return np.flatnonzero(np.isin(self.roles[fold], (TRAIN, VALIDATE)))

    def get_test_indices(self, fold: int) -> np.ndarray:
        """Return the indices of the fold's test clips."""
        return np.flatnonzero(self.roles[fold] == TEST)

    def list_test_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the fold index and clip index of every prediction, ordered by fold."""
        folds, clips = np.nonzero(self.roles[:-1] == TEST)
        return folds, clips

    def compute_digest(self, fold: int) -> str:
        """Hash the fold's roles, and the labels, groups and events of its training clips."""
        training = self.get_training_indices(fold)
        parts = [self.roles[fold], self.labels[training], self.groups[training]]
        if timeline := self.timeline:
            events = timeline.events
            parts += events.select_events(np.isin(events.files, timeline.windows.files[training]))[
                :4
            ]
        arrays = (part.astype(float if part.dtype.kind == "f" else np.int32) for part in parts)
        hashes = [xxhash.xxh3_64_hexdigest(array.tobytes()) for array in arrays]
        return hash_values(self.classes, hashes)


VALUE_NAMES = [*(field.name for field in fields(Splits)), *TIMELINE_NAMES]
