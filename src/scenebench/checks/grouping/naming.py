"""The name of each group, and the evidence that formed it."""

import numpy as np
import pandas as pd

from scenebench.checks.grouping.inference import Grouping


def _get_unique_values(values: pd.Series, groups: np.ndarray) -> pd.Series:
    """Return, by group index, the value of each group that has exactly one non-empty value."""
    by_group = values[values != ""].groupby(groups[values != ""])
    return by_group.first()[by_group.nunique() == 1]


def name_groups(clips: pd.DataFrame, grouping: Grouping) -> list[str]:
    """Return a distinct name per group: its recording, else its only file, else a number."""
    names = pd.Series("", range(grouping.group_count), object)
    for values in (clips.filename, clips.recording, grouping.names):
        if values is not None:
            names.update(_get_unique_values(values, grouping.groups))
    is_ambiguous = (names == "") | names.duplicated(keep=False)
    return names.mask(is_ambiguous, [f"group {index + 1}" for index in names.index]).tolist()


def identify_group_sources(
    clips: pd.DataFrame, grouping: Grouping, known: np.ndarray
) -> np.ndarray:
    """Return the least certain evidence that joins each group.

    `known` are the groups before inference: named recordings, files and duplicates.
    """
    if grouping.basis == "time block":
        return np.full(grouping.group_count, "time block", object)

    def count_distinct(values: pd.Series | np.ndarray) -> np.ndarray:
        return pd.Series(values).groupby(grouping.groups).nunique().to_numpy()

    def mark_single_name(names: pd.Series | None) -> np.ndarray:
        if names is None:
            return np.zeros(grouping.group_count, bool)
        return (count_distinct(names) == 1) & (count_distinct(names.where(names != "")) == 1)

    is_inferred = count_distinct(known) > 1
    # Similarity may add to a pattern, whose values still name the groups that it left unchanged.
    name_source = "column" if grouping.basis == "column" else "pattern"
    sources = {
        "named": mark_single_name(clips.recording),
        name_source: mark_single_name(grouping.names),
        "file": count_distinct(clips.filename) == 1,
        "duplicate": ~is_inferred,
    }
    return np.select(list(sources.values()), list(sources), grouping.basis).astype(object)
