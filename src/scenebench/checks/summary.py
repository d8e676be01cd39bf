"""A summary of the audited data, as text."""

from collections import Counter
from typing import Any

import pandas as pd

from scenebench.base.errors import format_truncated_list
from scenebench.base.markers import unkeyed
from scenebench.checks.grouping.inference import Grouping
from scenebench.checks.split_planner import SplitPlan
from scenebench.data.splits import TEST
from scenebench.splitting.labels import ClipLabels


@unkeyed
def summarize_data(
    clips: pd.DataFrame, labels: ClipLabels, plan: SplitPlan, has_audio: bool
) -> dict[str, str]:
    facts = {
        "Clips": f"{len(clips):,}",
        "Recordings": _summarize_recordings(clips, plan.grouping),
        **labels.target.summarize_labels(labels.values, labels.classes),
    }
    if plan.folds:
        test_sizes = (plan.folds.roles == TEST).sum(axis=1)
        facts["Folds"] = f"{len(test_sizes)}, testing {_format_range(test_sizes)} clips"
    if has_audio:
        hours = clips.seconds.sum() / 3600
        facts["Duration"] = f"{_format_range(clips.seconds, '.2f')} s, {hours:.2f} hours in all"
        facts["Sample rates"] = _format_value_counts(clips.rate, "Hz")
        facts["Channels"] = _format_value_counts(clips.channels, "ch.")
    return facts


@unkeyed
def _summarize_recordings(clips: pd.DataFrame, grouping: Grouping) -> str:
    names = clips.recording[clips.recording != ""]
    if grouping.basis == "column" and names.empty:
        return f"{grouping.group_count:,}, from {grouping.criteria[0].removeprefix('share ')}"
    text = f"{names.nunique():,} named" if len(names) else "none named"
    if 0 < len(names) < len(clips):
        text += f", for {len(names):,} of the clips"
    if grouping.basis == "time block":
        return f"{text}; {grouping.group_count:,} blocks of time"
    return text if grouping.basis == "known" else f"{text}; {grouping.group_count:,} inferred"


@unkeyed
def describe_grouping(clips: pd.DataFrame, grouping: Grouping) -> str:
    """Complete the sentence "We treated ... as one recording"."""
    named_count = (clips.recording != "").sum()
    if grouping.basis != "known":
        if named_count and grouping.basis != "time block":
            return f"{grouping.description}, and those that the data names as one,"
        return grouping.description
    if named_count == len(clips):
        return "the clips that the data names as one"
    if named_count:
        return f"the clips that the data names as one ({named_count:,} clips), and each other file,"
    return "each file"


@unkeyed
def _format_range(values: Any, format_spec: str = ",d") -> str:
    bounds = (format(value, format_spec) for value in (min(values), max(values)))
    return " to ".join(dict.fromkeys(bounds))


@unkeyed
def _format_value_counts(values: pd.Series, unit: str) -> str:
    counts = Counter(values[values > 0]).most_common()
    return format_truncated_list(f"{value:,} {unit} ({count:,} clips)" for value, count in counts)
