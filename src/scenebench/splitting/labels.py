"""A data set's encoded labels, with the counts that splitting needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from scenebench.targets.contract import Target
from scenebench.targets.encoding import EncodedLabels


@dataclass(frozen=True)
class ClipLabels:
    target: Target
    classes: list[str]
    values: np.ndarray  # one row per clip, in the encoding of `target`

    @classmethod
    def parse(cls, cells: Iterable[str], target: Target) -> Self:
        return cls(target, *target.parse_labels(cells))

    @cached_property
    def strata(self) -> np.ndarray:
        """(clips,) one category per clip, such as its rarest class."""
        return self.target.assign_strata(self.values)

    def count_clips_per_group(self, groups: np.ndarray) -> csr_array:
        """Return the (groups, strata) clip counts that folds balance. Classes come first."""
        return self.target.count_strata_per_group(groups, self.values)

    def count_groups_per_stratum(self, groups: np.ndarray) -> np.ndarray:
        counts = self.count_clips_per_group(groups)
        return np.bincount(counts.indices, minlength=counts.shape[1])

    def count_groups_per_class(self, groups: np.ndarray) -> np.ndarray:
        return self.count_groups_per_stratum(groups)[: len(self.classes)]

    def count_clips_per_class(self) -> np.ndarray:
        return self.target.count_classes(self.values, len(self.classes))

    def mark_clips_with(self, class_mask: np.ndarray) -> np.ndarray:
        """Return a (clips,) mask of the clips that have any class in `class_mask`."""
        return self.target.mark_clips_with(self.values, class_mask)

    def mark_classes_in(self, clip_mask: np.ndarray) -> np.ndarray:
        """Return a (classes,) mask of the classes that any clip in `clip_mask` has."""
        return self.target.count_classes(self.values[clip_mask], len(self.classes)) > 0

    def quote_classes(self, class_mask: np.ndarray) -> list[str]:
        return [repr(self.classes[index]) for index in np.flatnonzero(class_mask)]

    def drop_unscored_classes(self, is_scored: np.ndarray) -> Self:
        encoded = EncodedLabels(self.classes, self.values)
        return type(self)(self.target, *self.target.drop_unscored_classes(encoded, is_scored))
