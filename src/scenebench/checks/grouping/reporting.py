"""Findings about groups that are inferred, missing, or split by the given folds."""

import numpy as np
import pandas as pd

from scenebench.base.markers import unkeyed
from scenebench.checks.findings import Finding, Severity
from scenebench.checks.grouping.inference import Grouping, is_named
from scenebench.checks.probe import ProbeComparison


@unkeyed
def _describe_margin(margin: float) -> str:
    return (
        " The audio cannot show every recording, so the lower bound of each interval is reduced by"
        f" {100 * margin:.0f} % of its value. To narrow the intervals, name the recordings (a"
        " `recording` column or `recording_pattern`), or set `infer_recordings: false` if the"
        " files are independent."
    )


@unkeyed
def report_unnamed_groups(clips: pd.DataFrame, was_searched: bool, margin: float) -> list[Finding]:
    if not (rows := clips.index[clips.recording == ""].tolist()):
        return []
    message = f"No recording is named for {len(rows):,} of {len(clips):,} clips"
    if was_searched:
        message += ", and their names and audio show none that affects the split"
    message += ". If several files come from one take, place or speaker, the scores are too high."
    action = "Each of these files is treated as one recording."
    if margin:
        message += _describe_margin(margin)
        action += " The intervals are widened."
    severity: Severity = "note" if is_named(clips.recording) else "caveat"
    return [Finding("unnamed recordings", severity, message, rows, action=action)]


@unkeyed
def report_column_groups(grouping: Grouping, are_held_out: bool) -> Finding:
    message = (
        f"The {grouping.description} are one recording ({grouping.group_count:,} in all). To"
        " override, add a `recording` column or set `infer_recordings: false`."
    )
    action = "Each recording is kept in one fold." if are_held_out else "The given folds are kept."
    return Finding("recording column", "note", message, action=action)


@unkeyed
def report_inferred_groups(
    clips: pd.DataFrame, grouping: Grouping, scores: ProbeComparison | None, margin: float
) -> Finding:
    message = (
        f"No recording is named for {(clips.recording == '').sum():,} of {len(clips):,} clips, so"
        f" {grouping.description} count as one ({grouping.group_count:,} in all)"
    )
    if scores:
        message += (
            f": a probe classifier scores {scores.grouped:.0f} % with these groups, and"
            f" {scores.baseline:.0f} % without"
        )
    action = "Each inferred recording is kept in one fold, and listed in groups.csv."
    if margin:
        message += f".{_describe_margin(margin)}"
        action += " The intervals are widened."
    else:
        message += (
            ". To override, name the recordings (a `recording` column or `recording_pattern`), or"
            " set `infer_recordings: false` if the files are independent."
        )
    return Finding("inferred recordings", "caveat", message, action=action)


@unkeyed
def report_split_groups(
    grouping: Grouping, rows: np.ndarray, scores: ProbeComparison | None, margin: float = 0
) -> Finding:
    """Report inferred groups in both training and test: a caveat, unless the probe clears them."""
    is_harmless = scores is not None and not scores.is_relevant
    if is_harmless:
        message = f"Some {grouping.description} are both trained on and tested, at no clear gain"
    else:
        message = (
            f"The scores may not hold for new recordings, because {grouping.description} are both"
            " trained on and tested"
        )
    if scores:
        message += (
            f": a probe classifier scores {scores.baseline:.0f} % on this split, and"
            f" {scores.grouped:.0f} % with them kept together"
        )
    return Finding(
        "crossing recordings",
        "note" if is_harmless else "caveat",
        f"{message}.{_describe_margin(margin) if margin else ''}",
        rows.tolist(),
        action="The folds and recordings that you gave are kept.",
    )


@unkeyed
def report_time_blocks(clips: pd.DataFrame, grouping: Grouping) -> Finding:
    file_count = clips.filename.nunique()
    files = "the file" if file_count == 1 else f"the {file_count:,} files"
    message = (
        f"There are too few recordings to hold any out, so training and test use different blocks"
        f" of time from {files} ({grouping.group_count:,} blocks). The scores hold only for"
        f" {files}, and are likely to be too high for new recordings. Annotate more recordings to"
        " measure that."
    )
    return Finding("time blocks", "caveat", message, action="Each block is kept in one fold.")
