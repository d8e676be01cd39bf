"""The part of the `Target` contract that needs no model: encoding labels, and splitting by them.

`labels` and `decisions` have one row per clip, in an encoding that only the target knows. A `cell`
is a clip's label as the manifest holds it, and a label `text` is the same as result files show it.
A numeric target has one class, which every clip has.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from pandas import DataFrame, Series
    from scipy.sparse import csr_array


class EncodedLabels(NamedTuple):
    classes: list[str]
    labels: np.ndarray


class LabelEncoding(ABC):
    is_exclusive: bool  # whether each clip has exactly one class, so that outputs sum to 1
    min_class_count: int  # that a training set must contain
    stratum_noun: str = "class"  # for messages

    # Labels

    @abstractmethod
    def parse_labels(self, cells: Iterable[str]) -> EncodedLabels:
        """Return the sorted classes that occur in `cells`, and the encoded labels."""

    @abstractmethod
    def encode_labels(self, cells: Iterable[str], classes: Sequence[str]) -> np.ndarray:
        """Encode `cells` with known `classes`. Check them with `find_invalid_cells` first."""

    def find_invalid_cells(self, cells: Iterable[str], classes: Sequence[str]) -> list[str]:
        """Return the sorted distinct non-empty cells that cannot be scored with `classes`."""
        return []

    def read_predicted_cells(
        self, column: "Series", classes: Sequence[str], errors: list[str]
    ) -> "Series":
        """Return another program's predictions as cells. Append to `errors` what is invalid."""
        from scenebench.targets.imported_classes import read_predicted_classes

        return read_predicted_classes(self, column, list(classes), errors)

    def find_label_conflicts(
        self, column: "Series", labels: np.ndarray, classes: Sequence[str]
    ) -> np.ndarray:
        """Return (rows,) bools: whether another program's true labels contradict `labels`."""
        from scenebench.targets.imported_classes import find_class_conflicts

        return find_class_conflicts(self, column, labels, list(classes))

    @abstractmethod
    def format_labels(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Return the (clips,) label texts of labels or decisions."""

    def convert_text_to_cell(self, text: str) -> str:
        return text

    def categorize_cells(self, cells: Sequence[str]) -> Sequence[str]:
        """Return cells that name categories, for checks that relate labels to other columns."""
        return cells

    def count_text_differences(self, first: str, second: str) -> int:
        """Return the number of labels in which two label texts differ."""
        return int(first != second)

    def match_labels(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return (..., clips) bools: whether two broadcastable label arrays agree entirely."""
        return first == second

    def mark_errors(self, decisions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return (clips,) bools: whether each decision counts as wrong."""
        return ~self.match_labels(decisions, labels)

    def encode_outputs(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        """Return the float32 (..., clips, classes) outputs of a model that is always right."""
        return self.encode_indicators(labels, class_count).astype(np.float32)

    @abstractmethod
    def encode_indicators(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        """Return (..., clips, classes) bools: whether each clip has each class."""

    @abstractmethod
    def mark_class(self, labels: np.ndarray, class_index: int) -> np.ndarray:
        """Return (..., clips) bools: one column of the indicators."""

    @abstractmethod
    def mark_clips_with(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        """Return (clips,) bools: whether each clip has any class of `class_mask`."""

    @abstractmethod
    def count_classes(self, labels: np.ndarray, class_count: int) -> np.ndarray:
        """Return the (classes,) number of clips that have each class."""

    @abstractmethod
    def list_positives(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (clip, class) indices of every positive, in the order its metrics need."""

    @abstractmethod
    def select_classes(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        """Encode `labels` again, with only the classes that `class_mask` selects."""

    # Splitting

    @abstractmethod
    def assign_strata(self, labels: np.ndarray) -> np.ndarray:
        """Return one stratum index per clip, for checks that need a single category."""

    @abstractmethod
    def count_strata_per_group(self, groups: np.ndarray, labels: np.ndarray) -> "csr_array":
        """Return the (groups, strata) clip counts that folds balance. Classes come first."""

    def find_recording_columns(self, clips: "DataFrame") -> list[str]:
        """Return the `by:` columns of the manifest, such as `by:speaker`, that name recordings."""
        from scenebench.data.readers.validation import find_recording_columns

        # A column with one value per class is the target itself, but only for exclusive classes.
        return find_recording_columns(clips if self.is_exclusive else clips.assign(label=""))

    def mark_untestable_clips(self, labels: np.ndarray, group_counts: np.ndarray) -> np.ndarray:
        """Return a mask of the clips that no generated fold tests. `group_counts` is per class."""
        return np.zeros(len(labels), bool)

    def mark_scorable_classes(self, in_test: np.ndarray, in_training: np.ndarray) -> np.ndarray:
        """Return which classes a fold scores, given (classes,) masks of those in its two parts."""
        return in_test & in_training

    def is_trainable(self, in_training: np.ndarray) -> bool:
        """Return whether a non-empty training set with this (classes,) mask suffices."""
        return True

    def drop_unscored_classes(self, encoded: EncodedLabels, is_scored: np.ndarray) -> EncodedLabels:
        """Remove the classes that no fold can score, unless training still needs them."""
        return encoded
