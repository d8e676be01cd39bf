"""Columns, directories and file name tokens that may name groups, tested against the audio."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from scenebench.splitting.groups import count_groups_per_stratum, factorize_keys, merge_keys

MAX_TOKENS = 6
MAX_PAIRS = 20_000
# Areas under the ROC curve. Speakers, devices and sources reach 0.9; take numbers give 0.5.
UNRELATED_AUC, MIN_AUC, STRONG_AUC, CERTAIN_AUC = 0.6, 0.75, 0.85, 0.95
MIN_GROUPS_PER_CLASS = 5  # fewer need stronger evidence
MAX_SUBCLASSES = 10  # per class
MIN_RETAINED_FRACTION = 0.8  # of the groups, for a coarser candidate to need no further evidence
ID_PATTERN = r"\d"
DIRECTORY_ID_PATTERN = (
    r"(?i)\d{3}|(?:^|/)(?:rec|take|site|session|day|night|spk|speaker|subj|pat)[a-z]*[\W_]?\d"
)
# The second pattern also separates letters from digits, as in `s01take3`.
TOKEN_PATTERNS = (r"[^\W_]+", r"[^\W\d_]+|\d+")


class GroupCandidate(NamedTuple):
    description: str  # completes "clips that share ..."
    values: pd.Series  # per clip; '' for none
    id_pattern: str = ID_PATTERN  # matches a value that is an id, and not the name of a subclass


class AcceptedCandidates(NamedTuple):
    groups: list[GroupCandidate]  # by descending group count
    subclasses: list[GroupCandidate]  # such as `bark` and `growl` within `dog`


def _generate_candidates(clips: pd.DataFrame) -> Iterator[GroupCandidate]:
    for column in clips:
        if column.startswith("by:"):
            yield GroupCandidate(f"the column {column[3:]!r}", clips[column])
    file_indices, filenames = pd.factorize(clips.filename)

    def build_candidate(
        description: str, parts: list[list[str]], span: slice, is_directory: bool = False
    ) -> GroupCandidate:
        separator, pattern = ("/", DIRECTORY_ID_PATTERN) if is_directory else ("_", ID_PATTERN)
        values = np.array([separator.join(file_parts[span]) for file_parts in parts], object)
        return GroupCandidate(description, pd.Series(values[file_indices]), pattern)

    paths = [name.split("/")[:-1] for name in filenames]
    for level in range(1, min(max(map(len, paths)), MAX_TOKENS) + 1):
        yield build_candidate(f"directory level {level}", paths, slice(level - 1, level), True)
    yield build_candidate("their directory", paths, slice(None), True)
    stems = [posixpath.splitext(posixpath.basename(name))[0] for name in filenames]
    for pattern in TOKEN_PATTERNS:
        tokens = list(map(re.compile(pattern).findall, stems))
        spans = {}
        for position in range(1, min(max(map(len, tokens)), MAX_TOKENS) + 1):
            spans[f"field {position} of the file name"] = slice(position - 1, position)
            spans[f"the file name up to field {position}"] = slice(position)
        spans["the file name without its last field"] = slice(-1)
        spans["the last field of the file name"] = slice(-1, None)
        spans["the second last field of the file name"] = slice(-2, -1)
        for description, span in spans.items():
            yield build_candidate(description, tokens, span)


def _list_distinct_candidates(
    clips: pd.DataFrame, strata: np.ndarray
) -> list[tuple[GroupCandidate, np.ndarray]]:
    """Return candidates and their keys, by descending group count within the classes.

    Among candidates that partition each class identically, keep the lowest cardinality.
    """
    by_partition: dict[tuple[int, int], tuple[GroupCandidate, np.ndarray]] = {}
    for candidate in _generate_candidates(clips):
        keys = factorize_keys(candidate.values)
        unique_keys = -1 - np.arange(len(keys))
        cells = pd.factorize(np.where(keys < 0, unique_keys, keys * (strata.max() + 1) + strata))[0]
        partition = -cells.max(), hash(cells.tobytes())
        is_informative = strata.max() < cells.max() < len(cells) - 1
        if is_informative and (
            partition not in by_partition or keys.max() < by_partition[partition][1].max()
        ):
            by_partition[partition] = candidate, keys
    return [by_partition[partition] for partition in sorted(by_partition, key=lambda key: key[0])]


def _sample_pairs(keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return (2, n) random pairs of clips with equal keys. Each clip is in up to 20 pairs."""
    pairs = []
    for _ in range(np.clip(MAX_PAIRS // len(keys), 1, 10)):
        order = np.argsort(keys + rng.random(len(keys)) / 2)
        pairs.append(np.stack([order[:-1], order[1:]])[:, np.diff(keys[order]) == 0])
    return np.concatenate(pairs, axis=1)


def compute_pair_auc(
    unit_vectors: np.ndarray,
    keys: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray,
    across_classes: bool,
) -> float:
    """Return the AUC of similarity for telling pairs that share a key from other pairs.

    Pairs are from different `groups`, within a class or `across_classes`. An AUC within three
    standard errors of chance is returned as 0.5.
    """
    rng = np.random.default_rng(0)
    pools = np.zeros_like(strata) if across_classes else strata
    similarities, independent_pair_counts = [], []
    for has_same_key in (True, False):
        pair_keys = pools + (strata.max() + 1) * keys if has_same_key else pools
        first, second = _sample_pairs(pair_keys, rng)
        is_valid = groups[first] != groups[second]
        is_valid &= (strata[first] != strata[second]) == across_classes
        is_valid &= ((keys[first] == keys[second]) & (keys[first] >= 0)) == has_same_key
        first, second = rng.permutation(np.c_[first, second][is_valid])[:MAX_PAIRS].T
        similarities.append(np.vecdot(unit_vectors[first], unit_vectors[second]))
        independent_pair_counts.append(len(np.unique(groups[np.r_[first, second]])) / 2)
    if not min(independent_pair_counts):
        return 0.5
    from sklearn.metrics import roc_auc_score

    is_shared = np.repeat([True, False], list(map(len, similarities)))
    auc = roc_auc_score(is_shared, np.concatenate(similarities))
    return auc if auc - 0.5 > 3 * np.sqrt(1 / 12 / min(independent_pair_counts)) else 0.5


def _is_coarsening(coarse_keys: np.ndarray, fine_keys: np.ndarray) -> bool:
    """Return whether all clips with one of the `fine_keys` share one of the `coarse_keys`."""
    return merge_keys([coarse_keys, fine_keys]).max() == merge_keys([coarse_keys]).max()


def select_candidates(
    clips: pd.DataFrame, unit_vectors: np.ndarray, strata: np.ndarray, groups: np.ndarray
) -> AcceptedCandidates:
    """Test each candidate on the pairs of clips that the finer accepted ones leave apart."""
    accepted: list[GroupCandidate] = []
    subclasses = []
    for candidate, keys in _list_distinct_candidates(clips, strata):
        # A patient's id merges only a few values of id plus age: too few pairs to test, but
        # merging them cannot leak.
        previous_keys = factorize_keys(accepted[-1].values) if accepted else None
        if (
            previous_keys is not None
            and MIN_RETAINED_FRACTION * previous_keys.max() <= keys.max() < previous_keys.max()
            and _is_coarsening(keys, previous_keys)
        ):
            accepted[-1], groups = candidate, merge_keys([groups, keys])
            continue
        auc = compute_pair_auc(unit_vectors, keys, strata, groups, across_classes=False)
        if auc < MIN_AUC:
            continue
        has_textual_values = (
            candidate.values.drop_duplicates().str.contains(candidate.id_pattern).mean() < 0.5
        )
        is_in_all_classes = count_groups_per_stratum(keys + 1, strata).mean() > 0.8 * (
            keys.max() + 1
        )
        across_auc = compute_pair_auc(unit_vectors, keys, strata, groups, across_classes=True)
        if is_in_all_classes and across_auc < UNRELATED_AUC:  # the numbering restarts in each class
            values = (clips.label + "/" + candidate.values).where(keys >= 0, "")
            candidate = candidate._replace(values=values)
            keys = factorize_keys(values)
        merged = merge_keys([groups, keys])
        group_counts = count_groups_per_stratum(merged, strata)
        median_count = np.median(group_counts)
        is_nested_in_classes = group_counts.sum() < 1.5 * (merged.max() + 1)
        # Holding out a few large groups changes a score most, so it needs more evidence.
        required_auc = CERTAIN_AUC if accepted or merged.max() < 2 else STRONG_AUC
        if median_count < 2 and not (has_textual_values and is_nested_in_classes):
            continue
        if has_textual_values and is_nested_in_classes and median_count <= MAX_SUBCLASSES:
            is_group = median_count >= MIN_GROUPS_PER_CLASS and auc >= CERTAIN_AUC
        elif has_textual_values and median_count < MIN_GROUPS_PER_CLASS:
            is_group = min(auc, across_auc) >= required_auc
        else:
            is_group = median_count >= MIN_GROUPS_PER_CLASS or auc >= required_auc
        if is_group:
            finer = [
                item for item in accepted if not _is_coarsening(keys, factorize_keys(item.values))
            ]
            accepted, groups = [*finer, candidate], merged
        elif has_textual_values:
            subclasses.append(candidate)
    return AcceptedCandidates(accepted, subclasses)
