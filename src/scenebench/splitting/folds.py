"""Stratified folds that keep groups whole, or the folds that the data provides."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from scenebench.data.manifest import get_role_columns
from scenebench.data.splits import TEST, TRAIN, UNUSED
from scenebench.splitting.labels import ClipLabels
from scenebench.splitting.options import DEFAULT_FOLD_COUNT, SplitOptions


class Folds(NamedTuple):
    names: list[str]
    roles: np.ndarray  # (folds, clips), without validation clips
    description: str  # completes "We used ..."

    @property
    def titles(self) -> list[str]:
        return [f"fold {name}" for name in self.names]


def read_given_folds(clips: pd.DataFrame, options: SplitOptions, is_trained: bool) -> Folds | None:
    """Return the manifest's folds, or None if folds must be generated."""
    columns = get_role_columns(clips)
    if options.folds or (is_trained and not columns):
        return None
    if not columns:
        return Folds(["all"], np.full((1, len(clips)), TEST), "all clips as one test set")
    cells = clips[columns].to_numpy().T
    layout = f"{len(columns)} folds" if len(columns) > 1 else "single split"
    return Folds(
        [name.removeprefix("role:") for name in columns],
        np.select([cells == "train", cells == "test"], [TRAIN, TEST], UNUSED),
        f"the {layout} given with the data",
    )


def count_folds(groups: np.ndarray, labels: ClipLabels, options: SplitOptions) -> int:
    """Return the requested fold count, limited by the groups; 0 if they cannot be split."""
    group_counts = labels.count_groups_per_stratum(groups)
    if (group_counts[: len(labels.classes)] > 1).sum() < labels.target.min_class_count:
        return 0
    if options.folds == "each":
        return groups.max() + 1
    return min(options.folds or DEFAULT_FOLD_COUNT, group_counts.max())


def assign_roles(groups: np.ndarray, labels: ClipLabels, options: SplitOptions) -> np.ndarray:
    """Return (folds, clips) roles. `count_folds` must be positive."""
    fold_count = count_folds(groups, labels, options)
    if options.folds == "each":
        parts = np.arange(fold_count)
    else:
        fractions = np.full(fold_count, 1 / fold_count)
        if fold_count == 1:
            fractions = np.array([options.test_share, 1 - options.test_share])
        counts = labels.count_clips_per_group(groups)
        parts = partition_groups(counts, fractions, options.split_seed)
    roles = np.where(parts[groups] == np.arange(fold_count)[:, None], np.int8(TEST), TRAIN)
    group_counts = labels.count_groups_per_class(groups)
    is_untestable = labels.target.mark_untestable_clips(labels.values, group_counts)
    roles[(roles == TEST) & is_untestable] = UNUSED
    return roles[(roles == TEST).any(axis=1)]


def partition_groups(counts: csr_array, fractions: np.ndarray, seed: int) -> np.ndarray:
    """Return each group's part, so that each part has about its fraction of every stratum.

    `counts` is (groups, strata) clips. The assignment is greedy: groups with rare strata come
    first, then large groups.
    """
    groups_per_stratum = np.bincount(counts.indices)
    group_sizes, stratum_sizes = counts.sum(axis=1), counts.sum(axis=0)
    rarity = np.minimum.reduceat(groups_per_stratum[counts.indices], counts.indptr[:-1])
    loads, part_sizes = np.zeros((len(stratum_sizes), len(fractions))), np.zeros(len(fractions))
    parts = np.zeros(len(group_sizes), int)
    tie_breakers = np.random.default_rng(seed).random(len(group_sizes))
    for group in np.lexsort((tie_breakers, -group_sizes, rarity)):
        entries = slice(counts.indptr[group], counts.indptr[group + 1])
        strata = counts.indices[entries]
        added_loads = counts.data[entries] / stratum_sizes[strata]
        # Prefer a part that lacks one of the group's strata, weighted by the stratum's rarity.
        missing_weight = (1 / groups_per_stratum[strata] ** 2) @ (loads[strata] == 0)
        overlap = (added_loads @ loads[strata] / fractions).round(12)
        part = parts[group] = np.lexsort((part_sizes / fractions, overlap, -missing_weight))[0]
        loads[strata, part] += added_loads
        part_sizes[part] += group_sizes[group]
    return parts


def name_folds(
    roles: np.ndarray, groups: np.ndarray, group_names: list[str], unit: str, is_each: bool
) -> Folds:
    """Name folds after their test group if each has one, and otherwise number them.

    `unit` is the plural noun for the groups, such as "recordings".
    """
    test_groups = [np.unique(groups[row == TEST]) for row in roles]
    is_one_per_fold = len(roles) == len(group_names) and max(map(len, test_groups)) == 1
    if is_each or (is_one_per_fold and unit != "files"):
        description = f"{len(roles)} folds, each of which tests one of the {unit}"
        return Folds([group_names[tested[0]] for tested in test_groups], roles, description)
    layout = f"{len(roles)} folds" if len(roles) > 1 else "a single split"
    return Folds(
        [str(index + 1) for index in range(len(roles))],
        roles,
        f"{layout}, made by keeping {unit} whole and spreading each class evenly",
    )
