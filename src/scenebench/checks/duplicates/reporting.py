"""Findings about sets of duplicates."""

import numpy as np
import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.base.markers import unkeyed
from scenebench.checks.duplicates.detection import compute_duplicate_keys
from scenebench.checks.findings import Finding
from scenebench.checks.leakage import find_leaking_groups
from scenebench.splitting.groups import list_members


@unkeyed
def report_duplicates(
    clips: pd.DataFrame,
    exact: np.ndarray,
    altered: np.ndarray,
    roles: np.ndarray | None,
    has_audio: bool = True,
) -> list[Finding]:
    """Report label conflicts, then exact and altered duplicates, each as sets of clips.

    `exact` and `altered` are (n, 2) pairs. `roles` is (splits, clips), or None without folds.
    """
    pairs = np.r_[exact, altered]
    labels, filenames = clips.label.to_numpy(), clips.filename.to_numpy()
    pair_labels = labels[pairs]
    # An evaluation clip may have no label, which is no conflict.
    is_unknown = clips.is_evaluation.to_numpy() & (labels == "")
    conflicts = pairs[(pair_labels[:, 0] != pair_labels[:, 1]) & ~is_unknown[pairs].any(axis=1)]
    kinds = {
        "conflict": (pairs, conflicts, "are duplicates with different labels, so some are wrong"),
        "exact copy": (exact, exact, f"have identical {'samples' if has_audio else 'arrays'}"),
        "altered copy": (pairs, altered, "contain the same sound, re-encoded or edited"),
    }
    findings = []
    for kind, (edges, required_pairs, predicate) in kinds.items():
        keys = compute_duplicate_keys(edges, required_pairs, len(clips))
        if not (clip_sets := list_members(keys)):
            continue
        rows = np.flatnonzero(keys >= 0)
        examples = format_truncated_list(
            (_format_set(filenames[members]) for members in clip_sets), 3
        )
        set_count = f"{len(clip_sets):,} sets" if len(clip_sets) > 1 else "1 set"
        message = f"{len(rows):,} clips in {set_count} {predicate}: {examples}."
        action = _describe_action(keys, roles)
        if kind == "conflict":
            action = f"The labels are unchanged. {action}"
        member_lists = [members.tolist() for members in clip_sets]
        findings.append(Finding(kind, "note", message, rows.tolist(), member_lists, action))
    return findings


@unkeyed
def _format_set(filenames: np.ndarray) -> str:
    return " = ".join(filenames[:3]) + (" = ..." if len(filenames) > 3 else "")


@unkeyed
def _describe_action(keys: np.ndarray, roles: np.ndarray | None) -> str:
    if roles is None:
        return "No folds were made."
    if leaking_sets := find_leaking_groups(keys, roles):
        return f"The split has {len(leaking_sets):,} of these sets in both training and test."
    return "The clips are kept, and no model is tested on a duplicate of its training clips."
