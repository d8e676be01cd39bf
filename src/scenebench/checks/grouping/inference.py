"""Inference of groups from columns, from paths, or from the similarity of the audio."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.checks.findings import Finding
from scenebench.checks.grouping import candidates, similarity
from scenebench.checks.grouping.candidates import GroupCandidate
from scenebench.splitting.groups import count_groups_per_stratum, factorize_keys, merge_keys
from scenebench.splitting.labels import ClipLabels

MIN_NAMED_FRACTION = 0.95  # of the clips, for the groups to count as named
MIN_AUDIBLE_CLIPS = 12  # for estimating similarity
MIN_TRAINING_CLIPS = 10  # of a class, outside its largest inferred group
DOMINANT_FRACTION = 0.8  # of a class's clips in one inferred group

# The least certain evidence that a grouping uses. "known" is names, files and duplicates.
Basis = Literal["known", "column", "pattern", "similarity", "time block"]


class Grouping(NamedTuple):
    groups: np.ndarray
    basis: Basis = "known"
    criteria: tuple[str, ...] = ()  # each completes "clips that ..."
    names: pd.Series | None = None  # per clip, from a column or a pattern; '' for none
    findings: tuple[Finding, ...] = ()

    @property
    def description(self) -> str:
        return f"clips that {' or '.join(self.criteria)}"

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    def merge_candidate(self, candidate: GroupCandidate, basis: Basis) -> Self:
        return self._replace(
            groups=merge_keys([self.groups, factorize_keys(candidate.values)]),
            basis=basis,
            criteria=(*self.criteria, f"share {candidate.description}"),
            names=candidate.values,
        )

    def merge_clusters(self, clusters: np.ndarray) -> Self:
        if (groups := merge_keys([self.groups, clusters])).max() == self.groups.max():
            return self
        criteria = (*self.criteria, "sound alike")
        return self._replace(groups=groups, basis="similarity", criteria=criteria)


def is_named(names: pd.Series | None) -> bool:
    return names is not None and (names != "").mean() >= MIN_NAMED_FRACTION


def group_by_columns(clips: pd.DataFrame, labels: ClipLabels, known_groups: np.ndarray) -> Grouping:
    """Use the finest column such as `speaker`, and coarser ones that leave enough groups."""
    grouping = Grouping(known_groups)
    columns = labels.target.find_recording_columns(clips)
    for column in sorted(columns, key=lambda name: -clips[name].nunique()):
        candidate = GroupCandidate(f"the column {column[3:]!r}", clips[column])
        merged = grouping.merge_candidate(candidate, "column")
        median_count = np.median(count_groups_per_stratum(merged.groups, labels.strata))
        if grouping.basis == "known" or median_count >= candidates.MIN_GROUPS_PER_CLASS:
            grouping = merged
    return grouping


def infer_groups(
    clips: pd.DataFrame,
    labels: ClipLabels,
    statistics: similarity.BandStatistics | None,
    known_groups: np.ndarray,
    lowers_score: Callable[[np.ndarray, np.ndarray], bool],
) -> Grouping:
    """Merge `known_groups`. `lowers_score(fine, coarse)` compares two group arrays."""
    grouping, strata = group_by_columns(clips, labels, known_groups), labels.strata
    has_enough_audio = statistics is not None and statistics.is_audible.sum() >= MIN_AUDIBLE_CLIPS
    if is_named(grouping.names) or statistics is None or not has_enough_audio:
        return _split_dominant_groups(grouping, labels, known_groups)
    embeddings = similarity.compute_embeddings(statistics, strata)
    unit_vectors = similarity.normalize_rows(embeddings)
    accepted = candidates.select_candidates(clips, unit_vectors, strata, grouping.groups)
    for candidate in accepted.groups:
        grouping = grouping.merge_candidate(candidate, "pattern")
    if accepted.subclasses:
        subclasses = accepted.subclasses[0]
        strata = pd.factorize((factorize_keys(subclasses.values) + 1) * len(strata) + strata)[0]
        embeddings = similarity.compute_embeddings(statistics, strata)
        message = (
            f"Clips that share {subclasses.description}"
            f" ({format_truncated_list(subclasses.values.unique(), 3)}) are treated as subclasses,"
            " and are not held out. If they are recordings, set `recording_pattern`."
        )
        grouping = grouping._replace(findings=(Finding("kinds", "note", message),))
    clusters = None
    if not accepted.groups:
        clusters = similarity.cluster_across_classes(embeddings, strata, grouping.groups)
    if clusters is not None:
        # Clusters that confine most classes follow the labels, and are no nuisance factor.
        is_confined = _mark_confined_classes(
            grouping.merge_clusters(clusters), labels, known_groups
        )
        clusters = None if is_confined.mean() > 0.5 else clusters
    if clusters is None:
        clusters = similarity.cluster_within_classes(embeddings, strata, grouping.groups)
    merged = grouping.merge_clusters(clusters)
    # A pattern is more reliable than similarity, but may cover only some files or parts of groups.
    if not accepted.groups or (
        merged is not grouping and lowers_score(grouping.groups, merged.groups)
    ):
        grouping = merged
    return _split_dominant_groups(grouping, labels, known_groups)


def _count_clips_outside_largest_group(groups: np.ndarray, labels: ClipLabels) -> np.ndarray:
    """Return, per class, the training clips that remain while its largest group is tested."""
    counts = labels.count_clips_per_group(groups)
    return (counts.sum(axis=0) - counts.max(axis=0).toarray().ravel())[: len(labels.classes)]


def _mark_confined_classes(
    grouping: Grouping, labels: ClipLabels, known_groups: np.ndarray
) -> np.ndarray:
    """Mark the classes that have too few training clips by `grouping`, but not by `known_groups`.

    The less certain the basis of the grouping, the more training clips it must leave.
    """
    sizes = labels.count_clips_per_class()
    remaining = _count_clips_outside_largest_group(grouping.groups, labels)
    is_dominated = remaining < (1 - DOMINANT_FRACTION) * sizes
    is_confined = remaining == 0
    if grouping.basis == "pattern":
        is_confined |= is_dominated & (remaining < MIN_TRAINING_CLIPS)
    elif grouping.basis == "similarity":
        is_confined |= is_dominated | (remaining < np.minimum(sizes / 3, MIN_TRAINING_CLIPS))
    return is_confined & (
        _count_clips_outside_largest_group(known_groups, labels) > 1.5 * remaining
    )


def _split_dominant_groups(
    grouping: Grouping, labels: ClipLabels, known_groups: np.ndarray
) -> Grouping:
    """Revert to the `known_groups` groups for each class that could not be learned otherwise."""
    if not labels.classes:
        return grouping
    if not (is_confined := _mark_confined_classes(grouping, labels, known_groups)).any():
        return grouping
    is_reverted = np.isin(known_groups, known_groups[labels.mark_clips_with(is_confined)])
    message = (
        f"Most or all clips of {format_truncated_list(labels.quote_classes(is_confined), 3)} seem"
        " to come from one recording, which had to be split, so their scores may be too high."
    )
    finding = Finding(
        "one recording",
        "caveat",
        message,
        np.flatnonzero(is_reverted).tolist(),
        action="These clips are split by file, so that every fold has some to train on.",
    )
    return grouping._replace(
        groups=merge_keys([known_groups, np.where(is_reverted, -1, grouping.groups)]),
        findings=(*grouping.findings, finding),
    )
