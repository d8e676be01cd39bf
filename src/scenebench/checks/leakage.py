"""Data leakage: groups and duplicates that lie on both sides of a split."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.base.markers import unkeyed
from scenebench.checks.findings import Finding
from scenebench.data.splits import TEST, TRAIN, UNUSED
from scenebench.splitting.groups import list_members

# Sources that the official folds of a data set share, each time under two different classes.
KNOWN_EXCEPTIONS = {
    "esc50": {"131943", "134049", "209698", "234879"},
    "urbansound8k": {"77751", "106905", "132016", "176638", "180937"},
}
KNOWN_EXCEPTIONS["esc10"] = KNOWN_EXCEPTIONS["esc50"]
# A given split is repaired if its leaking duplicate sets are within either limit.
MAX_REPAIRED_SETS, MAX_REPAIRED_SETS_PER_CLIP = 5, 0.05


def find_leaking_groups(keys: np.ndarray, roles: np.ndarray) -> list[np.ndarray]:
    """Return the clip indices of each key that is in both training and test of some fold."""
    shared_keys = [np.intersect1d(keys[row == TRAIN], keys[row == TEST]) for row in roles]
    return list_members(np.where(np.isin(keys, np.concatenate(shared_keys)), keys, -1))


def find_leaks(
    clips: pd.DataFrame,
    group_keys: dict[str, np.ndarray],
    roles: np.ndarray,
    fold_titles: list[str],
    named_set: str | None = None,
) -> list[Finding]:
    """Report each leak, and the known exceptions of `named_set` that occur."""
    filenames, recordings, labels = (
        clips[column].to_numpy() for column in ("filename", "recording", "label")
    )
    known_exceptions = KNOWN_EXCEPTIONS.get(named_set or "", ())
    leaks: dict[tuple[str, ...], Finding] = {}
    exceptions = []
    for relation, keys in group_keys.items():
        for members in find_leaking_groups(keys, roles):
            recording, member_roles = recordings[members[0]], roles[:, members]
            if (
                relation == "recording"
                and recording in known_exceptions
                and not find_leaking_groups(pd.factorize(labels[members])[0], member_roles)
            ):
                exceptions.append(recording)
                continue
            files = tuple(dict.fromkeys(filenames[members]))
            test_folds = np.array(fold_titles)[(member_roles == TEST).any(axis=1)]
            message = (
                f"The split leaks, because {_describe_leak(relation, recording, len(files))} is"
                f" trained on and tested ({format_truncated_list(test_folds)}):"
                f" {format_truncated_list(files, 4)}."
            )
            example = members[[0, -1]].tolist()
            leaks.setdefault(files, Finding("leak", "stop", message, members.tolist(), [example]))
    if not exceptions:
        return list(leaks.values())
    message = (
        f"The official folds share the sources {format_truncated_list(sorted(exceptions))}, each"
        " under two different classes. This is a known exception."
    )
    rows = np.flatnonzero(np.isin(recordings, exceptions)).tolist()
    action = "The folds are kept as published."
    return [*leaks.values(), Finding("known exception", "note", message, rows, action=action)]


@unkeyed
def _describe_leak(relation: str, recording: str, file_count: int) -> str:
    if relation == "recording":
        return f"recording {recording!r}"
    if relation == "duplicate":
        return "one sound in altered duplicates"
    return "the same audio" if file_count > 1 else "one file"


def exclude_test_duplicates(roles: np.ndarray, duplicate_keys: np.ndarray) -> np.ndarray:
    """Return `roles` with UNUSED for each training clip that duplicates a test clip."""
    is_duplicate = [
        np.isin(duplicate_keys, duplicate_keys[row == TEST]) & (duplicate_keys >= 0)
        for row in roles
    ]
    return np.where((roles == TRAIN) & is_duplicate, UNUSED, roles)


@unkeyed
def report_excluded_duplicates(clips: pd.DataFrame, rows: np.ndarray) -> Finding:
    message = (
        f"{len(rows):,} clips are altered duplicates of test clips, and are left out of training"
        f" in those folds: {format_truncated_list(clips.filename.iloc[rows].unique(), 3)}."
    )
    action = "No model is trained on a duplicate of its test clips."
    return Finding("copy left out", "note", message, rows.tolist(), action=action)


def repair_given_split(
    clips: pd.DataFrame,
    duplicate_keys: np.ndarray,
    roles: np.ndarray,
    fold_titles: list[str],
    is_protocol: bool,
) -> tuple[np.ndarray, list[Finding]]:
    """Return the roles to use, and the findings, for a given split that separates duplicates."""
    if not (leaking_sets := find_leaking_groups(duplicate_keys, roles)):
        return roles, []
    max_set_count = max(MAX_REPAIRED_SETS, MAX_REPAIRED_SETS_PER_CLIP * roles.any(axis=0).sum())
    is_minor = len(leaking_sets) <= max_set_count
    if is_protocol:
        rows = np.concatenate(leaking_sets)
        message = (
            "The official split, which is kept as published, trains on altered duplicates of test"
            f" clips: {format_truncated_list(clips.filename.iloc[rows].unique(), 4)}."
        )
        finding = Finding(
            "crossing copies",
            "note" if is_minor else "caveat",
            message,
            rows.tolist(),
            action="The folds are kept as published.",
        )
        return roles, [finding]
    if not is_minor:
        return roles, find_leaks(clips, {"duplicate": duplicate_keys}, roles, fold_titles)
    repaired = exclude_test_duplicates(roles, duplicate_keys)
    return repaired, [report_excluded_duplicates(clips, np.flatnonzero((repaired != roles).any(0)))]


def repair_generated_split(
    clips: pd.DataFrame, duplicate_keys: np.ndarray, roles: np.ndarray
) -> tuple[np.ndarray, list[Finding]]:
    """Exclude duplicates of test clips from training, if half of each training set remains."""
    repaired = exclude_test_duplicates(roles, duplicate_keys)
    if not len(rows := np.flatnonzero((repaired != roles).any(axis=0))):
        return roles, []
    if ((repaired == TRAIN).sum(axis=1) >= (roles == TRAIN).sum(axis=1) / 2).all():
        return repaired, [report_excluded_duplicates(clips, rows)]
    message = (
        f"{len(rows):,} clips share sound with test clips, such as one background, and are too"
        " many to leave out of training. The scores may be too high."
    )
    return roles, [Finding("crossing copies", "caveat", message, rows.tolist())]


def downgrade_leaks(findings: list[Finding]) -> list[Finding]:
    """For `allow_leaks: true`: turn each leak into a note, and add one caveat for them all."""
    if not (leak_count := sum(finding.kind == "leak" for finding in findings)):
        return findings
    message = (
        f"LEAKY SPLIT: test audio was trained on in {leak_count:,} cases, so every score is too"
        " high."
    )
    action = "The split is used because `allow_leaks` is set, and every output is marked."
    downgraded = [
        replace(finding, severity="note", action=action) if finding.kind == "leak" else finding
        for finding in findings
    ]
    return [Finding("leak", "caveat", message, action=action), *downgraded]
